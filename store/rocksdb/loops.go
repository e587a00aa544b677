//go:build rocksdb && cgo

package rocksdb

/*
// Where librocksdb depends on jemalloc, as conda-forge's does, the loader would
// take operator new from jemalloc and malloc_usable_size from libc, and RocksDB
// crashes when it hands one's memory to the other. A program that depends on
// libstdc++ itself gets its operator new, which always agrees with malloc.
#cgo linux LDFLAGS: -Wl,--no-as-needed -lstdc++

#cgo noescape chainfollow_get
#cgo nocallback chainfollow_get
#include "loops.h"
*/
import "C"

import (
	"encoding/binary"
	"errors"
	"iter"
	"reflect"
	"slices"
	"unsafe"

	"github.com/linxGnu/grocksdb"

	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/internal/guard"
	"github.com/chainfollow/chainfollow/store/internal/proof"
)

// handle returns the C object inside one of grocksdb's wrappers, which offer no
// accessor for it.
func handle[Wrapper any](w *Wrapper) unsafe.Pointer {
	return reflect.ValueOf(w).Elem().FieldByName("c").UnsafePointer()
}

func chars(b []byte) *C.char { return (*C.char)(unsafe.Pointer(unsafe.SliceData(b))) }

func length(b []byte) C.size_t { return C.size_t(len(b)) }

func failure(message *C.char) error {
	if message == nil {
		return nil
	}
	defer C.rocksdb_free(unsafe.Pointer(message))
	return explain(errors.New(C.GoString(message)))
}

// trimHeap keeps glibc from holding on to twice the block cache. It has an arena
// for each thread, goroutines move between threads, and what is freed in one
// arena serves no other.
func trimHeap() { C.chainfollow_trim() }

// A view reads the newest state, or a snapshot if it has one.
type view struct {
	native  *C.rocksdb_t
	columns [store.Columns]*C.chainfollow_family
	reading *C.rocksdb_readoptions_t
	at      *C.rocksdb_snapshot_t
	merging *merging
}

func newView(db *grocksdb.DB, families []*grocksdb.ColumnFamilyHandle) view {
	v := view{native: (*C.rocksdb_t)(handle(db)), reading: C.rocksdb_readoptions_create(), merging: new(merging)}
	for c, family := range families {
		v.columns[c] = (*C.chainfollow_family)(handle(family))
	}
	return v
}

func (v view) snapshot() *view {
	v.at = C.rocksdb_create_snapshot(v.native)
	v.reading = C.rocksdb_readoptions_create()
	C.rocksdb_readoptions_set_snapshot(v.reading, v.at)
	return &v
}

func (v *view) destroy() { C.rocksdb_readoptions_destroy(v.reading) }

// Close releases a snapshot.
func (v *view) Close() error {
	v.destroy()
	C.rocksdb_release_snapshot(v.native, v.at)
	return nil
}

func (v *view) Get(c store.Column, key []byte) ([]byte, error) {
	v.merging.lookups.Add(1)
	var buffer [256]byte
	found := C.chainfollow_get(v.native, v.reading, v.columns[c], chars(key), length(key), chars(buffer[:]), length(buffer[:]))
	switch {
	case found.found == 0:
		return nil, failure(found.error)
	case found.value.pin == nil:
		return append([]byte{}, buffer[:found.value.size]...), nil
	}
	defer C.rocksdb_pinnableslice_destroy(found.value.pin)
	return C.GoBytes(unsafe.Pointer(found.value.data), C.int(found.value.size)), nil
}

// This compiles only if the C loop takes a whole run.
const _ = uint(C.CHAINFOLLOW_MAX_KEYS - guard.RunSize)

func (v *view) GetMany(c store.Column, keys [][]byte) ([][]byte, error) {
	v.merging.lookups.Add(int64(len(keys)))
	return guard.GetSorted(keys, func(run [][]byte) ([][]byte, error) {
		var page guard.Page
		for _, key := range run {
			page = page.Append(key, nil)
		}
		found, count := make([]C.chainfollow_value, len(run)+1), C.size_t(len(run)) // a run may be empty
		defer C.chainfollow_release(&found[0], count)
		if err := failure(C.chainfollow_get_many(v.native, v.reading, v.columns[c], chars(page), count, &found[0])); err != nil {
			return nil, err
		}
		values := make([][]byte, len(run))
		for i, f := range found[:count] {
			if f.pin != nil {
				values[i] = C.GoBytes(unsafe.Pointer(f.data), C.int(f.size))
			}
		}
		return values, nil
	})
}

func (v *view) Iterate(c store.Column, r store.Range) (guard.Iterator, error) {
	v.merging.lookups.Add(scanWeight)
	var reverse C.int
	if r.Reverse {
		reverse = 1
	}
	scan := C.chainfollow_scan_open(v.native, v.at, v.columns[c], chars(r.Start), length(r.Start), chars(r.End), length(r.End), reverse)
	if scan == nil {
		return nil, errors.New("out of memory")
	}
	return iterator{scan}, nil
}

type iterator struct{ scan *C.chainfollow_scan }

func (it iterator) Fill(page guard.Page, limit int) (guard.Page, bool, error) {
	for size := guard.PageBytes; ; {
		page = slices.Grow(page, size)
		filled := C.chainfollow_scan_fill(it.scan, chars(page), C.size_t(size), C.int(limit))
		if size = int(filled.size); filled.rows > 0 || filled.more == 0 {
			return page[:size], filled.more != 0, failure(filled.error)
		}
	}
}

func (it iterator) Close() error {
	C.chainfollow_scan_close(it.scan)
	return nil
}

// log writes a change through the write-ahead log. Its batch has at most size bytes.
func (v *view) log(change proof.Change, size int, options *grocksdb.WriteOptions) error {
	const stampBytes = 512
	batch := C.rocksdb_writebatch_create_with_params(C.size_t(size+stampBytes), 0, 0, 0)
	defer C.rocksdb_writebatch_destroy(batch)
	for c, family := range v.columns {
		for _, r := range change.Clear[c] {
			C.rocksdb_writebatch_delete_range_cf(batch, family, chars(r.Start), length(r.Start), chars(r.End), length(r.End))
		}
		stamp := change.Stamps[c]
		if stamp.Drop != nil {
			C.rocksdb_writebatch_singledelete_cf(batch, family, chars(stamp.Drop), length(stamp.Drop))
		}
		for page := range paginate(stamp.Put, change.Batch[c]) {
			C.chainfollow_batch_add(batch, family, chars(page), length(page))
		}
	}
	var message *C.char
	C.rocksdb_write(v.native, (*C.rocksdb_writeoptions_t)(handle(options)), batch, &message) //nolint:gocritic // about code that cgo generates
	return failure(message)
}

func addToFile(w *grocksdb.SSTFileWriter, runs [][]store.Write) error {
	file := (*C.rocksdb_sstfilewriter_t)(handle(w))
	for page := range paginate(runs...) {
		if err := failure(C.chainfollow_file_add(file, chars(page), length(page))); err != nil {
			return err
		}
	}
	return nil
}

// paginate yields runs of writes in pages, which share one buffer.
func paginate(runs ...[]store.Write) iter.Seq[guard.Page] {
	return func(yield func(guard.Page) bool) {
		size := 0
		for _, writes := range runs {
			size += guard.Weight(writes[:min(len(writes), 4096)])
		}
		page := make(guard.Page, 0, min(size, 2*guard.PageBytes))
		for _, writes := range runs {
			for _, w := range writes {
				row := len(page)
				if page = page.Append(w.Key, w.Value); w.Value == nil {
					binary.NativeEndian.PutUint32(page[row+4:], C.CHAINFOLLOW_DELETE)
				}
				if len(page) >= guard.PageBytes {
					if !yield(page) {
						return
					}
					page = page[:0]
				}
			}
		}
		if len(page) > 0 {
			yield(page)
		}
	}
}
