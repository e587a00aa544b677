package poll_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/poll"
	"github.com/chainfollow/chainfollow/laws/sourcetest"
)

func newWorld(c sourcetest.Chain, cfg poll.Config, nodes int, seed uint64) *world {
	w := &world{cfg: cfg, random: rand.New(rand.NewPCG(seed, 0)), follower: &sourcetest.Follower[string]{
		Model: c, Window: cfg.Window, Sparse: cfg.Sparse, Start: cfg.Start, Data: func(s string) string { return s },
	}}
	for range nodes {
		w.nodes = append(w.nodes, &node{chain: c})
	}
	w.open()
	return w
}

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
		cfg := poll.Config{
			Window: rapid.IntRange(0, 12).Draw(t, "window"), Sparse: rapid.Bool().Draw(t, "sparse"),
			Start: rapid.Uint64Range(0, 20).Draw(t, "start"), Workers: rapid.IntRange(1, 8).Draw(t, "workers"),
			Budget: rapid.SampledFrom([]int{0, 1, 5000}).Draw(t, "budget"),
		}
		w := newWorld(canon, cfg, rapid.IntRange(1, 3).Draw(t, "nodes"), rapid.Uint64().Draw(t, "seed"))
		record, lagging := canon.Len(), map[*node]bool{}
		pick := func(t *rapid.T) *node { return w.nodes[rapid.IntRange(0, len(w.nodes)-1).Draw(t, "node")] }
		become := func(c sourcetest.Chain) {
			canon, record = c, max(record, c.Len())
			for i, n := range w.nodes {
				if !lagging[n] {
					n.chain = canon
					w.machine.Wake(i)
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"grow": func(t *rapid.T) { become(canon.Grow(rapid.IntRange(1, 40).Draw(t, "blocks"))) },
			"fork": func(t *rapid.T) {
				depth := rapid.IntRange(0, cfg.Window-(record-canon.Len())).Draw(t, "depth")
				become(canon.Back(depth).Grow(rapid.IntRange(0, 15).Draw(t, "blocks")))
			},
			"lag":     func(t *rapid.T) { n := pick(t); lagging[n] = !lagging[n] },
			"fault":   func(t *rapid.T) { pick(t).faults = genFaults(t) },
			"restart": func(*rapid.T) { w.open() },
			"": func(t *rapid.T) {
				pause := rapid.SampledFrom([]int{0, 5, 30, 200, 1000, 8000}).Draw(t, "ms")
				require.NoError(t, w.run(time.Duration(pause)*time.Millisecond))
				done, err := w.machine.Done()
				// A node that lags on an old branch for good may outweigh the others.
				if _, deep := errors.AsType[*poll.DeepForkError](err); deep && len(lagging) > 0 {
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
		if done, _ := w.machine.Done(); done {
			w.open()
		}
		require.NoError(t, w.run(3*time.Minute))
		require.Equal(t, canon.Head().Point(), w.follower.Tip())
		head, known, err := w.machine.Health()
		assert.True(t, known)
		assert.NoError(t, err)
		assert.Equal(t, canon.Head().Slot, head)

		w.calls = 0
		require.NoError(t, w.run(10*time.Second))
		assert.Less(t, w.calls, 200*len(w.nodes), "an idle chain is only polled")
	})
}

func TestOneSeedGivesOneHistory(t *testing.T) {
	history := func(seed uint64) []string {
		c := sourcetest.NewChain(sourcetest.Shape{}).Grow(500)
		w := newWorld(c, poll.Config{Window: 5}, 3, seed)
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
		w := newWorld(ours, poll.Config{Window: 5}, 1, uint64(moment))
		require.NoError(t, w.run(time.Duration(moment)*time.Millisecond))
		w.nodes[0].chain, w.nodes[0].Foreign = theirs, true
		require.NoError(t, w.run(time.Minute))
		done, err := w.machine.Done()
		require.True(t, done)
		require.ErrorIs(t, err, errFault)
	}
}

// BenchmarkTip is the cost of one new block, the model's own share included.
func BenchmarkTip(b *testing.B) {
	c := sourcetest.NewChain(sourcetest.Shape{}).Grow(b.N)
	w := newWorld(c.Back(b.N), poll.Config{Window: 100}, 3, 0)
	b.ReportAllocs()
	b.ResetTimer()
	for i := range b.N {
		for _, n := range w.nodes {
			n.chain = c.Back(b.N - 1 - i)
		}
		require.NoError(b, w.run(time.Second))
	}
}
