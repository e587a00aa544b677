package evm

import (
	"math"
	"slices"

	"github.com/chainfollow/chainfollow/chain/archive"
)

// A box is the logs that have one of its addresses and, in each position, one of its
// topics. An empty list is any. Taking one box from another leaves a few boxes, which is
// how a new contract or event comes to cost only its own logs.
type box struct {
	addresses []Address
	topics    [maxTopics][]Word
}

const maxSlot = math.MaxUint64

// box returns the logs that p needs of the blocks up to a slot. It has no addresses, and
// is not to be used, if p is of children that were all announced later.
func (p *part) box(through uint64) box {
	b := box{addresses: p.filter.Addresses}
	copy(b.topics[:], p.filter.Topics)
	for i, slot := range p.since {
		if slot <= through {
			b.addresses = append(b.addresses, p.listed[i])
		}
	}
	return b
}

// shrunkTo returns the part that asks for b, which lies within p, in the way that p asks.
func (p *part) shrunkTo(b box) part {
	small := newPart(Filter{Addresses: b.addresses, Topics: b.topics[:]}.canonical())
	small.isChild = p.isChild
	if len(p.listed) > 0 {
		small.listed = small.filter.Addresses
	}
	return small
}

// divide returns the values of want that held has, and those that it lacks. It returns
// false if they share none, or if what is lacking is "any but these", which no query can say.
func divide[T comparable](want, held []T) (shared, lacking []T, ok bool) {
	if len(held) == 0 {
		return want, nil, true
	}
	has := make(map[T]bool, len(held))
	for _, v := range held {
		has[v] = true
	}
	for _, v := range want {
		if has[v] {
			shared = append(shared, v)
		} else {
			lacking = append(lacking, v)
		}
	}
	return shared, lacking, len(shared) > 0
}

// allWithout returns what is left of boxes without the logs of held, and whether that is less.
func allWithout(boxes []box, held box) (left []box, helps bool) {
	for _, b := range boxes {
		pieces, ok := b.without(held)
		if !ok {
			pieces = []box{b}
		}
		left, helps = append(left, pieces...), helps || ok
	}
	return left, helps
}

// without cuts b along one list after another.
func (b box) without(held box) (pieces []box, ok bool) {
	outside := b
	if b.addresses, outside.addresses, ok = divide(b.addresses, held.addresses); !ok {
		return nil, false
	}
	if outside.addresses != nil {
		pieces = append(pieces, outside)
	}
	for i := range b.topics {
		outside = b
		if b.topics[i], outside.topics[i], ok = divide(b.topics[i], held.topics[i]); !ok {
			return nil, false
		}
		if outside.topics[i] != nil {
			pieces = append(pieces, outside)
		}
	}
	return pieces, true
}

// A storedBox has most of a long list of addresses in the archive's notes. A factory's
// list only grows at its end, so its segments share those notes.
type storedBox struct {
	box
	notes []archive.Key
}

const addressesPerNote = 256

func (b box) store(a *archive.Archive) storedBox {
	stored := storedBox{box: b}
	for len(stored.addresses) > addressesPerNote {
		note := stored.addresses[:addressesPerNote]
		stored.notes = append(stored.notes, a.KeepNote(addressesCodec.Append(nil, &note)))
		stored.addresses = stored.addresses[addressesPerNote:]
	}
	return stored
}

// load leaves out the addresses of a note that is lost. Their logs are fetched again.
func (s storedBox) load(a *archive.Archive) box {
	for _, key := range s.notes {
		note, _ := a.Note(key)
		if addresses, ok := addressesCodec.Decode(note); ok {
			s.addresses = append(s.addresses, addresses...)
		}
	}
	return s.box
}

// mayShareLogsWith is quick, so it does not look into notes or children.
func (s storedBox) mayShareLogsWith(p part) bool {
	for i, topics := range p.filter.Topics {
		if !mayMeet(s.topics[i], topics, compareWords) {
			return false
		}
	}
	return len(s.notes) > 0 || mayMeet(s.addresses, p.filter.Addresses, compareAddresses)
}

func mayMeet[T any](list, sorted []T, compare func(T, T) int) bool {
	return len(list) == 0 || slices.ContainsFunc(list, func(v T) bool { return allows(sorted, v, compare) })
}
