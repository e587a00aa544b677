// Package proof shows, when a folder is opened, that no commit is missing from it.
//
// RocksDB and Pebble cannot tell a file that has lost its end from one whose
// writer crashed. And commits reach their tables by several paths: through the
// log, as ingested files, and column by column. So after damage the newest commit
// may be there while older ones are not. Two things show that:
//
//   - Stamps, which are numbered rows that each commit writes beside the caller's.
//     They show any commit that is missing before the newest.
//   - The receipt, a small file that names the newest commit. It shows commits
//     that are missing at the end.
package proof

import (
	"cmp"
	"context"
	"errors"

	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/internal/files"
	"github.com/chainfollow/chainfollow/store/internal/guard"
)

// An Engine keeps a database in files. Its calls are those of a [guard.DB].
type Engine interface {
	guard.View
	Snapshot() (guard.Snapshot, error)
	// Write makes a change atomically, and returns once it is on disk.
	Write(Change) error
	// Compact lets go of the disk space of a range that has been cleared.
	Compact(ctx context.Context, c store.Column, r store.Range) error
	// Abandon keeps the engine from changing its folder any more, even in Close.
	Abandon()
	Close() error
}

// A Change is one commit. It has a batch or ranges to clear, and never both.
type Change struct {
	Batch  store.Batch
	Clear  [store.Columns][]store.Range // with no nil bound
	Stamps [store.Columns]Stamp
	// Ingest asks for a sorted file, however small the change is. It is set only
	// for a change that has nothing but a stamp in the State column.
	Ingest bool
}

// A database is an engine whose commits are stamped. Its readers see no stamps.
type database struct {
	view
	engine Engine
	newest mark
	// empty is set for a database that has just been made.
	empty bool
	// These are nil for a reader, and on a test's file system.
	receipt *receipt
	inPlace func() error
}

// Open opens and checks the database in dir. It calls open to read before it
// calls it to write, so that a database which is refused has not been changed.
func Open(ctx context.Context, dir string, mode store.Mode, open func(store.Mode) (Engine, error)) (guard.DB, error) {
	var found mark
	if mode != store.Create {
		reader, err := load(store.Read, open)
		if err != nil {
			return nil, err
		}
		found = reader.newest
		if err := checkReceipt(store.LogOf(ctx), dir, found); err != nil {
			return nil, errors.Join(err, reader.Close())
		}
		if mode == store.Read {
			return reader, nil
		}
		if err := reader.Close(); err != nil {
			return nil, err
		}
	}
	inPlace, err := files.Watch(dir)
	if err != nil {
		return nil, err
	}
	// This comes first because the engine may reserve all the space that is left.
	receipt, err := keepReceipt(dir, found)
	if err != nil {
		return nil, guard.Explain(err)
	}
	d, err := load(mode, open)
	if err != nil {
		return nil, errors.Join(guard.Explain(err), receipt.close())
	}
	d.receipt, d.inPlace = receipt, inPlace
	return d, nil
}

// OpenWithoutReceipt is Open for a file system that a test controls.
func OpenWithoutReceipt(mode store.Mode, open func(store.Mode) (Engine, error)) (guard.DB, error) {
	return load(mode, open)
}

func load(mode store.Mode, open func(store.Mode) (Engine, error)) (*database, error) {
	engine, err := open(mode)
	if err != nil {
		return nil, err
	}
	d := &database{view: view{engine}, engine: engine}
	d.newest, err = readStamps(engine)
	if err == nil && mode == store.Create {
		var rows []store.Write
		rows, err = guard.FirstRows(engine, store.State, store.Range{}, 1)
		d.empty = len(rows) == 0
	}
	if err != nil {
		_ = engine.Close() // the first error is the cause
		return nil, err
	}
	return d, nil
}

func (d *database) Snapshot() (guard.Snapshot, error) {
	s, err := d.engine.Snapshot()
	if err != nil {
		return nil, err
	}
	return snapshot{view{s}, s}, nil
}

func (d *database) Writer(context.Context) (guard.Writer, error) { return d, nil }

// Check fails once the folder's path leads elsewhere. The engine goes by that
// path, and would damage whatever database has been put there.
func (d *database) Check() error {
	if d.inPlace == nil {
		return nil
	}
	err := d.inPlace()
	if err != nil {
		d.engine.Abandon()
	}
	return err
}

func (d *database) Commit(b store.Batch, label string) error {
	return d.write(Change{Batch: b}, label)
}

func (d *database) Clear(ctx context.Context, c store.Column, r store.Range) error {
	var change Change
	change.Clear[c] = aroundStamps(guard.Closed(r))
	if err := d.write(change, d.newest.label); err != nil {
		return err
	}
	for _, part := range change.Clear[c] {
		if err := d.engine.Compact(ctx, c, part); err != nil {
			return err
		}
	}
	return nil
}

func (d *database) write(change Change, label string) error {
	// Rows from before there were stamps are all in tables, since opening has
	// flushed the log. A first stamp that skips the log comes after them in the
	// engine's index of tables, so none of them can be lost while it is there.
	if d.newest.commits() == 0 && !d.empty {
		if err := d.stampAndWrite(Change{Ingest: true}, "the state from before commits were numbered"); err != nil {
			return err
		}
	}
	return d.stampAndWrite(change, label)
}

func (d *database) stampAndWrite(change Change, label string) error {
	next := d.newest.stamp(&change, label)
	if err := d.engine.Write(change); err != nil {
		return cmp.Or(d.Check(), err)
	}
	d.newest = next
	return d.receipt.write(next)
}

func (d *database) Close() error {
	lost := d.Check()
	return cmp.Or(lost, errors.Join(d.engine.Close(), d.receipt.close()))
}
