package backend

import (
	"bytes"
	"fmt"
	"iter"

	"github.com/chainfollow/chainfollow/internal/core/state"
	"github.com/chainfollow/chainfollow/store"
)

// An IndexScan is a [Scan] in the order of an index. Its bounds are keys of the
// index, and it gives the table's rows: each once for every key that it has in range.
type IndexScan[I, K, V any] struct {
	index   *Index[I, K, V]
	reader  Reader
	entries store.Range
}

// Scan returns all rows that are in the index, in its rising order.
func (x *Index[I, K, V]) Scan(r Reader) IndexScan[I, K, V] {
	return IndexScan[I, K, V]{index: x, reader: r}
}

func (s IndexScan[I, K, V]) within(r store.Range) IndexScan[I, K, V] {
	s.entries = s.entries.Intersect(r)
	return s
}

// At keeps the rows whose key in the index is i.
func (s IndexScan[I, K, V]) At(i I) IndexScan[I, K, V] {
	return s.within(store.Range(s.index.key.equal(&i)))
}

// From keeps the rows at or above i.
func (s IndexScan[I, K, V]) From(i I) IndexScan[I, K, V] {
	return s.within(s.index.key.equal(&i).andAbove())
}

// After keeps the rows above i.
func (s IndexScan[I, K, V]) After(i I) IndexScan[I, K, V] {
	return s.within(s.index.key.equal(&i).above())
}

// Before keeps the rows below i.
func (s IndexScan[I, K, V]) Before(i I) IndexScan[I, K, V] {
	return s.within(s.index.key.equal(&i).below())
}

// Through keeps the rows at or below i.
func (s IndexScan[I, K, V]) Through(i I) IndexScan[I, K, V] {
	return s.within(s.index.key.equal(&i).andBelow())
}

// Prefix is [Scan.Prefix] for the keys of the index.
func (s IndexScan[I, K, V]) Prefix(i I) IndexScan[I, K, V] {
	s.reader.session().Check(&s.index.entries.def, s.index.key.checkPrefix())
	return s.within(s.index.key.prefixed(&i, len(s.index.key.parts)))
}

// Under keeps the rows whose key in the index has the first n fields of i.
func (s IndexScan[I, K, V]) Under(i I, n int) IndexScan[I, K, V] {
	return s.within(store.Range(s.index.key.under(&i, n)))
}

// Reverse goes from the highest key down.
func (s IndexScan[I, K, V]) Reverse() IndexScan[I, K, V] {
	s.entries.Reverse = true
	return s
}

// All yields the rows. The loop may write to the table: each row is the next one
// in the index at that moment, so one that a write moves further on comes again.
func (s IndexScan[I, K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		t := s.index.table
		for raw := range s.index.Rows(s.reader, s.entries, 0) {
			k, v, err := t.decodeRow(raw.Key, raw.Value)
			if !s.reader.session().Check(&t.def, err) || !yield(k, v) {
				return
			}
		}
	}
}

// First returns the first row, if there is one.
func (s IndexScan[I, K, V]) First() (k K, v V, ok bool) {
	for k, v := range s.All() {
		return k, v, true
	}
	return s.index.table.key.zero(), s.index.table.value.zero(), false
}

// Page is [Scan.Page] in the order of the index.
func (s IndexScan[I, K, V]) Page(p Page) (rows []Pair[K, V], next string, err error) {
	return s.index.table.page(s.reader, s.entries, p, s.index)
}

// Range implements [Order].
func (x *Index[I, K, V]) Range(b Bounds) (store.Range, error) {
	return x.key.within(b, "index "+x.name)
}

// The limits of a batch of rows that a view reads in one trip to the engine.
const maxBatchRows, maxBatchBytes = 512, 1 << 20

// Rows implements [Order]. A view reads the rows in batches that grow, so that a
// short scan reads few that it does not need. A transaction reads them one by one,
// since its loop may write.
func (x *Index[I, K, V]) Rows(r Reader, entries store.Range, limit int) iter.Seq[RawRow] {
	return func(yield func(RawRow) bool) {
		_, readOnly := r.(*View)
		var batch [][]byte
		seen, size, more := 0, 1, true
		x.entries.scan(r, entries, func(entry, _ []byte) bool {
			batch = append(batch, bytes.Clone(entry))
			seen++
			if seen == limit {
				return false
			}
			if len(batch) < size {
				return true
			}
			var read int
			read, more = x.yieldRows(r.session(), batch, yield)
			if readOnly {
				size = max(1, min(4*size, maxBatchRows, size*maxBatchBytes/(read+1)))
			}
			batch = batch[:0]
			return more
		})
		if more && len(batch) > 0 {
			x.yieldRows(r.session(), batch, yield)
		}
	}
}

// yieldRows yields the row of each entry. It returns the bytes of their values, and
// whether the walk goes on.
func (x *Index[I, K, V]) yieldRows(s *state.Session, entries [][]byte, yield func(RawRow) bool) (read int, more bool) {
	keys := make([][]byte, len(entries))
	for i, entry := range entries {
		var skipped I
		key, ok := x.key.cut(entry, &skipped)
		if !ok {
			return 0, s.Check(&x.entries.def, fmt.Errorf("decode key %x: %w", entry, errMalformed))
		}
		keys[i] = append(append(make([]byte, 0, state.PrefixSize+len(key)), s.Key(&x.table.def)...), key...)
	}
	for i, value := range s.GetMany(&x.table.def, keys) {
		key := keys[i][state.PrefixSize:]
		if value == nil {
			s.Check(&x.entries.def, fmt.Errorf("it lists the key %x, which has no row: the index's function must depend on the row alone, and change only with Schema.Version", key))
		}
		if s.Err() != nil || !yield(RawRow{entries[i], key, value}) {
			return read, false
		}
		read += len(value)
	}
	return read, s.Err() == nil
}
