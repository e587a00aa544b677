package contract

import (
	"errors"
	"math/big"

	"github.com/chainfollow/chainfollow/chain/evm"
)

// An ID places an event in the chain. It is unique, and sorts in the order of handling.
type ID struct {
	Block uint64 `json:"block"`
	// Index counts the block's events that the indexer knows, from 0.
	Index uint32 `json:"index"`
}

// An Event is a log or a call, as its handler gets it. Args is the handler's own, and
// what the other fields point to must not be changed. They are:
//
//	ID       ID           a key for the event's row
//	Address  evm.Address  the contract
//	TxHash   evm.Hash
//	Block    *evm.Header  with Number, Hash and Time
//	Log      *evm.Log     nil for a call or a transfer
//	Trace    *evm.Trace   nil for a log
type Event[T any] struct {
	Args T
	occurrence
}

// An occurrence is an [Event] without its arguments.
type occurrence struct {
	ID      ID
	Address evm.Address
	TxHash  evm.Hash
	Block   *evm.Header
	Log     *evm.Log
	Trace   *evm.Trace

	in *application
}

var errNoSender = errors.New("a handler asks for its sender or transaction: add WithSender() to it, as in contract.On(…).WithSender()")

// Sender returns the account that signed the event's transaction. It needs [Handler.WithSender].
func (e Event[T]) Sender() evm.Address { return e.Transaction().From }

// Transaction returns the event's transaction, which is all zeros for a log that the chain
// itself has emitted. It needs [Handler.WithSender].
func (e Event[T]) Transaction() *evm.Transaction {
	a := e.in
	if !a.senders {
		a.fail(errNoSender)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.transactions == nil {
		a.transactions = make(map[evm.Hash]*evm.Transaction, len(a.body.Transactions))
		for i := range a.body.Transactions {
			a.transactions[a.body.Transactions[i].Hash] = &a.body.Transactions[i]
		}
	}
	if tx, ok := a.transactions[e.TxHash]; ok {
		return tx
	}
	return noTransaction()
}

func noTransaction() *evm.Transaction {
	return &evm.Transaction{Nonce: new(big.Int), Value: new(big.Int), GasPrice: new(big.Int)}
}
