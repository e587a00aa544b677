package steps_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
	"github.com/chainfollow/chainfollow/store/pebble"
	"github.com/chainfollow/chainfollow/tutorial/balances"
)

type (
	body = []balances.Transfer
	step = steps.Step[body]
)

func pay(slot uint64) step {
	b := chain.Block[body]{Slot: slot, Hash: steps.Hash("", slot, 0), Body: body{{From: "a", To: fmt.Sprint(slot), Amount: 1}}}
	return step{Kind: steps.Forward, Block: b}
}

func TestCrashLosesWhatIsStaged(t *testing.T) {
	staged := pay(2)
	staged.Staged = true
	for _, c := range []struct {
		memory  int
		catchUp bool
		tip     uint64
	}{{0, false, 1}, {0, true, 2}, {1, false, 2}} {
		setup := steps.Setup[body]{New: balances.New, Config: follower.Config{Memory: c.memory}}
		r, err := steps.Verify(t.Context(), setup, []step{pay(1), staged, {Kind: steps.Crash, CatchUp: c.catchUp}})
		require.NoError(t, err)
		assert.Equal(t, c.tip, r.Tip().Slot, "%+v", c)
	}
}

func TestBlocksRunBesideACommitInFlight(t *testing.T) {
	background, staged, restored := pay(2), pay(3), pay(2)
	background.Background, staged.Staged = true, true
	restored.Restored, restored.Staged = true, true
	failing := func(f steps.Fault) step {
		s := pay(3)
		s.Fail = f
		return s
	}
	for name, c := range map[string]struct {
		steps []step
		tip   uint64
		lost  int
	}{
		"it lands":               {[]step{background, pay(3)}, 3, 0},
		"a crash loses it":       {[]step{background, staged, {Kind: steps.Crash}}, 1, 1},
		"the policy started it":  {[]step{restored, staged, {Kind: steps.Crash}}, 1, 1},
		"it fails":               {[]step{background, failing(steps.Fault{Write: 1})}, 3, 1},
		"it fails after landing": {[]step{background, failing(steps.Fault{Write: 1, Landed: true})}, 3, 1},
		"the next one fails":     {[]step{background, failing(steps.Fault{Write: 2})}, 3, 0},
		"a rollback waits":       {[]step{background, staged, {Kind: steps.RollBack, Block: background.Block}}, 2, 0},
	} {
		r, err := steps.Verify(t.Context(), steps.Setup[body]{New: balances.New}, append([]step{pay(1)}, c.steps...))
		require.NoError(t, err, name)
		assert.Equal(t, c.tip, r.Tip().Slot, name)
		assert.Positive(t, r.Stats.Overlaps, name)
		assert.Equal(t, c.lost, r.Stats.LostFlights, name)
	}
}

// A liar is an engine whose commits are first changed by spoil.
type liar struct {
	store.Store
	spoil func(*store.Batch)
}

type lyingWriter struct {
	store.Writer
	spoil func(*store.Batch)
}

func (l liar) Writer(ctx context.Context) (store.Writer, error) {
	w, err := l.Store.Writer(ctx)
	return lyingWriter{w, l.spoil}, err
}

func (w lyingWriter) Commit(b store.Batch) error {
	w.spoil(&b)
	return w.Writer.Commit(b)
}

func TestBrokenEnginesAreBlamed(t *testing.T) {
	restored := pay(3)
	restored.Restored = true
	withSlot3 := func(b *store.Batch) bool { return strings.Contains(fmt.Sprint(b[store.State]), " 51] ") }
	for want, spoil := range map[string]func(*store.Batch){
		"the database has 2 rollback points, not 0": func(b *store.Batch) {
			if withSlot3(b) {
				*b = store.Batch{}
			}
		},
		"rows of inverse ops": func(b *store.Batch) {
			if withSlot3(b) {
				b[store.Inverse] = nil
			}
		},
		"is not what a clean restore of its chain gives": func(b *store.Batch) {
			if withSlot3(b) {
				b[store.State] = b[store.State][:2]
			}
		},
	} {
		engine := store.Engine{Name: "liar", Open: func(context.Context, string, store.Mode) (store.Store, error) {
			return liar{memory.New(), spoil}, nil
		}}
		r, err := steps.Verify(t.Context(), steps.Setup[body]{New: balances.New, Place: steps.Place{Engine: engine}}, []step{pay(1), pay(2), restored})
		var failure *steps.Failure
		require.ErrorAs(t, err, &failure)
		require.ErrorContains(t, err, want)
		culprit, _ := r.Blame(failure)
		assert.Equal(t, steps.Chainfollow, culprit.Cause)
	}
}

func TestFoldersAreRemoved(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	_, err := steps.Play(t.Context(), steps.Setup[body]{New: balances.New, Place: steps.Place{Engine: pebble.Engine()}}, func(r *steps.Run[body]) error {
		assert.NoError(t, r.Do(pay(1), step{Kind: steps.NewDatabase}, pay(1)))
		panic("even so")
	})
	require.ErrorContains(t, err, "even so")
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestDiffShowsWhereLongValuesDiffer(t *testing.T) {
	table := backend.NewTable("t", backend.String, backend.String)
	long := strings.Repeat("x", 500)
	want := steps.State{{table, "gone", ""}, {table, "long", long + "1"}, {table, "same", "v"}}
	got := steps.State{{table, "long", long + "2"}, {table, "new\x1b", "\u202e"}, {table, "same", "v"}}
	assert.Equal(t, strings.Join([]string{
		`table   key           want                           got`,
		`t       "gone"        ""                             (absent)`,
		`t       "long"        …xxxxxxxxxxxxxxxxxxxxxxxxx1"   …xxxxxxxxxxxxxxxxxxxxxxxxx2"`,
		`t       "new\u001b"   (absent)                       "` + "\ufffd" + `"`,
	}, "\n"), steps.Diff(want, got).String())
}
