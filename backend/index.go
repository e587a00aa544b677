//nolint:unused // the linter does not see that generic methods implement tableIndex
package backend

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/chainfollow/chainfollow/internal/core/state"
)

// An Index sorts the rows of a [Table] by keys of type I, and rows with the same
// one by their own keys. Every write to the table keeps it up to date.
type Index[I, K, V any] struct {
	name   string
	table  *Table[K, V]
	key    *KeyCodec[I] // marks the end of a final string, since the row's key follows it
	keysOf func(K, V) []I
	// entries is an ordinary table, so rollbacks, checksums and views of the past
	// cover it with no code of their own.
	entries *Table[entry[I, K], struct{}]
}

// An entry says that a row has a key in an index.
type entry[I, K any] struct {
	Index I `json:"index"`
	Row   K `json:"row"`
}

// NewIndex declares an index that has each row of a table under the key that keyOf
// gives it. That key must depend on the row alone. Declare the index beside its
// table, before any database is opened. A [Schema] lists only the table.
func NewIndex[I, K, V any](table *Table[K, V], name string, key *KeyCodec[I], keyOf func(K, V) I) *Index[I, K, V] {
	return NewMultiIndex(table, name, key, func(k K, v V) []I { return []I{keyOf(k, v)} })
}

// NewMultiIndex is [NewIndex] for a row that may have no key in the index, or
// several. A key that is given twice counts once.
func NewMultiIndex[I, K, V any](table *Table[K, V], name string, key *KeyCodec[I], keysOf func(K, V) []I) *Index[I, K, V] {
	if name == "" {
		panic(fmt.Sprintf("backend: an index of table %s has no name", table.Name()))
	}
	key = &KeyCodec[I]{slices.Clone(key.parts), key.hasBig}
	entryKey := Ordered[entry[I, K]]()
	for i := range key.parts {
		key.parts[i].last, entryKey.parts[i].last = false, false
	}
	x := &Index[I, K, V]{name, table, key, keysOf, NewTable(table.Name()+"."+name, entryKey, Empty)}
	table.indexes = append(table.indexes, x)
	slices.SortFunc(table.indexes, func(a, b tableIndex[K, V]) int { return cmp.Compare(a.Name(), b.Name()) })
	return x
}

// An AnyIndex is an [Index] of any types, as an [AnyTable] is a table.
type AnyIndex interface {
	Order
	Name() string
	Describe() IndexDescription
	// Entries returns the table that the index is stored in, named "TABLE.INDEX". Its
	// keys are {"index": …, "row": …}, and its values are empty.
	Entries() AnyTable
	// EntriesOf returns the keys that an encoded row is due to have in that table, in order.
	EntriesOf(key, value []byte) ([][]byte, error)
}

// WithIndexes returns all that a database stores for the tables: each of them, and
// after it the [AnyIndex.Entries] of its indexes.
func WithIndexes(tables []AnyTable) (all []AnyTable) {
	for _, t := range tables {
		all = append(all, t)
		for _, index := range t.Indexes() {
			all = append(all, index.Entries())
		}
	}
	return all
}

// Name returns the index's name.
func (x *Index[I, K, V]) Name() string { return x.name }

// Describe implements [AnyIndex].
func (x *Index[I, K, V]) Describe() IndexDescription { return IndexDescription{x.name, x.key.fields()} }

// Entries implements [AnyIndex].
func (x *Index[I, K, V]) Entries() AnyTable { return x.entries }

// EntriesOf implements [AnyIndex].
func (x *Index[I, K, V]) EntriesOf(key, value []byte) ([][]byte, error) {
	k, v, err := x.table.decodeRow(key, value)
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", x.table.Name(), err)
	}
	return x.entriesOf(key, &Pair[K, V]{k, v}), nil
}

// entriesOf takes the row's encoded key, and a nil row for an absent one.
func (x *Index[I, K, V]) entriesOf(key []byte, row *Pair[K, V]) [][]byte {
	if row == nil {
		return nil
	}
	keys := x.keysOf(row.Key, row.Value)
	entries := make([][]byte, len(keys))
	for i := range keys {
		entries[i] = append(x.key.appendParts(make([]byte, 0, 48+len(key)), &keys[i], len(x.key.parts)), key...)
	}
	slices.SortFunc(entries, bytes.Compare)
	return slices.CompactFunc(entries, bytes.Equal)
}

// A tableIndex is an index as its table knows it, without the type of its keys.
type tableIndex[K, V any] interface {
	AnyIndex
	replace(s *state.Session, key []byte, before, after *Pair[K, V])
}

// reindex updates the indexes for a row whose encoded value changes. A nil value is
// an absent one.
//
// It decodes the new value too. A codec may not give back just what it was handed,
// such as a time's zone, and the write that removes the entries will have only the bytes.
func (t *Table[K, V]) reindex(s *state.Session, key, before, after []byte) {
	if (before == nil) == (after == nil) && bytes.Equal(before, after) {
		return
	}
	var rows [2]*Pair[K, V]
	for i, value := range [...][]byte{before, after} {
		if value != nil {
			k, v, err := t.decodeRow(key, value)
			s.Check(&t.def, err)
			rows[i] = &Pair[K, V]{k, v}
		}
	}
	if s.Err() != nil {
		return
	}
	for _, index := range t.indexes {
		index.replace(s, key, rows[0], rows[1])
	}
}

func (x *Index[I, K, V]) replace(s *state.Session, key []byte, before, after *Pair[K, V]) {
	had, has := x.entriesOf(key, before), x.entriesOf(key, after)
	x.setExcept(s, had, has, nil)
	x.setExcept(s, has, had, []byte{})
}

// setExcept gives a value to each entry that is not among the sorted exceptions.
func (x *Index[I, K, V]) setExcept(s *state.Session, entries, exceptions [][]byte, value []byte) {
	def := &x.entries.def
	for _, e := range entries {
		if _, excepted := slices.BinarySearchFunc(exceptions, e, bytes.Compare); excepted {
			continue
		}
		if row, ok := s.Hold(def, append(s.Key(def), e...)); ok {
			s.Set(def, row, value)
		}
	}
}
