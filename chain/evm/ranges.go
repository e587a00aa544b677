package evm

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

// A node that lacks the end of a range may answer for the part that it has, and
// say nothing of the rest. A balancer may hand any call to such a node, and may
// split a batch to do so. So a range is believed in two parts.
//
// Its last log carries a block hash. If that is the hash in the block's header,
// whoever answered had that block and all before it. That is proof.
//
// Its tail, from that block on, has no such proof. If every header is wanted
// anyway, the logs of the tail are fetched again by hash, which is proof too.
// Only a sparse span, which exists to do without those headers, settles for
// evidence. All of this must hold:
//
//   - the range ends at least margin blocks, and a window, below the head;
//   - the batch that asked for it also got the header of its last block;
//   - a second batch gets that header again, the same logs for the tail by
//     range, and the same logs for the last block by hash;
//   - the endpoint has not lately shown a node that lags or cuts answers short.
const (
	margin = 64
	// distrust is how long "lately" is.
	distrust = time.Minute
)

// doubt notes that err, which met a deep span, may show a lagging node.
func (n *node) doubt(err error) {
	if lags(err) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.doubtUntil = time.Now().Add(distrust)
	}
}

func (n *node) doubted() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return time.Now().Before(n.doubtUntil)
}

// A logRange is a node's answer for the logs of a span, not yet believed.
type logRange struct {
	chain.Span
	last Header
	logs []wireLog // in the order of their blocks
}

// of returns the logs of the blocks from one slot to another.
func (r *logRange) of(from, to uint64) []wireLog {
	find := func(slot uint64) int {
		i, _ := slices.BinarySearchFunc(r.logs, slot, func(l wireLog, slot uint64) int { return cmp.Compare(l.number, slot) })
		return i
	}
	return r.logs[find(from):find(to+1)]
}

// tail returns the slot of the last log, or the first slot if there is none.
func (r *logRange) tail() uint64 {
	if len(r.logs) == 0 {
		return r.From
	}
	return r.logs[len(r.logs)-1].number
}

// slots returns those whose headers are needed.
func (r *logRange) slots(skipTail bool) []uint64 {
	if !r.Sparse {
		return appendSlots(nil, r.From, r.To)
	}
	slots := []uint64{r.From}
	for i := range r.logs {
		if slot := r.logs[i].number; slot != slots[len(slots)-1] {
			slots = appendSlots(slots, slot, slot)
		}
	}
	if skipTail && r.tail() < r.To {
		return appendSlots(slots, r.To, r.To)
	}
	return appendSlots(slots, r.tail()+1, r.To)
}

// byRange fetches a deep span with one query for its logs.
func (f *fetch) byRange(ctx context.Context, span chain.Span) ([]Block, error) {
	head := f.head.Load()
	safe := head - min(head, margin)
	skipTail := span.Sparse && span.From < safe && !f.doubted()
	switch {
	case skipTail:
		span.To = min(span.To, safe)
	case !span.Sparse:
		span.To = min(span.To, span.From+maxHeaders-1)
	}
	r, err := f.logRange(ctx, span)
	if err != nil {
		f.doubt(err)
		return nil, err
	}

	var witnesses []*jsonrpc.Call
	if skipTail {
		byHash, again := f.logsCall(r.last.Hash), f.rangeCall(r.tail(), r.To)
		if witnesses = append(witnesses, &byHash); r.tail() < r.To {
			witnesses = append(witnesses, &again)
		}
	}
	blocks, err := f.headers(ctx, r.slots(skipTail), witnesses...)
	f.doubt(err)
	if len(blocks) == 0 {
		return nil, err
	}

	proven := 0 // how many blocks come before the last that has logs
	for i := range blocks {
		b := &blocks[i]
		wires := r.of(b.Number, b.Number)
		if b.Logs, err = logsOf(&b.Header, wires, f.cfg.Filter); err != nil {
			f.doubt(err)
			skipTail = false
			break
		}
		if len(wires) > 0 {
			proven = i
		}
	}
	if last := &blocks[len(blocks)-1]; skipTail && last.Number == r.To {
		err := r.confirm(last.Hash, witnesses)
		if f.doubt(err); err == nil && !f.doubted() {
			return blocks, nil
		}
	}

	// What is left is fetched by hash, as far as no header is missing.
	end := proven + 1
	for end < len(blocks) && blocks[end].Number == blocks[end-1].Number+1 {
		end++
	}
	tail, err := f.fill(ctx, blocks[proven:end], logsAtOnce, f.logs)
	f.doubt(err)
	return blocks[:proven+len(tail)], err
}

// logRange asks for the logs of span, after the header of its last block.
func (f *fetch) logRange(ctx context.Context, span chain.Span) (*logRange, error) {
	r := &logRange{Span: span}
	header, logs := blockCall(quantity(span.To), new(wireHeader)), f.rangeCall(span.From, span.To)
	f.ask(ctx, &header, &logs)
	var err error
	if r.logs, err = logsIn(&logs); err != nil {
		if tooWide(err) {
			// What the node said is not wrapped, as it may be marked for a retry.
			err = fmt.Errorf("%w: %s", chain.ErrTooLarge, err.Error())
		}
		return nil, fmt.Errorf("the logs of blocks %d to %d: %w", span.From, span.To, err)
	}
	if r.last, err = headerOf(header, span.To); err != nil {
		return nil, err
	}
	byNumber := func(a, b wireLog) int { return cmp.Compare(a.number, b.number) }
	if !slices.IsSortedFunc(r.logs, byNumber) {
		slices.SortFunc(r.logs, byNumber)
	}
	if len(r.of(span.From, span.To)) < len(r.logs) {
		return nil, fmt.Errorf("the node sent logs of other blocks than %d to %d", span.From, span.To)
	}
	return r, nil
}

// confirm returns nil if a second look at the tail agrees with the first: the
// hash of the last block, its logs by hash and, if asked, the tail's by range.
func (r *logRange) confirm(last Hash, witnesses []*jsonrpc.Call) error {
	if last != r.last.Hash {
		return errChanged
	}
	for i, from := range []uint64{r.To, r.tail()}[:len(witnesses)] {
		logs, err := logsIn(witnesses[i])
		if err != nil {
			return err
		}
		if !maps.Equal(places(logs), places(r.of(from, r.To))) {
			return errChanged
		}
	}
	return nil
}

// A place is where a log claims to be.
type place struct {
	block     Hash
	tx, index uint64
}

func places(logs []wireLog) map[place]bool {
	set := make(map[place]bool, len(logs))
	for i := range logs {
		set[place{logs[i].block, logs[i].TxIndex, logs[i].Index}] = logs[i].removed
	}
	return set
}
