package storetest_test

import (
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/store"
)

// These tests each damage a folder in one chosen way. Those in e2e/damage try
// random ways, under a real follower.

// Commits of these sizes go through the log, and are ingested.
const small, large = 100, 5 << 20

func blockKey(n int) []byte { return fmt.Appendf(nil, "block %03d", n) }

// commitBlocks commits a row of its own for each block from first on. Only small
// ones have an inverse op, as in a follower.
func commitBlocks(t *testing.T, w store.Writer, first int, sizes ...int) {
	t.Helper()
	for i, size := range sizes {
		key := blockKey(first + i)
		b := store.Batch{store.State: {{Key: key, Value: make([]byte, size)}, {Key: []byte("cursor"), Value: key}}}
		if size < large {
			b[store.Inverse] = []store.Write{{Key: key, Value: key}}
		}
		require.NoError(t, store.CommitAs(w, b, string(key)))
	}
}

// crashed returns a copy of a folder. While its engine is idle, that is what a
// kill would leave.
func crashed(t *testing.T, dir string) (copied string) {
	t.Helper()
	require.Eventually(t, func() bool {
		before := contents(t, dir)
		copied = t.TempDir()
		return os.CopyFS(copied, os.DirFS(dir)) == nil && assert.ObjectsAreEqual(before, contents(t, dir))
	}, patience, poll)
	return copied
}

// matching returns the oldest file first.
func matching(t *testing.T, dir, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	return paths
}

func newestFile(t *testing.T, dir, pattern string) string {
	t.Helper()
	paths := matching(t, dir, pattern)
	return paths[len(paths)-1]
}

func edit(t *testing.T, path string, change func([]byte) []byte) {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, change(data), 0o600))
}

// look opens a folder, and returns the keys of its State column and its warnings.
func look(t *testing.T, dir string, mode store.Mode) (keys []string, warnings string, err error) {
	t.Helper()
	var log strings.Builder
	s, err := store.Open(store.WithLog(t.Context(), slog.New(slog.NewTextHandler(&log, nil))), dir, mode, engines...)
	if err != nil {
		return nil, "", err
	}
	defer s.Close()
	snap, err := s.Snapshot()
	require.NoError(t, err)
	require.NoError(t, snap.Scan(store.State, store.Range{}, func(key, _ []byte) bool {
		keys = append(keys, string(key))
		return true
	}))
	return keys, log.String(), nil
}

func requireRefused(t *testing.T, dir, cause string) {
	t.Helper()
	before := contents(t, dir)
	for _, mode := range []store.Mode{store.Read, store.ReadWrite, store.Create} {
		_, _, err := look(t, dir, mode)
		require.ErrorIs(t, err, store.ErrDamaged)
		require.Regexp(t, cause+".*restore a backup", err.Error())
	}
	require.Equal(t, before, contents(t, dir))
}

// requireNoticed takes a refusal, or blocks from 1 on with a warning if they end
// before last. It reports whether there was a refusal.
func requireNoticed(t *testing.T, dir string, last int) (refused bool) {
	t.Helper()
	keys, warnings, err := look(t, dir, store.Read)
	if err != nil {
		requireRefused(t, dir, "")
		return true
	}
	require.NotEmpty(t, keys)
	blocks := keys[:len(keys)-1]
	for i, key := range blocks {
		require.Equal(t, string(blockKey(i+1)), key, "a block is missing from %q", keys)
	}
	if len(blocks) < last {
		require.Contains(t, warnings, fmt.Sprintf("was=%q now=%q", blockKey(last), blockKey(len(blocks))))
	}
	return false
}

func TestDamagedManifest(t *testing.T) {
	eachEngine(t, func(t *testing.T, dir string) {
		_, w := write(t, dir)
		commitBlocks(t, w, 1, large, large, small, large, small, small)
		refusals := 0
		for back := 1; back <= 600; back += 23 {
			for _, change := range []func([]byte) []byte{
				func(b []byte) []byte { return b[:max(len(b)-back, 0)] },
				func(b []byte) []byte { b[max(len(b)-back, 0)] ^= 4; return b },
			} {
				damaged := crashed(t, dir)
				edit(t, newestFile(t, damaged, "MANIFEST-*"), change)
				if requireNoticed(t, damaged, 6) {
					refusals++
				}
				require.NoError(t, os.RemoveAll(damaged))
			}
		}
		assert.Positive(t, refusals)
	})
}

func TestLostLog(t *testing.T) {
	eachEngine(t, func(t *testing.T, dir string) {
		_, w := write(t, dir)
		commitBlocks(t, w, 1, small, 3<<20, 3<<20, small, 3<<20, small, small)
		dir = crashed(t, dir)
		logs := matching(t, dir, "*.log")
		require.Greater(t, len(logs), 1)
		for _, log := range logs {
			for _, lose := range []func(string) error{os.Remove, func(path string) error { return os.Truncate(path, 0) }} {
				damaged := crashed(t, dir)
				require.NoError(t, lose(filepath.Join(damaged, filepath.Base(log))))
				requireNoticed(t, damaged, 7)
			}
		}
	})
}

func TestAllLogsRemovedUnderAWriter(t *testing.T) {
	eachEngine(t, func(t *testing.T, dir string) {
		_, w := write(t, dir)
		commitBlocks(t, w, 1, large, small)
		for _, log := range matching(t, dir, "*.log") {
			require.NoError(t, os.Remove(log))
		}
		commitBlocks(t, w, 3, small)
		requireRefused(t, crashed(t, dir), `log files are gone.*"block 001" up to "block 003"`)
	})
}

func TestDamagedLogGoesBackWithOneWarning(t *testing.T) {
	eachEngine(t, func(t *testing.T, dir string) {
		_, w := write(t, dir)
		commitBlocks(t, w, 1, small, small, small, small)
		dir = crashed(t, dir)
		edit(t, newestFile(t, dir, "*.log"), func(b []byte) []byte {
			b[strings.Index(string(b), "block 003")] ^= 1
			return b
		})
		for _, mode := range []store.Mode{store.Read, store.ReadWrite} {
			keys, warnings, err := look(t, dir, mode)
			require.NoError(t, err)
			assert.Equal(t, []string{"block 001", "block 002", "cursor"}, keys)
			assert.Contains(t, warnings, `was="block 004" now="block 002"`)
		}
		s, w := write(t, dir)
		commitBlocks(t, w, 3, small)
		require.NoError(t, s.Close())
		keys, warnings, err := look(t, dir, store.Read)
		require.NoError(t, err)
		assert.Len(t, keys, 4)
		assert.Empty(t, warnings)
	})
}

func TestLostTableIsRefusedAmongMany(t *testing.T) {
	eachEngine(t, func(t *testing.T, dir string) {
		s, w := write(t, dir)
		for n := range 20 { // each gives RocksDB a table that holds no stamp
			require.NoError(t, w.Commit(store.Batch{{{Key: []byte{1}, Value: []byte{}}, {Key: blockKey(n), Value: make([]byte, large)}}}))
		}
		require.NoError(t, s.Close())
		_, _, err := look(t, dir, store.ReadWrite) // which removes any tables that are left over
		require.NoError(t, err)
		for _, table := range matching(t, dir, "*.sst") {
			require.NoError(t, os.Rename(table, table+".away"))
			_, _, err := look(t, dir, store.Read) // which fails the test if only a read notices
			require.NoError(t, os.Rename(table+".away", table))
			if err != nil { // a compaction may have just replaced the table
				require.ErrorIs(t, err, store.ErrDamaged)
			}
		}
	})
}

func TestDamageThatACompactionMeetsStopsTheWriter(t *testing.T) {
	eachEngine(t, func(t *testing.T, dir string) {
		s, w := write(t, dir)
		require.NoError(t, w.Commit(batch(4)))
		require.NoError(t, w.Commit(batch(8)))
		require.NoError(t, s.Close())
		for _, table := range matching(t, dir, "*.sst") {
			edit(t, table, func(b []byte) []byte {
				if len(b) > 1<<20 {
					b[len(b)/2] ^= 1
				}
				return b
			})
		}
		_, w = write(t, dir)
		var err error
		for n := 3; err == nil && n < 100; n++ {
			err = w.Commit(batch(4 * n))
		}
		require.ErrorIs(t, err, store.ErrDamaged)
		assert.NotContains(t, err.Error(), "earlier commits are safe")
	})
}

func TestDamagedFilesOfOurOwn(t *testing.T) {
	eachEngine(t, func(t *testing.T, dir string) {
		s, w := write(t, dir)
		commitBlocks(t, w, 1, small)
		require.NoError(t, s.Close())
		for _, damage := range []func(path string){
			func(path string) { require.NoError(t, os.Remove(path)) },
			func(path string) { require.NoError(t, os.Truncate(path, 0)) },
			func(path string) { edit(t, path, func(b []byte) []byte { b[3] ^= 1; return b }) },
		} {
			damaged := crashed(t, dir)
			damage(filepath.Join(damaged, "chainfollow.commit"))
			_, warnings, err := look(t, damaged, store.ReadWrite)
			require.NoError(t, err)
			assert.Contains(t, warnings, "chainfollow.commit is missing or damaged")
			_, warnings, err = look(t, damaged, store.Read)
			require.NoError(t, err)
			assert.Empty(t, warnings, "the writer has mended it")

			damage(filepath.Join(damaged, "chainfollow.engine"))
			requireRefused(t, damaged, "chainfollow.engine")
			require.NoError(t, store.Erase(t.Context(), damaged, engines...))
			requireEmpty(t, damaged)
		}
	})
}

func TestReceiptEmptiedUnderAWriterIsWrittenAgain(t *testing.T) {
	eachEngine(t, func(t *testing.T, dir string) {
		_, w := write(t, dir)
		require.NoError(t, os.Truncate(filepath.Join(dir, "chainfollow.commit"), 0))
		commitBlocks(t, w, 1, small)
		_, warnings, err := look(t, crashed(t, dir), store.Read)
		require.NoError(t, err)
		assert.Empty(t, warnings)
	})
}

func TestFolderRemovedOrReplacedUnderAWriter(t *testing.T) {
	eachEngine(t, func(t *testing.T, dir string) {
		other := crashed(t, dir)
		s, w := write(t, other)
		commitBlocks(t, w, 1, large, large, large, large, large)
		require.NoError(t, s.Close())

		for name, next := range map[string]store.Batch{"idle": {}, "small": batch(1), "large": batch(4)} {
			for _, replaced := range []bool{false, true} {
				dir := crashed(t, dir)
				s, err := store.Open(t.Context(), dir, store.ReadWrite, engines...)
				require.NoError(t, err)
				w, err := s.Writer(t.Context())
				require.NoError(t, err)
				commitBlocks(t, w, 1, small)
				require.NoError(t, w.Commit(store.Batch{}))

				require.NoError(t, os.RemoveAll(dir))
				var before map[string]file
				if replaced {
					require.NoError(t, os.CopyFS(dir, os.DirFS(other)))
					before = contents(t, dir)
				}
				require.EventuallyWithT(t, func(c *assert.CollectT) {
					assert.ErrorContains(c, w.Commit(next), "removed, moved or replaced")
				}, patience, poll, name)
				assert.ErrorContains(t, s.Close(), "removed, moved or replaced", name)
				if replaced {
					assert.True(t, maps.Equal(before, contents(t, dir)), "the database that took its place must be left alone")
				} else {
					assert.NoDirExists(t, dir)
				}
			}
		}
	})
}

// The engine is in the middle of its work when its folder moves.
func TestReplacementOfABusyFolderIsLeftAlone(t *testing.T) {
	eachEngine(t, func(t *testing.T, empty string) {
		dir, moved, other := crashed(t, empty), filepath.Join(t.TempDir(), "moved"), crashed(t, empty)
		s, err := store.Open(t.Context(), dir, store.ReadWrite, engines...)
		require.NoError(t, err)
		w, err := s.Writer(t.Context())
		require.NoError(t, err)
		going, failed := make(chan struct{}), make(chan error)
		go func() {
			var err error
			for n := 1; err == nil && n < 200; n++ {
				if n == 5 {
					close(going)
				}
				err = w.Commit(batch(4 * n))
			}
			failed <- err
		}()
		<-going
		before := contents(t, other)
		require.NoError(t, os.Rename(dir, moved))
		require.NoError(t, os.Rename(other, dir))
		assert.ErrorContains(t, <-failed, "removed, moved or replaced")
		assert.Error(t, s.Close())
		assert.True(t, maps.Equal(before, contents(t, dir)))
		_, _, err = look(t, moved, store.ReadWrite)
		assert.NoError(t, err, "the folder that was moved must be whole too")
	})
}

// unstamped copies a database that was written before commits had stamps.
// Each column has the keys "in a table" and "in the log".
func unstamped(t *testing.T, test func(t *testing.T, fresh func() string)) {
	for _, engine := range engines {
		for _, end := range []string{"closed", "killed"} {
			name := engine.Name + "-" + end
			t.Run(name, func(t *testing.T) {
				if engine.Missing != "" {
					t.Skip("not built in: ", engine.Missing)
				}
				test(t, func() string { return crashed(t, filepath.Join("testdata", "unstamped", name)) })
			})
		}
	}
}

var oldKeys = []string{"in a table", "in the log"}

func TestUnstampedDatabaseGainsProtection(t *testing.T) {
	unstamped(t, func(t *testing.T, fresh func() string) {
		dir := fresh()
		keys, warnings, err := look(t, dir, store.Read)
		require.NoError(t, err)
		require.Equal(t, oldKeys, keys)
		require.Empty(t, warnings)

		_, w := write(t, dir)
		commitBlocks(t, w, 1, small)
		dir = crashed(t, dir)
		want := append([]string{"block 001", "cursor"}, oldKeys...)
		keys, warnings, err = look(t, dir, store.Read)
		require.NoError(t, err)
		require.Equal(t, want, keys)
		require.Empty(t, warnings)

		// The old rows have no stamps, yet no cut may lose them unnoticed.
		manifest := newestFile(t, dir, "MANIFEST-*")
		for size := contents(t, dir)[filepath.Base(manifest)].size - 1; size > 0; size -= 13 {
			require.NoError(t, os.Truncate(manifest, size))
			if keys, _, err := look(t, dir, store.Read); err == nil {
				require.Equal(t, want, keys)
			} else {
				require.ErrorIs(t, err, store.ErrDamaged)
			}
		}
	})
}

func TestStampsAreOutOfReach(t *testing.T) {
	eachEngine(t, func(t *testing.T, dir string) {
		s, w := write(t, dir)
		require.ErrorContains(t, w.Commit(store.Batch{store.Inverse: {{Key: []byte(store.Reserved + "x")}}}), "reserved")
		// The stamps fall below, between and above the two halves of a large commit.
		for _, keys := range [][]string{{"a", "b"}, {"\x00", "a"}, {"\x00", "\x00\x00", "\x00\x00a", "a"}, {"\x00", "\x00\x00"}} {
			var writes []store.Write
			for _, key := range keys {
				writes = append(writes, store.Write{Key: []byte(key), Value: make([]byte, large/2)})
			}
			require.NoError(t, w.Commit(store.Batch{store.State: writes}))
			var found []string
			require.NoError(t, w.Scan(store.State, store.Range{Reverse: true}, func(key, _ []byte) bool {
				found = append([]string{string(key)}, found...)
				return true
			}))
			require.Equal(t, keys, found)
			require.NoError(t, w.Clear(t.Context(), store.State, store.Range{}))
		}
		require.NoError(t, s.Close())
		requireEmpty(t, dir)
	})
}
