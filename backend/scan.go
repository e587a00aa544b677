package backend

import (
	"bytes"
	"fmt"
	"iter"

	"github.com/chainfollow/chainfollow/internal/core/state"
	"github.com/chainfollow/chainfollow/store"
)

// A Scan is a range of a table's rows. Each method that returns one narrows it.
type Scan[K, V any] struct {
	table  *Table[K, V]
	reader Reader
	keys   store.Range
}

// Scan returns all rows, in rising key order.
func (t *Table[K, V]) Scan(r Reader) Scan[K, V] { return Scan[K, V]{table: t, reader: r} }

func (s Scan[K, V]) within(r store.Range) Scan[K, V] {
	s.keys = s.keys.Intersect(r)
	return s
}

// From keeps the keys at or above k.
func (s Scan[K, V]) From(k K) Scan[K, V] { return s.within(s.table.key.equal(&k).andAbove()) }

// After keeps the keys above k.
func (s Scan[K, V]) After(k K) Scan[K, V] { return s.within(s.table.key.equal(&k).above()) }

// Before keeps the keys below k.
func (s Scan[K, V]) Before(k K) Scan[K, V] { return s.within(s.table.key.equal(&k).below()) }

// Through keeps the keys at or below k.
func (s Scan[K, V]) Through(k K) Scan[K, V] { return s.within(s.table.key.equal(&k).andBelow()) }

// Prefix keeps the string or byte keys that start with k. For a tuple that ends
// in a string or bytes, the other fields must be equal. For any other key it is
// an error: see [Scan.Under].
func (s Scan[K, V]) Prefix(k K) Scan[K, V] {
	s.reader.session().Check(&s.table.def, s.table.key.checkPrefix())
	return s.within(s.table.key.prefixed(&k, len(s.table.key.parts)))
}

// Under keeps the tuple keys whose first n fields equal those of k.
func (s Scan[K, V]) Under(k K, n int) Scan[K, V] {
	return s.within(store.Range(s.table.key.under(&k, n)))
}

// Reverse goes from the highest key down.
func (s Scan[K, V]) Reverse() Scan[K, V] {
	s.keys.Reverse = true
	return s
}

// All yields the rows. The loop may write to the table: each row is the next one
// in the table as it is at that moment.
func (s Scan[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		t := s.table
		t.scan(s.reader, s.keys, func(key, value []byte) bool {
			k, v, err := t.decodeRow(key, value)
			return s.reader.session().Check(&t.def, err) && yield(k, v)
		})
	}
}

// First returns the first row, if there is one.
func (s Scan[K, V]) First() (k K, v V, ok bool) {
	for k, v := range s.All() {
		return k, v, true
	}
	return s.table.key.zero(), s.table.value.zero(), false
}

// Page returns the rows of one page, and the After of the next, which is empty
// after the last. It is all that a paged route of the HTTP API has to return.
func (s Scan[K, V]) Page(p Page) (rows []Pair[K, V], next string, err error) {
	return s.table.page(s.reader, s.keys, p, s.table)
}

func (t *Table[K, V]) scan(r Reader, keys store.Range, yield func(key, value []byte) bool) {
	s := r.session()
	prefix := bytes.Clone(s.Key(&t.def))[:state.PrefixSize:state.PrefixSize]
	whole := store.Prefix(prefix)
	keys.Start = append(prefix, keys.Start...)
	if keys.End == nil {
		keys.End = whole.End
	} else {
		keys.End = append(prefix, keys.End...)
	}
	s.Scan(&t.def, keys, func(key, value []byte) bool { return yield(key[state.PrefixSize:], value) })
}

func (t *Table[K, V]) decodeRow(key, value []byte) (k K, v V, err error) {
	if k, err = t.key.decode(key); err != nil {
		return k, v, fmt.Errorf("decode key %x: %w", key, err)
	}
	if v, err = t.value.decode(value); err != nil {
		return k, v, fmt.Errorf("decode the value of key %x: %w", key, err)
	}
	return k, v, nil
}
