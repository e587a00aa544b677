package storetest_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/internal/project/testsize"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/pebble"
	"github.com/chainfollow/chainfollow/store/rocksdb"
)

// These tests are about real files and processes, on the engines that keep folders.
var engines = []store.Engine{rocksdb.Engine(), pebble.Engine()}

const patience, poll = time.Minute, 20 * time.Millisecond

func eachEngine(t *testing.T, test func(t *testing.T, dir string)) {
	for _, engine := range engines {
		t.Run(engine.Name, func(t *testing.T) {
			if engine.Missing != "" {
				t.Skip("not built in: ", engine.Missing)
			}
			dir := t.TempDir()
			s, err := store.Open(t.Context(), dir, store.Create, engine)
			require.NoError(t, err)
			require.NoError(t, s.Close())
			test(t, dir)
		})
	}
}

func write(t *testing.T, dir string) (store.Store, store.Writer) {
	t.Helper()
	s, err := store.Open(t.Context(), dir, store.ReadWrite, engines...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	w, err := s.Writer(t.Context())
	require.NoError(t, err)
	return s, w
}

// batch writes its number to the first and last of the keys that it touches.
// Every fourth is large, and leaves the inverse column alone.
func batch(n int) store.Batch {
	number := binary.BigEndian.AppendUint64(nil, uint64(n))
	first, last := store.Write{Key: []byte{0}, Value: number}, store.Write{Key: []byte{0xff}, Value: number}
	if n%4 != 0 {
		return store.Batch{{first, {Key: []byte{1}, Value: noise(n, 50<<10)}, last}, {first}}
	}
	writes := []store.Write{first}
	for value := range slices.Chunk(noise(n, 5<<20), 1<<10) {
		writes = append(writes, store.Write{Key: binary.BigEndian.AppendUint16([]byte{2}, uint16(len(writes))), Value: value})
	}
	return store.Batch{store.State: append(writes, last)}
}

func noise(seed, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(strconv.Itoa(seed)))).Read(b)
	return b
}

func newest(r store.Reader) (int, error) {
	number, err := r.Get(store.State, []byte{0})
	if number == nil {
		return 0, err
	}
	return int(binary.BigEndian.Uint64(number)), nil
}

// requireWhole checks that a reader finds the last reported commit or the next.
func requireWhole(t *testing.T, dir string, reported int) {
	t.Helper()
	before := contents(t, dir)
	s, err := store.Open(t.Context(), dir, store.Read, engines...)
	require.NoError(t, err)
	snap, err := s.Snapshot()
	require.NoError(t, err)
	n, err := newest(snap)
	require.NoError(t, err)
	require.Contains(t, []int{reported, reported + 1}, n)
	if n > 0 {
		for c, writes := range batch(n) {
			for _, w := range writes {
				value, err := snap.Get(store.Column(c), w.Key)
				require.NoError(t, err)
				require.True(t, bytes.Equal(w.Value, value), "commit %d lacks key %x", n, w.Key)
			}
		}
	}
	require.NoError(t, s.Close())
	require.Equal(t, before, contents(t, dir), "reading must change nothing")
}

type file struct {
	size     int64
	modified time.Time
}

func contents(t *testing.T, dir string) map[string]file {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	files := map[string]file{}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil { // it may have been compacted away
			files[entry.Name()] = file{info.Size(), info.ModTime()}
		}
	}
	return files
}

// TestMain is also the writing process that tests kill or starve.
func TestMain(m *testing.M) {
	dir := os.Getenv("WRITER_FOLDER")
	if dir == "" {
		os.Exit(m.Run())
	}
	fmt.Println(writeForever(dir))
}

func writeForever(dir string) error {
	if limit, err := strconv.ParseUint(os.Getenv("WRITER_FILE_SIZE"), 10, 64); err == nil {
		signal.Ignore(syscall.SIGXFSZ)
		if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: limit, Max: limit}); err != nil {
			return err
		}
	}
	s, err := store.Open(context.Background(), dir, store.ReadWrite, engines...)
	if err != nil {
		return err
	}
	defer s.Close()
	w, err := s.Writer(context.Background())
	if err != nil {
		return err
	}
	n, err := newest(w)
	for ; err == nil; err = w.Commit(batch(n)) {
		fmt.Println(n)
		n++
	}
	return err
}

func writer(t *testing.T, dir string, env ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), append(env, "WRITER_FOLDER="+dir)...)
	return cmd
}

func TestKillLeavesAWholeCommit(t *testing.T) {
	eachEngine(t, func(t *testing.T, dir string) {
		for round := range testsize.Pick(8, 200) {
			cmd := writer(t, dir)
			pipe, err := cmd.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, cmd.Start())
			var reported int
			for lines, seen := bufio.NewScanner(pipe), 0; lines.Scan(); seen++ {
				reported, err = strconv.Atoi(lines.Text())
				require.NoError(t, err)
				if seen == round%4 {
					_, err := store.Open(t.Context(), dir, store.Read, engines...)
					require.ErrorIs(t, err, store.ErrLocked)
					time.AfterFunc(rand.N(40*time.Millisecond), func() { _ = cmd.Process.Kill() })
				}
			}
			require.ErrorContains(t, cmd.Wait(), "killed")
			requireWhole(t, dir, reported)
		}
	})
}

func TestFullDiskGivesOneLineAndLosesNothing(t *testing.T) {
	eachEngine(t, func(t *testing.T, dir string) {
		reported := 0
		// These fail while opening, in the log, in recovery, and in an ingested file.
		for _, limit := range []int{100, 80 << 10, 40 << 10, 1 << 20} {
			output, err := writer(t, dir, fmt.Sprint("WRITER_FILE_SIZE=", limit)).CombinedOutput()
			require.NoError(t, err, "%s", output)
			lines := strings.Split(strings.TrimSpace(string(output)), "\n")
			assert.Regexp(t, "(?i)file too large", lines[len(lines)-1])
			t.Log(lines[len(lines)-1])
			for _, line := range lines[:len(lines)-1] {
				reported, err = strconv.Atoi(line)
				require.NoError(t, err, "only the last line may be anything but a commit's number")
			}
			requireWhole(t, dir, reported)
		}
		assert.Equal(t, 3, reported)
		_, w := write(t, dir)
		require.NoError(t, w.Commit(batch(4)))
	})
}

func TestClearGivesTheSpaceBack(t *testing.T) {
	eachEngine(t, func(t *testing.T, dir string) {
		size := func() (total int64) {
			for _, f := range contents(t, dir) {
				total += f.size
			}
			return total
		}
		_, w := write(t, dir)
		require.NoError(t, w.Commit(batch(4)))
		require.Greater(t, size(), int64(5<<20))
		require.NoError(t, w.Clear(t.Context(), store.State, store.Range{}))
		require.Eventually(t, func() bool { return size() < 1<<20 }, patience, poll)
	})
}

func TestDamageIsAnError(t *testing.T) {
	eachEngine(t, func(t *testing.T, dir string) {
		s, w := write(t, dir)
		require.NoError(t, w.Commit(batch(4)))
		require.NoError(t, s.Close())
		tables, err := filepath.Glob(filepath.Join(dir, "*.sst"))
		require.NoError(t, err)
		require.NotEmpty(t, tables)
		slices.SortFunc(tables, func(a, b string) int { // the largest first
			return int(contents(t, dir)[filepath.Base(b)].size - contents(t, dir)[filepath.Base(a)].size)
		})
		data, err := os.ReadFile(tables[0])
		require.NoError(t, err)
		data[len(data)/2] ^= 1
		require.NoError(t, os.WriteFile(tables[0], data, 0o600))

		s, w = write(t, dir)
		err = w.Scan(store.State, store.Range{}, func(_, _ []byte) bool { return true })
		assert.ErrorIs(t, err, store.ErrDamaged)
		assert.ErrorContains(t, err, "checksum")
		var keys [][]byte
		for _, w := range batch(4)[store.State] {
			keys = append(keys, w.Key)
		}
		_, err = w.GetMany(store.State, keys)
		assert.ErrorIs(t, err, store.ErrDamaged)
		assert.ErrorContains(t, err, "checksum")
		require.NoError(t, s.Close())

		for name := range contents(t, dir) {
			if name == "CURRENT" || strings.HasPrefix(name, "marker.manifest") {
				require.NoError(t, os.Remove(filepath.Join(dir, name)))
			}
		}
		_, err = store.Open(t.Context(), dir, store.Create, engines...)
		assert.ErrorContains(t, err, "lost some of its files")
		assert.FileExists(t, tables[0])
	})
}

// An ingested file that overlaps nothing must still be newer than any snapshot
// that is taken while it is being added.
func TestSnapshotDuringIngestionStaysAsItIs(t *testing.T) {
	eachEngine(t, func(t *testing.T, dir string) {
		s, w := write(t, dir)
		large := make([]byte, 5<<20)
		for round := range testsize.Pick(40, 250) {
			key := []byte{byte(round)}
			committed := make(chan error, 1)
			go func() {
				committed <- w.Commit(store.Batch{{{Key: key, Value: key}, {Key: append(key, 0), Value: large}}})
			}()
			for len(committed) == 0 {
				snap, err := s.Snapshot()
				require.NoError(t, err)
				first, err := snap.Get(store.State, key)
				require.NoError(t, err)
				for range 20 {
					again, err := snap.Get(store.State, key)
					require.NoError(t, err)
					require.Equal(t, first, again)
				}
				require.NoError(t, snap.Close())
				time.Sleep(time.Microsecond) // an ingestion that sees a snapshot takes care by itself
			}
			require.NoError(t, <-committed)
		}
	})
}
