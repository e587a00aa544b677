// Package state is what lies behind a backend's transaction: a buffer of the
// State column that caches reads, collects the net writes of many blocks, and
// can take any one block back.
package state

import (
	"hash/maphash"

	"github.com/chainfollow/chainfollow/store"
)

// A Buffer is the State column as it will be once its writes are committed.
// The bytes that it returns must not be changed. It is for one goroutine.
//
// Rows live in two hash tables, called generations. When the active one has used half
// the budget, it is retired: it replaces the previous one, and a new one starts empty. A
// row that is used again is moved from the previous generation to the active one.
type Buffer struct {
	store            store.Reader
	budget           int
	seed             maphash.Seed // random, since a chain's users choose the keys
	active, previous *generation
	retired          *retired // nil in the scratch buffer of a rehearsal

	dirty   []Row
	pending int // the bytes of the dirty rows, when each was first written
	// taken is the rows of the last batch, which may not have landed yet.
	taken struct {
		rows []Row
		in   *generation
	}
	journal []step
	order   *order // nil until the first scan
}

// A Row is a key's place in a buffer, until the next [Buffer.Take].
type Row uint32

// writeOverhead is what a row costs in a batch beyond its key and value.
const writeOverhead = 64

// NewBuffer returns a buffer over s. Set empty if s has no rows in any table: then
// a key that the buffer has never held seldom needs a read.
func NewBuffer(s store.Reader, budget int, empty bool) *Buffer {
	b := &Buffer{store: s, budget: budget, seed: maphash.MakeSeed(), active: newGeneration(), retired: new(retired)}
	if empty {
		b.retired.keys = new(filter)
	}
	return b
}

// empty drops all rows and writes of a buffer from which no batch has been taken.
func (b *Buffer) empty() {
	b.active.empty()
	b.dirty, b.pending, b.journal, b.order = b.dirty[:0], 0, b.journal[:0], nil
}

func (b *Buffer) hash(key []byte) uint64 { return maphash.Bytes(b.seed, key) }

// Row returns the place of key, without reading the store.
func (b *Buffer) Row(key []byte) Row {
	hash := b.hash(key)
	row, ok := b.active.find(uint32(hash), key)
	if ok {
		return row
	}
	row = b.active.add(uint32(hash), key)
	if b.retired.lacks(hash, key) {
		b.active.entries[row].cell = b.stored(nil)
	} else if e := b.previous.known(uint32(hash), key); e != nil {
		b.active.entries[row].cell = b.stored(b.previous.valueOf(e.cell))
		e.flags &^= known // or it would show again if the active generation dropped the row
	}
	return row
}

// known returns the value of key, if that takes no read of the store.
func (b *Buffer) known(key []byte) (value []byte, ok bool) {
	hash := b.hash(key)
	if value, ok = b.active.peek(uint32(hash), key); ok || b.retired.lacks(hash, key) {
		return value, true
	}
	return b.previous.peek(uint32(hash), key)
}

// stored returns the cell for a value that was read from the store.
func (b *Buffer) stored(value []byte) cell {
	c := b.active.cellOf(value)
	if value == nil {
		c.flags |= unstored
	}
	return c
}

func (b *Buffer) key(row Row) []byte { return b.active.at(b.active.entries[row].key) }

// Load returns the row's value, or nil if it has none.
func (b *Buffer) Load(row Row) ([]byte, error) {
	e := &b.active.entries[row]
	if !e.is(known) {
		value, err := b.store.Get(store.State, b.key(row))
		if value == nil && err == nil {
			err = b.retired.missed(b.key(row), b.store)
		}
		if err != nil {
			return nil, err
		}
		e.cell = b.stored(value)
	}
	return b.active.valueOf(e.cell), nil
}

// Get returns the value of key, or nil if it has none.
func (b *Buffer) Get(key []byte) ([]byte, error) { return b.Load(b.Row(key)) }

// GetMany is Get for each key, with at most one read of the store.
func (b *Buffer) GetMany(keys [][]byte) ([][]byte, error) {
	rows := make([]Row, len(keys))
	var missing []Row
	for i, key := range keys {
		if rows[i] = b.Row(key); !b.active.entries[rows[i]].is(known) {
			missing = append(missing, rows[i])
		}
	}
	err := b.fetch(missing, func(i int, c cell) { b.active.entries[missing[i]].cell = c })
	if err != nil {
		return nil, err
	}
	values := make([][]byte, len(keys))
	for i, row := range rows {
		values[i] = b.active.valueOf(b.active.entries[row].cell)
	}
	return values, nil
}

// fetch tells found what the store holds for each of the rows.
func (b *Buffer) fetch(rows []Row, found func(i int, c cell)) error {
	if len(rows) == 0 {
		return nil
	}
	keys := make([][]byte, len(rows))
	for i, row := range rows {
		keys[i] = b.key(row)
	}
	values, err := b.store.GetMany(store.State, keys)
	if err != nil {
		return err
	}
	for i, value := range values {
		if value == nil {
			if err := b.retired.missed(keys[i], b.store); err != nil {
				return err
			}
		}
		found(i, b.stored(value))
	}
	return nil
}

// Set gives the row a copy of value, or deletes it if value is nil.
func (b *Buffer) Set(row Row, value []byte) {
	e := &b.active.entries[row]
	b.journal = append(b.journal, step{row, e.cell})
	if !e.is(dirty) {
		b.dirty = append(b.dirty, row)
		b.pending += int(e.key.size) + len(value) + writeOverhead
	}
	b.active.stale += int(e.value.size)
	c := b.active.rewrite(e.cell, value)
	c.flags |= dirty | e.flags&unstored
	e.cell = c
	if b.order != nil {
		b.order.note(b.key(row), value != nil)
	}
}

// Pending returns about how many bytes the next batch holds.
func (b *Buffer) Pending() int { return b.pending }

// Full reports whether it is time for [Buffer.Take], given the other bytes that
// wait for the same commit. A batch is a small part of the budget, so that a
// commit is over soon and the next blocks run beside it.
func (b *Buffer) Full(other int) bool {
	return b.pending+other >= b.budget/6 || b.Spent()
}

// Spent reports whether the active generation has used its half of the budget. Only
// [Buffer.Take] starts a new one.
func (b *Buffer) Spent() bool { return b.Size() >= (b.budget-b.retired.size())/2 }

// Size returns the bytes of the active generation.
func (b *Buffer) Size() int { return b.active.size() }

// Take returns the net writes since the last Take, in no order, and ends the
// journal. The batch before must have landed. The buffer may be used while this
// one is being committed.
func (b *Buffer) Take() []store.Write {
	g := b.active
	b.compact()
	writes := make([]store.Write, 0, len(b.dirty)+2) // the caller adds its own records
	for _, row := range b.dirty {
		e := &g.entries[row]
		if e.is(live) || !e.is(unstored) {
			writes = append(writes, store.Write{Key: g.at(e.key), Value: g.valueOf(e.cell)})
		}
		if e.flags &^= dirty | unstored; !e.is(live) {
			e.flags |= unstored
		}
	}
	b.dirty, b.taken.rows, b.taken.in = b.taken.rows[:0], b.dirty, g
	b.pending = 0
	b.Keep()
	if b.order != nil {
		b.order.take()
	}
	if b.Spent() {
		b.retire()
	}
	return writes
}

// compact lets go of replaced values once they are most of the active generation, so
// that a small state stays small however often it changes. When the generation is spent
// it also drops absent rows, if that makes enough room: a chain may delete most rows soon.
func (b *Buffer) compact() {
	g := b.active
	crowded := b.Spent() && g.waste() > g.size()/3
	if !crowded && g.stale <= g.size()/2 {
		return
	}
	g.compact(func(key []byte) uint32 { return uint32(b.hash(key)) }, func(e *entry) bool {
		return !crowded || e.is(live) || e.is(dirty) && !e.is(unstored)
	})
	b.dirty = b.dirty[:0]
	for row := range g.entries {
		if g.entries[row].is(dirty) {
			b.dirty = append(b.dirty, Row(row))
		}
	}
}

// retire starts a new generation, in the memory of the previous one if that is of a fit size.
func (b *Buffer) retire() {
	g, next := b.active, b.previous
	if next == nil || len(next.slots) > 8*len(g.entries) {
		next = newGeneration()
	}
	next.empty()
	b.active, b.previous = next, g
	b.retired.add(g, b.hash, b.budget/16)
}
