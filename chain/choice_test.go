package chain_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
)

// blockTimes are those of a fast chain and of a slow one.
var blockTimes = []time.Duration{300 * time.Millisecond, 12 * time.Second}

func TestAnEndpointThatIsDownKeepsItsSay(t *testing.T) {
	c := blocks(299)
	for name, dead := range map[string]int{"in the window": 5, "below the window": 99} {
		bubble(t, "against a dead branch from "+name, func(t *testing.T) {
			good, spare := newNode("good", c), newNode("spare", c.Back(dead).Grow(dead-2))
			r := rigAt(t, c).start(good, spare)
			r.pass(10 * time.Second)
			assert.Equal(t, chain.Health{Head: 299}, r.report())
			assert.Contains(t, r.warnings(), `another branch, and is not used" endpoint=spare`)

			good.failing(down)
			r.pass(5 * time.Second)
			assert.ErrorContains(t, r.report().Err, "spare is at block 297 on another branch")
			r.pass(ages)
			assert.Empty(t, r.seen())

			grown := c.Grow(1)
			good.serve(grown).failing(nil)
			r.reaches(grown)
			assert.Empty(t, r.rollBacks())
			assert.NoError(t, r.report().Err)
		})
		bubble(t, "even if it has never answered, with a dead branch from "+name, func(t *testing.T) {
			r := rigAt(t, c)
			r.until = chain.UntilHead()
			r.start(newNode("good", c).failing(down), newNode("spare", c.Back(dead).Grow(dead))).pass(ages)
			assert.Empty(t, r.seen())
			assert.ErrorContains(t, r.report().Err, "spare is at block 299 on another branch")
			assert.ErrorIs(t, r.report().Err, errDown)
		})
	}
	bubble(t, "until the other branch is longer", func(t *testing.T) {
		spare := newNode("spare", c.Back(5).Grow(3))
		r := rigAt(t, c).start(newNode("good", c).failing(down), spare)
		other := r.mine(spare.chain, 2, time.Minute, spare)
		r.pass(time.Minute)
		assert.Empty(t, r.seen())
		r.reaches(r.mine(other, 1, 0, spare))
	})
	bubble(t, "above the tip too", func(t *testing.T) {
		long := blocks(5000)
		good := newNode("good", long)
		r := newRig(t, long)
		r.during = func([]chain.Event[string]) { good.failing(down) }
		r.start(good, newNode("spare", long.Back(4000).Grow(500))).pass(time.Minute)
		assert.Less(t, r.Tip().Slot, uint64(1000))
	})
	bubble(t, "but one of another chain has none", func(t *testing.T) {
		shorter := c.Back(5).Grow(3)
		rigAt(t, c).start(foreign("a", c), newNode("b", shorter)).reaches(shorter)
	})
}

func TestOneEndpointDoesNotOutvoteTwoThatAdvance(t *testing.T) {
	for _, blockTime := range blockTimes {
		for name, depth := range map[string]int{"in the window": 4, "below the window": 50, "at the tip": 0} {
			bubble(t, "with a fork "+name+" and blocks each "+blockTime.String(), func(t *testing.T) {
				c := blocks(195)
				third, a, b := newNode("third", c), newNode("a", c), newNode("b", c)
				r := rigAt(t, c).start(third, a, b)
				c = r.mine(c, 4, blockTime, third, a, b)
				r.reaches(c)
				r.pass(time.Second)
				third.serve(c.Back(depth).Grow(295))
				for range 100 {
					third.serve(third.chain.Grow(2))
					c = r.mine(c, 1, blockTime, a, b)
				}
				assert.Less(t, r.reaches(c), time.Second)
				assert.Equal(t, chain.Health{Head: 299}, r.report())
				assert.Contains(t, r.warnings(), "endpoint=third")

				r.pass(ages) // the chain is idle
				a.failing(down)
				b.failing(down)
				r.pass(ages)
				a.failing(nil)
				b.failing(nil)
				third.failing(down)
				r.reaches(r.mine(c, 5, blockTime, a, b))
				assert.Empty(t, r.rollBacks())
				assert.NoError(t, r.report().Err)
			})
		}
		bubble(t, "in a first sync, with blocks each "+blockTime.String(), func(t *testing.T) {
			c := blocks(199)
			a, b := newNode("a", c), newNode("b", c.Back(1))
			r := newRig(t, c).start(newNode("third", c.Back(50).Grow(400)), a, b)
			r.reaches(r.mine(c, 5, blockTime, a, b))
			assert.Empty(t, r.rollBacks())
		})
	}
	bubble(t, "when it leaves their branch during a long sync", func(t *testing.T) {
		c := blocks(5000)
		heavy := func(b *behavior) { b.weight = 1 << 20 }
		third, a, b := newNode("third", c).with(heavy), newNode("a", c).with(heavy), newNode("b", c).with(heavy)
		r := newRig(t, c)
		r.during = func([]chain.Event[string]) { time.Sleep(50 * time.Millisecond) }
		r.start(third, a, b).pass(time.Second)
		third.serve(c.Back(1000).Grow(2000))
		r.pass(15 * time.Second)
		r.reaches(r.mine(c, 5, time.Second, a, b))
		assert.Empty(t, r.rollBacks())
	})
	bubble(t, "even when the follower has gone with it", func(t *testing.T) {
		c := blocks(100)
		alone := c.Back(2).Grow(8)
		a, b := newNode("a", c), newNode("b", c)
		r := rigAt(t, alone).start(newNode("third", alone), a, b)
		r.reaches(r.mine(c, 2, time.Second, a, b))
	})
}

func TestFrozenEndpointsDoNotOutvoteALiveOne(t *testing.T) {
	c := blocks(100)
	for _, blockTime := range blockTimes {
		for name, at := range map[string]int{"on their branch": 0, "below the fork": 5} {
			bubble(t, "with the follower "+name+" and blocks each "+blockTime.String(), func(t *testing.T) {
				live := newNode("live", c.Back(3).Grow(4))
				r := rigAt(t, c.Back(at)).start(newNode("a", c), newNode("b", c), live)
				head := r.mine(live.chain, int(24*time.Second/blockTime), blockTime, live)
				assert.Less(t, r.reaches(head), time.Second)
				assert.Less(t, r.reaches(r.mine(head.Back(1), 2, 0, live)), time.Second, "and hold up no later fork")
			})
		}
	}
	bubble(t, "not even with a longer branch", func(t *testing.T) {
		frozen := c.Back(2).Grow(10)
		live := newNode("live", c)
		r := rigAt(t, frozen).start(newNode("frozen", frozen), live)
		head := r.mine(c, 5, 12*time.Second, live)
		assert.Less(t, r.reaches(head), time.Second)
	})
	bubble(t, "but a spare that moves once is not live", func(t *testing.T) {
		spare := newNode("spare", c.Back(5).Grow(1))
		r := rigAt(t, c).start(newNode("good", c), spare)
		r.mine(spare.chain, 2, time.Second, spare)
		r.pass(ages)
		assert.Empty(t, r.seen())
	})
	bubble(t, "the wait for them is reported", func(t *testing.T) {
		r := rigAt(t, c).start(newNode("a", c), newNode("b", c), newNode("live", c.Back(3).Grow(4)))
		r.pass(10 * time.Second)
		assert.ErrorContains(t, r.report().Err, "live is ahead at block 101")
	})
}

func TestAForkIsNotFollowedOnAnOutdatedVote(t *testing.T) {
	c := blocks(100)
	fork := c.Back(5).Grow(6)
	bubble(t, "that flips during the search", func(t *testing.T) {
		a, b := newNode("a", c), newNode("b", c)
		r := rigAt(t, c).start(a, b)
		r.pass(time.Second)
		a.serve(fork).with(func(b *behavior) { b.latency = 400 * time.Millisecond })
		r.pass(5 * time.Second)
		require.Empty(t, r.seen(), "the search is still under way")
		grown := c.Grow(2)
		b.serve(grown)
		r.reaches(grown)
		assert.Empty(t, r.rollBacks())
	})
	withOneDown := func(t *testing.T) (r *rig, a, b *node) {
		a, b = newNode("a", c), newNode("b", c).failing(down)
		r = rigAt(t, c).start(a, b)
		r.pass(time.Minute)
		return r, a, b
	}
	bubble(t, "of an endpoint that was down, and is slow to answer now", func(t *testing.T) {
		r, a, b := withOneDown(t)
		grown := c.Grow(2)
		a.serve(fork)
		b.serve(grown).failing(nil).with(func(b *behavior) { b.latency = 300 * time.Millisecond })
		r.reaches(grown)
		assert.Empty(t, r.rollBacks())
	})
	bubble(t, "but one that is still down is asked only once", func(t *testing.T) {
		r, a, _ := withOneDown(t)
		a.serve(fork)
		assert.Less(t, r.reaches(fork), time.Second)
	})
}

func TestADeepForkStopsTheStreamOnlyIfAllAgree(t *testing.T) {
	ours := blocks(50)
	theirs := ours.Back(window + 1).Grow(30)
	for name, test := range map[string]struct {
		other *node
		cause string
	}{
		"denies it": {newNode("b", ours), ""},
		"is down":   {newNode("b", ours).failing(down), "b: connection refused"},
		"limits requests": {newNode("b", ours).failing(func(context.Context, string, chain.Span) error {
			return chain.Retry(errDown, time.Minute)
		}), "b: connection refused"},
		"refuses the key":   {newNode("b", ours).failing(func(context.Context, string, chain.Span) error { return chain.Fatal(errDown) }), "b: connection refused"},
		"is too far behind": {newNode("b", ours.Back(30)), "b is too far behind"},
	} {
		bubble(t, "not while another "+name, func(t *testing.T) {
			a := newNode("a", theirs)
			r := rigAt(t, ours).start(a, test.other)
			r.pass(ages)
			assert.Contains(t, r.warnings(), `below the window, and is not used" endpoint=a`)
			assert.Less(t, a.count("header"), 100)
			if test.cause == "" {
				assert.Equal(t, chain.Health{Head: 50}, r.report())
			} else {
				assert.ErrorContains(t, r.report().Err, test.cause)
			}

			test.other.serve(theirs).failing(nil)
			var fork *chain.DeepForkError
			require.ErrorAs(t, r.result(), &fork)
			assert.True(t, fork.MayResync)
			assert.Empty(t, r.seen())
		})
	}
	bubble(t, "the follower goes on without the one that differs, and with it once it is repaired", func(t *testing.T) {
		a, b := newNode("a", theirs), newNode("b", ours)
		r := rigAt(t, ours).start(a, b)
		c := r.mine(ours, 5, time.Second, b)
		r.reaches(c)
		b.failing(down)
		r.reaches(r.mine(c, 3, time.Second, a))
	})
	bubble(t, "a frozen one that denies it does not make the follower look well", func(t *testing.T) {
		a := newNode("a", theirs)
		r := rigAt(t, ours).start(a, newNode("b", ours))
		r.mine(theirs, 40, time.Second, a)
		assert.ErrorContains(t, r.report().Err, "b does not agree")
	})
}

func TestTheHeadIsThatOfEndpointsThatAnswer(t *testing.T) {
	c := blocks(999)
	for name, fault := range map[string]func(context.Context, string, chain.Span) error{"dies": down, "hangs": silent} {
		bubble(t, "when the primary "+name+" and the spare is stuck", func(t *testing.T) {
			primary := newNode("primary", c)
			r := rigAt(t, c).start(primary, newNode("spare", c.Back(900)))
			r.pass(time.Second)
			primary.failing(fault)
			r.pass(10 * time.Second)
			assert.Equal(t, uint64(99), r.report().Head)
			r.pass(10 * time.Second)
			assert.ErrorContains(t, r.report().Err, "spare is behind the database, at block 99")
		})
	}
	bubble(t, "but a run to the head does not end below one that was seen", func(t *testing.T) {
		primary := newNode("primary", c)
		r := newRig(t, c)
		r.until, r.during = chain.UntilHead(), func([]chain.Event[string]) { primary.failing(down) }
		r.start(primary, newNode("spare", c.Back(900))).pass(ages)
		assert.Equal(t, uint64(99), r.Tip().Slot)
		assert.ErrorIs(t, r.report().Err, errDown)
	})
}
