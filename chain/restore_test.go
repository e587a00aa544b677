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

func TestADeadBranchIsNotRestored(t *testing.T) {
	c := blocks(299)
	dead := c.Back(99).Grow(69)
	for name, outage := range map[string]fault{
		"down":    down,
		"slow":    func(ctx context.Context, _ string, _ chain.Span) error { return pause(ctx, 7*time.Second) },
		"limited": func(context.Context, string, chain.Span) error { return chain.Retry(errDown, 25*time.Second) },
	} {
		for sync, follower := range map[string]func(*testing.T) *rig{
			"first":   func(t *testing.T) *rig { return newRig(t, c) },
			"resumed": func(t *testing.T) *rig { return rigAt(t, c.Back(200)) },
		} {
			bubble(t, "while the good node is "+name+" at the start of a "+sync+" sync", func(t *testing.T) {
				good := newNode("good", c).failing(outage)
				r := follower(t).start(good, newNode("spare", dead))
				r.pass(13 * time.Second)
				assert.Empty(t, r.seen())
				assert.ErrorContains(t, r.report().Err, "spare may be on a dead branch")
				good.failing(nil)
				r.reaches(c)
				assert.Empty(t, r.rollBacks())
			})
		}
	}
	bubble(t, "when the good node shows its head and then fails", func(t *testing.T) {
		var calls atomic.Int32
		good := newNode("good", c).failing(func(context.Context, string, chain.Span) error {
			if calls.Add(1) > 3 { // its chain, its status and its head
				return errDown
			}
			return nil
		})
		r := newRig(t, c).start(good, newNode("spare", dead))
		r.pass(20 * time.Second)
		good.failing(nil)
		r.reaches(c)
	})
	bubble(t, "when the spare is the first to be back from each long outage", func(t *testing.T) {
		live := c.Back(200)
		good, spare := newNode("good", live), newNode("spare", live)
		r := rigAt(t, live).start(good, spare)
		for range 2 {
			r.pass(10 * time.Second)
			good.failing(down)
			spare.failing(down)
			r.pass(ages)
			spare.serve(live.Grow(100)).failing(nil)
			r.pass(20 * time.Second)
			live = live.Grow(200)
			good.serve(live).failing(nil)
			r.reaches(live)
			spare.serve(live)
		}
		assert.Empty(t, r.rollBacks())
	})
	for _, blockTime := range blockTimes {
		bubble(t, "when it is the longer one, and the other gains a block each "+blockTime.String(), func(t *testing.T) {
			good := newNode("good", c)
			r := newRig(t, c).start(newNode("spare", dead.Grow(500)), good)
			r.reaches(r.mine(c, int(max(25*time.Second/blockTime, 5)), blockTime, good))
			assert.Empty(t, r.rollBacks())
		})
	}
}

func TestARestoreGoesOnWithoutAnEndpointThatStaysDown(t *testing.T) {
	c := blocks(299)
	gone := func() *node { return newNode("gone", c).failing(down) }
	bubble(t, "after one wait, whose cause is told", func(t *testing.T) {
		a := newNode("a", c)
		r := newRig(t, c).start(gone(), a)
		r.pass(3 * time.Second)
		require.ErrorIs(t, r.report().Err, errDown)
		assert.Contains(t, r.warnings(), "waiting about 30s for a second opinion: gone: connection refused")
		assert.Less(t, r.reaches(c), 29*time.Second)
		assert.NoError(t, r.report().Err)

		grown := c.Grow(500)
		a.serve(grown)
		assert.Less(t, r.reaches(grown), time.Second)
	})
	bubble(t, "sooner if the chain is seen to advance", func(t *testing.T) {
		a := newNode("a", c)
		r := newRig(t, c).start(gone(), a)
		assert.Less(t, r.reaches(r.mine(c, 11, time.Second, a)), time.Second)
	})
	bubble(t, "at once if most endpoints agree", func(t *testing.T) {
		assert.Less(t, newRig(t, c).start(gone(), newNode("a", c), newNode("b", c.Back(1))).reaches(c), time.Second)
	})
	bubble(t, "but one that is far behind is no second opinion", func(t *testing.T) {
		assert.Greater(t, newRig(t, c).start(gone(), newNode("a", c), newNode("b", c.Back(200))).reaches(c), 30*time.Second)
	})
	bubble(t, "at once if it has had those blocks", func(t *testing.T) {
		a := newNode("a", c)
		r := newRig(t, c)
		r.during = func([]chain.Event[string]) { a.failing(down) }
		assert.Less(t, r.start(a, newNode("b", c)).reaches(c), time.Second)
	})
	bubble(t, "at once if every block can be rolled back", func(t *testing.T) {
		assert.Less(t, rigAt(t, c.Back(window)).start(gone(), newNode("a", c)).reaches(c), time.Second)
	})
}
