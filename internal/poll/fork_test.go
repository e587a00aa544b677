package poll_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/poll"
	"github.com/chainfollow/chainfollow/laws/sourcetest"
)

func TestAnAddressThatChangesChainsDuringTheSearchDecidesNoFork(t *testing.T) {
	ours := sourcetest.NewChain(sourcetest.Shape{First: 1}).Grow(30)
	theirs := sourcetest.NewChain(sourcetest.Shape{First: 1, Hash: func(b sourcetest.Block) chain.Hash {
		return chain.Hash(fmt.Sprint("other ", b.Nonce))
	}}).Grow(40)
	fork := ours.Back(6).Grow(7)
	for moment := range 300 {
		w := newWorld(ours, poll.Config{Window: 12}, 2, uint64(moment))
		w.nodes[0].chain = ours.Back(20)
		require.NoError(t, w.run(time.Minute))
		w.nodes[1].chain = fork
		w.machine.Wake(1)
		require.NoError(t, w.run(time.Duration(3*moment)*time.Millisecond))
		w.nodes[1].chain, w.nodes[1].Foreign = theirs, true
		require.NoError(t, w.run(time.Minute))
		done, err := w.machine.Done()
		require.False(t, done, "%v", err)
		require.GreaterOrEqual(t, w.follower.Tip().Slot, ours.Back(6).Head().Slot)
	}
}

func TestANodeThatPassesOffABlockAsAnEmptySlotIsBlamed(t *testing.T) {
	c := sourcetest.NewChain(sourcetest.Shape{First: 1}).Grow(10)
	for seed := range uint64(50) {
		w := newWorld(c.Back(2), poll.Config{Window: 12}, 2, seed)
		require.NoError(t, w.run(time.Minute))
		w.nodes[0].chain, w.nodes[0].Hides = c, c.Back(1).Head().Slot
		w.nodes[1].chain = c
		require.NoError(t, w.run(10*time.Second))
		require.Equal(t, c.Head().Point(), w.follower.Tip())
	}
}

// The search for the fork waits a little for the silent endpoint, and all that while the
// other has had no chance to make up for a reply that the fork has spoilt.
func TestAForkIsNoIllHealth(t *testing.T) {
	c := sourcetest.NewChain(sourcetest.Shape{First: 1}).Grow(10)
	for moment := range 200 {
		w := newWorld(c, poll.Config{Window: 12}, 2, uint64(moment))
		w.nodes[1].Silent = true
		require.NoError(t, w.run(40*time.Second))
		w.nodes[0].chain = c.Grow(1)
		w.machine.Wake(0)
		require.NoError(t, w.run(time.Duration(moment)*time.Millisecond))
		w.nodes[0].chain = c.Back(2).Grow(3)
		for range 200 {
			require.NoError(t, w.run(20*time.Millisecond))
			_, _, err := w.machine.Health()
			require.NoError(t, err)
		}
		require.Equal(t, w.nodes[0].chain.Head().Point(), w.follower.Tip())
	}
}
