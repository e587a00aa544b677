package gethnode

import (
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/program"

	"github.com/chainfollow/chainfollow/chain/evm"
)

// Contracts is how many contracts the genesis holds.
const Contracts = 4

// Contract returns the address of the i-th contract. Each emits whatever logs a
// [Tx] tells it to. Called with no input, it returns how many transactions it
// has run. Called with one byte, it reverts with that byte.
func Contract(i int) evm.Address { return evm.Address{0: 0xc0, 19: byte(i)} }

// A Log is up to four topics and up to 64 bytes of data.
type Log struct {
	Topics []evm.Word
	Data   []byte
}

// Transfer returns the log of an ERC-20 transfer.
func Transfer(from, to evm.Address, amount *big.Int) Log {
	return Log{
		Topics: []evm.Word{evm.Topic("Transfer(address,address,uint256)"), from.Word(), to.Word()},
		Data:   amount.FillBytes(make([]byte, 32)),
	}
}

// A Tx is a transaction from [Sender].
type Tx struct {
	// To is the contract that emits Logs. Nil creates an empty contract.
	To    *evm.Address
	Logs  []Log
	Value int64
	// Revert makes the transaction fail instead.
	Revert bool
}

// Emit returns a transaction in which a contract emits logs.
func Emit(contract evm.Address, logs ...Log) Tx { return Tx{To: &contract, Logs: logs} }

// The input of a transaction is one record for each log:
//
//	number of topics (1 byte), length of data (1), topics (4 × 32), data (64)
const (
	topicsAt   = 2
	dataAt     = topicsAt + 4*32
	recordSize = dataAt + 64
)

// Input returns the data that makes a [Contract] do what tx says.
func (tx Tx) Input() (input evm.Data) {
	for _, log := range tx.Logs {
		record := [recordSize]byte{byte(len(log.Topics)), byte(len(log.Data))}
		for i, topic := range log.Topics {
			copy(record[topicsAt+32*i:], topic[:])
		}
		copy(record[dataAt:], log.Data)
		input = append(input, record[:]...)
	}
	if tx.Revert {
		return evm.Data{1}
	}
	return input
}

func (tx Tx) sign(b *core.BlockGen) *types.Transaction {
	return types.MustSignNewTx(key, b.Signer(), &types.DynamicFeeTx{
		ChainID:   b.Signer().ChainID(),
		Nonce:     b.TxNonce(common.Address(Sender)),
		GasFeeCap: b.BaseFee(),
		Gas:       uint64(500_000 + 15_000*len(tx.Logs)),
		To:        (*common.Address)(tx.To),
		Value:     big.NewInt(tx.Value),
		Data:      tx.Input(),
	})
}

// CreationCode deploys a [Contract] on any node.
func CreationCode() evm.Data { return program.New().ReturnViaCodeCopy(emitter()).Bytes() }

// emitter assembles the code of a [Contract].
func emitter() []byte {
	p := program.New()
	// when runs body if the top of the stack is n, and pops it either way.
	when := func(n int, body func()) {
		p.Push(n).Op(vm.SUB, vm.PUSH2)
		target := p.Size()
		p.Append([]byte{0, 0}).Op(vm.JUMPI)
		body()
		_, end := p.Jumpdest()
		code := p.Bytes()
		code[target], code[target+1] = byte(end>>8), byte(end)
		p.SetBytes(code)
	}
	loadByte := func(at int) { p.Push(at).Op(vm.MLOAD).Push(0).Op(vm.BYTE) }

	p.Op(vm.CALLDATASIZE)
	when(0, func() { p.Push(0).Op(vm.SLOAD).Push(0).Op(vm.MSTORE).Return(0, 32) })
	p.Op(vm.CALLDATASIZE)
	when(1, func() { p.Push(1).Push(0).Push(0).Op(vm.CALLDATACOPY).Push(1).Push(0).Op(vm.REVERT) })
	p.Push(0).Op(vm.SLOAD).Push(1).Op(vm.ADD).Push(0).Op(vm.SSTORE)

	p.Push(0) // The offset of the next record stays on the stack.
	_, loop := p.Jumpdest()
	p.Op(vm.DUP1, vm.CALLDATASIZE, vm.GT)
	when(0, func() { p.Op(vm.STOP) })
	p.Push(recordSize).Op(vm.DUP2).Push(0).Op(vm.CALLDATACOPY)
	for topics := range 5 {
		loadByte(0)
		when(topics, func() {
			for i := topics - 1; i >= 0; i-- {
				p.Push(topicsAt + 32*i).Op(vm.MLOAD)
			}
			loadByte(1)
			p.Push(dataAt).Op(vm.LOG0 + vm.OpCode(topics))
		})
	}
	return p.Push(recordSize).Op(vm.ADD).Jump(loop).Bytes()
}
