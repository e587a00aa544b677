package chain_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
)

// failingBlock makes a node fail at one block, and serve those before it.
func failingBlock(slot uint64, err error) func(*behavior) {
	return func(b *behavior) {
		b.fault = fetching(func(_ context.Context, s chain.Span) error {
			if s.From == slot {
				return err
			}
			return nil
		})
		b.edit = func(run *chain.Run[string]) {
			if first := run.Blocks[0].Slot; first < slot && slot <= run.Through {
				*run = chain.Run[string]{Blocks: run.Blocks[:slot-first]}
			}
		}
	}
}

func TestABlockThatStaysUnusable(t *testing.T) {
	c := blocks(30)
	for name, test := range map[string]struct {
		fault func(*behavior)
		cause string
	}{
		"is never ready":  {failingBlock(8, fmt.Errorf("%w: its logs name another hash", chain.ErrNotReady)), "its logs name another hash"},
		"is refused":      {failingBlock(8, errors.New("unheard-of words")), "unheard-of words"},
		"names no parent": {func(b *behavior) { b.orphanAt = 8 }, "parent"},
	} {
		bad := func(name string) *node { return newNode(name, c).with(test.fault) }
		bubble(t, "because it "+name+" is reported within ten seconds", func(t *testing.T) {
			r := rigAt(t, c.Back(23)).start(bad("a"), newNode("behind", c.Back(25)))
			r.pass(10 * time.Second)
			assert.ErrorContains(t, r.report().Err, test.cause)
			assert.Regexp(t, `held back" block=8 endpoint=a cause=.*`+test.cause, r.warnings())
			r.pass(ages)
			assert.Empty(t, r.seen())
		})
		bubble(t, "because it "+name+" ends a run after a minute", func(t *testing.T) {
			r := rigAt(t, c.Back(23))
			r.until = chain.UntilHead()
			r.start(bad("a"), bad("b"), newNode("behind", c.Back(25))).pass(59 * time.Second)
			began := time.Now()
			err := r.result()
			assert.Less(t, time.Since(began), 10*time.Second)
			assert.ErrorContains(t, err, "block 8 for a minute")
			assert.ErrorContains(t, err, test.cause)
		})
		bubble(t, "because it "+name+" waits for an endpoint that is untried", func(t *testing.T) {
			untried := newNode("b", c).failing(down)
			r := rigAt(t, c.Back(23))
			r.until = chain.UntilHead()
			r.start(bad("a"), untried).pass(ages)
			untried.failing(nil)
			require.NoError(t, r.result())
			assert.Equal(t, c.Head().Point(), r.Tip())
		})
		bubble(t, "because it "+name+" comes from an endpoint that has always been behind", func(t *testing.T) {
			assert.Less(t, rigAt(t, c.Back(23)).start(bad("a"), newNode("b", c.Back(20))).reaches(c), 5*time.Second)
		})
	}
	for name, fault := range map[string]func(*behavior){
		"an outage":           func(b *behavior) { b.fault = down },
		"a rate limit":        failingBlock(8, chain.Retry(chain.ErrBusy, 0)),
		"a request for pause": failingBlock(8, chain.Retry(errDown, time.Second)),
	} {
		bubble(t, name+" ends no run", func(t *testing.T) {
			r := rigAt(t, c.Back(23))
			r.until = chain.UntilHead()
			r.start(newNode("a", c).with(fault)).pass(ages)
			assert.Error(t, r.report().Err)
		})
	}
	bubble(t, "a block with no parent is no fork, even if the node has pruned the one before", func(t *testing.T) {
		r := rigAt(t, c.Back(23)).start(newNode("a", c.Prune(8)).with(func(b *behavior) { b.orphanAt = 8 }))
		r.pass(ages)
		assert.Empty(t, r.seen())
	})
	bubble(t, "the minute does not include an outage before it", func(t *testing.T) {
		n := newNode("a", c).failing(down)
		r := rigAt(t, c.Back(23))
		r.until = chain.UntilHead()
		r.start(n).pass(ages)
		n.with(failingBlock(8, errDecode))
		r.pass(50 * time.Second)
		n.failing(nil)
		require.NoError(t, r.result())
	})
	bubble(t, "a fetch that hangs beside polls that work is reported", func(t *testing.T) {
		r := rigAt(t, c.Back(23)).start(newNode("a", c).failing(fetching(func(ctx context.Context, s chain.Span) error { return silent(ctx, "", s) })))
		r.pass(10 * time.Second)
		assert.ErrorContains(t, r.report().Err, "a has not sent block 8")
	})
	bubble(t, "a slow follower is no stall", func(t *testing.T) {
		r := newRig(t, c)
		r.until, r.during = chain.UntilHead(), func([]chain.Event[string]) { time.Sleep(2 * time.Minute) }
		require.NoError(t, r.start(newNode("a", c)).result())
		assert.Empty(t, r.warnings())
	})
}
