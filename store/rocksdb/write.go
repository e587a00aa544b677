//go:build rocksdb && cgo

package rocksdb

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/linxGnu/grocksdb"
	"golang.org/x/sync/errgroup"

	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/internal/guard"
	"github.com/chainfollow/chainfollow/store/internal/proof"
)

func (d *database) Write(change proof.Change) error {
	state, inverse := guard.Weight(change.Batch[store.State]), guard.Weight(change.Batch[store.Inverse])
	if state+inverse >= guard.BulkWeight {
		defer trimHeap()
	}
	// The C API cannot ingest into two column families in one atomic step.
	ingests := state >= guard.BulkWeight && inverse == 0 || change.Ingest
	d.paceMerging(change.Batch, ingests)
	if ingests {
		return d.ingest(halves(change.Batch[store.State], change.Stamps[store.State]))
	}
	if err := d.log(change, state+inverse, d.durably); err != nil {
		return err
	}
	// A memtable takes a whole commit, so a large one must not wait for others.
	if d.logged += state + inverse; state+inverse >= guard.BulkWeight {
		_ = d.flush()
	}
	return nil
}

// flush starts to turn the memtables into files. The log holds their rows already, so
// nothing is lost if it fails, and then the next commit says why.
func (d *database) flush() error {
	options := grocksdb.NewDefaultFlushOptions()
	defer options.Destroy()
	options.SetWait(false)
	return d.db.FlushCFs(d.families, options)
}

// flushAll returns once the memtables are empty, or a flush has failed. RocksDB's own wait
// may last for ever: a flush that is still queued can swallow the request for the next,
// which then waits for enough memtables to merge.
func (d *database) flushAll() {
	count := func(property string) (sum uint64) {
		for _, family := range d.families {
			n, _ := d.db.GetIntPropertyCF("rocksdb."+property, family)
			sum += n
		}
		return sum
	}
	for d.flush() == nil && count("num-immutable-mem-table") > 0 && count("background-errors") == 0 {
		time.Sleep(2 * time.Millisecond)
	}
}

// halves returns the runs of writes for each of at most two files.
func halves(writes []store.Write, stamp proof.Stamp) [][][]store.Write {
	middle := (len(writes) + 1) / 2
	lower, upper := writes[:middle], writes[middle:]
	switch {
	case len(upper) == 0:
		return [][][]store.Write{stamp.Among(lower)}
	case proof.Below(upper) == 0:
		return [][][]store.Write{stamp.Among(lower), {upper}}
	default:
		return [][][]store.Write{{lower}, stamp.Among(upper)}
	}
}

// ingest builds two files side by side, so that one is compressed while the other
// waits for the disk, and adds both in one atomic step.
func (d *database) ingest(halves [][][]store.Write) (err error) {
	defer func() { err = cmp.Or(err, d.removeSortedFiles()) }()
	var paths []string
	var building errgroup.Group
	for _, half := range halves {
		path := d.sortedFiles()[len(paths)]
		paths = append(paths, path)
		building.Go(func() error { return d.writeSortedFile(path, half) })
	}
	if err := building.Wait(); err != nil {
		return err
	}
	if err := d.warm(paths); err != nil {
		return err
	}
	// Ingestion ignores RocksDB's write stalls, and could outrun compaction for
	// ever. An empty write waits a stall out.
	lazily := grocksdb.NewDefaultWriteOptions()
	defer lazily.Destroy()
	if err := d.log(proof.Change{}, 0, lazily); err != nil {
		return err
	}
	// Unless there is a snapshot, a file that overlaps nothing is dated to the
	// beginning of time, and would turn up in one that is taken meanwhile.
	defer d.snapshot().Close()
	options := grocksdb.NewDefaultIngestExternalFileOptions()
	defer options.Destroy()
	options.SetMoveFiles(true)
	return explain(d.db.IngestExternalFileCF(d.families[store.State], paths, options))
}

func (d *database) writeSortedFile(path string, runs [][]store.Write) error {
	env := grocksdb.NewDefaultEnvOptions()
	defer env.Destroy()
	w := grocksdb.NewSSTFileWriter(env, d.options[store.State])
	defer w.Destroy()
	if err := w.Open(path); err != nil {
		return explain(err)
	}
	if err := addToFile(w, runs); err != nil {
		return err
	}
	return explain(w.Finish())
}

// warm reads new files in the background. Their writer has evicted them from the
// page cache, although the newest rows are the ones most often read, and one pass
// brings them back faster than those reads would.
func (d *database) warm(paths []string) error {
	d.warming.Wait()
	for _, path := range paths {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		d.warming.Go(func() {
			defer f.Close()
			_, _ = io.Copy(io.Discard, f) // a read that matters will meet any error itself
		})
	}
	return nil
}

func (d *database) sortedFiles() [2]string {
	return [2]string{filepath.Join(d.dir, "ingest-0.tmp"), filepath.Join(d.dir, "ingest-1.tmp")}
}

// removeSortedFiles must precede any reuse of the names: after a crash a file
// may be a hard link to a live table.
func (d *database) removeSortedFiles() error {
	for _, path := range d.sortedFiles() {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (d *database) Compact(ctx context.Context, c store.Column, r store.Range) error {
	d.flushAll() // or the compaction would wait for that itself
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
