// Package cometindex is a ready-made backend for CometBFT chains. It keeps each
// block and each transaction with its result, and finds transactions by hash and
// by event attribute.
package cometindex

import (
	"cmp"
	"encoding/binary"
	"slices"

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

// Name is the backend's name in a database's identity.
const Name = "cometindex"

// New returns the backend.
func New() backend.Backend[cometbft.Block] {
	return backend.New(backend.Schema{Name: Name, Version: 1, Tables: backend.Tables(Blocks, Txs, txsByHash, txsByEvent)}, apply)
}

func apply(tx *backend.Tx, b chain.Block[cometbft.Block]) error {
	txs := b.Body.Txs
	Blocks.Put(tx, b.Slot, Block{Hash: b.Hash, Header: b.Body.Header, Txs: uint32(len(txs)), Events: b.Body.Events})
	for i, t := range txs {
		Txs.Put(tx, Position{b.Slot, uint32(i)}, t)
		txsByHash.Put(tx, hashKey{shorten(t.Hash), b.Slot, uint32(i)}, struct{}{})
	}

	var indexes []uint32
	mentions := mentionsIn(txs)
	for i, m := range mentions {
		indexes = append(indexes, m.index)
		if i+1 == len(mentions) || mentions[i+1].attribute != m.attribute {
			txsByEvent.Put(tx, eventKey{digestOf(m.attribute), b.Slot}, indexes)
			indexes = indexes[:0]
		}
	}
	return nil
}

// A mention says that a transaction has an attribute.
type mention struct {
	attribute uint64
	index     uint32
}

// mentionsIn returns each mention once, in order. It ignores the attributes'
// flag Index, which says what the node's operator wants to search for.
func mentionsIn(txs []cometbft.Tx) []mention {
	mentions := make([]mention, 0, 8*len(txs))
	for i := range txs {
		for _, event := range txs[i].Result.Events {
			for _, a := range event.Attributes {
				mentions = append(mentions, mention{hashAttribute(event.Type, a.Key, a.Value), uint32(i)})
			}
		}
	}
	slices.SortFunc(mentions, func(a, b mention) int {
		if a.attribute != b.attribute {
			return cmp.Compare(a.attribute, b.attribute)
		}
		return cmp.Compare(a.index, b.index)
	})
	return slices.Compact(mentions)
}
