package pebble_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/internal/project/testsize"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/pebble"
)

// batch sets two keys of each column to its number. Every third is ingested.
func batch(n int) store.Batch {
	value := binary.BigEndian.AppendUint64(nil, uint64(n))
	if n%3 == 0 {
		value = append(value, make([]byte, 1<<20)...)
	}
	writes := []store.Write{{Key: []byte("a"), Value: value}, {Key: []byte("z"), Value: value}}
	return store.Batch{writes, writes}
}

// work makes a database, and counts its commits until the first error.
func work(t *testing.T, fs vfs.FS, reported *atomic.Int64) error {
	s, err := pebble.OpenFS(fs, "db", store.Create)
	if err != nil {
		return err
	}
	defer s.Close()
	w, err := s.Writer(t.Context())
	require.NoError(t, err)
	for n := 1; n <= testsize.Pick(5, 40); n++ {
		b := batch(n)
		b[store.State] = append(b[store.State], store.Write{Key: []byte("zz"), Value: []byte("to be cleared")})
		if err := w.Commit(b); err != nil {
			require.Error(t, w.Commit(batch(n+1)), "a failure must last")
			return err
		}
		reported.Store(int64(n))
		if n%4 == 0 {
			if err := w.Clear(t.Context(), store.State, store.Prefix([]byte("zz"))); err != nil {
				return err
			}
		}
	}
	return nil
}

// requireWhole checks that the database holds the last reported commit or the
// next, and takes more.
func requireWhole(t *testing.T, fs vfs.FS, reported int) {
	s, err := pebble.OpenFS(fs, "db", store.Create)
	require.NoError(t, err)
	w, err := s.Writer(t.Context())
	require.NoError(t, err)
	var values [][]byte
	for c := range store.Columns {
		some, err := w.GetMany(c, [][]byte{[]byte("a"), []byte("z")})
		require.NoError(t, err)
		values = append(values, some...)
	}
	found := 0
	if values[0] != nil {
		found = int(binary.BigEndian.Uint64(values[0]))
	}
	require.Contains(t, []int{reported, reported + 1}, found)
	for _, value := range values {
		require.True(t, bytes.Equal(values[0], value), "part of a commit")
	}
	files, err := fs.List("db")
	require.NoError(t, err)
	require.NotRegexp(t, `ingest`, fmt.Sprint(files))
	require.NoError(t, w.Commit(batch(1)))
	require.NoError(t, s.Close())
}

func needsSpace(op errorfs.Op) bool {
	switch op.Kind {
	case errorfs.OpRemove, errorfs.OpFileClose, errorfs.OpLock:
		return false
	default:
		return op.Kind.ReadOrWrite() == errorfs.OpIsWrite
	}
}

func TestDiskFullAtEveryWrite(t *testing.T) {
	for room := int64(0); ; room += testsize.Pick[int64](1, 3) {
		var writes, reported atomic.Int64
		mem := vfs.NewMem()
		err := work(t, errorfs.Wrap(mem, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if needsSpace(op) && writes.Add(1) > room {
				return syscall.ENOSPC
			}
			return nil
		})), &reported)
		if err != nil {
			require.ErrorContains(t, err, "no space left on device")
			require.NotContains(t, err.Error(), "\n")
		}
		requireWhole(t, mem, int(reported.Load()))
		if writes.Load() <= room {
			require.NoError(t, err)
			require.Greater(t, room, int64(50))
			return
		}
	}
}

func TestPowerLossAtEveryWrite(t *testing.T) {
	powerLossAtEveryWrite(t, vfs.NewCrashableMem(), func(vfs.FS) {})
}

func TestPowerLossWhileAnUnstampedDatabaseGetsItsFirstCommits(t *testing.T) {
	mem := vfs.NewCrashableMem()
	_, err := vfs.Clone(vfs.Default, mem, "../storetest/testdata/unstamped/pebble-killed", "db", vfs.CloneSync)
	require.NoError(t, err)
	root, err := mem.OpenDir("")
	require.NoError(t, err)
	require.NoError(t, errors.Join(root.Sync(), root.Close()))
	powerLossAtEveryWrite(t, mem, func(fs vfs.FS) {
		s, err := pebble.OpenFS(fs, "db", store.Read)
		require.NoError(t, err)
		defer s.Close()
		snap, err := s.Snapshot()
		require.NoError(t, err)
		for c := range store.Columns {
			values, err := snap.GetMany(c, [][]byte{[]byte("in a table"), []byte("in the log")})
			require.NoError(t, err)
			require.Equal(t, [][]byte{[]byte("old"), []byte("old")}, values)
		}
	})
}

func powerLossAtEveryWrite(t *testing.T, mem *vfs.MemFS, check func(vfs.FS)) {
	type crash struct {
		fs       vfs.FS
		reported int
	}
	var mu sync.Mutex
	var crashes []crash
	var reported atomic.Int64
	random := rand.New(rand.NewPCG(1, 2))
	require.NoError(t, work(t, errorfs.Wrap(mem, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
			n := int(reported.Load())
			survives := vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * random.IntN(3), RNG: random}
			crashes = append(crashes, crash{mem.CrashClone(survives), n})
		}
		return nil
	})), &reported))
	require.Greater(t, len(crashes), 50)
	for _, c := range crashes {
		check(c.fs)
		requireWhole(t, c.fs, c.reported)
	}
}
