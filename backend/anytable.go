package backend

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"reflect"

	"github.com/chainfollow/chainfollow/store"
)

// An AnyTable is a [Table] of any types. Its methods serve tools that work on
// every backend, such as dump and the HTTP API, and deal in encoded keys.
type AnyTable interface {
	Order
	Name() string
	// Describe gives the fields and types of the rows, and the indexes.
	Describe() TableDescription
	// Indexes returns the table's indexes, in the order of their names.
	Indexes() []AnyIndex
	// OrderBy returns the index of that name, or the table itself for none.
	OrderBy(index string) (_ Order, ok bool)
	// Codecs names the formats of keys and values, as the database records them.
	Codecs() (key, value string)
	// KeyFields names the fields of a tuple key, as [JSON] does. Any other key
	// has one, "key".
	KeyFields() []string
	// ParseKey encodes a key from the text of its fields: strings as they are,
	// integers in decimal, bytes in hexadecimal, big integers in decimal or after
	// "0x". Given only the first fields, it returns the prefix of the keys that
	// start with them.
	ParseKey(fields ...string) ([]byte, error)
	// Raw returns the encoded value of an encoded key, or nil if it has none.
	Raw(r Reader, key []byte) []byte
	// RawRows yields copies of the encoded keys and values in a range of keys.
	RawRows(r Reader, keys store.Range) iter.Seq2[[]byte, []byte]
	// KeyJSON decodes an encoded key alone.
	KeyJSON(key []byte) (json.RawMessage, error)
	// Row decodes an encoded key and value.
	Row(key, value []byte) (Row, error)
	// RowAppender returns a function, for one goroutine, that decodes an encoded key
	// and value and appends {"key":…,"value":…}. For many rows it is faster than Row.
	RowAppender() func(dst, key, value []byte) ([]byte, error)
}

// An Order is a way to go through a table's rows: the table itself, or one of its
// indexes. A row's position in it is the encoded key, or the index's entry.
type Order interface {
	// Range returns the positions within the bounds.
	Range(b Bounds) (store.Range, error)
	// Rows yields the rows at a range of positions: at most limit, or all if that is 0.
	// An index reads ahead, so a limit costs less than leaving the loop.
	Rows(r Reader, positions store.Range, limit int) iter.Seq[RawRow]
}

// A RawRow is an encoded row and its position in an [Order]. Its bytes must not
// be changed, and last only until the next row.
type RawRow struct{ Position, Key, Value []byte }

// A Row is a key and its value as [JSON] writes them.
type Row struct {
	Key   json.RawMessage `json:"key"`
	Value json.RawMessage `json:"value"`
}

// Name returns the table's name.
func (t *Table[K, V]) Name() string { return t.def.Name }

// Codecs implements [AnyTable].
func (t *Table[K, V]) Codecs() (key, value string) { return t.def.Key, t.def.Value }

// KeyFields implements [AnyTable].
func (t *Table[K, V]) KeyFields() []string {
	names := make([]string, len(t.key.parts))
	for i, p := range t.key.parts {
		names[i] = p.label
	}
	return names
}

// ParseKey implements [AnyTable].
func (t *Table[K, V]) ParseKey(fields ...string) ([]byte, error) {
	k, err := t.key.parse(fields)
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", t.def.Name, err)
	}
	return t.key.appendParts([]byte{}, k, len(fields)), nil
}

// Describe implements [AnyTable].
func (t *Table[K, V]) Describe() TableDescription {
	d := TableDescription{t.def.Name, t.key.describe(), t.value.describe(), t.key.fields(), []IndexDescription{}}
	for _, index := range t.indexes {
		d.Indexes = append(d.Indexes, index.Describe())
	}
	return d
}

// Indexes implements [AnyTable].
func (t *Table[K, V]) Indexes() []AnyIndex {
	all := make([]AnyIndex, len(t.indexes))
	for i, index := range t.indexes {
		all[i] = index
	}
	return all
}

// OrderBy implements [AnyTable].
func (t *Table[K, V]) OrderBy(index string) (_ Order, ok bool) {
	for _, x := range t.indexes {
		if x.Name() == index {
			return x, true
		}
	}
	return t, index == ""
}

// Range implements [Order].
func (t *Table[K, V]) Range(b Bounds) (store.Range, error) {
	return t.key.within(b, "table "+t.def.Name)
}

// Rows implements [Order].
func (t *Table[K, V]) Rows(r Reader, keys store.Range, limit int) iter.Seq[RawRow] {
	return func(yield func(RawRow) bool) {
		seen := 0
		t.scan(r, keys, func(key, value []byte) bool {
			seen++
			return yield(RawRow{key, key, value}) && seen != limit
		})
	}
}

// Raw implements [AnyTable].
func (t *Table[K, V]) Raw(r Reader, key []byte) []byte {
	s := r.session()
	return bytes.Clone(s.Get(&t.def, append(s.Key(&t.def), key...)))
}

// RawRows implements [AnyTable].
func (t *Table[K, V]) RawRows(r Reader, keys store.Range) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		t.scan(r, keys, func(key, value []byte) bool {
			both := append(append(make([]byte, 0, len(key)+len(value)), key...), value...)
			return yield(both[:len(key):len(key)], both[len(key):])
		})
	}
}

// Row implements [AnyTable].
func (t *Table[K, V]) Row(key, value []byte) (row Row, err error) {
	k, v, err := t.decodeRow(key, value)
	if err == nil {
		row.Key, err = JSON(k)
	}
	if err == nil {
		row.Value, err = JSON(v)
	}
	if err != nil {
		return Row{}, fmt.Errorf("table %s: %w", t.def.Name, err)
	}
	return row, nil
}

// RowAppender implements [AnyTable].
func (t *Table[K, V]) RowAppender() func(dst, key, value []byte) ([]byte, error) {
	var (
		row Pair[K, V]
		w   jsonWriter
	)
	form, reflected := formOf(reflect.TypeOf(row)), reflect.ValueOf(&row).Elem()
	return func(dst, key, value []byte) ([]byte, error) {
		w.out = dst
		row.Key, row.Value, w.err = t.decodeRow(key, value)
		if w.err == nil {
			w.value(form, reflected)
		}
		if w.err != nil {
			return dst, fmt.Errorf("table %s: %w", t.def.Name, w.err)
		}
		return w.out, nil
	}
}
