package damage

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/internal/project/testsize"
	"github.com/chainfollow/chainfollow/store"
)

// The right ways for a damaged database to end.
const (
	whole     = "whole"
	wentBack  = "earlier block and a warning"
	refused   = "refused"
	readFails = "error on a later read"
)

// A case's name holds its seeds, so -run repeats it. Where the kill lands, and so
// which files there are, may differ a little from run to run.
func TestNoDamageGoesUnnoticed(t *testing.T) {
	for _, engine := range engines {
		t.Run(engine.Name, func(t *testing.T) {
			if engine.Missing != "" {
				t.Skip("not built in: ", engine.Missing)
			}
			outcomes := map[string]int{}
			for seed := range testsize.Pick[uint64](2, 20) {
				t.Run(fmt.Sprint("history ", seed), func(t *testing.T) {
					o := newOriginal(t, engine, seed)
					for n := range testsize.Pick[uint64](12, 50) {
						t.Run(fmt.Sprint("case ", n), func(t *testing.T) {
							dir := o.copy(t)
							t.Log(damage(t, dir, rand.New(rand.NewPCG(seed, n))))
							outcomes[o.judge(t, dir)]++
						})
					}
				})
			}
			t.Log(outcomes)
		})
	}
}

// An original is a database as its last follower left it.
type original struct {
	*history
	dir string
	// tips are the last one reported and the real one, which may be a commit later.
	tips []string
}

func newOriginal(t *testing.T, engine store.Engine, seed uint64) original {
	o := original{history: newHistory(seed), dir: t.TempDir()}
	reported := o.build(t, engine, o.dir)
	tip, warnings, err := o.read(t, o.dir)
	require.NoError(t, err)
	require.Empty(t, warnings)
	o.tips = []string{reported, tip.String()}
	return o
}

func (o original) copy(t *testing.T) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(o.dir)))
	return dir
}

// kinds are the files to damage. The first two are where loss is hardest to see.
var kinds = []string{"MANIFEST-*", "*.log", "MANIFEST-*", "*.log", "MANIFEST-*", "*.log", "*.sst", "*.sst", "[Cm]*", "chainfollow.*", "*"}

// damage changes one file, and says how.
func damage(t *testing.T, dir string, random *rand.Rand) string {
	paths, err := filepath.Glob(filepath.Join(dir, kinds[random.IntN(len(kinds))]))
	require.NoError(t, err)
	path := paths[random.IntN(len(paths))]
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	how := random.IntN(8)
	if how == 0 || len(data) == 0 {
		require.NoError(t, os.Remove(path))
		return "removed " + path
	}
	at := random.IntN(len(data))
	if random.IntN(2) == 0 {
		at = len(data) - 1 - random.IntN(min(len(data), 600))
	}
	switch how {
	case 1:
		data, at = nil, 0
	case 2, 3, 4:
		data = data[:at]
	default:
		data[at] ^= 1 << random.IntN(8)
	}
	require.NoError(t, os.WriteFile(path, data, 0o644))
	return fmt.Sprintf("changed %s at byte %d, and left it %d bytes", path, at, len(data))
}

// judge uses a database as a reader and then as a follower, and fails on any
// outcome but the right ones.
func (o original) judge(t *testing.T, dir string) string {
	before := checksums(t, dir)
	tip, warnings, err := o.read(t, dir)
	require.Equal(t, before, checksums(t, dir), "reading has changed the folder")

	s, writerWarnings, refusal := open(t, dir, store.Create)
	if refusal != nil {
		require.ErrorIs(t, refusal, store.ErrDamaged)
		require.Equal(t, refusal.Error(), fmt.Sprint(err), "a reader must be refused too")
		require.Regexp(t, `^[^\n]+restore a backup[^\n]+$`, refusal.Error())
		require.Equal(t, before, checksums(t, dir), "a refusal has changed the folder")
		requireErasable(t, dir)
		return refused
	}
	if err == nil {
		err = o.goBackAndOn(t, s, tip)
	}
	if failed := errors.Join(err, s.Close()); failed != nil {
		require.ErrorIs(t, failed, store.ErrDamaged)
		requireErasable(t, dir)
		return readFails
	}
	require.Equal(t, warnings, writerWarnings)

	s, laterWarnings, err := open(t, dir, store.Read)
	require.NoError(t, err)
	require.NoError(t, s.Close())
	require.Empty(t, laterWarnings, "the follower has gone on from there")

	if slices.Contains(o.tips, tip.String()) {
		return whole
	}
	_, labels, _ := strings.Cut(warnings, " was=")
	was, now, _ := strings.Cut(labels, " now=")
	require.True(t, strings.Contains(was, o.tips[0]) || strings.Contains(was, o.tips[1]), "it went from %s to %s, and said %q", o.tips, tip, warnings)
	if !tip.IsOrigin() {
		require.Contains(t, now, tip.String())
	}
	return wentBack
}

func open(t *testing.T, dir string, mode store.Mode) (_ store.Store, warnings string, _ error) {
	var log strings.Builder
	timeless := &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}}
	s, err := store.Open(store.WithLog(t.Context(), slog.New(slog.NewTextHandler(&log, timeless))), dir, mode, engines...)
	return s, log.String(), err
}

// read opens a database to read, and checks every row.
func (o original) read(t *testing.T, dir string) (tip chain.Point, warnings string, err error) {
	s, warnings, err := open(t, dir, store.Read)
	if err != nil {
		return tip, warnings, err
	}
	defer s.Close()
	status, err := follower.Inspect(s)
	if err != nil || status.Phase == follower.Empty || status.Phase == follower.Unfinished {
		return tip, warnings, err
	}
	reader, err := follower.NewReader(s, indexer)
	if err != nil {
		return tip, warnings, err
	}
	return status.Tip, warnings, o.checkRows(t, reader, status.Tip)
}

// checkRows fails the test on a wrong row, and returns any error of the store.
func (o original) checkRows(t *testing.T, reader *follower.Reader, tip chain.Point) error {
	want, scanned, wrong := o.stateAt(tip), map[uint64]uint64{}, 0
	err := reader.View(func(v *backend.View) error {
		for key, value := range rows.Scan(v).All() {
			scanned[key] = binary.BigEndian.Uint64(value)
		}
		for key, first := range want { // only look-ups use a table's filter
			if key%rowsPerBlock != 1 {
				continue
			}
			if value, ok := rows.Get(v, key); !ok || binary.BigEndian.Uint64(value) != first {
				wrong++
			}
		}
		return nil
	})
	if err == nil {
		require.True(t, maps.Equal(want, scanned), "at %s a scan gives %d rows, which are not the right %d", tip, len(scanned), len(want))
		require.Zero(t, wrong, "wrong look-ups at %s", tip)
	}
	return err
}

// goBackAndOn rolls back from tip as far as it can, which needs every inverse op,
// and then adds a block.
func (o original) goBackAndOn(t *testing.T, s store.Store, tip chain.Point) error {
	r, err := follower.Open(t.Context(), s, indexer, follower.Config{Window: o.window})
	if err != nil {
		return err
	}
	require.Equal(t, tip, r.Tip(), "a writer must find what a reader found")
	points := r.Points()
	oldest := points[len(points)-1]
	if err := r.RollBack(oldest); err != nil {
		return err
	}
	next := chain.Forward(block(oldest.Slot+1, oldest.Slot), oldest.Hash, 0)
	o.blocks[next.Point()] = next
	if err := r.Apply(next); err != nil {
		return err
	}
	return o.checkRows(t, r.Reader(), next.Point())
}

func requireErasable(t *testing.T, dir string) {
	require.NoError(t, store.Erase(t.Context(), dir, engines...))
	s, warnings, err := open(t, dir, store.ReadWrite)
	require.NoError(t, err)
	defer s.Close()
	status, err := follower.Inspect(s)
	require.NoError(t, err)
	require.Equal(t, follower.Empty, status.Phase)
	require.Empty(t, warnings)
}

// checksums leaves out the lock, which is empty and is made again if it is lost.
func checksums(t *testing.T, dir string) map[string]uint32 {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	sums := map[string]uint32{}
	for _, entry := range entries {
		file, err := os.Open(filepath.Join(dir, entry.Name()))
		require.NoError(t, err)
		sum := crc32.NewIEEE()
		_, err = io.Copy(sum, file)
		require.NoError(t, errors.Join(err, file.Close()))
		sums[entry.Name()] = sum.Sum32()
	}
	delete(sums, "chainfollow.lock")
	return sums
}
