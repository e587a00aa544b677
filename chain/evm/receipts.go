package evm

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

// Receipts settle what a block's logs are. Unlike an answer to eth_getLogs they
// can be counted: the header lists the transactions, and each must have one.

func receiptsCall(block Hash) *jsonrpc.Call {
	return &jsonrpc.Call{Method: "eth_getBlockReceipts", Params: []Hash{block}, Result: new([]wireReceipt)}
}

// receiptsCalls returns a call for each block that wants receipts and has no call yet.
func (f *fetch) receiptsCalls(blocks []*draft) (calls []*jsonrpc.Call) {
	if f.blockReceipts.closed() != nil {
		return nil
	}
	for _, b := range blocks {
		if b.wantReceipts && b.receiptsCall == nil {
			b.receiptsCall = receiptsCall(b.Hash)
			calls = append(calls, b.receiptsCall)
		}
	}
	return calls
}

// prove adds to each block that wants receipts the logs that they hold. It returns
// how many blocks come before the first whose logs it cannot be sure of.
func (f *fetch) prove(ctx context.Context, blocks []*draft) (int, error) {
	failures := f.gatherReceipts(ctx, blocks)
	for i, b := range blocks {
		if !b.wantReceipts {
			continue
		}
		if err := f.proveBlock(ctx, b, failures[b]); err != nil {
			return i, err
		}
		if !f.extras.receipts {
			b.receiptsCall, b.receipts = nil, nil
		}
	}
	return len(blocks), nil
}

// gatherReceipts asks for the receipts of whole blocks, and then one by one for
// any that are missing. It returns what went wrong for each block.
func (f *fetch) gatherReceipts(ctx context.Context, blocks []*draft) map[*draft]error {
	f.ask(ctx, f.receiptsCalls(blocks)...)
	failures := map[*draft]error{}
	var (
		singles []jsonrpc.Call
		owners  []*draft
	)
	for _, b := range blocks {
		if !b.wantReceipts {
			continue
		}
		err := f.blockReceipts.closed()
		if call := b.receiptsCall; call != nil {
			if err = call.Err; err == nil {
				b.receipts = slices.DeleteFunc(*call.Result.(*[]wireReceipt), wireReceipt.stripped)
			}
			f.blockReceipts.note(err)
		}
		failures[b] = err
		if (err == nil || refused(err) || lags(err)) && f.txReceipts.closed() == nil {
			for _, tx := range b.withoutReceipt() {
				singles = append(singles, jsonrpc.Call{Method: "eth_getTransactionReceipt", Params: []Hash{tx}, Result: new(wireReceipt)})
				owners = append(owners, b)
			}
		}
	}
	f.ask(ctx, pointers(singles)...)
	for i, call := range singles {
		f.txReceipts.note(call.Err)
		switch b, receipt := owners[i], call.Result.(*wireReceipt); {
		case call.Err == nil && !receipt.stripped():
			b.receipts = append(b.receipts, *receipt)
		case call.Err == nil || lags(call.Err):
			failures[b] = cmp.Or(call.Err, jsonrpc.ErrNull)
		case failures[b] != nil || !refused(call.Err):
			failures[b] = call.Err
		}
	}
	return failures
}

// withoutReceipt returns the block's transactions that have no receipt yet.
func (b *draft) withoutReceipt() []Hash {
	have := make(map[Hash]bool, len(b.receipts))
	for i := range b.receipts {
		have[b.receipts[i].Tx] = true
	}
	return slices.DeleteFunc(slices.Clone(b.txs), func(tx Hash) bool { return have[tx] })
}

// proveBlock judges the receipts of b. Failure is why some may be missing.
func (f *fetch) proveBlock(ctx context.Context, b *draft, failure error) error {
	var wires []wireLog
	for i := range b.receipts {
		r := &b.receipts[i]
		if r.Block != b.Hash && r.Block != (Hash{}) {
			return mismatch("that of transaction %s names the block hash %s, but the header has %s", r.Tx, r.Block, b.Hash)
		}
		wires = append(wires, r.Logs...)
	}
	b.short = b.short || len(wires) > 0 && b.deniedLogs()
	before := len(b.Logs)
	if err := f.add(b, wires); err != nil {
		return err
	}
	if b.receiptsCall != nil && (f.extras.receipts || len(b.Logs) > before) {
		f.bytes += b.receiptsCall.Size
	}
	if len(b.receipts) > 0 {
		f.trust.show(b.Number)
	}
	// Not every chain's headers list the transactions.
	noneDue := b.GasUsed == 0 && (b.txs != nil || b.bloom.blank() && (failure == nil || b.logsRefusal == nil))
	if len(b.withoutReceipt()) == 0 && (len(b.receipts) > 0 || noneDue) {
		return nil
	}
	return f.proveWithoutReceipts(ctx, b, wires, failure)
}

// proveWithoutReceipts is for a block that lacks some. A failure that may pass is
// returned, so that the receipts are asked for again.
func (f *fetch) proveWithoutReceipts(ctx context.Context, b *draft, inReceipts []wireLog, failure error) error {
	if b.logsRefusal != nil {
		// The refusal is not wrapped, as it may be marked as too large a span.
		return fmt.Errorf("eth_getLogs is refused by hash and by number (%s), and receipts cannot stand in for it: %w",
			b.logsRefusal.Error(), cmp.Or(failure, errNoReceipts))
	}
	notOffered, gone := refused(failure) && !f.servesReceipts(), means(failure, prunedData)
	lasting := notOffered || (gone || refused(failure)) && f.settled(b)
	if failure != nil && !lags(failure) && !lasting {
		return failure
	}
	err := f.proveByBloom(ctx, b, inReceipts, notOffered)
	if err != nil && gone {
		return failure
	}
	return err
}

func (n *node) servesReceipts() bool {
	return n.blockReceipts.everAnswered() || n.txReceipts.everAnswered()
}

// settled reports whether the block is too old for the endpoint to be late with it.
func (f *fetch) settled(b *draft) bool { return f.span.Deep || f.trust.settled(b.Number) }

// proveByBloom is the last resort, where receipts are missing: some providers
// offer none, and some chains list transactions that have none. It asks for all
// logs of the block, whatever the filter, and holds them against its bloom.
func (f *fetch) proveByBloom(ctx context.Context, b *draft, inReceipts []wireLog, notOffered bool) error {
	call := blockLogsCall(logQuery{}, &b.Header, f.byHash.closed() == nil)
	f.ask(ctx, &call)
	all, err := logsIn(&call)
	if err != nil && !refused(err) {
		return err
	}
	if err := f.add(b, all); err != nil {
		return err
	}
	// A late node and a pruned one can both look like a block without logs.
	quiet := f.settled(b) && f.trust.unpruned(b.Number)
	var sure bool
	switch {
	case b.bloom.blank():
		sure = quiet || notOffered
	case b.bloom.explainedBy(slices.Concat(all, inReceipts)):
		sure = f.settled(b) || len(b.receipts) > 0 || !f.servesReceipts()
	case err != nil && notOffered: // the endpoint has no second way to tell
		sure = quiet || len(b.Logs) > 0 || !f.mayMatch(b)
	case len(b.txs) == 0: // on a chain that runs its blocks late, the bloom is of earlier ones
		sure = quiet && b.txs != nil
	}
	if !sure {
		return errNoReceipts
	}
	return nil
}
