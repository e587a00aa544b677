// Package pebble keeps a database in a folder, on Pebble. It needs no C library.
//
// Pebble has one key space, so a stored key is the column's number in one byte
// followed by the key.
package pebble

import (
	"context"
	"errors"
	"runtime"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/internal/files"
	"github.com/chainfollow/chainfollow/store/internal/guard"
	"github.com/chainfollow/chainfollow/store/internal/proof"
)

const name = "pebble"

// Open opens the database in a folder for writing, and creates it if need be.
func Open(path string) (store.Store, error) {
	return store.Open(context.Background(), path, store.Create, Engine())
}

// Engine returns the engine, for [store.Open].
func Engine() store.Engine {
	return store.Engine{Name: name, Open: func(ctx context.Context, dir string, mode store.Mode) (store.Store, error) {
		inPlace, err := files.Watch(dir)
		if err != nil {
			return nil, err
		}
		db, err := proof.Open(ctx, dir, mode, func(mode store.Mode) (proof.Engine, error) {
			return open(&disk{FS: vfs.Default, inPlace: inPlace}, dir, mode)
		})
		if err != nil {
			return nil, err
		}
		return guard.New(name, mode, db), nil
	}}
}

// OpenFS opens a database on a file system that a test controls, such as one
// that loses power or fills up. Unlike [store.Open], it does not mark or lock
// the folder, or remember there which commit was the newest.
func OpenFS(fs vfs.FS, dir string, mode store.Mode) (store.Store, error) {
	db, err := proof.OpenWithoutReceipt(mode, func(mode store.Mode) (proof.Engine, error) {
		return open(&disk{FS: fs, inPlace: func() error { return nil }}, dir, mode)
	})
	if err != nil {
		return nil, err
	}
	return guard.New(name, mode, db), nil
}

func open(disk *disk, dir string, mode store.Mode) (*database, error) {
	disk.readOnly = mode == store.Read
	d := &database{view: view{disk: disk}, dir: dir, options: options(disk, mode)}

	var err error
	d.db, err = pebble.Open(dir, d.options)
	_, ofSystem := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, pebble.ErrDBDoesNotExist):
		return nil, store.ErrNotExist
	case err != nil && mode == store.Read && !ofSystem:
		return nil, files.Damaged(err) // Pebble marks only some damage as such
	case err != nil:
		return nil, d.disk.explain(err)
	}
	d.source = d.db
	if mode != store.Read {
		d.disk.fail(d.removeSortedFiles())
	}
	if err := d.disk.failure(); err != nil {
		_ = d.db.Close() // the first error is the cause
		return nil, err
	}
	return d, nil
}

func options(d *disk, mode store.Mode) *pebble.Options {
	o := &pebble.Options{
		FS:     d,
		Logger: d,
		EventListener: &pebble.EventListener{
			BackgroundError: func(err error) {
				switch err = d.explain(err); {
				case errors.Is(err, store.ErrDamaged):
					d.damage.CompareAndSwap(nil, &err)
				case !errors.Is(err, pebble.ErrCancelledCompaction):
					d.fail(err)
				}
			},
			DataCorruption: func(pebble.DataCorruptionInfo) {}, // the read that met it fails
		},
		ReadOnly:           mode == store.Read,
		ErrorIfNotExists:   mode != store.Create,
		FormatMajorVersion: pebble.FormatTableFormatV6,

		CacheSize:                   192 << 20, // memtables, indexes and filters count against it
		MemTableSize:                32 << 20,
		MemTableStopWritesThreshold: 3,
		MaxOpenFiles:                1000,
		MaxManifestFileSize:         16 << 20,

		L0CompactionThreshold:      16,   // compacts from 8 sublevels on
		L0StopWritesThreshold:      1000, // throttle does this job
		LBaseMaxBytes:              512 << 20,
		CompactionConcurrencyRange: func() (int, int) { return 1, min(max(runtime.GOMAXPROCS(0)/2, 1), 4) },
	}
	o.TargetFileSizes[0] = 16 << 20
	o.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // deeper levels inherit it
	o.Levels[0].IndexBlockSize = 32 << 10
	// An ingestion then either is in the manifest when it returns, or has failed.
	o.Experimental.DisableIngestAsFlushable = func() bool { return true }
	o.EnsureDefaults()
	return o
}

type database struct {
	view
	db      *pebble.DB
	dir     string
	options *pebble.Options

	logged      int // the weight of the commits that went through the log
	unthrottled int // the weight of the commits since throttle last looked
}

func (d *database) Snapshot() (guard.Snapshot, error) { return view{d.db.NewSnapshot(), d.disk}, nil }

func (d *database) Abandon() { d.disk.fail(errors.New("the database has lost its folder")) }

func (d *database) Close() error {
	var err error
	if d.logged >= guard.BulkWeight && d.disk.failure() == nil {
		err = d.db.Flush() // or each later reader would replay the log
	}
	return errors.Join(err, d.db.Close())
}

// appendKey appends the stored form of a key.
func appendKey(buf []byte, c store.Column, key []byte) []byte {
	return append(append(buf, byte(c)), key...)
}

// bounds returns the stored form of a range.
func bounds(c store.Column, r store.Range) (start, end []byte) {
	if r.End == nil {
		return appendKey(nil, c, r.Start), appendKey(nil, c+1, nil)
	}
	return appendKey(nil, c, r.Start), appendKey(nil, c, r.End)
}
