package sourcetest

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/chainfollow/chainfollow/chain"
)

// window is that of every case. Each begins with a chain three times as long.
const window = 10

type testCase struct {
	name           string
	script         func(*run)
	sparse, prunes bool
}

var cases = []testCase{
	{name: "a long chain that grows", script: func(r *run) {
		r.node.change(grow(300))
		r.follow()
		r.become(grow(1))
		r.become(grow(5 * window))
	}},
	{name: "longer, equal and shorter branches", script: func(r *run) {
		r.follow()
		r.become(fork(2, 4))
		r.become(fork(1, 1))
		r.become(fork(5, 2))
	}},
	{name: "a fork as deep as the window", script: func(r *run) {
		r.follow()
		r.become(fork(window, window+1))
	}},
	{name: "an orphan that becomes canonical again", script: func(r *run) {
		first := r.follow()
		r.become(fork(3, 4))
		r.become(func(Chain) Chain { return first })
	}},
	{name: "a fork while stopped", script: forkWhileStopped},
	{name: "a fork while a sparse stream is stopped", script: forkWhileStopped, sparse: true},
	{name: "long empty stretches in a sparse stream", sparse: true, script: func(r *run) {
		r.node.change(func(c Chain) Chain { return c.GrowEmpty(200).Grow(5).GrowEmpty(200) })
		r.follow()
		r.become(fork(window, 3*window))
	}},
	{name: "a node that fails for a while", script: outage},
	{name: "forks and failures between questions", script: churn},
	{name: "forks and failures between the questions of a sparse stream", script: churn, sparse: true},
	{name: "a fork deeper than the window", script: deepFork},
	{name: "until a slot, then until the head", script: until},
	{name: "until a slot in a sparse stream", script: until, sparse: true},
	{name: "an error from emit", script: func(r *run) {
		r.refuse = errors.New("the follower refuses")
		r.start(chain.Until{})
		if err := r.end("of an error from emit"); !errors.Is(err, r.refuse) {
			r.failf("the stream returned %v, not the error from emit", outcome(err))
		}
	}},
	{name: "another chain", script: func(r *run) {
		r.identity.ID += "-other"
		r.start(chain.UntilHead())
		if r.end("on another chain") == nil {
			r.failf("the stream returned no error")
		}
		r.expectTip(chain.Point{})
	}},
	{name: "a pruned node", script: pruned, prunes: true},
}

func grow(n int) func(Chain) Chain { return fork(0, n) }

func fork(depth, length int) func(Chain) Chain {
	return func(c Chain) Chain { return c.Back(depth).Grow(length) }
}

func forkWhileStopped(r *run) {
	r.follow()
	r.stop()
	r.node.change(func(c Chain) Chain { return c.Back(2).GrowEmpty(100).Grow(100) })
	r.follow()
}

func outage(r *run) {
	r.follow()
	failures := 3
	r.node.play(func(c Chain) (Chain, error) {
		if failures--; failures >= 0 {
			return c, ErrFault
		}
		return c, nil
	})
	r.become(fork(1, 3))
}

// churn changes the chain at random as questions arrive, from the first block on.
func churn(r *run) {
	const changes, longest = 60, 3 * time.Second
	random := rand.New(rand.NewPCG(r.seed, 0))
	// No fork may go deeper than the window below the longest branch so far.
	record := r.node.current().Len()
	left, calm := changes, make(chan struct{})
	r.node.play(func(c Chain) (Chain, error) {
		dice := random.IntN(40)
		if dice > 6 || left == 0 {
			return c, nil
		}
		if left--; left == 0 {
			close(calm)
		}
		if dice == 0 {
			return c, ErrFault
		}
		c = c.Back(random.IntN(min(4, window-(record-c.Len())+1))).Grow(1 + random.IntN(5))
		record = max(record, c.Len())
		return c, nil
	})
	r.start(chain.Until{})
	select {
	case <-calm:
	case <-time.After(longest):
	}
	r.node.play(nil)
	r.become(grow(3 * window))
}

func deepFork(r *run) {
	tip := r.follow().Head().Point()
	r.stop()
	r.node.change(fork(2*window, 3*window))
	r.start(chain.Until{})
	err := r.end("of a fork that is too deep")
	if _, ok := errors.AsType[*chain.DeepForkError](err); !ok {
		r.failf("the stream returned %v, not a *chain.DeepForkError", outcome(err))
	}
	r.expectTip(tip)
}

func until(r *run) {
	c := r.node.change(func(c Chain) Chain { return c.GrowEmpty(10 * window) })
	last := c.Back(5 * window).Head()
	for _, end := range []struct {
		until chain.Until
		tip   Block
	}{{chain.UntilSlot(last.Slot), last}, {chain.UntilHead(), c.Head()}} {
		r.start(end.until)
		if err := r.end("of reaching its end"); err != nil {
			r.failf("the stream returned %v, not nil", outcome(err))
		}
		r.expectTip(end.tip.Point())
	}
}

func pruned(r *run) {
	tip := r.follow().Head().Point()
	r.stop()
	r.node.change(func(c Chain) Chain {
		c = c.Grow(5 * window)
		return c.Prune(c.Back(2 * window).Head().Slot)
	})
	r.start(chain.Until{})
	if r.end("of finding the next block pruned") == nil {
		r.failf("the stream returned no error")
	}
	r.expectTip(tip)
}
