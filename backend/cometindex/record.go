package cometindex

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"time"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
)

// A record is its fields in the order in which the methods below name them:
//
//	integer, bool   uvarint, of the two's complement if negative
//	string, bytes   uvarint length, then the bytes
//	list            uvarint length, then the elements
//	time            seconds since 1970, then nanoseconds

func (c *coder) block(b *Block) {
	h := &b.Header
	number(c, &b.Txs)
	number(c, &h.Version.Block)
	number(c, &h.Version.App)
	number(c, &h.Height)
	number(c, &h.LastBlockID.Parts.Total)
	c.time(&h.Time)
	text(c, &h.ChainID)
	for _, hash := range []*chain.Hash{
		&b.Hash, &h.LastBlockID.Hash, &h.LastBlockID.Parts.Hash, &h.LastCommitHash, &h.DataHash,
		&h.ValidatorsHash, &h.NextValidatorsHash, &h.ConsensusHash, &h.AppHash, &h.LastResultsHash,
		&h.EvidenceHash, &h.ProposerAddress,
	} {
		text(c, hash)
	}
	c.events(&b.Events)
}

// tx ends with the hash only if that is not the SHA-256 of the bytes. A hash would
// not compress, and is quick to compute.
func (c *coder) tx(t *cometbft.Tx) {
	r := &t.Result
	text(c, &t.Bytes)
	number(c, &r.Code)
	number(c, &r.GasWanted)
	number(c, &r.GasUsed)
	text(c, &r.Codespace)
	text(c, &r.Data)
	text(c, &r.Log)
	text(c, &r.Info)
	c.events(&r.Events)
	usual := sha256.Sum256(t.Bytes)
	switch {
	case c.reading && len(c.bytes) == 0:
		t.Hash = chain.Hash(usual[:])
	case c.reading || t.Hash != "" && t.Hash != chain.Hash(usual[:]):
		text(c, &t.Hash)
	}
}

func (c *coder) events(events *[]cometbft.Event) {
	for i := range length(c, events) {
		event := &(*events)[i]
		text(c, &event.Type)
		for j := range length(c, &event.Attributes) {
			a := &event.Attributes[j]
			text(c, &a.Key)
			text(c, &a.Value)
			c.bool(&a.Index)
		}
	}
}

func (c *coder) indexes(indexes *[]uint32) {
	for i := range length(c, indexes) {
		number(c, &(*indexes)[i])
	}
}

// A coder either writes or reads a record, so that one function gives the layout
// for both. While it writes, it changes no field.
type coder struct {
	bytes   []byte // written so far, or left to read
	reading bool
	damaged bool
}

var errDamaged = errors.New("the record is damaged")

func recordCodec[T any](name string, layout func(*coder, *T)) backend.Codec[T] {
	return backend.NewCodec(name, func(dst []byte, v T) ([]byte, error) {
		c := coder{bytes: dst}
		layout(&c, &v)
		return c.bytes, nil
	}, func(record []byte) (T, error) { return read(record, layout) })
}

func read[T any](record []byte, layout func(*coder, *T)) (v T, _ error) {
	c := coder{bytes: record, reading: true}
	if layout(&c, &v); c.damaged || len(c.bytes) > 0 {
		return v, errDamaged
	}
	return v, nil
}

func number[T uint32 | uint64 | int64 | int](c *coder, v *T) {
	if !c.reading {
		c.bytes = binary.AppendUvarint(c.bytes, uint64(*v))
		return
	}
	n, size := binary.Uvarint(c.bytes)
	if size <= 0 || uint64(T(n)) != n {
		c.damaged, c.bytes = true, nil
		return
	}
	*v, c.bytes = T(n), c.bytes[size:]
}

// count codes a number of things that each take at least a byte.
func (c *coder) count(n int) int {
	if number(c, &n); c.reading && (n < 0 || n > len(c.bytes)) {
		c.damaged, c.bytes = true, nil
		return 0
	}
	return n
}

func text[T ~string | ~[]byte](c *coder, v *T) {
	if n := c.count(len(*v)); !c.reading {
		c.bytes = append(c.bytes, *v...)
	} else if n > 0 {
		*v, c.bytes = T(c.bytes[:n:n]), c.bytes[n:]
	}
}

// length codes that of a list, and makes the list that is to be read.
func length[T any](c *coder, list *[]T) int {
	n := c.count(len(*list))
	if c.reading && n > 0 {
		*list = make([]T, n)
	}
	return n
}

func (c *coder) bool(v *bool) {
	n := 0
	if *v {
		n = 1
	}
	if number(c, &n); c.reading {
		*v = n != 0
	}
}

func (c *coder) time(t *time.Time) {
	seconds, nanoseconds := t.Unix(), uint32(t.Nanosecond())
	number(c, &seconds)
	if number(c, &nanoseconds); c.reading {
		*t = time.Unix(seconds, int64(nanoseconds)).UTC()
	}
}
