package evm

import (
	"context"
	"fmt"
	"slices"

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
		if err == nil && f.extras.receipts {
			err = f.withReceipts(ctx, b)
		}
		if err != nil {
			return i, fmt.Errorf("the transactions of block %d: %w", b.Number, err)
		}
	}
	return len(blocks), nil
}

// keptOneIn is roughly the share of a block that [Block.keepLogTransactions] keeps.
const keptOneIn = 8

// takeTransactions gives b the transactions that came with its header.
func (b *draft) takeTransactions(wires []wireTx) (err error) {
	body := wireBody{Hash: b.Hash, Transactions: wires}
	b.Transactions, err = body.transactions(b.Hash)
	b.txs = b.transactionHashes()
	return err
}

func (b *draft) transactionHashes() txHashes {
	hashes := make(txHashes, len(b.Transactions))
	for i := range b.Transactions {
		hashes[i] = b.Transactions[i].Hash
	}
	return hashes
}

// keepLogTransactions drops the transactions that emitted none of the block's logs.
func (b *Block) keepLogTransactions() {
	emitted := map[Hash]bool{}
	for i := range b.Logs {
		emitted[b.Logs[i].TxHash] = true
	}
	kept := slices.DeleteFunc(b.Transactions, func(tx Transaction) bool { return !emitted[tx.Hash] })
	b.Transactions = append([]Transaction(nil), kept...)
}

// withReceipts attaches the receipts that came with the check of the block's logs.
// That went by the header, which on some chains lists fewer transactions.
func (f *fetch) withReceipts(ctx context.Context, b *draft) error {
	b.txs, b.wantReceipts = b.transactionHashes(), true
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
