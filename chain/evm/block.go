package evm

import "math/big"

// A Block is the body of a [chain.Block] on an EVM chain.
type Block struct {
	Header
	// Logs are those that match the filter, each once, in the order of execution.
	Logs []Log
	// Transactions are all of the block's or those of its Logs, if the [Config] asks.
	Transactions []Transaction
	// Traces are the calls of all transactions in the order in which they began, if
	// the [Config] asks for them.
	Traces []Trace `cbor:",omitempty" stored:"added"`
}

// A Header holds the fields that EVM chains have in common. A field that a
// chain leaves out is zero.
type Header struct {
	Number uint64
	// Hash is the node's word for it: chains differ in how they compute it.
	Hash   Hash
	Parent Hash
	// Time is in seconds since 1970.
	Time     uint64
	Miner    Address
	GasUsed  uint64
	GasLimit uint64
	BaseFee  *big.Int
}

// A Log is an event that a contract emitted. Any contract can emit any topics
// and data, so check their lengths before use.
type Log struct {
	Address Address
	Topics  []Word
	Data    Data
	TxHash  Hash
	TxIndex uint64
	// Index is the log's position in its block. A few chains count from the
	// start of its transaction instead, so it makes a poor key on its own.
	Index uint64
}

// Is reports whether the log has the shape of an event: the given first topic,
// so many indexed arguments after it, and exactly so many words of data.
func (l *Log) Is(topic Word, indexed, words int) bool {
	return len(l.Topics) == 1+indexed && l.Topics[0] == topic && len(l.Data) == words*len(topic)
}

// A Transaction holds the fields that all types of transaction have in common,
// the deposits and system calls of L2s too. A field that a type lacks is zero.
type Transaction struct {
	Hash  Hash
	Index uint64
	Type  uint64
	From  Address
	// To is nil if the transaction creates a contract.
	To *Address
	// Nonce, Value and GasPrice are never nil.
	Nonce    *big.Int
	Value    *big.Int
	GasPrice *big.Int
	Gas      uint64
	Input    Data
	// Receipt is nil unless the [Config] asks for receipts.
	Receipt *Receipt
}

// A Receipt is the outcome of a transaction.
type Receipt struct {
	// Failed is false too where a receipt is too old to have a status.
	Failed  bool
	GasUsed uint64
	// GasPrice is what each unit of gas really cost, and nil if the node does
	// not say.
	GasPrice *big.Int
	// Contract is the address that the transaction created, if any.
	Contract *Address
	// Logs are all of the transaction's, whatever the filter.
	Logs []Log
}
