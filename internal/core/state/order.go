package state

import (
	"bytes"

	"github.com/tidwall/btree"

	"github.com/chainfollow/chainfollow/store"
)

// An order holds, for the tables that blocks scan, the live keys that the store
// may not have yet. The row of each is in one of the buffer's generations.
type order struct {
	tables  map[uint16]bool
	written *keySet // since the last batch was taken
	taken   *keySet // in that batch, which may not have landed
	gaps    gaps
}

type keySet = btree.BTreeG[[]byte]

func newKeySet() *keySet {
	return btree.NewBTreeGOptions(func(a, b []byte) bool { return bytes.Compare(a, b) < 0 }, btree.Options{NoLocks: true})
}

func newOrder() *order {
	return &order{tables: map[uint16]bool{}, written: newKeySet(), taken: newKeySet(), gaps: newGaps()}
}

// note records that key now has a value, or now has none.
func (o *order) note(key []byte, live bool) {
	switch {
	case !o.tables[tableOf(key)]:
	case live:
		o.written.Set(key)
		o.gaps.fill(key)
	default:
		o.written.Delete(key)
		o.taken.Delete(key)
		o.gaps.vacate(key)
	}
}

// forget records that only the store knows whether key has a value.
func (o *order) forget(key []byte) {
	o.written.Delete(key)
	o.gaps.fill(key)
}

func (o *order) take() { o.written, o.taken = newKeySet(), o.written }

// first returns the key that a scan of r meets first, or nil.
func (o *order) first(r store.Range) (key []byte) {
	visit := func(k []byte) bool {
		if r.Contains(k) && (key == nil || precedes(r, k, key)) {
			key = k
		}
		return r.Reverse && bytes.Equal(k, r.End)
	}
	for _, set := range [...]*keySet{o.written, o.taken} {
		if r.Reverse {
			set.Descend(r.End, visit)
		} else {
			set.Ascend(r.Start, visit)
		}
	}
	return key
}
