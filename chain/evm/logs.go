package evm

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

func rangeCall(query logQuery, from, to uint64) jsonrpc.Call {
	query.From, query.To = (*quantity)(&from), (*quantity)(&to)
	return jsonrpc.Call{Method: "eth_getLogs", Params: []logQuery{query}, Result: new(logList)}
}

// blockLogsCall asks for the logs of one block, by its hash or by its number.
func blockLogsCall(query logQuery, h *Header, byHash bool) jsonrpc.Call {
	if !byHash {
		return rangeCall(query, h.Number, h.Number)
	}
	query.Block = &h.Hash
	return jsonrpc.Call{Method: "eth_getLogs", Params: []logQuery{query}, Result: new(logList)}
}

// logsOfBlocks asks for the logs of each block that wants them, by its hash or
// else by its number. A block for which both are refused wants its receipts
// instead. The calls in also are sent along.
func (f *fetch) logsOfBlocks(ctx context.Context, blocks []*draft, also []*jsonrpc.Call) (done int, err error) {
	failures := map[*draft]error{}
	// A block that merely came too late in a full reply is left for the next fetch.
	turnedDown := func(b *draft) bool {
		return refused(failures[b]) && (b == blocks[0] || !errors.Is(failures[b], errOverflow))
	}
	pending := slices.DeleteFunc(slices.Clone(blocks), func(b *draft) bool { return !b.wantLogs })
	// If a reply is closed early, logs that are known to exist must be what it lacks.
	// They come in reverse, so that it cannot end where an answer by range did.
	known := slices.DeleteFunc(slices.Clone(pending), func(b *draft) bool { return len(b.Logs) == 0 })
	slices.Reverse(known)
	pending = append(slices.DeleteFunc(pending, func(b *draft) bool { return len(b.Logs) > 0 }), known...)
	for _, way := range []*way{&f.byHash, &f.byRange} {
		if refusal := way.closed(); refusal != nil || len(pending) == 0 {
			for _, b := range pending {
				failures[b] = refusal
			}
			continue
		}
		for i, err := range f.askEach(ctx, pending, way == &f.byHash, also) {
			way.note(err)
			// An empty answer by number may be of another branch, so it does not make up
			// for a way that works at other times.
			if b := pending[i]; way == &f.byHash || err != nil || len(b.Logs) > 0 || !f.byHash.everAnswered() {
				failures[b] = err
			}
		}
		pending, also = slices.DeleteFunc(pending, func(b *draft) bool { return !turnedDown(b) }), nil
	}
	f.ask(ctx, also...)
	if len(pending) > 0 && f.shortenLists(ctx, pending[0].Number) {
		return f.logsOfBlocks(ctx, blocks, nil)
	}
	if len(pending) > 0 && f.kept != nil {
		f.strangers.refuse()
	}
	for i, b := range blocks {
		if turnedDown(b) {
			b.logsRefusal, b.wantReceipts = failures[b], true
		} else if failures[b] != nil {
			return i, failures[b]
		}
	}
	return len(blocks), nil
}

// askEach asks for the logs of each block in one way, and returns each outcome.
func (f *fetch) askEach(ctx context.Context, blocks []*draft, byHash bool, also []*jsonrpc.Call) []error {
	var calls []jsonrpc.Call
	for _, b := range blocks {
		for _, query := range f.queries {
			calls = append(calls, blockLogsCall(query, &b.Header, byHash))
		}
	}
	// An empty answer names no block, and not every node refuses a block that it
	// does not know. So it counts only if the same batch shows the last block: first,
	// or if a reorg could change the answers, last.
	last := slices.MaxFunc(blocks, func(a, b *draft) int { return cmp.Compare(a.Number, b.Number) })
	header := []*jsonrpc.Call{new(blockCall(quantity(last.Number), new(wireHeader)))}
	var unknown error
	switch {
	case len(blocks) == 1 && len(last.txs) > 0 && last.receiptsCall != nil && f.isFresh(last.Number) && f.blockReceipts.everAnswered():
		f.ask(ctx, slices.Concat(pointers(calls), also)...) // its receipts will show it
	case byHash:
		f.ask(ctx, slices.Concat(header, pointers(calls), also)...)
		unknown = sameBlock(*header[0], &last.Header)
	default:
		f.ask(ctx, slices.Concat(pointers(calls), header, also)...)
		unknown = sameBlock(*header[0], &last.Header)
	}
	if refused(unknown) { // which must not pass for a refusal of the logs
		unknown = errors.New(unknown.Error())
	}

	take := func(b *draft, calls []jsonrpc.Call) error {
		var wires []wireLog
		for i := range calls {
			answer, err := logsIn(&calls[i])
			if err != nil {
				return err
			}
			if len(answer) == 0 && unknown != nil {
				return unknown
			}
			if wires = append(wires, answer...); !b.answered {
				f.bytes += calls[i].Size
			}
		}
		b.short = b.short || len(wires) < len(b.Logs)
		return f.add(b, wires)
	}
	outcomes := make([]error, len(blocks))
	for i, b := range blocks {
		outcomes[i] = take(b, calls[i*len(f.queries):][:len(f.queries)])
	}
	return outcomes
}

// shortenLists finds out whether the length of the filter's lists is why queries
// for a block are refused. If so, it splits them from now on, and returns true.
// It tries lists of made-up values, which cannot be refused for what they match.
func (f *fetch) shortenLists(ctx context.Context, slot uint64) bool {
	var (
		lengths []int
		calls   []jsonrpc.Call
	)
	query := slices.MaxFunc(f.queries, func(a, b logQuery) int { return cmp.Compare(a.longestList(), b.longestList()) })
	longest := query.longestList()
	for length := longest; length > 0 && longest > 1; length /= 2 {
		lengths, calls = append(lengths, length), append(calls, rangeCall(query.madeUp(length), slot, slot))
	}
	f.ask(ctx, pointers(calls)...)
	fits := slices.IndexFunc(calls, func(c jsonrpc.Call) bool { return !refused(c.Err) })
	if fits <= 0 || calls[fits].Err != nil && !errors.Is(calls[fits].Err, jsonrpc.ErrNull) {
		return false
	}
	f.listLimit.Store(int64(lengths[fits]))
	f.queries = f.wanted.queries(lengths[fits])
	f.byHash.reopen()
	f.byRange.reopen()
	return true
}

// add puts one more answer for the block's logs together with those before.
func (f *fetch) add(b *draft, wires []wireLog) error {
	logs, err := logsOf(&b.Header, wires, f.wanted.matches)
	if err != nil {
		return err
	}
	if len(wires) > 0 {
		f.trust.show(b.Number)
	}
	if len(logs) > 0 && !b.bloom.blank() && !f.bloomsMiss.Load() && !f.wanted.admittedBy(&b.bloom) {
		f.bloomsMiss.Store(true)
	}
	if f.span.Deep {
		f.trust.offer(wires, f.head.Load())
	}
	switch {
	case !b.answered:
		b.Logs, b.answered = logs, true
	case len(surplus(logs, b.Logs)) > 0:
		b.Logs, b.short = slices.Concat(logs, surplus(b.Logs, logs)), true
		slices.SortStableFunc(b.Logs, comparePlaces)
	}
	return nil
}

// logsOf returns the matching ones of the logs that a node sent for a block,
// in order and each once. It refuses them all if one is not of that block.
func logsOf(h *Header, wires []wireLog, matches func(*Log) bool) ([]Log, error) {
	var logs []Log
	for i := range wires {
		switch w := &wires[i]; {
		case w.number != h.Number:
			return nil, mismatch("the node sent a log of block %d for block %d", w.number, h.Number)
		case w.block != h.Hash:
			return nil, mismatch("a log of block %d names the block hash %s, but the header has %s", h.Number, w.block, h.Hash)
		case w.removed:
			return nil, mismatch("a log of block %d is marked as removed, but the header is still that of %s", h.Number, h.Hash)
		case matches(&w.Log):
			logs = append(slices.Grow(logs, len(wires)-i), w.Log)
		}
	}
	if !slices.IsSortedFunc(logs, comparePlaces) {
		slices.SortStableFunc(logs, comparePlaces)
	}
	return withoutRepeats(logs), nil
}

// comparePlaces orders the logs of a block. Some chains count logs from the start
// of each transaction, and some give a system transaction the index of another.
func comparePlaces(a, b Log) int {
	if c := cmp.Or(cmp.Compare(a.TxIndex, b.TxIndex), cmp.Compare(a.Index, b.Index)); c != 0 {
		return c
	}
	return compareWords(a.TxHash, b.TxHash)
}

// withoutRepeats drops from sorted logs those that equal an earlier one in both
// place and content. Different logs in one place stay, in the node's order.
func withoutRepeats(logs []Log) []Log {
	kept := logs[:min(1, len(logs))]
	var seen map[string]bool // the contents at the current place, if it has several
	for i := 1; i < len(logs); i++ {
		previous := &kept[len(kept)-1]
		if comparePlaces(*previous, logs[i]) != 0 {
			kept, seen = append(kept, logs[i]), nil
			continue
		}
		if seen == nil {
			seen = map[string]bool{previous.content(): true}
		}
		if content := logs[i].content(); !seen[content] {
			kept, seen[content] = append(kept, logs[i]), true
		}
	}
	return kept
}

// surplus returns the logs of a that b lacks. It goes by content, because some
// chains number a log differently in eth_getLogs and in its receipt.
func surplus(a, b []Log) (extra []Log) {
	if slices.EqualFunc(a, b, sameContent) {
		return nil
	}
	counts := make(map[string]int, len(b))
	for i := range b {
		counts[b[i].content()]++
	}
	for i := range a {
		if content := a[i].content(); counts[content] > 0 {
			counts[content]--
		} else {
			extra = append(extra, a[i])
		}
	}
	return extra
}

func sameContent(a, b Log) bool {
	return a.Address == b.Address && slices.Equal(a.Topics, b.Topics) && slices.Equal(a.Data, b.Data)
}

// content returns a key that two logs share if they have the [sameContent].
func (l *Log) content() string {
	key := append([]byte{byte(len(l.Topics))}, l.Address[:]...)
	for _, topic := range l.Topics {
		key = append(key, topic[:]...)
	}
	return string(append(key, l.Data...))
}
