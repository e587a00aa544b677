package state

import (
	"bytes"

	"github.com/chainfollow/chainfollow/store"
)

// Scan calls yield for each row in r, which lies within one table, until it
// returns false. Yield may write: each row is the next one at that moment, so
// that what a scan sees never depends on where commits fell.
func (b *Buffer) Scan(r store.Range, yield func(key, value []byte) bool) error {
	if r.Empty() {
		return nil
	}
	b.keepOrder(tableOf(r.Start))
	s := scan{Buffer: b, rest: r, yield: yield}
	for {
		stored, _ := b.order.gaps.skip(s.rest)
		if stored.Empty() {
			return nil
		}
		s.restart = false
		if err := b.store.Scan(store.State, clone(stored), s.merge); err != nil || s.stopped {
			return err
		}
		if !s.restart && s.writtenBefore(nil) {
			s.learn(s.rest.Start, s.rest.End)
			return nil
		}
		if s.stopped {
			return nil
		}
	}
}

// clone copies the bounds for the store, since the scan overwrites its own.
func clone(r store.Range) store.Range {
	r.Start, r.End = bytes.Clone(r.Start), bytes.Clone(r.End)
	return r
}

// keepOrder starts to track the order of a table's keys. Tables that no block
// scans never pay for that.
func (b *Buffer) keepOrder(table uint16) {
	if b.order == nil {
		b.order = newOrder()
	}
	if b.order.tables[table] {
		return
	}
	b.order.tables[table] = true
	fill := func(set *keySet, g *generation, rows []Row) {
		for _, row := range rows {
			if key := g.at(g.entries[row].key); tableOf(key) == table {
				if value, _ := b.peek(key); value != nil {
					set.Set(key)
				}
			}
		}
	}
	fill(b.order.taken, b.taken.in, b.taken.rows)
	fill(b.order.written, b.active, b.dirty)
}

// peek returns the value of key if a generation has it.
func (b *Buffer) peek(key []byte) (value []byte, ok bool) {
	hash := uint32(b.hash(key))
	if value, ok = b.active.peek(hash, key); ok {
		return value, true
	}
	return b.previous.peek(hash, key)
}

// A scan merges the buffer's rows into the store's.
type scan struct {
	*Buffer
	rest    store.Range // what is left to scan
	last    []byte      // holds the bound that rest has moved to
	deleted int         // rows of the store that were passed over since then
	restart bool        // rest starts in a wide gap, which a new scan of the store can skip
	stopped bool
	yield   func(key, value []byte) bool
}

// merge takes the store's next row, and reports whether it wants another.
func (s *scan) merge(key, value []byte) bool {
	if !s.writtenBefore(key) {
		return false
	}
	if newer, ok := s.peek(key); ok {
		if value = newer; newer == nil {
			s.deleted++
			return true
		}
	}
	return s.emit(key, value)
}

// writtenBefore emits the rows that only the buffer may have, up to limit if
// that is not nil, and reports whether the store's scan goes on.
func (s *scan) writtenBefore(limit []byte) bool {
	for {
		key := s.order.first(s.rest)
		if key == nil || limit != nil && !precedes(s.rest, key, limit) {
			return true
		}
		if value, _ := s.peek(key); !s.emit(key, value) {
			return false
		}
	}
}

func (s *scan) emit(key, value []byte) bool {
	if s.rest.Reverse {
		s.learn(successor(key), s.rest.End)
	} else {
		s.learn(s.rest.Start, key)
	}
	if s.last = append(append(s.last[:0], key...), 0); s.rest.Reverse {
		s.rest.End = s.last[:len(key)]
	} else {
		s.rest.Start = s.last
	}
	if s.stopped = !s.yield(key, value); !s.stopped {
		_, deleted := s.order.gaps.skip(s.rest)
		s.restart = deleted >= wideGap
	}
	return !s.stopped && !s.restart
}

// learn records a range in which the scan found no row as a gap, if it is where the
// scan began or it held deleted rows. To record every one would cost more than it saves.
func (s *scan) learn(start, end []byte) {
	if s.last == nil || s.deleted > 0 {
		s.order.gaps.add(start, end, s.deleted)
	}
	s.deleted = 0
}

// precedes reports whether a scan of r meets a before b.
func precedes(r store.Range, a, b []byte) bool {
	if r.Reverse {
		a, b = b, a
	}
	return bytes.Compare(a, b) < 0
}
