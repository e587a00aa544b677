package pebble

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/internal/guard"
)

func (d *database) Commit(b store.Batch) error {
	weight := guard.Weight(b[store.State]) + guard.Weight(b[store.Inverse])
	err := d.throttle(weight)
	switch {
	case err != nil:
	case weight >= guard.BulkWeight:
		err = d.ingest(b)
	default:
		err = d.log(b, weight)
	}
	return cmp.Or(d.disk.failure(), err)
}

// throttle waits while compaction is so far behind that reads would suffer.
// Pebble's own stall lets ingested files pass, and cannot be woken by a failure.
func (d *database) throttle(weight int) error {
	const maxSublevels = 24
	if d.unthrottled += weight; d.unthrottled >= guard.BulkWeight {
		d.unthrottled = 0
		for d.disk.failure() == nil && d.db.Metrics().Levels[0].Sublevels >= maxSublevels {
			time.Sleep(20 * time.Millisecond)
		}
	}
	return d.disk.failure()
}

func (d *database) log(b store.Batch, weight int) error {
	d.logged += weight
	batch := d.db.NewBatchWithSize(weight)
	for c, writes := range b {
		if err := apply(store.Column(c), writes,
			func(key, value []byte) error { return batch.Set(key, value, nil) },
			func(key []byte) error { return batch.Delete(key, nil) },
		); err != nil {
			return err
		}
	}
	return errors.Join(batch.Commit(pebble.Sync), batch.Close())
}

// ingest adds a file for each column, in one atomic step. One file for both
// would overlap everything that lies between them.
func (d *database) ingest(b store.Batch) (err error) {
	defer func() { err = cmp.Or(err, d.removeSortedFiles()) }()
	var paths []string
	for c, writes := range b {
		if len(writes) == 0 {
			continue
		}
		if err := d.writeSortedFile(store.Column(c), writes); err != nil {
			return err
		}
		paths = append(paths, d.sortedFile(store.Column(c)))
	}
	return d.db.Ingest(context.Background(), paths)
}

func (d *database) writeSortedFile(c store.Column, writes []store.Write) error {
	f, err := d.disk.Create(d.sortedFile(c), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	// Syncing as it goes leaves little for the last sync to wait for.
	f = vfs.NewSyncingFile(f, vfs.SyncingFileOptions{BytesPerSync: 1 << 20})
	w := sstable.NewWriter(objstorageprovider.NewFileWritable(f), d.options.MakeWriterOptions(0, d.db.TableFormat()))
	err = apply(c, writes, w.Set, w.Delete)
	return cmp.Or(err, w.Close(), d.disk.failure())
}

func (d *database) sortedFile(c store.Column) string {
	return d.disk.PathJoin(d.dir, fmt.Sprintf("ingest-%d.tmp", c))
}

func (d *database) removeSortedFiles() (err error) {
	for c := range store.Columns {
		err = cmp.Or(err, d.disk.removeStale(d.sortedFile(c)))
	}
	return err
}

func apply(c store.Column, writes []store.Write, set func(key, value []byte) error, remove func(key []byte) error) (err error) {
	var key []byte
	for _, w := range writes {
		if key = appendKey(key[:0], c, w.Key); w.Value == nil {
			err = remove(key)
		} else {
			err = set(key, w.Value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *database) Clear(ctx context.Context, c store.Column, r store.Range) error {
	start, end := bounds(c, r)
	if err := cmp.Or(d.db.DeleteRange(start, end, pebble.Sync), d.disk.failure()); err != nil {
		return err
	}
	err := d.db.Compact(ctx, start, end, false)
	return cmp.Or(d.disk.failure(), err)
}
