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
	"github.com/chainfollow/chainfollow/store/internal/proof"
)

func (d *database) Write(change proof.Change) error {
	weight := guard.Weight(change.Batch[store.State]) + guard.Weight(change.Batch[store.Inverse])
	err := d.throttle(weight)
	switch {
	case err != nil:
	case weight >= guard.BulkWeight || change.Ingest:
		err = d.ingest(change)
	default:
		err = d.log(change, weight)
	}
	return d.disk.explain(err)
}

// throttle waits while compaction is so far behind that reads would suffer.
// Pebble's own stall lets ingested files pass, and cannot be woken by a failure.
func (d *database) throttle(weight int) error {
	const maxSublevels = 24
	if d.unthrottled += weight; d.unthrottled >= guard.BulkWeight {
		d.unthrottled = 0
		for d.disk.writable() == nil && d.db.Metrics().Levels[0].Sublevels >= maxSublevels {
			time.Sleep(20 * time.Millisecond)
		}
	}
	return d.disk.writable()
}

func (d *database) log(change proof.Change, weight int) (err error) {
	const stampBytes = 512
	d.logged += weight
	batch := d.db.NewBatchWithSize(weight + stampBytes)
	for c := range store.Columns {
		for _, r := range change.Clear[c] {
			start, end := bounds(c, r)
			err = cmp.Or(err, batch.DeleteRange(start, end, nil))
		}
		stamp := change.Stamps[c]
		if stamp.Drop != nil {
			err = cmp.Or(err, batch.SingleDelete(appendKey(nil, c, stamp.Drop), nil))
		}
		err = cmp.Or(err, apply(c, [][]store.Write{stamp.Put, change.Batch[c]},
			func(key, value []byte) error { return batch.Set(key, value, nil) },
			func(key []byte) error { return batch.Delete(key, nil) }))
	}
	if err != nil {
		return err
	}
	return errors.Join(batch.Commit(pebble.Sync), batch.Close())
}

// ingest adds a file for each column, in one atomic step. One file for both
// would overlap everything that lies between them.
func (d *database) ingest(change proof.Change) (err error) {
	defer func() { err = cmp.Or(err, d.removeSortedFiles()) }()
	var paths []string
	for c, stamp := range change.Stamps {
		if stamp.Put == nil { // the column has no writes
			continue
		}
		if err := d.writeSortedFile(store.Column(c), stamp.Among(change.Batch[c])); err != nil {
			return err
		}
		paths = append(paths, d.sortedFile(store.Column(c)))
	}
	return d.db.Ingest(context.Background(), paths)
}

func (d *database) writeSortedFile(c store.Column, runs [][]store.Write) error {
	f, err := d.disk.Create(d.sortedFile(c), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	// Syncing as it goes leaves little for the last sync to wait for.
	f = vfs.NewSyncingFile(f, vfs.SyncingFileOptions{BytesPerSync: 1 << 20})
	w := sstable.NewWriter(objstorageprovider.NewFileWritable(f), d.options.MakeWriterOptions(0, d.db.TableFormat()))
	err = apply(c, runs, w.Set, w.Delete)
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

func apply(c store.Column, runs [][]store.Write, set func(key, value []byte) error, remove func(key []byte) error) (err error) {
	var key []byte
	for _, writes := range runs {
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
	}
	return nil
}

func (d *database) Compact(ctx context.Context, c store.Column, r store.Range) error {
	start, end := bounds(c, r)
	return d.disk.explain(d.db.Compact(ctx, start, end, false))
}
