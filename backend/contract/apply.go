package contract

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
)

// An application is one pass over one block.
type application struct {
	*Backend
	body   *Block
	header evm.Header
	known  childFinder

	mu           sync.Mutex // a handler may read contracts on several goroutines
	err          error
	transactions map[evm.Hash]*evm.Transaction
}

func (x *Backend) newApplication(at chain.Point, body *Block, known childFinder) *application {
	a := &application{Backend: x, body: body, header: body.Header, known: known}
	a.header.Number = at.Slot
	copy(a.header.Hash[:], at.Hash)
	return a
}

// fail makes the block fail whatever its handlers go on to do, as a table's error does.
func (a *application) fail(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.err = cmp.Or(a.err, err)
}

func (a *application) failure() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.err
}

var errUnguided = errors.New("the source could not read which children the factories have: " +
	"use follower.Follow, or give its Stream a context from backend.WithCommitted")

// Apply implements [backend.Backend].
func (x *Backend) Apply(tx *backend.Tx, b chain.Block[Block]) (err error) {
	if b.Body.unguided {
		return errUnguided
	}
	known := childTable{tx}
	a := x.newApplication(b.Point(), &b.Body, known)
	defer func() {
		if failure := a.failure(); failure != nil {
			_ = recover() // the handler went on with a result that it did not get
			err = failure
		}
	}()
	x.adopt(known, b.Slot, b.Body.Logs)
	next := ID{Block: b.Slot}
	return a.each(func(o occurrence, handlers []*handler) error {
		o.ID = next
		fitted, err := handle(tx, o, handlers)
		if fitted {
			next.Index++
		}
		return cmp.Or(err, a.failure())
	})
}

// handle runs the handlers that the occurrence fits, and counts it as skipped if it fits none.
func handle(tx *backend.Tx, o occurrence, handlers []*handler) (fitted bool, _ error) {
	var expected string
	for _, h := range handlers {
		fits, err := h.run(tx, o)
		if err != nil {
			return true, fmt.Errorf("%s of %s in transaction %s: %w", cmp.Or(h.signature.Name, "a transfer"), o.Address, o.TxHash, err)
		}
		fitted = fitted || fits
		if !h.signature.Anonymous { // which no log claims to be
			expected = h.signature.Name
		}
	}
	if !fitted && expected != "" {
		Skipped.Update(tx, expected, func(n uint64) uint64 { return n + 1 })
	}
	return fitted, nil
}

// each calls visit for the logs and calls that have handlers. A trace does not tell when a
// log was emitted, so the calls of a transaction come before its logs.
func (a *application) each(visit func(occurrence, []*handler) error) error {
	var handlers []*handler
	for logs, traces := a.body.Logs, a.body.Traces; len(logs)+len(traces) > 0; {
		o := occurrence{Block: &a.header, in: a}
		if len(logs) == 0 || len(traces) > 0 && traces[0].TxIndex <= logs[0].TxIndex {
			o.Trace, o.Address, o.TxHash, traces = &traces[0], traces[0].To, traces[0].TxHash, traces[1:]
			handlers = a.appendTraceHandlers(handlers[:0], o.Trace)
		} else {
			o.Log, o.Address, o.TxHash, logs = &logs[0], logs[0].Address, logs[0].TxHash, logs[1:]
			handlers = a.appendLogHandlers(handlers[:0], o.Log)
		}
		if len(handlers) == 0 {
			continue
		}
		if err := visit(o, handlers); err != nil {
			return err
		}
	}
	return nil
}

func (a *application) isFor(h *handler, address evm.Address) bool {
	return a.includes(h.contract, a.known, a.header.Number, address)
}

func (a *application) appendLogHandlers(handlers []*handler, log *evm.Log) []*handler {
	candidates := a.anonymous
	if len(log.Topics) > 0 {
		if named, ok := a.byTopic[log.Topics[0]]; ok {
			candidates = named
		}
	}
	for _, h := range candidates {
		if a.isFor(h, log.Address) {
			handlers = append(handlers, h)
		}
	}
	return handlers
}

func (a *application) appendTraceHandlers(handlers []*handler, t *evm.Trace) []*handler {
	called := !t.Failed && (t.Type == "CALL" || t.Type == "STATICCALL")
	for _, h := range a.ofTraces {
		var matches bool
		if h.signature.Name == "" {
			matches = t.Transfers() && (a.isFor(h, t.To) || a.isFor(h, t.From))
		} else {
			matches = called && bytes.HasPrefix(t.Input, h.hash[:selectorSize]) && a.isFor(h, t.To)
		}
		if matches {
			handlers = append(handlers, h)
		}
	}
	return handlers
}
