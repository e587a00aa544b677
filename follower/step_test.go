package follower_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store/memory"
)

// step reports whether the Runner has taken e.
func step(t *testing.T, r *runner, e event) bool {
	t.Helper()
	done, err := r.Step(e)
	require.NoError(t, err)
	return done
}

// land writes a batch that must lead to the slot with so many new blocks.
func land(t *testing.T, r *runner, b *follower.Batch, slot uint64, blocks int) {
	t.Helper()
	require.NotNil(t, b)
	require.Equal(t, slot, b.Tip.Slot)
	require.Equal(t, blocks, b.Blocks)
	require.NoError(t, r.Advance(b.Write()))
}

func TestOneBatchIsInFlightAtATime(t *testing.T) {
	r := open(t, memory.New(), 5)
	events := grow(r.Tip(), 0, "a+1", "a+2", "a+3")
	r.Flush()
	require.True(t, step(t, r, events[0]))
	require.Nil(t, r.Ready(), "a Flush with nothing staged asks for nothing")
	r.Flush()
	first := r.Ready()
	require.True(t, step(t, r, events[1]))
	r.Flush()
	require.Nil(t, r.Ready())
	for _, err := range []error{r.Commit(), r.Stage(events[2]), r.Armageddon(t.Context())} {
		require.ErrorContains(t, err, "call Advance first")
	}
	require.True(t, step(t, r, events[2]))
	require.Empty(t, stateOf(t, r))
	land(t, r, first, 1, 1)
	require.Equal(t, rows{"a": "1"}, stateOf(t, r))

	second, back := r.Ready(), chain.RollBack[string](events[0].Point())
	done, err := r.Step(chain.RollBack[string](chain.Point{Slot: 9, Hash: "other"}))
	require.True(t, done)
	require.Error(t, err)
	require.False(t, step(t, r, back), "a rollback waits until all has landed")
	land(t, r, second, 3, 2)
	require.True(t, step(t, r, back))
	require.False(t, step(t, r, events[1]), "and shares its commit with no block")
	third := r.Ready()
	require.Equal(t, 2, third.RolledBack)
	require.True(t, step(t, r, events[1]))

	require.ErrorIs(t, r.Advance(errDisk), errDisk)
	r.Flush()
	require.Nil(t, r.Ready())
	done, err = r.Step(events[2])
	require.True(t, done)
	require.ErrorIs(t, err, errDisk)
}

func TestFollowedRowsStartACommitEarlyButNeverWaitForOne(t *testing.T) {
	big := strings.Repeat("v", 8<<20)
	r := open(t, memory.New(), 5)
	events := grow(r.Tip(), 0, "a="+big, "b="+big, "c=1", "d=1")
	require.True(t, step(t, r, events[0]))
	require.False(t, step(t, r, events[1]))
	first := r.Ready()
	require.True(t, step(t, r, events[1]))
	require.True(t, step(t, r, events[2]))
	land(t, r, first, 1, 1)

	require.NoError(t, r.Stage(events[3]))
	require.Len(t, stateOf(t, r), 1, "Stage, which would have to wait for it, starts no early commit")
}

func TestAFullBufferWaitsForTheCommitInFlight(t *testing.T) {
	r, err := follower.Open(t.Context(), memory.New(), scripted, follower.Config{Memory: 1})
	require.NoError(t, err)
	events := grow(r.Tip(), deep, "a+1", "a+2", "a+3")
	require.True(t, step(t, r, events[0]))
	first := r.Ready()
	require.True(t, step(t, r, events[1]))
	require.False(t, step(t, r, events[2]))
	land(t, r, first, 1, 1)
	land(t, r, r.Ready(), 2, 1)
	require.True(t, step(t, r, events[2]))
}
