package devnet

import (
	"bytes"
	"errors"
	"slices"
	"sort"
	"sync"

	dbm "github.com/cometbft/cometbft-db"
	"github.com/tidwall/btree"
)

// memDB is a CometBFT database in memory that can be copied in constant time
// and, if it keeps a journal, taken back to an earlier block.
type memDB struct {
	mu        sync.RWMutex
	tree      *btree.Map[string, []byte]
	journaled bool
	journal   []change // oldest first
	height    int64    // the block that new writes belong to
}

// A change is one write. A nil value is an absent key.
type change struct {
	height        int64
	key           string
	before, after []byte
}

func newMemDB(journaled bool) *memDB {
	return &memDB{tree: new(btree.Map[string, []byte]), journaled: journaled}
}

// begin attributes the writes that follow to the given block.
func (db *memDB) begin(height int64) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.height = height
}

// at returns a copy without the journaled writes of the blocks above height.
func (db *memDB) at(height int64) *memDB {
	db.mu.Lock()
	defer db.mu.Unlock()
	kept := db.changesBelow(height + 1)
	past := &memDB{tree: db.tree.Copy(), journaled: db.journaled, journal: slices.Clip(db.journal[:kept]), height: height}
	for _, c := range slices.Backward(db.journal[kept:]) {
		past.put(c.key, c.before)
	}
	return past
}

// forget drops the journal of the blocks below height. With erase it also
// deletes what they wrote, unless a later block has replaced it.
func (db *memDB) forget(height int64, erase bool) {
	db.mu.Lock()
	defer db.mu.Unlock()
	old := db.changesBelow(height)
	if erase {
		for _, c := range db.journal[:old] {
			if value, _ := db.tree.Get(c.key); bytes.Equal(value, c.after) {
				db.tree.Delete(c.key)
			}
		}
	}
	if db.journal = db.journal[old:]; old > len(db.journal) {
		db.journal = slices.Clone(db.journal) // let go of the long array
	}
}

func (db *memDB) changesBelow(height int64) int {
	return sort.Search(len(db.journal), func(i int) bool { return db.journal[i].height >= height })
}

func (db *memDB) put(key string, value []byte) (before []byte) {
	if value == nil {
		before, _ = db.tree.Delete(key)
	} else {
		before, _ = db.tree.Set(key, value)
	}
	return before
}

func (db *memDB) write(changes ...change) {
	db.mu.Lock()
	defer db.mu.Unlock()
	for _, c := range changes {
		c.height, c.before = db.height, db.put(c.key, c.after)
		if db.journaled {
			db.journal = append(db.journal, c)
		}
	}
}

var errNilValue = errors.New("value cannot be nil")

func (db *memDB) Get(key []byte) ([]byte, error) {
	db.mu.RLock()
	defer db.mu.RUnlock()
	value, _ := db.tree.Get(string(key))
	return value, nil
}

func (db *memDB) Has(key []byte) (bool, error) {
	value, err := db.Get(key)
	return value != nil, err
}

func (db *memDB) Set(key, value []byte) error {
	if value == nil {
		return errNilValue
	}
	db.write(change{key: string(key), after: value})
	return nil
}

func (db *memDB) Delete(key []byte) error {
	db.write(change{key: string(key)})
	return nil
}

func (db *memDB) SetSync(key, value []byte) error { return db.Set(key, value) }
func (db *memDB) DeleteSync(key []byte) error     { return db.Delete(key) }
func (db *memDB) NewBatch() dbm.Batch             { return &batch{db: db} }
func (*memDB) Close() error                       { return nil }
func (*memDB) Compact(_, _ []byte) error          { return nil }
func (*memDB) Stats() map[string]string           { return nil }
func (*memDB) Print() error                       { return errors.ErrUnsupported }

func (db *memDB) Iterator(start, end []byte) (dbm.Iterator, error) {
	it := db.iterator(start, end)
	it.step, it.found = it.cursor.Next, it.cursor.Seek(string(start))
	return it, nil
}

func (db *memDB) ReverseIterator(start, end []byte) (dbm.Iterator, error) {
	it := db.iterator(start, end)
	it.step = it.cursor.Prev
	if end != nil && it.cursor.Seek(string(end)) {
		it.found = it.cursor.Prev()
	} else {
		it.found = it.cursor.Last()
	}
	return it, nil
}

// iterator reads a copy, so that a long search does not hold up a block.
func (db *memDB) iterator(start, end []byte) *iterator {
	db.mu.Lock()
	defer db.mu.Unlock()
	return &iterator{cursor: db.tree.Copy().Iter(), start: start, end: end}
}

type iterator struct {
	cursor     btree.MapIter[string, []byte]
	start, end []byte
	step       func() bool
	found      bool
}

func (it *iterator) Valid() bool {
	return it.found && it.cursor.Key() >= string(it.start) && (it.end == nil || it.cursor.Key() < string(it.end))
}

func (it *iterator) Domain() (start, end []byte) { return it.start, it.end }
func (it *iterator) Next()                       { it.found = it.step() }
func (it *iterator) Key() []byte                 { return []byte(it.cursor.Key()) }
func (it *iterator) Value() []byte               { return it.cursor.Value() }
func (*iterator) Error() error                   { return nil }
func (*iterator) Close() error                   { return nil }

type batch struct {
	db      *memDB
	changes []change
}

func (b *batch) Set(key, value []byte) error {
	if value == nil {
		return errNilValue
	}
	b.changes = append(b.changes, change{key: string(key), after: value})
	return nil
}

func (b *batch) Delete(key []byte) error {
	b.changes = append(b.changes, change{key: string(key)})
	return nil
}

func (b *batch) Write() error {
	b.db.write(b.changes...)
	return b.Close()
}

func (b *batch) WriteSync() error { return b.Write() }

func (b *batch) Close() error {
	b.changes = nil
	return nil
}
