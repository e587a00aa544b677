package chain_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/laws/sourcetest"
)

func confirming(r *rig, c chain.Confirmations) *rig {
	r.tune = func(req *chain.Request) { req.Confirmations = c }
	return r
}

func TestConfirmations(t *testing.T) {
	c := blocks(100)
	bubble(t, "keep the follower that far behind, and out of shallower forks", func(t *testing.T) {
		n := newNode("a", c)
		r := confirming(newRig(t, c), chain.ConfirmedBy(5)).start(n)
		r.pass(time.Minute)
		assert.Equal(t, c.Back(5).Head().Point(), r.Tip())
		assert.Equal(t, chain.Health{Head: 95}, r.report())
		forked := r.mine(c.Back(5).Grow(5), 3, time.Second, n)
		r.pass(time.Minute)
		assert.Equal(t, forked.Back(5).Head().Point(), r.Tip())
		assert.Empty(t, r.rollBacks())
	})
	bubble(t, "hide no deeper fork, though nothing is left to fetch", func(t *testing.T) {
		n := newNode("a", c)
		r := confirming(newRig(t, c), chain.ConfirmedBy(5)).start(n)
		r.reaches(c.Back(5))
		forked := c.Back(7).Grow(7)
		n.serve(forked)
		r.reaches(forked.Back(5))
	})
	for _, shape := range []sourcetest.Shape{{}, {Skips: true}} {
		bubble(t, "end a run to the head", func(t *testing.T) {
			c := sourcetest.NewChain(shape).Grow(100)
			for behind := range uint64(2 * window) {
				r := confirming(newRig(t, c), chain.ConfirmedBy(behind))
				r.until = chain.UntilHead()
				require.NoError(t, r.start(newNode("a", c)).result())
				next, more := c.From(r.Tip().Slot + 1)
				assert.LessOrEqual(t, r.Tip().Slot+behind, c.Head().Slot)
				assert.True(t, !more || next.Slot+behind > c.Head().Slot)
			}
		})
	}
	bubble(t, "make a run to a slot wait", func(t *testing.T) {
		n := newNode("a", c)
		r := confirming(newRig(t, c), chain.ConfirmedBy(5))
		r.until = chain.UntilSlot(98)
		r.start(n).pass(ages)
		n.serve(c.Grow(3))
		require.NoError(t, r.result())
		assert.Equal(t, uint64(98), r.Tip().Slot)
	})
}

func TestFinality(t *testing.T) {
	c := blocks(100)
	final := func(n *node, slot uint64) *node { return n.with(func(b *behavior) { b.finalBelow = slot + 1 }) }
	bubble(t, "is on each event", func(t *testing.T) {
		r := newRig(t, c).start(final(newNode("a", c), 64))
		r.reaches(c)
		assert.Equal(t, uint64(65), r.seen()[99].FinalBelow)
	})
	bubble(t, "can be waited for, as any endpoint on the branch tells it", func(t *testing.T) {
		b := final(newNode("b", c), 64)
		r := confirming(newRig(t, c), chain.Finalized()).start(newNode("a", c), b, final(newNode("stale", c.Back(20).Grow(19)), 99))
		r.pass(time.Minute)
		assert.Equal(t, uint64(64), r.Tip().Slot)
		assert.Equal(t, chain.Health{Head: 64}, r.report())
		final(b, 96)
		r.reaches(c.Back(4))
	})
	bubble(t, "that no node tells of is an error", func(t *testing.T) {
		r := confirming(newRig(t, c), chain.Finalized())
		r.until = chain.UntilHead()
		assert.ErrorContains(t, r.start(newNode("a", c)).result(), "a does not say which blocks are final")
		assert.Empty(t, r.seen())
	})
}
