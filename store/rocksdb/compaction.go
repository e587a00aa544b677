//go:build rocksdb && cgo

package rocksdb

import (
	"sync/atomic"

	"github.com/chainfollow/chainfollow/store"
)

// Each commit that is ingested adds a sorted run, which every later read has to look at
// until a compaction has merged it. But a compaction rewrites all the rows that the runs
// overlap, so the longer it waits, the less is written in all. A bulk sync that hardly
// reads or deletes therefore lets many runs gather.

// The options of the State column that differ then. An ingested commit is two files.
var (
	mergingOptions = []string{"level0_file_num_compaction_trigger", "max_bytes_for_level_base"}
	mergeEarly     = []string{"24", baseLevelBytes}
	mergeLate      = []string{"128", "2147483648"}
)

const (
	// scanWeight is what starting a scan costs, in look-ups of one key.
	scanWeight = 16
	// Merging is put off from this many rows written for each look-up, and until a
	// quarter as many.
	rowsPerLookup = 32
)

// A merging says how soon runs are merged.
type merging struct {
	late    bool
	lookups atomic.Int64 // by any reader, since the last commit
}

// paceMerging chooses between the two for a commit. Near the head it is always early, as the
// database is there to be read.
func (d *database) paceMerging(b store.Batch, ingested bool) {
	m := d.merging
	lookups, rows := int(m.lookups.Swap(0)), len(b[store.State])
	for _, w := range b[store.State] {
		if w.Value == nil { // a deleted row slows down scans until it is merged away
			lookups++
		}
	}
	late := m.late
	switch {
	case len(b[store.Inverse]) > 0 || lookups*rowsPerLookup/4 > rows:
		late = false
	case ingested && lookups*rowsPerLookup < rows:
		late = true
	}
	if late == m.late {
		return
	}
	m.late = late
	values := mergeEarly
	if late {
		values = mergeLate
	}
	// This fails only if the options cannot be saved, and then the commit says what is wrong.
	_ = d.db.SetOptionsCF(d.families[store.State], mergingOptions, values)
}
