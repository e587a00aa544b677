package evm

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

const (
	// maxHeaders is the most blocks in one fetch.
	maxHeaders = 1000
	// logsAtOnce and bodiesAtOnce are how many blocks are filled in between two
	// looks at the weight of a fetch.
	logsAtOnce   = 250
	bodiesAtOnce = 25
)

// A fetch gathers the blocks of one span. Each of its steps returns the blocks
// for which it succeeded, up to the first for which it did not, and why not.
type fetch struct {
	*node
	bytes, maxBytes int
}

func (f *fetch) span(ctx context.Context, span chain.Span) (blocks []Block, err error) {
	if span.Deep && span.From < span.To && !f.cfg.LogsByHash {
		blocks, err = f.byRange(ctx, span)
	} else if blocks, err = f.headers(ctx, appendSlots(nil, span.From, span.To)); len(blocks) > 0 {
		blocks, err = f.fill(ctx, blocks, logsAtOnce, f.logs)
	}
	if len(blocks) > 0 && f.cfg.Transactions {
		blocks, err = f.fill(ctx, blocks, bodiesAtOnce, f.bodies)
	}
	return blocks, err
}

// appendSlots appends from, to and all between, as far as one fetch has room.
func appendSlots(slots []uint64, from, to uint64) []uint64 {
	for slot := from; slot <= to && len(slots) < maxHeaders; slot++ {
		slots = append(slots, slot)
	}
	return slots
}

// headers fetches blocks by number. The calls in also go first in the same batch.
func (f *fetch) headers(ctx context.Context, slots []uint64, also ...*jsonrpc.Call) ([]Block, error) {
	calls, wires := make([]jsonrpc.Call, len(slots)), make([]wireHeader, len(slots))
	for i, slot := range slots {
		calls[i] = blockCall(quantity(slot), &wires[i])
	}
	f.ask(ctx, append(also, pointers(calls)...)...)
	blocks := make([]Block, len(slots))
	for i, slot := range slots {
		var err error
		if blocks[i].Header, err = headerOf(calls[i], slot); err != nil {
			return blocks[:i], err
		}
	}
	return blocks, nil
}

// fill runs step on so many blocks at a time, until the fetch is heavy enough.
// A step returns how many of its blocks it has completed.
func (f *fetch) fill(ctx context.Context, blocks []Block, atOnce int, step func(context.Context, []Block) (int, error)) ([]Block, error) {
	done := 0
	for chunk := range slices.Chunk(blocks, atOnce) {
		n, err := step(ctx, chunk)
		if done += n; err != nil || f.maxBytes > 0 && f.bytes >= f.maxBytes {
			return blocks[:done], err
		}
	}
	return blocks, nil
}

// logs fetches the logs of each block by its hash.
func (f *fetch) logs(ctx context.Context, blocks []Block) (int, error) {
	calls := make([]jsonrpc.Call, len(blocks))
	for i := range blocks {
		calls[i] = f.logsCall(blocks[i].Hash)
	}
	// An empty answer names no block, and not every node refuses a hash that it
	// does not know. So it counts only if the node shows the last block too.
	last := &blocks[len(blocks)-1]
	witness := blockCall(quantity(last.Number), new(wireHeader))
	f.ask(ctx, append([]*jsonrpc.Call{&witness}, pointers(calls)...)...)
	unproven := sameBlock(witness, &last.Header)

	for i := range blocks {
		b := &blocks[i]
		wires, err := logsIn(&calls[i])
		switch {
		case says(err, tooManyText):
			wires, err = f.logsInReceipts(ctx, b.Hash, err)
		case err == nil && len(wires) == 0:
			err = unproven
		}
		if err == nil {
			b.Logs, err = logsOf(&b.Header, wires, f.cfg.Filter)
		}
		if err != nil {
			return i, fmt.Errorf("the logs of block %d: %w", b.Number, err)
		}
	}
	return len(blocks), nil
}

// sameBlock returns nil if the answer to a [blockCall] is the block of h.
func sameBlock(call jsonrpc.Call, h *Header) error {
	got, err := headerOf(call, h.Number)
	if err == nil && got.Hash != h.Hash {
		return errChanged
	}
	return err
}

// logsOf returns what filter selects of the logs that a node sent for a block,
// in order and each once. It refuses them all if one is not of that block.
func logsOf(h *Header, wires []wireLog, filter Filter) ([]Log, error) {
	var logs []Log
	for i := range wires {
		w := &wires[i]
		if w.block != h.Hash || w.number != h.Number || w.removed {
			return nil, errChanged
		}
		if filter.matches(&w.Log) {
			logs = append(slices.Grow(logs, len(wires)-i), w.Log)
		}
	}
	// Some chains count logs from the start of each transaction, and some give
	// a system transaction the index of another.
	position := func(a, b Log) int {
		if c := cmp.Or(cmp.Compare(a.TxIndex, b.TxIndex), cmp.Compare(a.Index, b.Index)); c != 0 {
			return c
		}
		return compareWords(a.TxHash, b.TxHash)
	}
	slices.SortFunc(logs, position)
	logs = slices.CompactFunc(logs, sameLog)
	for i := 1; i < len(logs); i++ {
		if position(logs[i-1], logs[i]) == 0 {
			return nil, fmt.Errorf("the node sent two different logs with index %d", logs[i].Index)
		}
	}
	return logs, nil
}

func sameLog(a, b Log) bool {
	return a.Index == b.Index && a.TxIndex == b.TxIndex && a.TxHash == b.TxHash &&
		a.Address == b.Address && slices.Equal(a.Topics, b.Topics) && slices.Equal(a.Data, b.Data)
}
