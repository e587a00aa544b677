//go:build rocksdb && cgo

package rocksdb

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/linxGnu/grocksdb"

	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/internal/files"
	"github.com/chainfollow/chainfollow/store/internal/guard"
	"github.com/chainfollow/chainfollow/store/internal/proof"
)

// Available reports whether RocksDB is built into the program.
const Available = true

// Engine returns the engine, for [store.Open].
func Engine() store.Engine { return store.Engine{Name: name, Open: open} }

var familyNames = [store.Columns]string{store.State: "default", store.Inverse: "inverse"}

// RocksDB's memory is this cache, which holds indexes and filters too, and the
// memtables below.
const cacheBytes = 160 << 20

const baseLevelBytes = "536870912"

// The last level is not rewritten at once just because a snapshot has ended, which one
// does with each ingestion.
//
// Recovery stops at the first record of the log that it cannot read, and so never
// skips a commit. Package proof finds out whether that has lost any.
const commonOptions = `
	wal_recovery_mode=kPointInTimeRecovery; paranoid_checks=true;
	max_open_files=1000; max_file_opening_threads=1;
	max_log_file_size=4194304; keep_log_file_num=4; stats_dump_period_sec=0; stats_persist_period_sec=0;
	max_manifest_file_size=16777216; max_total_wal_size=134217728;
	bytes_per_sync=1048576; allow_concurrent_memtable_write=false;
	compression=kLZ4Compression; max_bytes_for_level_base=` + baseLevelBytes + `;
	level0_slowdown_writes_trigger=176; level0_stop_writes_trigger=192;
	memtable_op_scan_flush_trigger=10000; bottommost_file_compaction_delay=3600;`

// State's memtables are small, since inserting into a skip list that has outgrown
// the processor's cache takes twice as long. Several are flushed as one file.
var familyOptions = [store.Columns]string{
	store.State: `write_buffer_size=4194304; min_write_buffer_number_to_merge=4; max_write_buffer_number=7;
		level0_file_num_compaction_trigger=` + mergeEarly[0] + `;
		memtable_whole_key_filtering=true; memtable_prefix_bloom_size_ratio=0.02;`,
	store.Inverse: `write_buffer_size=16777216; max_write_buffer_number=2;`,
}

type database struct {
	view
	dir        string   // as RocksDB knows it
	pinned     *os.File // see pin
	reserves   bool     // disk space for its files before it writes them
	leftOpen   bool     // Close would harm another database
	db         *grocksdb.DB
	families   []*grocksdb.ColumnFamilyHandle
	options    []*grocksdb.Options
	durably    *grocksdb.WriteOptions
	logged     int // the weight of the commits that went through the log
	warming    sync.WaitGroup
	destructor []func() // of each object in C's heap, in order of creation
}

func (d *database) own(destroy func()) { d.destructor = append(d.destructor, destroy) }

func open(ctx context.Context, dir string, mode store.Mode) (store.Store, error) {
	if _, err := os.Stat(filepath.Join(dir, "CURRENT")); mode != store.Create && errors.Is(err, fs.ErrNotExist) {
		return nil, store.ErrNotExist
	}
	db, err := proof.Open(ctx, dir, mode, func(mode store.Mode) (proof.Engine, error) {
		d, err := openDatabase(dir, mode, true)
		// The 22 MiB that RocksDB reserves for its log and manifest may be all that is left.
		if err != nil && strings.Contains(err.Error(), "No space left on device") {
			return openDatabase(dir, mode, false)
		}
		return d, err
	})
	if err != nil {
		return nil, err
	}
	return guard.New(name, mode, db), nil
}

func openDatabase(dir string, mode store.Mode, reserves bool) (*database, error) {
	d := &database{dir: dir, reserves: reserves}
	if mode != store.Read {
		d.pinned, d.dir = pin(dir)
		d.own(func() { d.pinned.Close() })
	}
	if err := d.open(mode); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// damageSigns are in the errors of RocksDB that mean damage. The last two come
// from a manifest that has lost nearly everything.
var damageSigns = []string{"Corruption: ", "No such file or directory", "Column family not found", "NotFound: "}

// explain puts an error of RocksDB in the store's terms.
func explain(err error) error {
	if err == nil {
		return nil
	}
	message := unpinned(err.Error())
	if slices.ContainsFunc(damageSigns, func(sign string) bool { return strings.Contains(message, sign) }) {
		return files.Damaged(errors.New(message))
	}
	return errors.New(message)
}

func (d *database) open(mode store.Mode) (err error) {
	if err := d.configure(mode); err != nil {
		return err
	}
	if mode == store.Read {
		d.db, d.families, err = grocksdb.OpenDbForReadOnlyColumnFamilies(d.options[0], d.dir, familyNames[:], d.options, false)
	} else {
		d.db, d.families, err = grocksdb.OpenDbColumnFamilies(d.options[0], d.dir, familyNames[:], d.options)
	}
	if err != nil {
		return explain(err)
	}
	d.own(d.db.Close)
	for _, family := range d.families {
		d.own(family.Destroy)
	}
	d.view = newView(d.db, d.families)
	d.own(d.destroy)

	d.durably = grocksdb.NewDefaultWriteOptions()
	d.own(d.durably.Destroy)
	d.durably.SetSync(true)
	if mode == store.Read {
		return d.checkTables()
	}
	return d.removeSortedFiles()
}

// checkTables finds a table that is missing or cut. With a limit on open files,
// RocksDB looks at only a few when it opens.
func (d *database) checkTables() error {
	for _, table := range d.db.GetLiveFilesMetaData() {
		info, err := os.Stat(filepath.Join(d.dir, table.Name))
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return files.Damaged(err)
		case err != nil:
			return err
		case info.Size() != table.Size:
			return files.Damaged(fmt.Errorf("%s has %d bytes, and should have %d", info.Name(), info.Size(), table.Size))
		}
	}
	return nil
}

func (d *database) configure(mode store.Mode) error {
	cache := grocksdb.NewLRUCache(cacheBytes)
	d.own(cache.Destroy)
	for _, own := range familyOptions {
		o, err := grocksdb.GetOptionsFromString(nil, fmt.Sprintf(
			"create_if_missing=%[1]t; create_missing_column_families=%[1]t; allow_fallocate=%t; max_background_jobs=%d; %s %s",
			mode == store.Create, d.reserves, min(max(runtime.GOMAXPROCS(0), 2), 6), commonOptions, own))
		if err != nil {
			return err
		}
		d.own(o.Destroy)
		d.options = append(d.options, o)

		table := grocksdb.NewDefaultBlockBasedTableOptions()
		d.own(table.Destroy)
		table.SetFormatVersion(6)
		table.SetBlockCache(cache)
		table.SetFilterPolicy(grocksdb.NewBloomFilterFull(10))
		table.SetCacheIndexAndFilterBlocks(true)
		table.SetPinL0FilterAndIndexBlocksInCache(true)
		// In partitions, a filter that has left the cache costs a read 4 KiB
		// instead of megabytes.
		table.SetIndexType(grocksdb.KTwoLevelIndexSearchIndexType)
		table.SetPartitionFilters(true)
		o.SetBlockBasedTableFactory(table)
		// Files that are mostly tombstones slow scans down until they are compacted.
		o.AddCompactOnDeletionCollectorFactoryDelRatio(0, 0, 0.7)
	}
	return nil
}

func (d *database) Snapshot() (guard.Snapshot, error) { return d.snapshot(), nil }

func (d *database) Abandon() {
	d.logged, d.leftOpen = 0, !cutOff(d.pinned)
	_ = d.db.DisableFileDeletions() // it only counts, and cannot fail
	d.db.CancelAllBackgroundWork(false)
}

func (d *database) Close() error {
	d.warming.Wait()
	if d.leftOpen {
		return nil
	}
	if d.logged >= guard.BulkWeight {
		d.flushAll() // or each later reader would replay the log
	}
	for i := len(d.destructor) - 1; i >= 0; i-- {
		d.destructor[i]()
	}
	return nil
}
