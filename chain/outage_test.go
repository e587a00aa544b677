package chain_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
)

type fault = func(context.Context, string, chain.Span) error

func slowFetches(d time.Duration) fault {
	return fetching(func(ctx context.Context, _ chain.Span) error { return pause(ctx, d) })
}

// afterOneLostFetch is well until the first fetch, fails that, and then has the fault.
func afterOneLostFetch(then fault) fault {
	var lost atomic.Bool
	return func(ctx context.Context, method string, span chain.Span) error {
		switch {
		case lost.Load():
			return then(ctx, method, span)
		case method == "fetch":
			lost.Store(true)
			return errDown
		}
		return nil
	}
}

func TestAShorterDeadBranchIsNotFollowed(t *testing.T) {
	c := blocks(299)
	dead := c.Back(9).Grow(1)
	open := func(t *testing.T, good *node) (*rig, *node) {
		spare := newNode("spare", dead)
		r := rigAt(t, c).start(good, spare)
		r.pass(time.Second)
		return r, spare
	}
	for name, pause := range map[string]time.Duration{"now and then": time.Minute, "in a burst": time.Second} {
		bubble(t, "when it gains three blocks "+name+" beside an idle chain", func(t *testing.T) {
			r, spare := open(t, newNode("good", c))
			r.pass(time.Minute)
			r.mine(dead, 3, pause, spare)
			r.pass(ages)
			assert.Empty(t, r.rollBacks())
		})
	}
	bubble(t, "when the good node comes back from an outage with its old head", func(t *testing.T) {
		good := newNode("good", c)
		r, spare := open(t, good)
		good.failing(down)
		r.mine(dead, 6, 12*time.Second, spare)
		good.failing(nil)
		r.pass(10 * time.Second)
		r.reaches(r.mine(c, 1, 0, good))
		assert.Empty(t, r.rollBacks())
	})
	bubble(t, "when the good node has asked for a long pause", func(t *testing.T) {
		good := newNode("good", c)
		r, spare := open(t, good)
		good.serve(c.Grow(1)).failing(fetching(func(context.Context, chain.Span) error { return chain.Retry(errDown, ages) }))
		r.mine(dead, 7, 12*time.Second, spare)
		assert.Empty(t, r.rollBacks())
	})
	bubble(t, "when the good node restarts from below the fork", func(t *testing.T) {
		good := newNode("good", c)
		r, _ := open(t, good)
		good.serve(c.Back(100))
		r.pass(ages)
		assert.Empty(t, r.rollBacks())
		assert.ErrorContains(t, r.report().Err, "good has gone back to block 199")
		r.reaches(r.mine(c, 1, 0, good))
	})
	bubble(t, "but a spare that has always been behind holds up no fork", func(t *testing.T) {
		rigAt(t, c).start(newNode("a", dead), newNode("behind", c.Back(100))).reaches(dead)
	})
}

func TestOneJumpDoesNotOutvoteTwoEndpointsThatPause(t *testing.T) {
	bubble(t, "if it would leave no way back", func(t *testing.T) {
		c := blocks(199)
		third, a, b := newNode("third", c), newNode("a", c), newNode("b", c)
		r := rigAt(t, c).start(third, a, b)
		r.pass(time.Second)
		far := c.Back(4).Grow(299)
		third.serve(far)
		r.pass(ages)
		assert.Empty(t, r.seen())
		r.reaches(r.mine(far, 5, 12*time.Second, third))
	})
}

func TestADeadPrimaryIsNoOutageBeforeTheSpareHasAnswered(t *testing.T) {
	bubble(t, "at the start", func(t *testing.T) {
		c := blocks(window) // so that none is restored, which would wait for the primary
		spare := newNode("spare", c).with(func(b *behavior) { b.latency = 100 * time.Millisecond })
		r := newRig(t, c).start(newNode("primary", c).failing(down), spare)
		r.reaches(c)
		assert.NotContains(t, r.warnings(), "held back")
	})
}

func TestOneLostRequestDoesNotLeaveAFirstSyncToADeadBranch(t *testing.T) {
	bubble(t, "that parts below the window", func(t *testing.T) {
		c := blocks(299)
		var calls atomic.Int32
		good := newNode("good", c).failing(func(context.Context, string, chain.Span) error {
			if calls.Add(1) == 1 {
				return errDown
			}
			return nil
		})
		r := newRig(t, c).start(good, newNode("spare", c.Back(99).Grow(69)))
		r.reaches(c)
		assert.Empty(t, r.rollBacks())
	})
}

func TestFinalityIsMissedWhenItsOnlyEndpointIsDown(t *testing.T) {
	bubble(t, "though another answers", func(t *testing.T) {
		c := blocks(100)
		a, b := newNode("a", c), newNode("b", c).with(func(b *behavior) { b.finalBelow = 65 })
		r := confirming(newRig(t, c), chain.Finalized()).start(a, b)
		r.reaches(c.Back(36))
		b.failing(down)
		r.mine(c, 12, time.Second, a)
		assert.ErrorContains(t, r.report().Err, "a does not say which blocks are final")
		assert.ErrorIs(t, r.report().Err, errDown)
	})
}

func TestARunToTheHeadOutlastsAnOutage(t *testing.T) {
	c := blocks(999)
	toHead := func(r *rig) *rig {
		r.until = chain.UntilHead()
		return r
	}
	for name, test := range map[string]struct {
		back   int
		outage time.Duration
	}{"behind the database": {9, ages}, "ahead of it, and stands still": {950, 5 * time.Second}} {
		bubble(t, "while the spare is "+name, func(t *testing.T) {
			primary := newNode("primary", c).failing(down)
			r := toHead(rigAt(t, c.Back(test.back))).start(primary, newNode("spare", c.Back(900)))
			r.pass(test.outage)
			primary.failing(nil)
			require.NoError(t, r.result())
			assert.Equal(t, c.Head().Point(), r.Tip())
		})
	}
	for name, then := range map[string]fault{
		"silence":      func(ctx context.Context, _ string, _ chain.Span) error { return pause(ctx, 2*time.Minute) },
		"a slow block": slowFetches(2 * time.Minute),
	} {
		bubble(t, "of one lost fetch and then "+name, func(t *testing.T) {
			n := newNode("a", c).failing(afterOneLostFetch(then))
			r := toHead(rigAt(t, c.Back(1))).open(source(chain.PollOptions{Timeout: chain.NoTimeout}, n))
			r.pass(90 * time.Second)
			n.failing(nil)
			require.NoError(t, r.result())
		})
	}
	bubble(t, "of a long pause, during which an earlier fetch is lost", func(t *testing.T) {
		n := newNode("a", c).failing(fetching(func(ctx context.Context, s chain.Span) error {
			switch s.From {
			case 901:
				return nil
			case 902:
				_ = pause(ctx, time.Second)
				return errDown
			}
			return chain.Retry(chain.ErrBusy, 2*time.Minute)
		}))
		r := toHead(rigAt(t, c.Back(99))).start(n)
		r.pass(90 * time.Second)
		n.failing(nil)
		require.NoError(t, r.result())
	})
}

func TestASpareTakesOverFromAnEndpointThatFallsSilent(t *testing.T) {
	c := blocks(100)
	for name, next := range map[string]int{"fetch": 0, "search for a fork": 5} {
		bubble(t, "in a "+name, func(t *testing.T) {
			grown := c.Back(next).Grow(next + 1)
			var hung atomic.Bool
			var headers atomic.Int32
			primary := newNode("primary", grown).failing(func(ctx context.Context, method string, s chain.Span) error {
				if next == 0 && method == "fetch" || method == "header" && headers.Add(1) > 1 {
					hung.Store(true)
				}
				if hung.Load() {
					return silent(ctx, method, s)
				}
				return nil
			})
			assert.Less(t, rigAt(t, c).start(primary, newNode("spare", grown)).reaches(grown), 10*time.Second)
			assert.True(t, hung.Load())
		})
	}
}
