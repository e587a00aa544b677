package state

import (
	"maps"

	"github.com/chainfollow/chainfollow/store"
)

// uncached reads through a buffer and adds nothing to it, so that a read of the
// whole state stays within the budget.
type uncached struct{ *Buffer }

func (u uncached) Get(key []byte) ([]byte, error) {
	if value, ok := u.peek(key); ok {
		return value, nil
	}
	return u.store.Get(store.State, key)
}

func (u uncached) GetMany(keys [][]byte) ([][]byte, error) {
	values, err := u.store.GetMany(store.State, keys)
	if err != nil {
		return nil, err
	}
	for i, key := range keys {
		if value, ok := u.peek(key); ok {
			values[i] = value
		}
	}
	return values, nil
}

// Shared is the rows of a buffer that no longer changes. It is safe for concurrent use.
type Shared struct{ buffer Buffer }

// Share gives b's rows away. B must not be used again.
func (b *Buffer) Share() *Shared {
	b.order = newOrder()
	for _, row := range b.dirty {
		b.keepOrder(tableOf(b.key(row)))
	}
	b.store, b.dirty, b.journal = nil, nil, nil
	return &Shared{*b}
}

// Over returns the rows as a buffer for [Session.BeginUncached]. From must hold the
// same state as the store that they were made over.
func (s *Shared) Over(from store.Reader) *Buffer {
	b, o := s.buffer, *s.buffer.order
	o.tables, o.gaps = maps.Clone(o.tables), newGaps() // a scan changes these two
	b.store, b.order = from, &o
	return &b
}
