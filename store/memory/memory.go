// Package memory keeps a database in the process's memory, for tests and
// simulations. A new store, a snapshot and a commit each cost next to nothing.
package memory

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"

	"github.com/tidwall/btree"

	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/internal/guard"
)

const name = "memory"

// New returns an empty store, whose rows are gone once it is closed.
func New() store.Store {
	return guard.New(name, store.Create, newDatabase())
}

// Engine returns an engine for locations such as "memory://a". Its databases can
// be closed and opened again for as long as the Engine is kept, and no other
// Engine sees them. Like a folder, each has one writer or any number of readers.
func Engine() store.Engine {
	s := &shelf{databases: map[string]*database{}}
	return store.Engine{Name: name, Schemes: []string{name}, Open: s.open}
}

type shelf struct {
	mu        sync.Mutex
	databases map[string]*database
}

func (s *shelf) open(_ context.Context, location string, mode store.Mode) (store.Store, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	db := s.databases[location]
	if db == nil {
		if mode != store.Create {
			return nil, store.ErrNotExist
		}
		db = newDatabase()
		s.databases[location] = db
	}
	lock, unlock := db.users.TryLock, db.users.Unlock
	if mode == store.Read {
		lock, unlock = db.users.TryRLock, db.users.RUnlock
	}
	if !lock() {
		return nil, store.ErrLocked
	}
	return guard.New(name, mode, locked{db, unlock}), nil
}

type locked struct {
	*database
	unlock func()
}

func (l locked) Close() error {
	l.unlock()
	return nil
}

// A database is a series of versions, each a copy-on-write clone of the last.
type database struct {
	newest atomic.Pointer[version]
	users  sync.RWMutex
}

func newDatabase() *database {
	db := new(database)
	db.newest.Store(new(version))
	return db
}

func (db *database) Snapshot() (guard.Snapshot, error) { return db.newest.Load(), nil }

func (db *database) Writer(context.Context) (guard.Writer, error) { return db, nil }

func (db *database) Get(c store.Column, key []byte) ([]byte, error) {
	return db.newest.Load().Get(c, key)
}

func (db *database) GetMany(c store.Column, keys [][]byte) ([][]byte, error) {
	return db.newest.Load().GetMany(c, keys)
}

func (db *database) Iterate(c store.Column, r store.Range) (guard.Iterator, error) {
	return db.newest.Load().Iterate(c, r)
}

func (*database) Check() error { return nil }

func (db *database) Commit(b store.Batch, _ string) error {
	next := *db.newest.Load()
	for c, writes := range b {
		if len(writes) == 0 {
			continue
		}
		next[c] = clone(next[c])
		var hint btree.PathHint
		for _, w := range writes {
			if w.Value == nil {
				next[c].DeleteHint(row{key: w.Key}, &hint)
				continue
			}
			both := append(append(make([]byte, 0, len(w.Key)+len(w.Value)), w.Key...), w.Value...)
			next[c].SetHint(row{both[:len(w.Key)], both[len(w.Key):]}, &hint)
		}
	}
	db.newest.Store(&next)
	return nil
}

func (db *database) Clear(_ context.Context, c store.Column, r store.Range) error {
	last := db.newest.Load()
	next := *last
	next[c] = clone(next[c])
	walk(last[c], guard.Closed(r), func(doomed row) bool {
		next[c].Delete(doomed)
		return true
	})
	db.newest.Store(&next)
	return nil
}

func (*database) Close() error { return nil }

type (
	row  struct{ key, value []byte }
	tree = btree.BTreeG[row]
	// A version never changes once it is published. An empty column may be nil.
	version [store.Columns]*tree
)

func clone(t *tree) *tree {
	if t != nil {
		return t.Copy()
	}
	// Small nodes, because a commit copies each one that it touches.
	less := func(a, b row) bool { return bytes.Compare(a.key, b.key) < 0 }
	return btree.NewBTreeGOptions(less, btree.Options{Degree: 8, NoLocks: true})
}

func (v *version) Get(c store.Column, key []byte) ([]byte, error) {
	if v[c] == nil {
		return nil, nil
	}
	found, _ := v[c].Get(row{key: key})
	return bytes.Clone(found.value), nil
}

func (v *version) GetMany(c store.Column, keys [][]byte) ([][]byte, error) {
	return guard.GetEach(v, c, keys)
}

func (v *version) Iterate(c store.Column, r store.Range) (guard.Iterator, error) {
	return &iterator{v[c], guard.Closed(r)}, nil
}

func (*version) Close() error { return nil }

// walk visits the rows of a range that has no nil bound.
func walk(t *tree, r store.Range, yield func(row) bool) {
	within := func(at row) bool { return r.Contains(at.key) && yield(at) }
	switch {
	case t == nil:
	case !r.Reverse:
		t.Ascend(row{key: r.Start}, within)
	default:
		t.Descend(row{key: r.End}, func(at row) bool { return bytes.Equal(at.key, r.End) || within(at) })
	}
}

type iterator struct {
	tree *tree
	rest store.Range
}

func (it *iterator) Fill(page guard.Page, limit int) (_ guard.Page, more bool, _ error) {
	walk(it.tree, it.rest, func(at row) bool {
		page = page.Append(at.key, at.value)
		limit--
		if more = limit == 0 || len(page) >= guard.PageBytes; more {
			it.rest = it.rest.After(at.key)
		}
		return !more
	})
	return page, more, nil
}

func (*iterator) Close() error { return nil }
