// Package cometindex is a ready-made backend for CometBFT chains. It keeps each
// block and each transaction with its result, and finds transactions by hash and
// by event attribute.
package cometindex

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
)

// A Block is a row of [Blocks].
type Block struct {
	Hash   chain.Hash      `json:"hash"`
	Header cometbft.Header `json:"header"`
	// Txs is how many rows the block has in [Txs].
	Txs    uint32           `json:"txs"`
	Events []cometbft.Event `json:"events"`
}

// A Position is where a transaction is in the chain. A hash would not do as its
// key: one that failed can be in a later block again.
type Position struct {
	Height uint64 `json:"height"`
	Index  uint32 `json:"index"`
}

var (
	// Blocks holds the blocks by height.
	Blocks = backend.NewTable("blocks", backend.Uint64, recordCodec("cometindex block 1", (*coder).block))
	// Txs holds the transactions, failed ones too.
	Txs = backend.NewTable("txs", backend.Ordered[Position](), recordCodec("cometindex tx 1", (*coder).tx))
)

// The two indexes only name candidates, and a look-up checks each against the
// transaction. So their keys can be short whatever they stand for, and a
// collision, even one made on purpose, costs a read and changes no answer.
var (
	txsByHash  = backend.NewTable("txs_by_hash", backend.Ordered[hashKey](), backend.Empty)
	txsByEvent = backend.NewTable("txs_by_event", backend.Ordered[eventKey](), recordCodec("cometindex indexes 1", (*coder).indexes))
)

// A digest is 64 bits of a hash.
type digest [8]byte

type hashKey struct {
	Hash   digest `json:"hash"`
	Height uint64 `json:"height"`
	Index  uint32 `json:"index"`
}

// An eventKey has one row for a whole block, with the indexes of the
// transactions, since many attributes are in nearly all of them.
type eventKey struct {
	Attribute digest `json:"attribute"`
	Height    uint64 `json:"height"`
}

func shorten(hash chain.Hash) (d digest) {
	copy(d[:], hash)
	return d
}

// hashAttribute is part of the stored format. Each part seeds the next.
func hashAttribute(eventType, key, value string) uint64 {
	return xxh3.HashStringSeed(value, xxh3.HashStringSeed(key, xxh3.HashString(eventType)))
}

func digestOf(hash uint64) (d digest) {
	binary.BigEndian.PutUint64(d[:], hash)
	return d
}

// New returns the backend.
func New() backend.Backend[cometbft.Block] {
	return backend.New(backend.Schema{Name: "cometindex", Version: 1, Tables: backend.Tables(Blocks, Txs, txsByHash, txsByEvent)}, apply)
}

func apply(tx *backend.Tx, b chain.Block[cometbft.Block]) error {
	txs := b.Body.Txs
	Blocks.Put(tx, b.Slot, Block{Hash: b.Hash, Header: b.Body.Header, Txs: uint32(len(txs)), Events: b.Body.Events})
	for i, t := range txs {
		Txs.Put(tx, Position{b.Slot, uint32(i)}, t)
		txsByHash.Put(tx, hashKey{shorten(t.Hash), b.Slot, uint32(i)}, struct{}{})
	}
	for _, m := range mentionsIn(txs) {
		txsByEvent.Put(tx, eventKey{digestOf(m.attribute), b.Slot}, m.indexes)
	}
	return nil
}

// A mention lists the transactions of a block that have an attribute.
type mention struct {
	attribute uint64
	indexes   []uint32
}

// mentionsIn ignores the attributes' flag Index, which only says what the node's
// operator wants to search for.
func mentionsIn(txs []cometbft.Tx) []mention {
	usual := 4 * len(txs)
	mentions, places := make([]mention, 0, usual), make(map[uint64]int, usual)
	for i := range txs {
		index := uint32(i)
		alone := []uint32{index} // shared by the attributes that no other has
		for _, event := range txs[i].Result.Events {
			for _, a := range event.Attributes {
				attribute := hashAttribute(event.Type, a.Key, a.Value)
				place, seen := places[attribute]
				if !seen {
					places[attribute], mentions = len(mentions), append(mentions, mention{attribute, alone})
				} else if m := &mentions[place]; m.indexes[len(m.indexes)-1] != index {
					m.indexes = append(m.indexes, index)
				}
			}
		}
	}
	return mentions
}
