package chain_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/laws/sourcetest"
)

func foreign(name string, c sourcetest.Chain) *node {
	return newNode(name, c).with(func(b *behavior) { b.id.ID = "two" })
}

func TestIdentity(t *testing.T) {
	c := blocks(5)
	ask := func(t *testing.T, nodes ...*node) (chain.Identity, time.Duration, error) {
		began := time.Now()
		id, err := source(chain.PollOptions{}, nodes...).Identity(t.Context())
		return id, time.Since(began), err
	}
	bubble(t, "a wrong address gives one line within a second", func(t *testing.T) {
		_, took, err := ask(t, newNode("a", c).failing(down), newNode("b", c).failing(down))
		assert.EqualError(t, err, "no node says which chain it serves, so check the address and that it runs: "+
			"a: connection refused; b: connection refused")
		assert.Less(t, took, time.Second)
	})
	bubble(t, "only a refusal by every endpoint is fatal", func(t *testing.T) {
		refusing := newNode("a", c).failing(func(context.Context, string, chain.Span) error { return chain.Fatal(errDown) })
		_, _, err := ask(t, refusing, refusing)
		assert.ErrorAs(t, err, new(*chain.FatalError))
		_, _, err = ask(t, refusing, newNode("b", c).failing(down))
		require.Error(t, err)
		assert.NotErrorAs(t, err, new(*chain.FatalError))
	})
	bubble(t, "a silent address is given up on", func(t *testing.T) {
		_, took, err := ask(t, newNode("a", c).failing(silent))
		assert.ErrorContains(t, err, "a: no answer")
		assert.Equal(t, 10*time.Second, took)
	})
	bubble(t, "one endpoint that answers is enough", func(t *testing.T) {
		id, took, err := ask(t, newNode("a", c).failing(silent), newNode("b", c))
		require.NoError(t, err)
		assert.Equal(t, identity, id)
		assert.Less(t, took, 3*time.Second)
	})
	bubble(t, "the genesis comes from whichever has it", func(t *testing.T) {
		id, _, err := ask(t, newNode("a", c), newNode("b", c).with(func(b *behavior) { b.id.Genesis = "g" }))
		require.NoError(t, err)
		assert.Equal(t, chain.Hash("g"), id.Genesis)
	})
	bubble(t, "two chains are refused", func(t *testing.T) {
		_, _, err := ask(t, newNode("a", c), foreign("b", c))
		assert.ErrorContains(t, err, "b serves another chain than a")
	})
}

func TestFailover(t *testing.T) {
	c := blocks(5000)
	bubble(t, "the preferred endpoint serves while it can", func(t *testing.T) {
		a, b := newNode("a", c), newNode("b", c)
		newRig(t, c).start(a, b).reaches(c)
		assert.Zero(t, b.count("fetch"))
	})
	for name, fault := range map[string]func(context.Context, string, chain.Span) error{
		"dies":              down,
		"hangs":             silent,
		"serves no blocks":  fetching(func(context.Context, chain.Span) error { return errDown }),
		"is never ready":    fetching(func(context.Context, chain.Span) error { return chain.ErrNotReady }),
		"refuses for good":  fetching(func(context.Context, chain.Span) error { return chain.Fatal(errDown) }),
		"finds all too big": fetching(func(context.Context, chain.Span) error { return chain.ErrTooLarge }),
	} {
		bubble(t, "another takes over from one that "+name, func(t *testing.T) {
			a := newNode("a", c)
			r := newRig(t, c)
			r.during = func([]chain.Event[string]) { a.failing(fault) }
			assert.Less(t, r.start(a, newNode("b", c.Back(1))).reaches(c.Back(1)), time.Minute)
			assert.NoError(t, r.report().Err)
			a.failing(nil)
			r.cancel()
		})
	}
	for name, edit := range map[string]func(*chain.Run[string]){
		"no hashes":      func(r *chain.Run[string]) { r.Blocks[0].Hash = "" },
		"other slots":    func(r *chain.Run[string]) { r.Blocks[0].Slot += 9000 },
		"wrong parents":  func(r *chain.Run[string]) { r.Blocks[0].Parent = "x" },
		"nothing at all": func(r *chain.Run[string]) { *r = chain.Run[string]{} },
	} {
		bubble(t, "another takes over from one that sends "+name, func(t *testing.T) {
			a := newNode("a", c).with(func(b *behavior) { b.edit = edit })
			r := rigAt(t, c.Back(100)).start(a)
			r.pass(time.Minute)
			assert.Error(t, r.report().Err)
			assert.Less(t, a.count("fetch"), 300, "it backs off")
			r.cancel()
			r.start(a, newNode("b", c)).reaches(c)
		})
	}
	bubble(t, "one that has hung is not preferred while another is well", func(t *testing.T) {
		a := newNode("a", c).failing(fetching(func(ctx context.Context, s chain.Span) error { return silent(ctx, "", s) }))
		b := newNode("b", c).with(func(b *behavior) { b.latency = time.Second })
		newRig(t, c).start(a, b).reaches(c)
		assert.Equal(t, 1, a.count("fetch"))
	})
	bubble(t, "one that is behind serves up to its very head", func(t *testing.T) {
		a := newNode("a", c).failing(fetching(func(context.Context, chain.Span) error { return errDown }))
		rigAt(t, c.Back(5)).start(a, newNode("b", c.Back(4))).reaches(c.Back(4))
	})
	bubble(t, "a failure is logged, and a block that is not ready is not", func(t *testing.T) {
		for err, logged := range map[error]bool{errDown: true, chain.ErrNotReady: false} {
			r := rigAt(t, c.Back(5)).start(newNode("a", c).failing(fetching(func(context.Context, chain.Span) error { return err })))
			r.pass(time.Second)
			assert.Equal(t, logged, strings.Contains(r.warnings(), `"endpoint failed" endpoint=a`))
			r.cancel()
		}
	})
	bubble(t, "one that serves blocks again is well, long before the head", func(t *testing.T) {
		var failed atomic.Bool
		a := newNode("a", c).with(func(b *behavior) { b.weight = 1 << 20 }).failing(fetching(func(context.Context, chain.Span) error {
			if !failed.Swap(true) {
				return errDown
			}
			return nil
		}))
		r := newRig(t, c)
		r.during = func([]chain.Event[string]) { time.Sleep(time.Second) }
		r.start(a).pass(30 * time.Second)
		assert.NoError(t, r.report().Err)
	})
	bubble(t, "one of another chain is never used", func(t *testing.T) {
		a := foreign("a", c.Grow(5))
		r := newRig(t, c).start(a, newNode("b", c))
		r.reaches(c)
		r.pass(time.Minute)
		assert.Zero(t, a.count("status")+a.count("fetch"))
	})
	bubble(t, "one that comes back is checked again", func(t *testing.T) {
		a := newNode("a", c)
		r := rigAt(t, c).start(a)
		r.pass(time.Second)
		a.failing(down)
		r.pass(time.Second)
		a.with(func(b *behavior) { b.fault, b.id.ID, b.chain = nil, "two", c.Grow(1) })
		assert.ErrorContains(t, r.result(), `a: it does not match the database: the chain id is "two", not "one"`)
		assert.Empty(t, r.seen())
	})
	for name, other := range map[string]sourcetest.Chain{"younger": c.Back(4000), "far older": c.Grow(100)} {
		bubble(t, "one that becomes a "+name+" chain without failing is found out", func(t *testing.T) {
			a := newNode("a", c)
			r := rigAt(t, c).start(a)
			r.pass(time.Second)
			a.with(func(b *behavior) { b.id.ID, b.chain = "two", other })
			assert.ErrorContains(t, r.result(), "does not match the database")
			assert.Empty(t, r.seen())
		})
	}
	bubble(t, "the stream stops when all refuse for good", func(t *testing.T) {
		errKey := errors.New("bad key")
		a := newNode("a", c).failing(func(context.Context, string, chain.Span) error { return chain.Fatal(errKey) })
		err := newRig(t, c).start(a, foreign("b", c)).result()
		assert.ErrorIs(t, err, errKey)
		assert.ErrorContains(t, err, "a: bad key; b: it does not match")
	})
}

func TestRetries(t *testing.T) {
	c := blocks(50)
	bubble(t, "a follower that has run waits out any outage", func(t *testing.T) {
		n := newNode("a", c).failing(down)
		r := rigAt(t, c.Back(5)).start(n)
		r.pass(time.Hour)
		assert.ErrorIs(t, r.report().Err, errDown)
		assert.Less(t, n.count("identity"), 730)
		n.failing(nil)
		assert.Less(t, r.reaches(c), 6*time.Second)
		assert.NoError(t, r.report().Err)
	})
	bubble(t, "a block that is not ready is asked for again at once", func(t *testing.T) {
		var tries atomic.Int32
		n := newNode("a", c).failing(fetching(func(context.Context, chain.Span) error {
			if tries.Add(1) <= 2 {
				return chain.ErrNotReady
			}
			return nil
		}))
		r := rigAt(t, c.Back(1)).start(n)
		assert.Less(t, r.reaches(c), 100*time.Millisecond)
		assert.Equal(t, int32(3), tries.Load())
	})
	bubble(t, "a block that is not ready is no ill health for some seconds", func(t *testing.T) {
		n := newNode("a", c).failing(fetching(func(context.Context, chain.Span) error { return chain.ErrNotReady }))
		r := rigAt(t, c.Back(1)).start(n)
		r.pass(7 * time.Second)
		assert.NoError(t, r.report().Err)
		r.pass(2 * time.Second)
		assert.ErrorIs(t, r.report().Err, chain.ErrNotReady)
	})
	bubble(t, "Retry-After keeps every call away", func(t *testing.T) {
		var limited atomic.Bool
		n := newNode("a", c).failing(fetching(func(context.Context, chain.Span) error {
			if !limited.Swap(true) {
				return chain.Retry(errDown, time.Minute)
			}
			return nil
		}))
		r := newRig(t, c).start(n)
		r.pass(time.Second)
		calls := func() int { return n.count("identity") + n.count("status") + n.count("fetch") }
		before := calls()
		r.pass(58 * time.Second)
		assert.Equal(t, before, calls())
		assert.Less(t, r.reaches(c), 2*time.Second)
	})
	bubble(t, "a silent node is timed out and not ready, an idle one ready", func(t *testing.T) {
		n := newNode("a", c)
		r := rigAt(t, c).start(n)
		r.pass(time.Hour)
		assert.Equal(t, chain.Health{Head: 50}, r.report())
		grown := c.Grow(5)
		n.failing(silent).serve(grown)
		r.pass(11 * time.Second)
		assert.ErrorContains(t, r.report().Err, "a has answered nothing")
		r.pass(20 * time.Second)
		assert.ErrorContains(t, r.report().Err, "a: no answer within 30s")
		n.failing(nil)
		r.reaches(grown)
		assert.Equal(t, chain.Health{Head: 55}, r.report())
	})
	bubble(t, "a huge, slow reply that is cut short once is applied once", func(t *testing.T) {
		var cut atomic.Bool
		n := newNode("a", c).failing(fetching(func(ctx context.Context, s chain.Span) error {
			switch {
			case s.From > 20 || s.To < 20:
				return nil
			case !cut.Swap(true):
				return errors.Join(pause(ctx, 20*time.Second), errDown)
			}
			return pause(ctx, 100*time.Second)
		}))
		r := newRig(t, c).start(n)
		r.reaches(c)
		assert.Len(t, r.seen(), 50)
	})
}

func TestPruning(t *testing.T) {
	c := blocks(100)
	at10 := c.Back(90)
	for name, hides := range map[string]bool{"in its status": false, "when asked": true} {
		pruned := func() *node { return newNode("a", c.Prune(50)).with(func(b *behavior) { b.hidesPruning = hides }) }
		bubble(t, "told "+name+" stops with both heights", func(t *testing.T) {
			r := rigAt(t, at10).start(pruned())
			err := r.result()
			assert.EqualError(t, err, "cannot go on from block 10: a: block 11 has been pruned, "+
				"and the earliest available is 50; add an endpoint that has it")
			var cause *chain.PrunedError
			assert.ErrorAs(t, err, &cause)
			assert.Empty(t, r.seen())
		})
		bubble(t, "told "+name+" is bridged by an archive that lags", func(t *testing.T) {
			rigAt(t, at10).start(pruned(), newNode("b", c.Back(40))).reaches(c)
		})
		bubble(t, "told "+name+" waits for an archive that is down", func(t *testing.T) {
			archive := newNode("b", c).failing(down)
			r := rigAt(t, at10).start(pruned(), archive)
			r.pass(time.Hour)
			assert.ErrorContains(t, r.report().Err, "earliest available is 50")
			archive.failing(nil)
			r.reaches(c)
			assert.NoError(t, r.report().Err)
		})
	}
	bubble(t, "never lets a new follower start late", func(t *testing.T) {
		assert.ErrorContains(t, newRig(t, c).start(newNode("a", c.Prune(50))).result(), "cannot start: a: block 1 has been pruned")
	})
	bubble(t, "up to the follower's tip does no harm", func(t *testing.T) {
		rigAt(t, at10).start(newNode("a", c.Prune(11))).reaches(c)
	})
	bubble(t, "of the block where a fork begins stops with the cause", func(t *testing.T) {
		err := rigAt(t, c).start(newNode("a", c.Back(8).Grow(20).Prune(97))).result()
		assert.ErrorContains(t, err, "the chain forked at or before block 96, but block 96 has been pruned")
	})
	bubble(t, "of one block in the middle stops just before it", func(t *testing.T) {
		n := newNode("a", c).failing(fetching(func(_ context.Context, s chain.Span) error {
			if s.From == 60 {
				return &chain.PrunedError{Slot: 60}
			}
			return nil
		})).with(func(b *behavior) {
			b.edit = func(run *chain.Run[string]) {
				if first := run.Blocks[0].Slot; first < 60 {
					*run = chain.Run[string]{Blocks: run.Blocks[:min(len(run.Blocks), int(60-first), 3)]}
				}
			}
		})
		r := newRig(t, c).start(n)
		assert.ErrorContains(t, r.result(), "block 60 has been pruned")
		assert.Equal(t, uint64(59), r.Tip().Slot)
	})
}
