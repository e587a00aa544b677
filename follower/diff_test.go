package follower_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store/memory"
)

// A playedSource's stream is a function.
type playedSource func(emit func(...event) error) error

func (playedSource) Identity(context.Context) (chain.Identity, error) {
	return chain.Identity{Kind: "test", ID: "test"}, nil
}

func (play playedSource) Stream(_ context.Context, _ chain.Request, emit func(...event) error) error {
	return play(emit)
}

func TestATrackerForgetsWhatIsBeyondItsBudget(t *testing.T) {
	const keysPerBlock, keySize = 1 << 10, 1000
	long := strings.Repeat("k", keySize)
	wide := backend.New(kvSchema, func(tx *backend.Tx, b chain.Block[string]) error {
		for i := range keysPerBlock {
			kv.Put(tx, fmt.Sprint(b.Slot, "/", i, long), "")
		}
		return nil
	})
	s, tracker := memory.New(), new(follower.Tracker)
	events := grow(chain.Point{}, deep, make([]string, follower.MaxTrackedBytes/(keysPerBlock*keySize)+4)...)
	var commits []chain.Point
	require.NoError(t, follower.Follow(t.Context(), s, wide, playedSource(func(emit func(...event) error) error { return emit(events...) }),
		follower.Options{Tracker: tracker, OnCommit: func(c follower.Commit) { commits = append(commits, c.Tip) }}))

	reader, err := follower.NewReader(s, wide)
	require.NoError(t, err)
	require.NoError(t, reader.Diff(tracker, func(c *follower.Diff) error {
		index, _, err := c.Since([]chain.Point{{}})
		require.NoError(t, err)
		assert.Equal(t, -1, index, "the first commit is still known")

		recent := commits[len(commits)-2]
		index, steps, err := c.Since([]chain.Point{{Slot: c.Tip.Slot, Hash: "another"}, recent})
		require.NoError(t, err)
		assert.Equal(t, 1, index)
		named := 0
		err = c.Rows(steps, func(string, []byte, []byte) error {
			named++
			return nil
		}, func() error { return nil })
		assert.Equal(t, int(c.Tip.Slot-recent.Slot)*keysPerBlock, named)
		return err
	}))
}
