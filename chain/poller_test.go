package chain_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/laws/sourcetest"
)

func genFaults(t *rapid.T) faults {
	return rapid.SampledFrom([]faults{
		{}, {}, {Down: true}, {Silent: true}, {Boast: 1}, {Boast: 1 << 50}, {Flaky: 10}, {Flaky: 60}, {Most: 3}, {Gives: 2},
	}).Draw(t, "faults")
}

// Every node is always on some branch that was canonical, and no fork goes more
// than the window below the longest. So the stream never stops, never breaks the
// contract, and reaches the head once a single node is sound.
func TestAStreamConvergesThroughForksAndFaults(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shape := sourcetest.Shape{First: rapid.Uint64Range(0, 3).Draw(t, "first"), Skips: rapid.Bool().Draw(t, "skips")}
		canon := sourcetest.NewChain(shape).Grow(rapid.IntRange(0, 100).Draw(t, "length"))
		follower := &sourcetest.Follower[string]{
			Model: canon, Window: rapid.IntRange(0, 12).Draw(t, "window"), Sparse: rapid.Bool().Draw(t, "sparse"),
			Start: rapid.Uint64Range(0, 20).Draw(t, "start"),
		}
		opts := chain.PollOptions{
			Workers: rapid.IntRange(1, 8).Draw(t, "workers"), Budget: rapid.SampledFrom([]int{0, 1, 5000}).Draw(t, "budget"),
		}
		w := newWorld(follower, opts, rapid.IntRange(1, 3).Draw(t, "nodes"), rapid.Uint64().Draw(t, "seed"))
		record, lagging := canon.Len(), map[*worldNode]bool{}
		pick := func(t *rapid.T) *worldNode { return w.nodes[rapid.IntRange(0, len(w.nodes)-1).Draw(t, "node")] }
		become := func(c sourcetest.Chain) {
			canon, record = c, max(record, c.Len())
			for _, n := range w.nodes {
				if !lagging[n] {
					n.chain = canon
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"grow": func(t *rapid.T) { become(canon.Grow(rapid.IntRange(1, 40).Draw(t, "blocks"))) },
			"fork": func(t *rapid.T) {
				depth := rapid.IntRange(0, follower.Window-(record-canon.Len())).Draw(t, "depth")
				become(canon.Back(depth).Grow(rapid.IntRange(0, 15).Draw(t, "blocks")))
			},
			"lag":     func(t *rapid.T) { n := pick(t); lagging[n] = !lagging[n] },
			"fault":   func(t *rapid.T) { pick(t).faults = genFaults(t) },
			"restart": func(*rapid.T) { w.open() },
			"": func(t *rapid.T) {
				pause := rapid.SampledFrom([]int{0, 5, 30, 200, 1000, 8000}).Draw(t, "ms")
				require.NoError(t, w.run(time.Duration(pause)*time.Millisecond))
				done, err := w.poller.Done()
				// Nodes may all lag on an old branch for good.
				if _, deep := errors.AsType[*chain.DeepForkError](err); deep && len(lagging) == len(w.nodes) {
					w.open()
					return
				}
				require.False(t, done, "%v", err)
			},
		})

		sound := pick(t)
		clear(lagging)
		become(canon.Grow(30))
		sound.faults = faults{}
		if done, _ := w.poller.Done(); done {
			w.open()
		}
		require.NoError(t, w.run(3*time.Minute))
		require.Equal(t, canon.Head().Point(), w.follower.Tip())
		health, known := w.poller.Health()
		assert.True(t, known)
		assert.Equal(t, chain.Health{Head: canon.Head().Slot}, health)

		w.calls = 0
		require.NoError(t, w.run(10*time.Second))
		assert.Less(t, w.calls, 200*len(w.nodes), "an idle chain is only polled")
	})
}

func TestOneSeedGivesOneHistory(t *testing.T) {
	history := func(seed uint64) []string {
		c := sourcetest.NewChain(sourcetest.Shape{}).Grow(500)
		w := plainWorld(c, 5, 3, seed)
		for range 20 {
			c = c.Back(2).Grow(3)
			for _, n := range w.nodes {
				n.chain, n.Flaky = c, 10
			}
			require.NoError(t, w.run(time.Second))
		}
		return w.log
	}
	first := history(1)
	assert.Equal(t, first, history(1))
	assert.NotEqual(t, first, history(2))
}

func TestAnAddressThatChangesChainsUnnoticedDeliversNothing(t *testing.T) {
	ours := sourcetest.NewChain(sourcetest.Shape{First: 1}).Grow(3)
	theirs := sourcetest.NewChain(sourcetest.Shape{First: 1, Hash: func(b sourcetest.Block) chain.Hash {
		return chain.Hash(fmt.Sprint("other ", b.Nonce))
	}}).Grow(30)
	for moment := range 300 {
		w := plainWorld(ours, 5, 1, uint64(moment))
		require.NoError(t, w.run(time.Duration(moment)*time.Millisecond))
		w.nodes[0].chain, w.nodes[0].Foreign = theirs, true
		require.NoError(t, w.run(time.Minute))
		done, err := w.poller.Done()
		require.True(t, done)
		require.ErrorContains(t, err, `the chain id is "theirs"`)
	}
}

func TestAnAddressThatChangesChainsDuringTheSearchDecidesNoFork(t *testing.T) {
	ours := sourcetest.NewChain(sourcetest.Shape{First: 1}).Grow(30)
	theirs := sourcetest.NewChain(sourcetest.Shape{First: 1, Hash: func(b sourcetest.Block) chain.Hash {
		return chain.Hash(fmt.Sprint("other ", b.Nonce))
	}}).Grow(40)
	fork := ours.Back(6).Grow(7)
	for moment := range 300 {
		w := plainWorld(ours, 12, 2, uint64(moment))
		w.nodes[0].chain = ours.Back(20)
		require.NoError(t, w.run(time.Minute))
		w.nodes[1].chain = fork
		require.NoError(t, w.run(time.Duration(5*moment)*time.Millisecond))
		w.nodes[1].chain, w.nodes[1].Foreign = theirs, true
		require.NoError(t, w.run(time.Minute))
		done, err := w.poller.Done()
		require.False(t, done, "%v", err)
		require.GreaterOrEqual(t, w.follower.Tip().Slot, ours.Back(6).Head().Slot)
	}
}

func TestANodeThatPassesOffABlockAsAnEmptySlotIsBlamed(t *testing.T) {
	c := sourcetest.NewChain(sourcetest.Shape{First: 1}).Grow(10)
	for seed := range uint64(50) {
		w := plainWorld(c.Back(2), 12, 2, seed)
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
		w := plainWorld(c, 12, 2, uint64(moment))
		w.nodes[1].Silent = true
		require.NoError(t, w.run(40*time.Second))
		w.nodes[0].chain = c.Grow(1)
		require.NoError(t, w.run(time.Duration(4*moment)*time.Millisecond))
		w.nodes[0].chain = c.Back(2).Grow(4)
		for range 200 {
			require.NoError(t, w.run(20*time.Millisecond))
			health, _ := w.poller.Health()
			require.NoError(t, health.Err)
		}
		require.Equal(t, w.nodes[0].chain.Head().Point(), w.follower.Tip())
	}
}

// BenchmarkTip is the cost of one new block, the model's own share included.
func BenchmarkTip(b *testing.B) {
	c := sourcetest.NewChain(sourcetest.Shape{}).Grow(b.N)
	w := plainWorld(c.Back(b.N), 100, 3, 0)
	b.ReportAllocs()
	b.ResetTimer()
	for i := range b.N {
		for _, n := range w.nodes {
			n.chain = c.Back(b.N - 1 - i)
		}
		require.NoError(b, w.run(time.Second))
	}
}
