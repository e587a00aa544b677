package evm

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

// bodies fetches the transactions of each block by its hash, and their receipts
// if the config asks for them.
func (f *fetch) bodies(ctx context.Context, blocks []Block) (int, error) {
	var calls []*jsonrpc.Call
	answers := make([]struct {
		bodyCall, receiptsCall jsonrpc.Call
		body                   wireBody
		receipts               []wireReceipt
	}, len(blocks))
	for i := range blocks {
		a, hash := &answers[i], blocks[i].Hash
		a.bodyCall = jsonrpc.Call{Method: "eth_getBlockByHash", Params: []any{hash, true}, Result: &a.body}
		a.receiptsCall = receiptsCall(hash, &a.receipts)
		if calls = append(calls, &a.bodyCall); f.cfg.Receipts {
			calls = append(calls, &a.receiptsCall)
		}
	}
	f.ask(ctx, calls...)

	for i := range blocks {
		a, b := &answers[i], &blocks[i]
		err := a.bodyCall.Err
		if err == nil {
			b.Transactions, err = a.body.transactions(b.Hash)
		}
		if err == nil && f.cfg.Receipts && len(b.Transactions) > 0 {
			if err = a.receiptsCall.Err; code(err) == codeNoMethod {
				a.receipts, err = f.receiptsOneByOne(ctx, b.Transactions)
			}
			if err == nil {
				err = attach(b, a.receipts)
			}
		}
		if err != nil {
			return i, fmt.Errorf("the transactions of block %d: %w", b.Number, err)
		}
	}
	return len(blocks), nil
}

func receiptsCall(block Hash, result *[]wireReceipt) jsonrpc.Call {
	return jsonrpc.Call{Method: "eth_getBlockReceipts", Params: []Hash{block}, Result: result}
}

// receiptsOneByOne is for the chains that lack eth_getBlockReceipts.
func (f *fetch) receiptsOneByOne(ctx context.Context, txs []Transaction) ([]wireReceipt, error) {
	calls, receipts := make([]jsonrpc.Call, len(txs)), make([]wireReceipt, len(txs))
	for i := range txs {
		calls[i] = jsonrpc.Call{Method: "eth_getTransactionReceipt", Params: []Hash{txs[i].Hash}, Result: &receipts[i]}
	}
	f.ask(ctx, pointers(calls)...)
	for _, call := range calls {
		if call.Err != nil {
			return nil, call.Err
		}
	}
	return receipts, nil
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

// logsInReceipts is for a block with more logs than the provider returns for one
// query, which anybody can make by paying for it. Refusal is what the provider said.
func (f *fetch) logsInReceipts(ctx context.Context, block Hash, refusal error) ([]wireLog, error) {
	var (
		receipts []wireReceipt
		logs     []wireLog
	)
	call := receiptsCall(block, &receipts)
	f.ask(ctx, &call)
	for i := range receipts {
		logs = append(logs, receipts[i].Logs...)
	}
	if call.Err != nil || len(logs) == 0 {
		return nil, fmt.Errorf("%w; from its receipts: %w", refusal, cmp.Or(call.Err, errors.New("they hold no logs")))
	}
	return logs, nil
}
