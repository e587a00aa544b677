package state

import (
	"bytes"

	"github.com/tidwall/btree"

	"github.com/chainfollow/chainfollow/store"
)

// gaps remembers stretches that scans found empty. Without it, a table used as
// a queue would walk over every row that it ever deleted to find its first one.
type gaps struct{ set *btree.BTreeG[gap] }

// A gap has no row from start up to but not including end. No two touch.
type gap struct {
	start, end []byte
	deleted    int // about how many rows have been in it, up to wideGap
}

const (
	maxGaps = 1 << 14
	// A gap of so many deleted rows is crossed faster by a new scan of the store.
	wideGap = 32
)

func newGaps() gaps {
	less := func(a, b gap) bool { return bytes.Compare(a.start, b.start) < 0 }
	return gaps{btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})}
}

// touching returns the last gap that overlaps or adjoins start to end.
func (gs gaps) touching(start, end []byte) (g gap, ok bool) {
	gs.set.Descend(gap{start: end}, func(last gap) bool {
		g, ok = last, bytes.Compare(last.end, start) >= 0
		return false
	})
	return g, ok
}

// skip returns r without the gap that a scan of it would start in, and how many
// deleted rows that held.
func (gs gaps) skip(r store.Range) (rest store.Range, deleted int) {
	if r.Reverse {
		if g, ok := gs.touching(r.End, r.End); ok && !bytes.Equal(g.start, r.End) {
			r.End, deleted = g.start, g.deleted
		}
	} else if g, ok := gs.touching(r.Start, r.Start); ok && !bytes.Equal(g.end, r.Start) {
		r.Start, deleted = g.end, g.deleted
	}
	return r, deleted
}

func (gs gaps) add(start, end []byte, deleted int) {
	if bytes.Compare(start, end) >= 0 {
		return
	}
	if gs.set.Len() >= maxGaps {
		gs.set.Clear()
	}
	for g, ok := gs.touching(start, end); ok; g, ok = gs.touching(start, end) {
		gs.set.Delete(g)
		deleted = min(deleted+g.deleted, wideGap)
		if bytes.Compare(g.start, start) < 0 {
			start = g.start
		}
		if bytes.Compare(g.end, end) > 0 {
			end = g.end
		}
	}
	gs.set.Set(gap{bytes.Clone(start), bytes.Clone(end), deleted})
}

// fill splits the gap that key has been put in, if any.
func (gs gaps) fill(key []byte) {
	if g, ok := gs.touching(key, key); ok && !bytes.Equal(g.end, key) {
		gs.set.Delete(g)
		gs.add(g.start, key, g.deleted)
		gs.add(successor(key), g.end, g.deleted)
	}
}

// vacate extends the gaps beside a deleted key over it.
func (gs gaps) vacate(key []byte) {
	next := successor(key)
	if _, ok := gs.touching(key, next); ok {
		gs.add(key, next, 1)
	}
}

func successor(key []byte) []byte { return append(key[:len(key):len(key)], 0) }
