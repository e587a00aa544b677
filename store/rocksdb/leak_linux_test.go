//go:build rocksdb && cgo

package rocksdb_test

import (
	"fmt"
	"os"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/rocksdb"
)

func resident(t *testing.T) int {
	debug.FreeOSMemory()
	statm, err := os.ReadFile("/proc/self/statm")
	require.NoError(t, err)
	var size, pages int
	_, err = fmt.Sscan(string(statm), &size, &pages)
	require.NoError(t, err)
	return pages * os.Getpagesize()
}

// Each round would leak 64 KiB if a value or an iterator were not freed.
func TestMemoryIsFreed(t *testing.T) {
	dir, key, bound := t.TempDir(), []byte("key"), make([]byte, 64<<10)
	rounds := func(n int) {
		s, err := rocksdb.Open(dir)
		require.NoError(t, err)
		w, err := s.Writer(t.Context())
		require.NoError(t, err)
		require.NoError(t, w.Commit(store.Batch{{{Key: key, Value: bound}}}))
		for range n {
			snap, err := s.Snapshot()
			require.NoError(t, err)
			_, err = snap.Get(store.State, key)
			require.NoError(t, err)
			_, err = snap.GetMany(store.State, [][]byte{key})
			require.NoError(t, err)
			require.NoError(t, snap.Scan(store.State, store.Range{Start: bound}, func(_, _ []byte) bool { return false }))
			require.NoError(t, snap.Close())
		}
		require.NoError(t, s.Close())
	}
	rounds(100)
	before := resident(t)
	for range 10 {
		rounds(1000)
	}
	assert.Less(t, resident(t)-before, 64<<20)
}
