package backend

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"

	"github.com/chainfollow/chainfollow/store"
)

// An AnyTable is a [Table] of any types. Its methods serve tools that work on
// every backend, such as dump and the HTTP API, and deal in encoded keys.
type AnyTable interface {
	Name() string
	// Codecs names the formats of keys and values, as the database records them.
	Codecs() (key, value string)
	// KeyFields names the fields of a tuple key, as [JSON] does. Any other key
	// has one, "key".
	KeyFields() []string
	// ParseKey encodes a key from the text of its fields: strings as they are,
	// integers in decimal, bytes in hexadecimal. Given only the first fields, it
	// returns the prefix of the keys that start with them.
	ParseKey(fields ...string) ([]byte, error)
	// Raw returns the encoded value of an encoded key, or nil if it has none.
	Raw(r Reader, key []byte) []byte
	// RawRows yields copies of the encoded keys and values in a range of keys.
	RawRows(r Reader, keys store.Range) iter.Seq2[[]byte, []byte]
	// Row decodes an encoded key and value.
	Row(key, value []byte) (Row, error)
}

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
	key, err := t.key.parse(fields)
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", t.def.Name, err)
	}
	return key, nil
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
