package chain_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/laws/sourcetest"
)

func TestForks(t *testing.T) {
	bubble(t, "one made while stopped is rolled back before the rest is restored", func(t *testing.T) {
		c := blocks(10)
		r := rigAt(t, c)
		c = c.Back(1).Grow(4991)
		r.start(newNode("a", c)).reaches(c)
		events := r.seen()
		assert.Equal(t, chain.RollBack[string](c.Back(4991).Head().Point()), events[0])
		assert.Len(t, events, 1+4991)
		assert.Equal(t, uint64(4990), events[1].Ahead)
	})
	bubble(t, "the one block that a restart was behind can be taken back", func(t *testing.T) {
		c := blocks(50)
		n := newNode("a", c)
		r := rigAt(t, c.Back(1)).start(n)
		r.reaches(c)
		c = c.Back(1).Grow(1)
		n.serve(c)
		r.reaches(c)
		assert.Equal(t, []uint64{49}, r.rollBacks())
	})
	bubble(t, "each goes back to the newest shared block and no further", func(t *testing.T) {
		for depth := 1; depth <= window; depth++ {
			for _, length := range []int{1, depth, depth + 1} {
				c := blocks(50)
				r := rigAt(t, c)
				c = c.Back(depth).Grow(length)
				r.start(newNode("a", c)).reaches(c)
				assert.Equal(t, []uint64{uint64(50 - depth)}, r.rollBacks())
				r.cancel()
			}
		}
	})
	bubble(t, "one of the first block goes back to the origin", func(t *testing.T) {
		c := blocks(8)
		r := newRig(t, c)
		r.id.Start, r.Start = 5, 5
		n := newNode("a", c).with(func(b *behavior) { b.id = r.id })
		r.start(n).reaches(c)
		c = c.Back(5).Grow(5)
		n.serve(c)
		r.reaches(c)
		assert.Contains(t, r.seen(), chain.RollBack[string](chain.Point{}))
	})
	bubble(t, "a lower head alone means wait", func(t *testing.T) {
		c := blocks(50)
		for _, lag := range []int{1, window, 40} {
			r := rigAt(t, c).start(newNode("a", c.Back(lag)))
			r.pass(time.Minute)
			assert.Empty(t, r.seen())
			assert.NoError(t, r.report().Err)
			r.cancel()
		}
	})
	bubble(t, "a node whose headers and blocks disagree does not pull it to and fro", func(t *testing.T) {
		c := blocks(50)
		sibling := c.Back(1).GrowEmpty(1).Head()
		n := newNode("a", c).with(func(b *behavior) {
			b.edit = func(run *chain.Run[string]) { run.Blocks[0] = chain.Fetched[string]{Header: sibling.Header} }
		})
		r := rigAt(t, c.Back(1)).start(n)
		r.pass(time.Minute)
		assert.Empty(t, r.seen())
		assert.ErrorContains(t, r.report().Err, "its head changed")
	})
	bubble(t, "the search of a large window takes few requests", func(t *testing.T) {
		c := blocks(100_001)
		r := newRig(t, c)
		r.Window = 100_000
		r.sync(c)
		c = c.Back(77_777).Grow(80_000)
		n := newNode("a", c)
		r.start(n).reaches(c)
		assert.Equal(t, []uint64{100_001 - 77_777}, r.rollBacks())
		assert.Less(t, n.count("header"), 40)
	})
	bubble(t, "a search starts afresh if the chain becomes shorter meanwhile", func(t *testing.T) {
		c := blocks(50)
		longer, shorter := c.Back(2).Grow(3), c.Back(6).Grow(1)
		for moment := range 70 {
			n := newNode("a", longer)
			r := rigAt(t, c).start(n)
			r.pass(time.Duration(moment) * time.Millisecond)
			n.serve(shorter)
			r.reaches(shorter)
			r.cancel()
		}
	})
	bubble(t, "a run that mixes two branches is fetched again", func(t *testing.T) {
		c := blocks(30)
		orphan := c.Back(21).Grow(2).Head() // a block 11 that does not follow block 10
		var spoiled atomic.Bool
		n := newNode("a", c).with(func(b *behavior) {
			b.edit = func(run *chain.Run[string]) {
				for i := range run.Blocks {
					if i > 0 && run.Blocks[i].Slot == orphan.Slot && !spoiled.Swap(true) {
						run.Blocks[i].Header = orphan.Header
					}
				}
			}
		})
		r := newRig(t, c).start(n)
		r.reaches(c)
		assert.True(t, spoiled.Load())
		assert.Len(t, r.seen(), 30)
	})
}

func TestForksIntoASkippedSlot(t *testing.T) {
	// The head of wide comes two empty slots after that of base, and the head of
	// narrow in the first of them.
	base := sourcetest.NewChain(sourcetest.Shape{Skips: true}).Grow(30)
	branch := func(distance uint64) sourcetest.Chain {
		for {
			if c := base.Grow(1); c.Head().Slot == base.Head().Slot+distance {
				return c
			}
		}
	}
	wide, narrow := branch(3), branch(1)
	// forking serves wide for its first fetch, which finds the empty slot.
	forking := func(then sourcetest.Chain) *node {
		n := newNode("a", wide)
		return n.failing(fetching(func(context.Context, chain.Span) error {
			n.serve(then)
			return nil
		}))
	}
	bubble(t, "behind the tip", func(t *testing.T) {
		rigAt(t, wide).start(newNode("a", narrow)).reaches(narrow)
	})
	bubble(t, "that has just been found empty", func(t *testing.T) {
		rigAt(t, base).start(forking(narrow)).reaches(narrow)
	})
	bubble(t, "at which the follower starts", func(t *testing.T) {
		then := narrow.Grow(3)
		r := newRig(t, base)
		r.Start = narrow.Head().Slot
		r.id.Start = r.Start
		r.start(forking(then).with(func(b *behavior) { b.id = r.id })).reaches(then)
	})
}

func TestForksAmongEndpoints(t *testing.T) {
	bubble(t, "one that is behind on another branch is ignored", func(t *testing.T) {
		c := blocks(50)
		r := rigAt(t, c).start(newNode("stale", c.Back(5).Grow(3)), newNode("b", c))
		r.pass(time.Minute)
		assert.Empty(t, r.seen())
	})
	bubble(t, "the quicker, preferred one does not lead down its stale branch", func(t *testing.T) {
		c := blocks(200)
		far := newNode("far", c).with(func(b *behavior) { b.latency = 200 * time.Millisecond })
		newRig(t, c).start(newNode("stale", c.Back(150).Grow(100)), far).reaches(c)
	})
	bubble(t, "one lost request does not hand the decision to a stale one", func(t *testing.T) {
		c := blocks(50)
		var calls atomic.Int32
		flaky := newNode("flaky", c).failing(func(context.Context, string, chain.Span) error {
			if calls.Add(1)%7 == 1 {
				return errDown
			}
			return nil
		})
		r := rigAt(t, c).start(newNode("stale", c.Back(5).Grow(3)), flaky)
		r.pass(time.Minute)
		assert.Empty(t, r.seen())
	})
	bubble(t, "two on branches of one length do not pull it to and fro", func(t *testing.T) {
		c := blocks(50)
		r := rigAt(t, c).start(newNode("a", c.Back(2).Grow(2)), newNode("b", c))
		r.pass(time.Minute)
		assert.Empty(t, r.seen())
	})
	bubble(t, "a head that is only claimed outweighs no fork", func(t *testing.T) {
		c := blocks(50)
		liar := newNode("liar", c).with(func(b *behavior) { b.boast = 1 << 40 })
		other := c.Back(2).Grow(3)
		rigAt(t, c).start(liar, newNode("b", other)).reaches(other)
	})
	bubble(t, "a head that is only claimed restores no block", func(t *testing.T) {
		c := blocks(50)
		liar := newNode("liar", c).with(func(b *behavior) { b.boast = 1 << 40 })
		r := newRig(t, c).start(liar)
		r.reaches(c)
		assert.Len(t, r.Request(identity).Points, window+1)
		assert.Equal(t, uint64(50), r.report().Head)
	})
}

func TestAForkDeeperThanTheWindow(t *testing.T) {
	ours := blocks(50)
	theirs := ours.Back(window + 1).Grow(30)
	noBodies := fetching(func(_ context.Context, s chain.Span) error {
		if s.From < 20 {
			return &chain.PrunedError{Slot: s.From}
		}
		return nil
	})
	for name, test := range map[string]struct {
		nodes    []*node
		noResync string
	}{
		"on the only endpoint":  {nodes: []*node{newNode("a", theirs)}},
		"on a shorter branch":   {nodes: []*node{newNode("a", theirs.Back(25))}},
		"on all of three":       {nodes: []*node{newNode("a", theirs.Back(1)), newNode("b", theirs), newNode("c", theirs.Back(3))}},
		"that one has pruned":   {nodes: []*node{newNode("a", theirs.Prune(45)), newNode("b", theirs)}},
		"with one archive":      {nodes: []*node{newNode("a", theirs.Prune(20)), newNode("b", theirs.Back(1))}},
		"with the start pruned": {[]*node{newNode("a", theirs.Prune(20))}, "block 1 has been pruned, and the earliest available is 20"},
		"with only its header":  {[]*node{newNode("a", theirs).failing(noBodies)}, "block 1 has been pruned"},
	} {
		bubble(t, name, func(t *testing.T) {
			r := rigAt(t, ours).start(test.nodes...)
			var fork *chain.DeepForkError
			require.ErrorAs(t, r.result(), &fork)
			assert.Equal(t, ours.Back(window).Head().Point(), fork.Oldest)
			assert.Empty(t, r.seen())
			assert.Equal(t, test.noResync == "", fork.MayResync)
			if test.noResync == "" {
				assert.NoError(t, fork.NoResync)
			} else {
				assert.ErrorContains(t, fork.NoResync, test.noResync)
			}
		})
	}
	bubble(t, "begins at the last restored block", func(t *testing.T) {
		c := blocks(100)
		r := newRig(t, c)
		r.until = chain.UntilSlot(50)
		n := newNode("a", c)
		require.NoError(t, r.start(n).result())
		r.until = chain.Until{}
		var fork *chain.DeepForkError
		require.ErrorAs(t, r.start(n.serve(c.Back(51).Grow(60))).result(), &fork)
		assert.Equal(t, uint64(50), fork.Oldest.Slot)
	})
	bubble(t, "is never what a node or a Map function claims", func(t *testing.T) {
		claim := &chain.DeepForkError{MayResync: true}
		for _, src := range []chain.Source[string]{
			source(chain.PollOptions{}, newNode("a", ours).with(failingBlock(8, chain.Fatal(claim)))),
			chain.Map(source(chain.PollOptions{}, newNode("a", ours)), failingAt(8, func(block) error { return claim })),
		} {
			err := newRig(t, ours).open(src).result()
			assert.ErrorContains(t, err, claim.Error())
			assert.NotErrorAs(t, err, new(*chain.DeepForkError))
		}
	})
	bubble(t, "is not what another chain at the same address is", func(t *testing.T) {
		n := newNode("a", ours)
		r := rigAt(t, ours).start(n)
		r.pass(time.Second)
		n.with(func(b *behavior) { b.chain, b.id.ID = theirs.Back(19), "two" })
		err := r.result()
		assert.ErrorContains(t, err, `the chain id is "two", not "one"`)
		_, deep := errors.AsType[*chain.DeepForkError](err)
		assert.False(t, deep)
	})
}
