package evm

import (
	"bytes"
	"math/big"

	"github.com/chainfollow/chainfollow/chain/archive"
)

// layout is the first byte of a segment's contents. Raise it with any change to this
// file, or to what the source puts into a block. Older segments are then left alone.
const layout = 1

// contents say what the blocks of a segment hold.
type contents struct {
	extras
	byHash bool
	boxes  []storedBox
}

var contentsCodec archive.Codec[contents] = func(c *archive.Coder, v *contents) {
	for _, flag := range []*bool{&v.transactions, &v.receipts, &v.logTransactions, &v.traces, &v.byHash} {
		archive.Bool(c, flag)
	}
	archive.Slice(c, &v.boxes, func(c *archive.Coder, b *storedBox) {
		addressesCodec(c, &b.addresses)
		archive.Slice(c, &b.notes, func(c *archive.Coder, key *archive.Key) { c.Fixed(key[:]) })
		for i := range b.topics {
			archive.Slice(c, &b.topics[i], codeWord)
		}
	})
}

var addressesCodec archive.Codec[[]Address] = func(c *archive.Coder, list *[]Address) { archive.Slice(c, list, codeAddress) }

func codeOutcome(c *archive.Coder, r *callOutcome) {
	archive.Bool(c, &r.Reverted)
	archive.Bytes(c, &r.Data)
}

func codeBlock(c *archive.Coder, b *Block) {
	archive.Int(c, &b.Number)
	c.Fixed(b.Hash[:])
	c.Fixed(b.Parent[:])
	archive.Int(c, &b.Time)
	codeAddress(c, &b.Miner)
	archive.Int(c, &b.GasUsed)
	archive.Int(c, &b.GasLimit)
	archive.Pointer(c, &b.BaseFee, codeAmount)
	codeLogs(c, &b.Logs)
	archive.Slice(c, &b.Transactions, codeTransaction)
	archive.Slice(c, &b.Traces, codeTrace)
}

// codeLogs leaves out what a log shares with the one before, and the zeros that pad its
// words. Compression would too, but takes several times as long over it.
func codeLogs(c *archive.Coder, logs *[]Log) {
	before := new(Log)
	archive.Resize(c, logs)
	for i := range *logs {
		l := &(*logs)[i]
		codeUnlessSame(c, &l.Address, &before.Address, codeAddress)
		codeUnlessSame(c, &l.TxHash, &before.TxHash, codeWord)
		archive.Int(c, &l.TxIndex)
		archive.Int(c, &l.Index)
		archive.Resize(c, &l.Topics)
		for t := range l.Topics {
			if t == 0 && len(before.Topics) > 0 {
				codeUnlessSame(c, &l.Topics[0], &before.Topics[0], codeWord)
			} else {
				codeWord(c, &l.Topics[t])
			}
		}
		codeLogData(c, &l.Data)
		before = l
	}
}

func codeUnlessSame[T comparable](c *archive.Coder, v, before *T, codec archive.Codec[T]) {
	switch same := c.Flag(*v == *before); {
	case !same:
		codec(c, v)
	case c.Reading():
		*v = *before
	}
}

// codeLogData has a short form for the commonest data, which is one word.
func codeLogData(c *archive.Coder, data *Data) {
	if !c.Flag(len(*data) == len(Word{})) {
		archive.Bytes(c, data)
		return
	}
	if c.Reading() {
		*data = make(Data, len(Word{}))
	}
	codeWord(c, (*Word)(*data))
}

func codeWord(c *archive.Coder, w *Word) {
	var zeros uint64
	if !c.Reading() {
		zeros = uint64(len(w) - len(bytes.TrimLeft(w[:], "\x00")))
	}
	archive.Int(c, &zeros)
	c.Fixed(w[min(zeros, uint64(len(w))):])
}

func codeAddress(c *archive.Coder, a *Address) { c.Fixed(a[:]) }

// codeAmount keeps no sign, as nodes send none.
func codeAmount(c *archive.Coder, n *big.Int) {
	digits := n.Bytes()
	archive.Bytes(c, &digits)
	if c.Reading() {
		n.SetBytes(digits)
	}
}

func codeTransaction(c *archive.Coder, tx *Transaction) {
	codeWord(c, &tx.Hash)
	archive.Int(c, &tx.Index)
	archive.Int(c, &tx.Type)
	codeAddress(c, &tx.From)
	archive.Pointer(c, &tx.To, codeAddress)
	archive.Pointer(c, &tx.Nonce, codeAmount)
	archive.Pointer(c, &tx.Value, codeAmount)
	archive.Pointer(c, &tx.GasPrice, codeAmount)
	archive.Int(c, &tx.Gas)
	archive.Bytes(c, &tx.Input)
	archive.Pointer(c, &tx.Receipt, func(c *archive.Coder, r *Receipt) {
		archive.Bool(c, &r.Failed)
		archive.Int(c, &r.GasUsed)
		archive.Pointer(c, &r.GasPrice, codeAmount)
		archive.Pointer(c, &r.Contract, codeAddress)
		codeLogs(c, &r.Logs)
	})
}

func codeTrace(c *archive.Coder, t *Trace) {
	codeWord(c, &t.TxHash)
	archive.Int(c, &t.TxIndex)
	archive.Int(c, &t.Depth)
	archive.String(c, &t.Type)
	codeAddress(c, &t.From)
	codeAddress(c, &t.To)
	archive.Pointer(c, &t.Value, codeAmount)
	archive.Bytes(c, &t.Input)
	archive.Bytes(c, &t.Output)
	archive.Bool(c, &t.Failed)
}
