package backend

import (
	"fmt"

	"github.com/chainfollow/chainfollow/internal/core/state"
)

// MaxKey is the most bytes that an encoded key may have, on every engine.
// Writing a longer one fails the block; reading one finds nothing.
const MaxKey = 1024

// A Table maps keys to values, in key order. It holds no data itself, so one
// package-level variable serves any number of databases. What is handed in or
// out is copied.
type Table[K, V any] struct {
	def     state.Table
	key     *KeyCodec[K]
	value   Codec[V]
	indexes []tableIndex[K, V]
}

// NewTable declares a table, to be listed in a [Schema]. Its name is 1 to 64
// letters, digits and any of "_.-".
func NewTable[K, V any](name string, key *KeyCodec[K], value Codec[V]) *Table[K, V] {
	return &Table[K, V]{def: state.Table{Name: name, Key: key.name(), Value: value.name()}, key: key, value: value}
}

func (t *Table[K, V]) keyIn(s *state.Session, k *K) []byte {
	return t.key.appendParts(s.Key(&t.def), k, len(t.key.parts))
}

// Get returns the value of k. If it has none, ok is false and v is zero.
func (t *Table[K, V]) Get(r Reader, k K) (v V, ok bool) {
	s := r.session()
	return t.decode(s, s.Get(&t.def, t.keyIn(s, &k)))
}

// Has reports whether k has a value.
func (t *Table[K, V]) Has(r Reader, k K) bool {
	s := r.session()
	return s.Get(&t.def, t.keyIn(s, &k)) != nil
}

// GetMany is [Table.Get] for each key, with one read of the engine. In a
// transaction it also warms the keys for the Gets and Updates that follow.
func (t *Table[K, V]) GetMany(r Reader, keys []K) (values []V, ok []bool) {
	s := r.session()
	encoded, places := make([][]byte, 0, len(keys)), make([]int, 0, len(keys))
	values, ok = make([]V, len(keys)), make([]bool, len(keys))
	var all []byte
	for i := range keys {
		values[i] = t.value.zero()
		if key := t.keyIn(s, &keys[i]); state.Fits(key) {
			all = append(all, key...)
			encoded, places = append(encoded, all[len(all)-len(key):]), append(places, i)
		}
	}
	for i, value := range s.GetMany(&t.def, encoded) {
		values[places[i]], ok[places[i]] = t.decode(s, value)
	}
	return values, ok
}

// Put sets the value of k.
func (t *Table[K, V]) Put(tx *Tx, k K, v V) {
	s := tx.session()
	if row, ok := s.Hold(&t.def, t.keyIn(s, &k)); ok {
		t.set(s, row, &k, v)
	}
}

// Update sets k to what change makes of its value, which is zero if it has none.
func (t *Table[K, V]) Update(tx *Tx, k K, change func(V) V) {
	s := tx.session()
	if row, ok := s.Hold(&t.def, t.keyIn(s, &k)); ok {
		if v, _ := t.decode(s, s.Load(&t.def, row)); s.Err() == nil {
			t.set(s, row, &k, change(v))
		}
	}
}

// Delete removes k, if it is there.
func (t *Table[K, V]) Delete(tx *Tx, k K) {
	s := tx.session()
	if key := t.keyIn(s, &k); state.Fits(key) {
		if row, ok := s.Hold(&t.def, key); ok {
			t.write(s, row, &k, nil)
		}
	}
}

func (t *Table[K, V]) set(s *state.Session, row state.Row, k *K, v V) {
	value, err := t.value.append(s.Value(), v)
	if err != nil {
		s.Check(&t.def, fmt.Errorf("encode a value: %w", err))
	}
	t.write(s, row, k, value)
}

// write gives the held row of k a value, or deletes it if that is nil.
func (t *Table[K, V]) write(s *state.Session, row state.Row, k *K, value []byte) {
	if len(t.indexes) > 0 && s.Err() == nil {
		t.reindex(s, t.key.appendParts(nil, k, len(t.key.parts)), s.Load(&t.def, row), value)
	}
	s.Set(&t.def, row, value)
}

func (t *Table[K, V]) decode(s *state.Session, value []byte) (V, bool) {
	if value == nil {
		return t.value.zero(), false
	}
	v, err := t.value.decode(value)
	if err != nil {
		s.Check(&t.def, fmt.Errorf("decode a value: %w", err))
		return t.value.zero(), false
	}
	return v, true
}
