package main

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash"
)

// A baseline's keys start with their table's place in this list.
var tableNames = []string{"counters", "outputs", "records"}

const (
	counterTable = iota
	outputTable
	recordTable
)

func keyIn(table byte, key []byte) []byte {
	return append(append(make([]byte, 0, 1+len(key)), table), key...)
}

// rows is a block's transaction in a baseline. A nil value is an absent one.
type rows interface {
	get(key []byte) ([]byte, error)
	set(key, value []byte) error
}

// applyByHand is the workloads without chainfollow.
func applyByHand(r rows, w *work) error {
	for i := range w.counts {
		key := keyIn(counterTable, w.counts[i][:])
		old, err := r.get(key)
		if err != nil {
			return err
		}
		var n uint64
		if old != nil {
			n = binary.BigEndian.Uint64(old)
		}
		if err := r.set(key, binary.BigEndian.AppendUint64(nil, n+1)); err != nil {
			return err
		}
	}
	for i := range w.spends {
		key := keyIn(outputTable, w.spends[i][:])
		old, err := r.get(key)
		if err != nil {
			return err
		}
		if old == nil {
			return fmt.Errorf("output %x is not there to spend", w.spends[i])
		}
		if err := r.set(key, nil); err != nil {
			return err
		}
	}
	for i := range w.outputs {
		if err := r.set(keyIn(outputTable, w.outputs[i].key[:]), w.outputs[i].value[:]); err != nil {
			return err
		}
	}
	for i := range w.records {
		if err := r.set(keyIn(recordTable, w.records[i].key[:]), w.records[i].value[:]); err != nil {
			return err
		}
	}
	return nil
}

// A digester hashes a baseline's rows, in key order, as follower.Digest does.
type digester struct{ hash hash.Hash }

func newDigester() digester { return digester{sha256.New()} }

func (d digester) add(key, value []byte) {
	for _, field := range [][]byte{[]byte(tableNames[key[0]]), key[1:], value} {
		d.hash.Write(binary.AppendUvarint(nil, uint64(len(field))))
		d.hash.Write(field)
	}
}

func (d digester) String() string { return hex.EncodeToString(d.hash.Sum(nil)) }
