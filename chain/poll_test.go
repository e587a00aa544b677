package chain_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/laws/sourcetest"
)

func TestPrefetch(t *testing.T) {
	bubble(t, "a follower that is far behind restores from its first block", func(t *testing.T) {
		c := blocks(100)
		r := newRig(t, c).start(newNode("a", c))
		r.reaches(c)
		for _, e := range r.seen() {
			assert.Equal(t, e.Slot <= 100-window, e.Ahead >= window, "block %d", e.Slot)
		}
	})
	bubble(t, "only spans with the window ahead of them are deep", func(t *testing.T) {
		for _, shape := range []sourcetest.Shape{{}, {Skips: true}} {
			c := sourcetest.NewChain(shape).Grow(3000)
			n := newNode("a", c)
			r := newRig(t, c).start(n)
			r.reaches(c)
			r.cancel()
			assert.True(t, n.asked()[0].Deep)
			for _, s := range n.asked() {
				assert.False(t, s.Deep && s.To >= c.Back(window-1).Head().Slot, "%+v", s)
			}
		}
	})
	bubble(t, "a far node is asked for long runs, several at a time", func(t *testing.T) {
		c := blocks(100_000)
		n := newNode("a", c).with(func(b *behavior) { b.latency = 50 * time.Millisecond })
		assert.Less(t, newRig(t, c).start(n).reaches(c), 1200*time.Millisecond)
	})
	bubble(t, "a sparse stream crosses empty stretches in few calls, and ends dense", func(t *testing.T) {
		c := blocks(10).GrowEmpty(50_000).Grow(10).GrowEmpty(50_000)
		n := newNode("a", c)
		r := newRig(t, c)
		r.Sparse = true
		r.start(n).reaches(c)
		assert.Less(t, n.count("fetch"), 80)
		assert.Less(t, len(r.seen()), 200)
		assert.Len(t, r.Request(identity).Points, window+1)
	})
	bubble(t, "a sparse stream takes few round trips to get up to speed, and none again in the window", func(t *testing.T) {
		c := blocks(1).GrowEmpty(20_000)
		const latency = 50 * time.Millisecond
		r := newRig(t, c)
		r.Sparse, r.Window = true, 1000
		assert.Less(t, r.start(newNode("a", c).with(func(b *behavior) { b.latency = latency })).reaches(c), 12*latency)
	})
	bubble(t, "spans shrink until they fit, and grow again", func(t *testing.T) {
		c := blocks(60_000)
		var refused atomic.Int32
		n := newNode("a", c).failing(fetching(func(_ context.Context, s chain.Span) error {
			if s.From < 10_000 && s.To-s.From >= 10 {
				refused.Add(1)
				return chain.ErrTooLarge
			}
			return nil
		}))
		newRig(t, c).start(n).reaches(c)
		assert.Less(t, int(refused.Load()), n.count("fetch")/5)
		assert.True(t, slices.ContainsFunc(n.asked(), func(s chain.Span) bool { return s.From > 10_000 && s.To-s.From > 1000 }))
	})
	bubble(t, "the head is seldom polled far from it", func(t *testing.T) {
		c := blocks(20_000)
		n := newNode("a", c).with(func(b *behavior) { b.weight = 1 << 20 })
		r := newRig(t, c)
		r.during = func([]chain.Event[string]) { time.Sleep(time.Second) }
		r.start(n).pass(time.Minute)
		assert.InDelta(t, 12, n.count("status"), 2)
	})
	bubble(t, "heavy runs far ahead do not make it crawl through a long gap", func(t *testing.T) {
		c := blocks(1).GrowEmpty(30_000).Grow(4000).GrowEmpty(100)
		n := newNode("a", c).with(func(b *behavior) {
			b.latency = 100 * time.Millisecond
			b.edit = func(run *chain.Run[string]) {
				switch first := run.Blocks[0].Slot; {
				case first > 32_000 && len(run.Blocks) > 100:
					run.Bytes = 100 << 20
				case first > 28_000 && first <= 32_000:
					*run = chain.Run[string]{Blocks: run.Blocks[:min(len(run.Blocks), 4)]}
				}
			}
		})
		assert.Less(t, newRig(t, c).start(n).reaches(c), 30*time.Second)
	})
	for name, weight := range map[string]int{"small": 1 << 10, "large": 1 << 20, "larger than the budget": 40 << 20} {
		bubble(t, "a slow follower is kept within the budget by blocks that are "+name, func(t *testing.T) {
			const budget = 16 << 20
			c := blocks(min(40_000, 1<<30/weight))
			var held, peak atomic.Int64
			n := newNode("a", c).with(func(b *behavior) {
				b.weight = weight
				b.edit = func(run *chain.Run[string]) { peak.Store(max(peak.Load(), held.Add(int64(run.Bytes)))) }
			})
			r := newRig(t, c)
			r.during = func(events []chain.Event[string]) {
				time.Sleep(time.Second)
				held.Add(-int64(len(events) * weight))
			}
			r.open(source(chain.PollOptions{Budget: budget}, n)).reaches(c)
			assert.LessOrEqual(t, peak.Load(), int64(budget+weight))
			assert.Greater(t, peak.Load(), int64(budget/2), "it fetches while the follower works")
		})
	}
}

func TestUntil(t *testing.T) {
	c := blocks(100)
	until := func(r *rig, until chain.Until, nodes ...*node) *rig {
		r.until = until
		return r.start(nodes...)
	}
	bubble(t, "a slot waits for the chain to get there", func(t *testing.T) {
		n := newNode("a", c.Back(50))
		r := until(newRig(t, c), chain.UntilSlot(70), n)
		r.pass(time.Minute)
		n.serve(c)
		require.NoError(t, r.result())
		assert.Equal(t, c.Back(30).Head().Point(), r.Tip())
	})
	bubble(t, "a slot that has been passed changes nothing", func(t *testing.T) {
		r := until(rigAt(t, c.Back(20)), chain.UntilSlot(70), newNode("a", c))
		require.NoError(t, r.result())
		assert.Empty(t, r.seen())
	})
	bubble(t, "a slot that has been reached on an orphan is reached again", func(t *testing.T) {
		r := until(rigAt(t, c.Back(32).Grow(2)), chain.UntilSlot(70), newNode("a", c))
		require.NoError(t, r.result())
		assert.Equal(t, c.Back(30).Head().Point(), r.Tip())
	})
	bubble(t, "the head is that of the endpoint that leads", func(t *testing.T) {
		slow := newNode("slow", c).with(func(b *behavior) { b.latency = 3 * time.Second })
		r := until(newRig(t, c), chain.UntilHead(), newNode("a", c.Back(50)), slow, newNode("dead", c).failing(down))
		require.NoError(t, r.result())
		assert.Equal(t, c.Head().Point(), r.Tip())
	})
	bubble(t, "the head is a real one", func(t *testing.T) {
		r := until(newRig(t, c), chain.UntilHead(), newNode("a", c).with(func(b *behavior) { b.boast = 1000 }))
		require.NoError(t, r.result())
		assert.Equal(t, c.Head().Point(), r.Tip())
	})
}

// A pushNode wakes the poller for each nil that it is sent, and loses its
// connection at each error.
type pushNode struct {
	*node
	notices chan error
}

func (n pushNode) Subscribe(ctx context.Context, wake func()) error {
	for {
		wake()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-n.notices:
			if err != nil {
				return err
			}
		}
	}
}

func TestASubscriptionIsAWakeUpAndNoMore(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		c := blocks(20)
		n := pushNode{newNode("a", c), make(chan error)}
		r := newRig(t, c).open(chain.Poll(chain.PollOptions{Interval: time.Minute}, n))
		r.reaches(c)
		grow := func() {
			r.pass(time.Second)
			c = c.Grow(1)
			n.serve(c)
		}
		for _, notice := range []error{nil, errDown, nil} {
			grow()
			n.notices <- notice
			limit := 10 * time.Millisecond
			if notice != nil {
				limit = time.Second
			}
			assert.Less(t, r.reaches(c), limit)
		}
		grow()
		assert.Greater(t, r.reaches(c), 50*time.Second, "polling finds what was not announced")
	})
}

func TestPollingSlowsDown(t *testing.T) {
	c := blocks(20)
	pollsIn := func(r *rig, n *node, d time.Duration) int {
		before := n.count("status")
		r.pass(d)
		return n.count("status") - before
	}
	bubble(t, "as the request asks", func(t *testing.T) {
		n, r := newNode("a", c), rigAt(t, c)
		r.tune = func(req *chain.Request) { req.PollInterval = time.Minute }
		assert.InDelta(t, 60, pollsIn(r.start(n), n, time.Hour), 1)
	})
	bubble(t, "while a subscription misses no block", func(t *testing.T) {
		n := pushNode{newNode("a", c), make(chan error)}
		r := rigAt(t, c).open(chain.Poll(chain.PollOptions{}, n))
		r.pass(time.Minute)
		assert.InDelta(t, 360, pollsIn(r, n.node, time.Hour), 2)

		announced := r.mine(c, 1, time.Second, n.node)
		n.notices <- nil
		assert.Less(t, r.reaches(announced), 10*time.Millisecond)
		assert.LessOrEqual(t, pollsIn(r, n.node, 15*time.Second), 2)

		missed := r.mine(announced, 1, 0, n.node)
		assert.Less(t, r.reaches(missed), 11*time.Second)
		assert.Less(t, r.reaches(r.mine(missed, 1, 15*time.Second, n.node)), time.Second)
	})
}

func TestEachCallIsObserved(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		c := blocks(20)
		var failed atomic.Bool
		n := newNode("a", c).failing(fetching(func(context.Context, chain.Span) error {
			if !failed.Swap(true) {
				return errDown
			}
			return nil
		}))
		r := newRig(t, c)
		req := r.Request(identity)
		req.Until = chain.UntilHead()
		var calls sync.Map
		req.Observe = func(call chain.Call) { calls.Store(call, true) }
		require.NoError(t, source(chain.PollOptions{}, n).Stream(t.Context(), req, r.Emit))
		for _, want := range []chain.Call{{Method: "identity"}, {Method: "status"}, {Method: "header"}, {Method: "fetch"}, {Method: "fetch", Err: errDown}} {
			want.Endpoint, want.Took = "a", time.Millisecond
			_, ok := calls.Load(want)
			assert.True(t, ok, "%+v", want)
		}
	})
}

func TestBadRequestsAreRefused(t *testing.T) {
	n := newNode("a", blocks(1))
	origin := []chain.Point{{}}
	for want, test := range map[string]struct {
		src chain.Source[string]
		req chain.Request
	}{
		"no node":            {source(chain.PollOptions{}), chain.Request{Points: origin}},
		"cannot be negative": {source(chain.PollOptions{Workers: -1}, n), chain.Request{Points: origin}},
		"no points":          {source(chain.PollOptions{}, n), chain.Request{}},
		"the window is -1":   {source(chain.PollOptions{}, n), chain.Request{Points: origin, Window: -1}},
		"from the tip back":  {source(chain.PollOptions{}, n), chain.Request{Points: []chain.Point{{Slot: 1, Hash: "a"}, {Slot: 2, Hash: "b"}}}},
	} {
		err := test.src.Stream(t.Context(), test.req, func(...chain.Event[string]) error { return errors.ErrUnsupported })
		assert.ErrorContains(t, err, want)
	}
}

// BenchmarkEmptyBlocks is the poller's own cost for a block.
func BenchmarkEmptyBlocks(b *testing.B) {
	req := chain.Request{Points: []chain.Point{{}}, Window: 1000, Until: chain.UntilHead()}
	b.ReportAllocs()
	src := chain.Poll(chain.PollOptions{}, clock{uint64(b.N)})
	require.NoError(b, src.Stream(b.Context(), req, func(...chain.Event[uint64]) error { return nil }))
}
