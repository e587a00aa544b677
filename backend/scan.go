package backend

import (
	"bytes"
	"errors"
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

func (s Scan[K, V]) encode(k K) []byte {
	return s.table.key.appendParts([]byte{}, &k, len(s.table.key.parts))
}

// From keeps the keys at or above k.
func (s Scan[K, V]) From(k K) Scan[K, V] { return s.within(store.Range{Start: s.encode(k)}) }

// After keeps the keys above k.
func (s Scan[K, V]) After(k K) Scan[K, V] {
	return s.within(store.Range{Start: append(s.encode(k), 0)})
}

// Before keeps the keys below k.
func (s Scan[K, V]) Before(k K) Scan[K, V] { return s.within(store.Range{End: s.encode(k)}) }

// Through keeps the keys at or below k.
func (s Scan[K, V]) Through(k K) Scan[K, V] {
	return s.within(store.Range{End: append(s.encode(k), 0)})
}

// Prefix keeps the string or byte keys that start with k. For a tuple that ends
// in a string or bytes, the other fields must be equal. For any other key it is
// an error: see [Scan.Under].
func (s Scan[K, V]) Prefix(k K) Scan[K, V] {
	parts := s.table.key.parts
	if n := len(parts); n == 0 || parts[n-1].kind != stringPart && parts[n-1].kind != bytesPart {
		s.reader.session().Check(&s.table.def, errors.New("a scan by Prefix needs keys that end in a string or bytes: use Under, or From and Before"))
	}
	return s.within(store.Prefix(s.encode(k)))
}

// Under keeps the tuple keys whose first n fields equal those of k.
func (s Scan[K, V]) Under(k K, n int) Scan[K, V] {
	if n >= len(s.table.key.parts) {
		return s.From(k).Through(k)
	}
	return s.within(store.Prefix(s.table.key.appendParts(nil, &k, n)))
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
