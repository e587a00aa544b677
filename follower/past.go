package follower

import (
	"bytes"
	"slices"
	"sync"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/core/state"
	"github.com/chainfollow/chainfollow/rollback"
	"github.com/chainfollow/chainfollow/store"
)

const (
	// pastMemory is the budget of one view of a past point. Its rows get half.
	pastMemory = 256 << 20
	// Readers that want N confirmations all ask for the same few pasts, until the
	// next block. So many are kept, of at most so many bytes each.
	keptPasts     = 8
	keptPastBytes = 4 << 20
)

// A past is a snapshot with some of its blocks taken back.
type past struct {
	store.Reader
	undone []store.Write // of the State column, in key order
}

// A pastKey says which past it is. The same blocks make other changes when a
// mended backend has applied them again.
type pastKey struct {
	identity, changes uint64
	tip               chain.Point
}

type keptPast struct {
	key    pastKey
	undone []store.Write
}

// pasts remembers the rows of the latest few.
type pasts struct {
	mu   sync.Mutex
	kept []keptPast // oldest first
}

func (ps *pasts) get(key pastKey) ([]store.Write, bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, p := range ps.kept {
		if p.key == key {
			return p.undone, true
		}
	}
	return nil, false
}

func (ps *pasts) keep(key pastKey, undone []store.Write) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.kept = slices.DeleteFunc(ps.kept, func(p keptPast) bool { return p.key == key })
	ps.kept = append(slices.Delete(ps.kept, 0, max(0, len(ps.kept)+1-keptPasts)), keptPast{key, undone})
}

// pastOf returns from without the blocks of later, which are newest first.
func (r *Reader) pastOf(from store.Reader, h head, later []rollback.Entry) (past, error) {
	key := pastKey{h.identity, rollback.Fingerprint(later), h.span.Tip}
	if undone, ok := r.pasts.get(key); ok {
		return past{from, undone}, nil
	}
	scratch := state.NewBuffer(from, pastMemory, false)
	for _, e := range later {
		if scratch.Spent() {
			return past{}, ErrTooFarBack
		}
		if err := r.schema.undo(e, from, scratch); err != nil {
			return past{}, err
		}
	}
	small := scratch.Size() <= keptPastBytes
	undone := state.Sorted(scratch.Take())
	if small {
		r.pasts.keep(key, undone)
	}
	return past{from, undone}, nil
}

func (p past) search(key []byte) (int, bool) {
	return slices.BinarySearchFunc(p.undone, key, func(w store.Write, key []byte) int { return bytes.Compare(w.Key, key) })
}

func (p past) Get(c store.Column, key []byte) ([]byte, error) {
	if i, ok := p.search(key); ok {
		return bytes.Clone(p.undone[i].Value), nil
	}
	return p.Reader.Get(c, key)
}

func (p past) GetMany(c store.Column, keys [][]byte) ([][]byte, error) {
	values, err := p.Reader.GetMany(c, keys)
	if err != nil {
		return nil, err
	}
	for k, key := range keys {
		if i, ok := p.search(key); ok {
			values[k] = bytes.Clone(p.undone[i].Value)
		}
	}
	return values, nil
}

// Scan takes a range with both bounds, as a table's is.
func (p past) Scan(c store.Column, r store.Range, yield func(key, value []byte) bool) error {
	lo, _ := p.search(r.Start)
	hi, _ := p.search(r.End)
	next, end, step := lo, max(lo, hi), 1
	if r.Reverse {
		next, end, step = end-1, next-1, -1
	}
	// through yields the undone rows up to key, if not nil, and reports whether
	// key was among them.
	stopped := false
	through := func(key []byte) (found bool) {
		for ; next != end && !stopped && !found; next += step {
			w := p.undone[next]
			order := step * bytes.Compare(w.Key, key)
			if key != nil && order > 0 {
				break
			}
			found, stopped = order == 0, w.Value != nil && !yield(w.Key, w.Value)
		}
		return found
	}
	err := p.Reader.Scan(c, r, func(key, value []byte) bool {
		if !through(key) && !stopped {
			stopped = !yield(key, value)
		}
		return !stopped
	})
	if err == nil {
		through(nil)
	}
	return err
}
