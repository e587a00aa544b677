package evm

import (
	"context"
	"fmt"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

// bodies fetches the transactions of each block by its hash, and gives them their
// receipts if the config asks for those.
func (f *fetch) bodies(ctx context.Context, blocks []*draft) (int, error) {
	calls, bodies := make([]jsonrpc.Call, len(blocks)), make([]wireBody, len(blocks))
	for i, b := range blocks {
		calls[i] = jsonrpc.Call{Method: "eth_getBlockByHash", Params: []any{b.Hash, true}, Result: &bodies[i]}
	}
	f.ask(ctx, pointers(calls)...)
	for i, b := range blocks {
		err := calls[i].Err
		if err == nil {
			f.bytes += calls[i].Size
			b.Transactions, err = bodies[i].transactions(b.Hash)
		}
		if err == nil && f.cfg.Receipts {
			err = f.withReceipts(ctx, b)
		}
		if err != nil {
			return i, fmt.Errorf("the transactions of block %d: %w", b.Number, err)
		}
	}
	return len(blocks), nil
}

// withReceipts attaches the receipts that came with the check of the block's logs.
// That went by the header, which on some chains lists fewer transactions.
func (f *fetch) withReceipts(ctx context.Context, b *draft) error {
	b.txs, b.wantReceipts = nil, true
	for i := range b.Transactions {
		b.txs = append(b.txs, b.Transactions[i].Hash)
	}
	if len(b.withoutReceipt()) > 0 {
		b.receiptsCall, b.receipts = nil, nil
		if err := f.gatherReceipts(ctx, []*draft{b})[b]; err != nil && len(b.withoutReceipt()) > 0 {
			return err
		}
	}
	return attach(&b.Block, b.receipts)
}

// attach gives each transaction of b its receipt. Some chains add receipts for
// system calls that are not among the transactions.
func attach(b *Block, receipts []wireReceipt) (err error) {
	byTx := make(map[Hash]*wireReceipt, len(receipts))
	for i := range receipts {
		byTx[receipts[i].Tx] = &receipts[i]
	}
	for i := range b.Transactions {
		tx := &b.Transactions[i]
		wire, ok := byTx[tx.Hash]
		if !ok {
			return fmt.Errorf("%w: transaction %s has no receipt", chain.ErrNotReady, tx.Hash)
		}
		if tx.Receipt, err = wire.receipt(&b.Header); err != nil {
			return err
		}
	}
	return nil
}
