package state

import (
	"bytes"

	"github.com/chainfollow/chainfollow/store"
)

// retired is what a buffer knows of the rows outside its active generation: enough to
// tell of most new keys that they are new, with no read of the store.
type retired struct {
	// keys has them all. It is nil if the store had rows before the buffer was made, or
	// has too many now.
	keys *filter
	// tops is by table. It serves the many tables whose new keys come last.
	tops []top
}

// A top is the highest key of a table that has been retired or, once it is whole, stored.
type top struct {
	key    []byte
	whole  bool
	misses int // reads of the store that have found no row
}

// missesForTop is how many reads in vain make it worth asking for a table's last key.
const missesForTop = 64

func (r *retired) top(key []byte) *top {
	table := int(tableOf(key))
	for table >= len(r.tops) {
		r.tops = append(r.tops, top{})
	}
	return &r.tops[table]
}

func (t *top) raise(key []byte) {
	if bytes.Compare(key, t.key) > 0 {
		t.key = append(t.key[:0], key...)
	}
}

// lacks reports whether key is sure to have no such row. R may be nil.
func (r *retired) lacks(hash uint64, key []byte) bool {
	if r == nil {
		return false
	}
	if t := r.top(key); t.whole && bytes.Compare(key, t.key) > 0 {
		return true
	}
	return r.keys != nil && !r.keys.mayHave(hash)
}

// add takes in the rows of a generation that is no longer active. The filter gets the
// given bytes, when it first needs any.
func (r *retired) add(g *generation, hash func(key []byte) uint64, filterBytes int) {
	if r.keys != nil && r.keys.words == nil {
		r.keys.words = newTable[uint64](filterBytes/8 + 1)
	}
	for i := range g.entries {
		if e := &g.entries[i]; e.is(live) {
			key := g.at(e.key)
			r.top(key).raise(key)
			if r.keys != nil {
				r.keys.add(hash(key))
			}
		}
	}
	if r.keys != nil && r.keys.crowded() {
		r.keys = nil
	}
}

// missed notes that the store has no row for key. R may be nil.
func (r *retired) missed(key []byte, s store.Reader) error {
	if r == nil {
		return nil
	}
	t := r.top(key)
	if t.misses++; t.whole || t.misses < missesForTop {
		return nil
	}
	table := store.Prefix(key[:PrefixSize])
	table.Reverse = true
	err := s.Scan(store.State, table, func(last, _ []byte) bool {
		t.raise(last)
		return false
	})
	t.whole = err == nil
	return err
}

func (r *retired) size() int {
	if r.keys == nil {
		return 0
	}
	return 8 * len(r.keys.words)
}
