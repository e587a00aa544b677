package evm

import (
	"encoding/hex"
	"math/bits"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// A bloom is the filter in a header or a receipt. Each address and each topic of
// each log sets three of its bits.
//
// Some chains leave logs out of it, fill it late or not at all. So a bloom can
// be a reason for one more request, and is never a reason to skip one for logs.
type bloom [256]byte

// UnmarshalJSONFrom leaves the bloom blank where a chain has a placeholder: all
// ones, or anything but 256 bytes.
func (b *bloom) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	*b = bloom{}
	if dec.PeekKind() != '"' {
		return dec.SkipValue()
	}
	raw, err := dec.ReadValue()
	if err != nil {
		return err
	}
	if text := digits(raw[1 : len(raw)-1]); len(text) == 2*len(b) {
		if _, err := hex.Decode(b[:], text); err != nil || b.ones() == 8*len(b) {
			*b = bloom{}
		}
	}
	return nil
}

// blank reports whether the bloom says nothing: either there are no logs, or the
// chain does not fill its blooms.
func (b *bloom) blank() bool { return *b == bloom{} }

func (b *bloom) ones() (n int) {
	for _, x := range b {
		n += bits.OnesCount8(x)
	}
	return n
}

// bloomBits are the three bits that one address or topic sets.
type bloomBits [3]uint16

func bitsOf(value []byte) (set bloomBits) {
	hash := keccak(value)
	for i := range set {
		set[i] = (uint16(hash[2*i])<<8 | uint16(hash[2*i+1])) % 2048
	}
	return set
}

func (b *bloom) has(set bloomBits) bool {
	return !slices.ContainsFunc(set[:], func(bit uint16) bool { return b[255-bit/8]&(1<<(bit%8)) == 0 })
}

func (b *bloom) add(log *Log) {
	set := func(value []byte) {
		for _, bit := range bitsOf(value) {
			b[255-bit/8] |= 1 << (bit % 8)
		}
	}
	set(log.Address[:])
	for _, topic := range log.Topics {
		set(topic[:])
	}
}

// explainedBy reports whether logs set every bit that b has.
func (b *bloom) explainedBy(logs []wireLog) bool {
	var theirs bloom
	for i := range logs {
		theirs.add(&logs[i].Log)
	}
	for i := range b {
		if b[i]&^theirs[i] != 0 {
			return false
		}
	}
	return true
}

// outnumbers reports whether b has more bits than logs could have set. Unlike
// explainedBy it hashes nothing, so it is cheap enough for every block.
func (b *bloom) outnumbers(logs []Log) bool {
	values := 0
	for i := range logs {
		log := &logs[i]
		values += 1 + len(log.Topics)
		if i > 0 && log.Address == logs[i-1].Address {
			values--
		}
		if i > 0 && len(log.Topics) > 0 && len(logs[i-1].Topics) > 0 && log.Topics[0] == logs[i-1].Topics[0] {
			values--
		}
	}
	return b.ones() > len(bloomBits{})*values
}

// A bloomQuery holds the bits of each list in a filter.
type bloomQuery [][]bloomBits

func newBloomQuery(f Filter) bloomQuery {
	q := make(bloomQuery, 1+len(f.Topics))
	for _, address := range f.Addresses {
		q[0] = append(q[0], bitsOf(address[:]))
	}
	for i, topics := range f.Topics {
		for _, topic := range topics {
			q[1+i] = append(q[1+i], bitsOf(topic[:]))
		}
	}
	return q
}

// admits reports whether b has the bits of a log that the filter would select.
func (b *bloom) admits(q bloomQuery) bool {
	for _, list := range q {
		if len(list) > 0 && !slices.ContainsFunc(list, b.has) {
			return false
		}
	}
	return !b.blank()
}
