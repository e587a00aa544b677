package contract

import (
	"encoding/binary"
	"math/big"

	"github.com/chainfollow/chainfollow/chain/evm"
)

// A Block is what an indexer applies. It comes from [Backend.Source], or from a test.
type Block struct {
	evm.Block
	// Answers are the results of calls at this block, for a test.
	Answers []Answer
	// FakeCalls, if not zero, is the seed from which a test makes up all other results.
	FakeCalls uint64

	node *node // nil in a test
	// unguided says that the source did not know the children at the start of its stream.
	unguided bool
}

// An Answer is a call and its result.
type Answer struct {
	evm.Request
	evm.Result
}

// AddLog appends a log in a transaction of its own, for a test. Set Number first, since
// the transaction's hash is made from it.
func (b *Block) AddLog(sender evm.Address, log evm.Log) {
	log.TxHash, log.TxIndex = b.addTransaction(sender, log.Address)
	log.Index = uint64(len(b.Logs))
	log.Data = append(evm.Data(nil), log.Data...)
	b.Logs = append(b.Logs, log)
}

// AddCall is [Block.AddLog] for a call that succeeded.
func (b *Block) AddCall(sender, to evm.Address, value *big.Int, input evm.Data) {
	t := evm.Trace{Type: "CALL", From: sender, To: to, Value: new(big.Int).Set(value), Input: input}
	t.TxHash, t.TxIndex = b.addTransaction(sender, to)
	b.Traces = append(b.Traces, t)
}

func (b *Block) addTransaction(from, to evm.Address) (evm.Hash, uint64) {
	tx := noTransaction()
	tx.Index, tx.From, tx.To = uint64(len(b.Transactions)), from, &to
	binary.BigEndian.PutUint64(tx.Hash[16:], b.Number)
	binary.BigEndian.PutUint64(tx.Hash[24:], tx.Index+1)
	b.Transactions = append(b.Transactions, *tx)
	return tx.Hash, tx.Index
}
