package evm

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

const (
	// maxHeaders is the most blocks in one fetch.
	maxHeaders = 1000
	// fresh is how far below the head a node may still be indexing a block's logs.
	fresh = 8

	// Between two looks at its weight, a fetch asks for the logs of so many blocks,
	// the receipts of so many transactions, or the transactions of so many blocks.
	logsAtOnce     = 250
	receiptsAtOnce = 2500
	bodiesAtOnce   = 25
)

// A fetch gathers the blocks of one span. Each of its steps returns the blocks
// for which it succeeded, up to the first for which it did not, and why not.
type fetch struct {
	*node
	span   chain.Span
	wanted wanted
	// kept, in a widened fetch, is the part of wanted that its blocks are to hold.
	kept   wanted
	extras extras
	// queries together ask for the wanted logs. There is at least one.
	queries []logQuery
	// bytes is the weight of what the blocks hold, so it leaves out mere checks.
	bytes int
	// begun says that some call has been answered.
	begun bool
}

func (n *node) newFetch(span chain.Span, logs wanted) *fetch {
	logs = logs.through(span.To)
	return &fetch{node: n, span: span, wanted: logs, queries: logs.queries(int(n.listLimit.Load()))}
}

// extras are what blocks are to hold beside their logs, as in [Config].
type extras struct{ transactions, receipts, logTransactions, traces bool }

func (cfg *Config) extras() extras {
	return extras{cfg.Transactions, cfg.Receipts, cfg.LogTransactions && !cfg.Transactions, cfg.Traces}
}

// A draft is a block whose logs may still be incomplete.
type draft struct {
	Block
	bloom bloom
	txs   txHashes
	// headerSize is what its header has added to the weight of the fetch.
	headerSize int

	// wantLogs and wantReceipts say what [fetch.complete] is to ask for.
	wantLogs, wantReceipts bool
	// answered says that Logs holds an answer, and short that answers have differed.
	answered, short bool
	// logsRefusal is why the endpoint would not answer eth_getLogs for the block.
	logsRefusal error

	// allLogsCall, if set, tests that the endpoint finds any logs in the block.
	allLogsCall *jsonrpc.Call

	receiptsCall *jsonrpc.Call
	receipts     []wireReceipt
}

// used reports whether anything may have happened in the block, by its header.
func (b *draft) used() bool {
	return b.txs == nil || len(b.txs) > 0 || b.GasUsed > 0 || !b.bloom.blank()
}

// deniedLogs reports whether the endpoint has said that the block has no logs at all.
func (b *draft) deniedLogs() bool {
	if b.allLogsCall == nil {
		return false
	}
	logs, err := logsIn(b.allLogsCall)
	return err == nil && len(logs) == 0
}

// mayMatch reports whether the header leaves room for a log of the filter.
func (f *fetch) mayMatch(b *draft) bool {
	return f.wanted.admittedBy(&b.bloom) || (b.bloom.blank() || f.bloomsMiss.Load()) && (len(b.txs) > 0 || b.GasUsed > 0)
}

func (f *fetch) isFresh(slot uint64) bool { return !f.span.Deep && slot+fresh > f.head.Load() }

// blocks returns the blocks of the span, or of a beginning of it.
func (f *fetch) blocks(ctx context.Context) ([]*draft, error) {
	f.widen(ctx)
	blocks, err := f.checkedLogs(ctx)
	for i, b := range blocks {
		if b.Parent == (Hash{}) && b.Number > max(1, f.cfg.Start) {
			blocks, err = blocks[:i], fmt.Errorf("block %d has a parent hash of zero, so nothing ties it to block %d; "+
				"hardhat_mine leaves such blocks, and evm_mine does not", b.Number, b.Number-1)
			break
		}
	}
	f.dropStrangers(blocks)
	if f.span.Sparse && len(blocks) > 2 {
		blocks = f.withoutBlanks(blocks)
	}
	return f.withExtras(ctx, blocks, err)
}

// withoutBlanks drops the blocks between the first and the last that have no logs. They
// were read only as a check, and their weight would keep the next spans short.
func (f *fetch) withoutBlanks(blocks []*draft) []*draft {
	first, last := blocks[0], blocks[len(blocks)-1]
	return slices.DeleteFunc(blocks, func(b *draft) bool {
		blank := len(b.Logs) == 0 && b != first && b != last
		if blank {
			f.bytes -= b.headerSize
		}
		return blank
	})
}

// withExtras adds what else the blocks are to hold. Err is why there are no more of them.
func (f *fetch) withExtras(ctx context.Context, blocks []*draft, err error) ([]*draft, error) {
	few := func(rest []*draft) int { return min(len(rest), bodiesAtOnce) }
	if len(blocks) > 0 && f.extras.transactions {
		blocks, err = f.fill(ctx, blocks, few, f.bodies)
	}
	if len(blocks) > 0 && f.extras.traces {
		blocks, err = f.fill(ctx, blocks, few, f.traces)
	}
	if f.extras.logTransactions {
		for _, b := range blocks {
			b.keepLogTransactions()
		}
	}
	return blocks, err
}

// checkedLogs returns the span's headers, each with all of the filter's logs.
// It asks by range where it can, and block by block where it must.
func (f *fetch) checkedLogs(ctx context.Context) ([]*draft, error) {
	span := f.span
	if span.From == span.To || f.isFresh(span.From) || !f.mayAskByRange() {
		return f.blockByBlock(ctx)
	}
	blocks, err := f.inOneRange(ctx)
	_, mismatched := errors.AsType[mismatchError](err)
	short := errors.Is(err, errShort)
	switch {
	case errors.Is(err, errNoReceipts):
	case !span.Deep && (short || mismatched): // which a reorg can explain
		f.bytes = 0
		return f.blockByBlock(ctx)
	case short:
		// Failing lets the poller tell the operator why the sync is about to slow down.
		f.trust.distrust()
		return nil, fmt.Errorf("%w; it will be asked block by block for a while, which is slow", err)
	case span.Deep && lags(err):
		f.trust.distrust()
	}
	return blocks, err
}

func (n *node) mayAskByRange() bool {
	return !n.cfg.LogsByHash && !n.trust.distrusted() && n.byRange.closed() == nil
}

// blockByBlock is the way that an endpoint cannot cut: every header, each block's
// logs by its hash, and the receipts of every block that has any.
func (f *fetch) blockByBlock(ctx context.Context) ([]*draft, error) {
	blocks, err := f.headers(ctx, appendSlots(nil, f.span.From, f.span.To))
	if len(blocks) == 0 {
		return nil, err
	}
	for _, b := range blocks {
		b.wantLogs, b.wantReceipts = true, b.used()
	}
	blocks, err = f.complete(ctx, blocks)
	if f.span.Deep && slices.ContainsFunc(blocks, func(b *draft) bool { return b.short }) {
		f.trust.distrust()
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

// headers fetches blocks by number, and leaves out the numbers that have none.
// The calls in also follow in the same batch.
func (f *fetch) headers(ctx context.Context, slots []uint64, also ...*jsonrpc.Call) ([]*draft, error) {
	calls, wires := make([]jsonrpc.Call, len(slots)), make([]wireBlock, len(slots))
	for i, slot := range slots {
		calls[i] = blockCall(quantity(slot), &wires[i].wireHeader)
		if f.extras.logTransactions {
			calls[i].Params, calls[i].Result = []any{quantity(slot), true}, &wires[i]
		}
	}
	f.ask(ctx, append(pointers(calls), also...)...)
	blocks := make([]*draft, 0, len(slots))
	for i, slot := range slots {
		if means(calls[i].Err, nullRound) {
			continue
		}
		header, err := headerOf(calls[i], slot)
		if err != nil {
			return blocks, err
		}
		b := &draft{Block: Block{Header: header}, bloom: wires[i].Bloom, txs: wires[i].Txs}
		if f.extras.logTransactions {
			if err := b.takeTransactions(wires[i].Transactions); err != nil {
				return blocks, err
			}
			calls[i].Size /= keptOneIn
		}
		b.headerSize = calls[i].Size
		f.bytes += b.headerSize
		blocks = append(blocks, b)
	}
	return blocks, nil
}

// fill runs step on some of the blocks at a time, until the fetch is heavy enough.
// Size says how many, and step returns how many of them it has completed.
func (f *fetch) fill(ctx context.Context, blocks []*draft, size func([]*draft) int, step func(context.Context, []*draft) (int, error)) ([]*draft, error) {
	// The steps before may have spent the allowance, and their work must not be lost.
	limit := f.span.MaxBytes
	if f.bytes > limit/2 {
		limit += f.bytes
	}
	for done := 0; done < len(blocks); {
		n, err := step(ctx, blocks[done:done+size(blocks[done:])])
		if done += n; err != nil || f.span.MaxBytes > 0 && f.bytes >= limit {
			return blocks[:done], err
		}
	}
	return blocks, nil
}

// complete asks for the logs and the receipts that each block wants, and adds to
// its logs whatever they show.
func (f *fetch) complete(ctx context.Context, blocks []*draft) ([]*draft, error) {
	size := func(rest []*draft) int {
		logs, receipts := 0, 0
		for i, b := range rest {
			if b.wantLogs {
				logs += len(f.queries)
			}
			if b.wantReceipts {
				receipts += len(b.txs)
			}
			if logs >= logsAtOnce || receipts >= receiptsAtOnce {
				return i + 1
			}
		}
		return len(rest)
	}
	return f.fill(ctx, blocks, size, func(ctx context.Context, blocks []*draft) (int, error) {
		also := f.receiptsCalls(blocks) // which share a request with the logs
		for _, b := range blocks {
			if b.allLogsCall != nil {
				also = append(also, b.allLogsCall)
			}
		}
		n, logsErr := f.logsOfBlocks(ctx, blocks, also)
		for _, b := range blocks {
			b.wantReceipts = b.wantReceipts || b.deniedLogs()
		}
		if proven, err := f.prove(ctx, blocks[:n]); err != nil {
			return proven, fmt.Errorf("the receipts of block %d: %w", blocks[proven].Number, err)
		}
		if logsErr != nil {
			return n, fmt.Errorf("the logs of block %d: %w", blocks[n].Number, logsErr)
		}
		return n, nil
	})
}
