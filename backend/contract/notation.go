package contract

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strings"

	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
	"github.com/chainfollow/chainfollow/chain/evm/solidity"
	"github.com/chainfollow/chainfollow/internal/core/notation"
)

// A writtenBlock is a [Block] as a scenario file has it: see docs/scenarios.md.
type writtenBlock struct {
	Time      uint64
	Events    []writtenEvent
	Calls     []writtenCall
	FakeCalls uint64
	// Raw is for a block that the other fields cannot describe.
	Raw *Block
}

// A writtenEvent is one transaction. It has Event, Function, Value, or Topics and Data.
type writtenEvent struct {
	Event, Function string
	Args            notation.Late
	Address         *evm.Address
	Sender          evm.Address
	Value           *big.Int
	Topics          []evm.Word
	Data            evm.Data
}

type writtenCall struct {
	To            evm.Address
	Function      string
	Args, Returns notation.Late
	Reverts       bool
}

// ReadBody reads a block of a scenario file, which names events and their arguments.
func (x *Backend) ReadBody(slot uint64, read func(into any) error) (Block, error) {
	var w writtenBlock
	if err := read(&w); err != nil {
		return Block{}, err
	}
	return x.blockOf(slot, w)
}

func (x *Backend) blockOf(slot uint64, w writtenBlock) (b Block, err error) {
	if w.Raw != nil {
		if !reflect.DeepEqual(w, writtenBlock{Raw: w.Raw}) {
			return b, errors.New("raw is the whole block, so it takes no other key")
		}
		return *w.Raw, nil
	}
	b.Number, b.Time, b.FakeCalls = slot, w.Time, w.FakeCalls
	for i, e := range w.Events {
		if err := x.addEvent(&b, e); err != nil {
			return b, fmt.Errorf("event number %d: %w", i+1, err)
		}
	}
	for i, c := range w.Calls {
		answer, err := c.answer()
		if err != nil {
			return b, fmt.Errorf("call number %d: %w", i+1, err)
		}
		b.Answers = append(b.Answers, answer)
	}
	return b, nil
}

func (x *Backend) addEvent(b *Block, e writtenEvent) error {
	name, isRaw, isCall := e.Event+e.Function, e.Topics != nil || e.Data != nil, e.Function != "" || e.Value != nil
	if e.Event != "" && (isRaw || isCall) || isRaw && isCall || name == "" && e.Args.Read != nil {
		return errors.New("give either event and args, function and args, value, or topics and data")
	}
	var h *handler
	if name != "" {
		var err error
		if h, err = x.named(name, e.Event != ""); err != nil {
			return err
		}
		if e.Address == nil && len(h.contract.addresses) == 1 {
			e.Address = &h.contract.addresses[0]
		}
	}
	if e.Address == nil {
		return errors.New("give its address")
	}
	log := evm.Log{Topics: e.Topics, Data: e.Data}
	if h != nil {
		args, err := valuesOf(e.Args, h.signature.Inputs)
		if err != nil {
			return err
		}
		if log, err = encode(h.signature, args); err != nil {
			return err
		}
	}
	if log.Address = *e.Address; isCall {
		b.AddCall(e.Sender, log.Address, cmp.Or(e.Value, new(big.Int)), log.Data)
	} else {
		b.AddLog(e.Sender, log)
	}
	return nil
}

// named finds a handler by the name of its event or function, or by the whole signature.
func (x *Backend) named(name string, ofLogs bool) (found *handler, _ error) {
	var names []string
	for _, h := range x.handlers {
		if h.ofLogs() != ofLogs || h.signature.Name == "" {
			continue
		}
		names = append(names, h.signature.Name)
		if !strings.EqualFold(name, h.signature.Name) && name != h.signature.String() {
			continue
		}
		if found != nil && found.signature.String() != h.signature.String() {
			return nil, fmt.Errorf("%s is ambiguous: write %q or %q", name, found.signature, h.signature)
		}
		found = cmp.Or(found, h)
	}
	if found == nil {
		slices.Sort(names)
		return nil, fmt.Errorf("no handler is for %.80q: the names here are %s", name, cmp.Or(strings.Join(slices.Compact(names), ", "), "none"))
	}
	return found, nil
}

// valuesOf returns a pointer to the [abi.StructOf] the params.
func valuesOf(written notation.Late, params []solidity.Param) (any, error) {
	if written.Value != nil {
		return written.Value, nil
	}
	values := reflect.New(abi.StructOf(params)).Interface()
	if written.Read == nil {
		return values, nil
	}
	return values, written.Read(values)
}

// encode returns the log of an event, or one whose Data is the input of a function.
func encode(s solidity.Signature, args any) (evm.Log, error) {
	if s.Keyword == solidity.Event {
		return abi.NewEvent[any](s.String()).Encode(args)
	}
	input, err := abi.NewFunction[any, any](s.String()).With(args).Input()
	return evm.Log{Data: input}, err
}

func (c writtenCall) answer() (a Answer, _ error) {
	function, err := abi.ParseFunction[any, any](c.Function)
	if err != nil {
		return a, err
	}
	args, err := valuesOf(c.Args, function.Signature().Inputs)
	if err != nil {
		return a, err
	}
	a.To, a.Reverted = c.To, c.Reverts
	if a.Input, err = function.With(args).Input(); err != nil || c.Reverts && c.Returns.Read == nil {
		return a, err
	}
	if c.Reverts || c.Returns.Read == nil {
		return a, errors.New("give either returns, or reverts: true")
	}
	outputs := function.Signature().Outputs
	results := reflect.New(abi.StructOf(outputs))
	into := results
	if len(outputs) == 1 {
		into = results.Elem().Field(0).Addr()
	}
	if err := c.Returns.Read(into.Interface()); err != nil {
		return a, err
	}
	a.Data, err = function.Encode(results.Interface())
	return a, err
}

// WriteBody returns what [Backend.ReadBody] reads back as b.
func (x *Backend) WriteBody(slot uint64, b Block) any {
	w := writtenBlock{Time: b.Time, FakeCalls: b.FakeCalls}
	for _, tx := range b.Transactions {
		e := writtenEvent{Address: tx.To, Sender: tx.From}
		if i := slices.IndexFunc(b.Logs, func(l evm.Log) bool { return l.TxHash == tx.Hash }); i >= 0 {
			x.describeLog(&e, &b.Logs[i])
		} else if i := slices.IndexFunc(b.Traces, func(t evm.Trace) bool { return t.TxHash == tx.Hash }); i >= 0 {
			x.describeCall(&e, &b.Traces[i])
		}
		w.Events = append(w.Events, e)
	}
	if again, err := x.blockOf(slot, w); err != nil || !reflect.DeepEqual(again, b) {
		return writtenBlock{Raw: &b}
	}
	return w
}

func (x *Backend) describeLog(e *writtenEvent, log *evm.Log) {
	for _, h := range x.handlers {
		if !h.ofLogs() {
			continue
		}
		if args, err := abi.NewEvent[any](h.signature.String()).Decode(log); err == nil {
			e.Event, e.Args.Value = x.nameOf(h), args
			return
		}
	}
	e.Topics, e.Data = log.Topics, log.Data
}

func (x *Backend) describeCall(e *writtenEvent, t *evm.Trace) {
	e.Value = t.Value
	for _, h := range x.ofTraces {
		if h.signature.Name != "" && bytes.HasPrefix(t.Input, h.hash[:selectorSize]) {
			e.Function = x.nameOf(h)
			e.Args.Value, _ = abi.NewFunction[any, any](h.signature.String()).DecodeInput(t.Input) // WriteBody checks the result
			return
		}
	}
}

// nameOf returns the shortest text by which [Backend.named] finds h.
func (x *Backend) nameOf(h *handler) string {
	if _, err := x.named(h.signature.Name, h.ofLogs()); err != nil {
		return h.signature.String()
	}
	return h.signature.Name
}
