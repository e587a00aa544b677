// Package guard makes a [store.Store] of a bare engine. It does what is the same
// for all of them: it checks arguments, fences the writers of one store, and
// keeps every call away from what has been closed.
package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chainfollow/chainfollow/store"
)

// A DB is a bare engine. It gets only valid columns, batches that are valid and
// not empty, and ranges that are not empty. Writer, Commit and Clear never
// overlap, and each snapshot and iterator is closed once, before the DB is.
type DB interface {
	Snapshot() (Snapshot, error)
	Writer(ctx context.Context) (Writer, error)
	Close() error
}

// A Writer changes a DB, as [store.Writer] describes. It gets no more writes
// once one has failed.
type Writer interface {
	View
	// Check fails if the writer has lost its folder or its lease. It comes before
	// a write, unless it has just passed.
	Check() error
	Commit(b store.Batch, label string) error
	Clear(ctx context.Context, c store.Column, r store.Range) error
}

// A View reads a DB, as [store.Reader] describes.
type View interface {
	Get(c store.Column, key []byte) ([]byte, error)
	GetMany(c store.Column, keys [][]byte) ([][]byte, error)
	Iterate(c store.Column, r store.Range) (Iterator, error)
}

// A Snapshot is a View that stays as it is.
type Snapshot interface {
	View
	Close() error
}

type guard struct {
	name string
	mode store.Mode
	db   DB
	root scope

	writing sync.Mutex    // held by a write, and to fence a writer; taken before root
	epoch   atomic.Uint64 // of the newest writer
	checked time.Time     // when a writer last passed its Check
	failure error         // of a commit, after which the engine's memory and disk may differ
}

// New returns the store that guards db.
func New(engine string, mode store.Mode, db DB) store.Store {
	return &guard{name: engine, mode: mode, db: db, root: scope{release: db.Close}}
}

func (g *guard) Engine() string { return g.name }

func (g *guard) Close() error { return g.root.close() }

func (g *guard) Snapshot() (store.Snapshot, error) {
	if err := g.root.enter(); err != nil {
		return nil, err
	}
	defer g.root.leave()
	view, err := g.db.Snapshot()
	if err != nil {
		return nil, err
	}
	return snapshot{reader{view, g.root.child(view.Close)}}, nil
}

type snapshot struct{ reader }

func (s snapshot) Close() error { return s.scope.close() }

func (g *guard) Writer(ctx context.Context) (store.Writer, error) {
	g.writing.Lock()
	defer g.writing.Unlock()
	if err := g.root.enter(); err != nil {
		return nil, err
	}
	defer g.root.leave()
	if g.mode == store.Read {
		return nil, store.ErrReadOnly
	}
	if passing(g.failure) {
		g.failure = nil
	}
	if err := cmp.Or(ctx.Err(), g.failure); err != nil {
		return nil, err
	}
	epoch := g.epoch.Add(1)
	bare, err := g.db.Writer(ctx)
	if err != nil {
		return nil, err
	}
	return &writer{guard: g, bare: bare, reader: reader{bare, &g.root}, epoch: epoch}, nil
}

type writer struct {
	guard  *guard
	bare   Writer
	reader reader
	epoch  uint64
}

func (w *writer) fenced() bool { return w.epoch != w.guard.epoch.Load() }

func (w *writer) Get(c store.Column, key []byte) ([]byte, error) {
	if w.fenced() {
		return nil, store.ErrFenced
	}
	return w.reader.Get(c, key)
}

func (w *writer) GetMany(c store.Column, keys [][]byte) ([][]byte, error) {
	if w.fenced() {
		return nil, store.ErrFenced
	}
	return w.reader.GetMany(c, keys)
}

func (w *writer) Scan(c store.Column, r store.Range, yield func(key, value []byte) bool) error {
	if w.fenced() {
		return store.ErrFenced
	}
	return w.reader.Scan(c, r, yield)
}

func (w *writer) Commit(b store.Batch) error { return w.CommitAs(b, "") }

func (w *writer) CommitAs(b store.Batch, label string) error {
	if err := b.Validate(); err != nil {
		return err
	}
	if len(b[store.State])+len(b[store.Inverse]) == 0 {
		return w.write(0, func() error { return nil })
	}
	return w.write(checkLasts, func() error {
		if err := w.bare.Commit(b, label); err != nil {
			w.guard.failure = Explain(err)
		}
		return w.guard.failure
	})
}

func (w *writer) Clear(ctx context.Context, c store.Column, r store.Range) error {
	if err := cmp.Or(c.Validate(), ctx.Err()); err != nil {
		return err
	}
	return w.write(0, func() error {
		// Clearing costs syncs and a compaction, which an empty range can do without.
		if found, err := FirstRows(w.bare, c, r, 1); len(found) == 0 || err != nil {
			return err
		}
		err := w.bare.Clear(ctx, c, r)
		if err == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		w.guard.failure = Explain(err)
		return w.guard.failure
	})
}

// A Leaseholder is a [Writer] that keeps other processes out until it resigns.
type Leaseholder interface{ Resign() }

func (w *writer) Close() error {
	g := w.guard
	g.writing.Lock()
	defer g.writing.Unlock()
	if !g.epoch.CompareAndSwap(w.epoch, w.epoch+1) || g.root.enter() != nil {
		return nil // it has ended already
	}
	defer g.root.leave()
	if lease, ok := w.bare.(Leaseholder); ok {
		lease.Resign()
	}
	return nil
}

// Commits that follow each other this closely share a Check, which costs a few
// percent of a small one.
const checkLasts = 10 * time.Millisecond

// write calls do, if the writer has passed a Check no longer ago than maxAge.
func (w *writer) write(maxAge time.Duration, do func() error) error {
	g := w.guard
	g.writing.Lock()
	defer g.writing.Unlock()
	if err := g.root.enter(); err != nil {
		return err
	}
	defer g.root.leave()
	switch {
	case w.fenced():
		return store.ErrFenced
	case g.failure != nil:
		return g.failure
	}
	if time.Since(g.checked) >= maxAge {
		if g.failure = w.bare.Check(); g.failure != nil {
			return g.failure
		}
		g.checked = time.Now()
	}
	return do()
}

// passing reports whether err ends with its writer. Any other failed write
// lasts until the database is opened again.
func passing(err error) bool {
	return errors.Is(err, store.ErrUnavailable) || errors.Is(err, store.ErrFenced) || errors.Is(err, store.ErrClosed)
}

// Explain adds the way out to the error of a write.
func Explain(err error) error {
	if passing(err) || errors.Is(err, store.ErrDamaged) {
		return err
	}
	return fmt.Errorf("cannot write to the database: %w; earlier commits are safe: free disk space or mend the cause, then start again", err)
}

// BulkWeight is the [Weight] from which writes go to disk as a sorted file. That
// skips the log and the memtable, at the price of a few more syncs.
const BulkWeight = 4 << 20

// Weight is about the memory that writes would take in a memtable.
func Weight(writes []store.Write) int {
	const overhead = 32
	n := overhead * len(writes)
	for _, w := range writes {
		n += len(w.Key) + len(w.Value)
	}
	return n
}
