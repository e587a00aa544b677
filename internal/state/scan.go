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
	s := scan{Buffer: b, asked: r, rest: b.order.gaps.skip(r), yield: yield}
	if s.rest.Empty() {
		return nil
	}
	err := b.store.Scan(store.State, s.rest, func(key, value []byte) bool {
		if !s.writtenBefore(key) {
			return false
		}
		if newer, ok := b.peek(key); ok {
			return newer == nil || s.emit(key, newer)
		}
		return s.emit(key, value)
	})
	if err == nil && !s.stopped && s.writtenBefore(nil) && s.last == nil {
		b.order.gaps.add(r.Start, r.End)
	}
	return err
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

func (b *Buffer) peek(key []byte) (value []byte, ok bool) {
	hash := b.hash(key)
	if value, ok = b.active.peek(hash, key); ok {
		return value, true
	}
	return b.previous.peek(hash, key)
}

// A scan merges the buffer's rows into the store's.
type scan struct {
	*Buffer
	asked, rest store.Range
	last        []byte // holds the bound that rest has moved to
	stopped     bool
	yield       func(key, value []byte) bool
}

// writtenBefore emits the rows that only the buffer may have, up to limit if
// that is not nil, and reports whether the scan goes on.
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
	first := s.last == nil
	s.last = append(append(s.last[:0], key...), 0)
	if s.rest.Reverse {
		if first {
			s.order.gaps.add(s.last, s.asked.End)
		}
		s.rest.End = s.last[:len(key)]
	} else {
		if first {
			s.order.gaps.add(s.asked.Start, key)
		}
		s.rest.Start = s.last
	}
	s.stopped = !s.yield(key, value)
	return !s.stopped
}

// precedes reports whether a scan of r meets a before b.
func precedes(r store.Range, a, b []byte) bool {
	if r.Reverse {
		a, b = b, a
	}
	return bytes.Compare(a, b) < 0
}
