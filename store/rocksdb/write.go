//go:build rocksdb && cgo

package rocksdb

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/linxGnu/grocksdb"

	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/internal/guard"
)

func (d *database) Commit(b store.Batch) error {
	state, inverse := guard.Weight(b[store.State]), guard.Weight(b[store.Inverse])
	// The C API cannot ingest into two column families in one atomic step.
	if state >= guard.BulkWeight && inverse == 0 {
		return d.ingest(b[store.State])
	}
	d.logged += state + inverse
	return d.log(b, state+inverse, d.durably)
}

func (d *database) ingest(writes []store.Write) (err error) {
	defer func() {
		if removal := d.removeSortedFile(); err == nil {
			err = removal
		}
	}()
	if err := d.writeSortedFile(writes); err != nil {
		return err
	}
	// Ingestion ignores RocksDB's write stalls, and could outrun compaction for
	// ever. An empty write waits a stall out.
	lazily := grocksdb.NewDefaultWriteOptions()
	defer lazily.Destroy()
	if err := d.log(store.Batch{}, 0, lazily); err != nil {
		return err
	}
	// Unless there is a snapshot, a file that overlaps nothing is dated to the
	// beginning of time, and would turn up in one that is taken meanwhile.
	defer d.snapshot().Close()
	options := grocksdb.NewDefaultIngestExternalFileOptions()
	defer options.Destroy()
	options.SetMoveFiles(true)
	return d.db.IngestExternalFileCF(d.families[store.State], []string{d.sortedFile()}, options)
}

func (d *database) writeSortedFile(writes []store.Write) error {
	env := grocksdb.NewDefaultEnvOptions()
	defer env.Destroy()
	w := grocksdb.NewSSTFileWriter(env, d.options[store.State])
	defer w.Destroy()
	if err := w.Open(d.sortedFile()); err != nil {
		return err
	}
	if err := addToFile(w, writes); err != nil {
		return err
	}
	if err := w.Finish(); err != nil {
		return err
	}
	// The writer evicts its file from the page cache, although the newest rows are
	// the ones most often read. One pass brings it back faster than those reads would.
	f, err := os.Open(d.sortedFile())
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, f)
	return errors.Join(err, f.Close())
}

func (d *database) sortedFile() string { return filepath.Join(d.dir, "ingest.tmp") }

// removeSortedFile must precede any reuse of the name: after a crash the file
// may be a hard link to a live table.
func (d *database) removeSortedFile() error {
	if err := os.Remove(d.sortedFile()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (d *database) Clear(ctx context.Context, c store.Column, r store.Range) error {
	r = guard.Closed(r)
	if err := d.db.DeleteRangeCF(d.durably, d.families[c], r.Start, r.End); err != nil {
		return err
	}
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		d.db.DisableManualCompaction()
		close(interrupted)
	})
	d.db.CompactRangeCF(d.families[c], grocksdb.Range{Start: r.Start, Limit: r.End})
	if !stop() {
		<-interrupted
		d.db.EnableManualCompaction()
	}
	return ctx.Err()
}
