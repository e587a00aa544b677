package chain_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/laws/sourcetest"
)

type (
	block  = chain.Block[string]
	mapper = func(context.Context, block) (string, error)
)

// opaque hides that a source is a poller.
type opaque struct{ chain.Source[string] }

var errDecode = errors.New("cannot decode")

// failingAt returns a function that keeps bodies, and asks fault about one slot.
func failingAt(slot uint64, fault func(block) error) mapper {
	return func(_ context.Context, b block) (string, error) {
		if b.Slot == slot {
			return b.Body, fault(b)
		}
		return b.Body, nil
	}
}

func TestMap(t *testing.T) {
	t.Run("over a poller", func(t *testing.T) { testMap(t, func(s chain.Source[string]) chain.Source[string] { return s }) })
	t.Run("over any source", func(t *testing.T) { testMap(t, func(s chain.Source[string]) chain.Source[string] { return opaque{s} }) })
}

func testMap(t *testing.T, wrap func(chain.Source[string]) chain.Source[string]) {
	mapped := func(n *node, fn mapper) chain.Source[string] {
		return chain.Map(wrap(source(chain.PollOptions{}, n)), fn)
	}
	bubble(t, "functions compose and run concurrently", func(t *testing.T) {
		c := blocks(2000)
		slow := mapped(newNode("a", c), func(ctx context.Context, b block) (string, error) {
			return "<" + b.Body, pause(ctx, 50*time.Millisecond)
		})
		r := newRig(t, c)
		r.Data = func(s string) string { return strings.TrimSuffix(s[1:], ">") }
		r.open(chain.Map(slow, func(_ context.Context, b block) (string, error) { return b.Body + ">", nil }))
		assert.Less(t, r.reaches(c), 2000*50*time.Millisecond/3)
		assert.True(t, strings.HasSuffix(r.seen()[0].Body, ">"))
	})
	for name, fault := range map[string]func(block) error{
		"an error": func(block) error { return errDecode },
		"a panic":  func(block) error { panic(errDecode) },
	} {
		bubble(t, name+" stops the stream just before the block that it names", func(t *testing.T) {
			c := blocks(500)
			r := newRig(t, c).open(mapped(newNode("a", c), failingAt(300, fault)))
			err := r.result()
			assert.ErrorContains(t, err, "block "+c.Back(200).Head().Point().String())
			assert.ErrorContains(t, err, errDecode.Error())
			assert.Equal(t, uint64(299), r.Tip().Slot)
		})
	}
	for name, cause := range map[string]error{
		"Retry": chain.Retry(errDown, 0), "Retry-After": chain.Retry(errDown, 7*time.Second), "ErrNotReady": chain.ErrNotReady,
	} {
		bubble(t, name+" is tried again, with pauses, until it passes", func(t *testing.T) {
			c := blocks(50)
			var tries atomic.Int32
			mended := time.Now().Add(time.Minute)
			r := newRig(t, c).open(mapped(newNode("a", c), failingAt(30, func(block) error {
				if tries.Add(1); time.Now().Before(mended) {
					return cause
				}
				return nil
			})))
			r.pass(50 * time.Second)
			assert.ErrorIs(t, r.report().Err, cause)
			r.reaches(c)
			r.pass(time.Second)
			assert.NoError(t, r.report().Err)
			assert.Less(t, tries.Load(), int32(map[bool]int{true: 11, false: 150}[name == "Retry-After"]))
		})
	}
	for name, cause := range map[string]error{"a lasting": errDecode, "a passing": chain.Retry(errDown, 0)} {
		bubble(t, name+" error on a block that is orphaned meanwhile is forgotten", func(t *testing.T) {
			c := blocks(50)
			other := c.Back(3).Grow(4)
			n := newNode("a", c)
			newRig(t, c).open(mapped(n, failingAt(50, func(b block) error {
				if b.Hash != c.Head().Hash {
					return nil
				}
				n.serve(other)
				return cause
			}))).reaches(other)
		})
	}
	bubble(t, "an error in a sparse stream is reached in few calls", func(t *testing.T) {
		c := blocks(1).GrowEmpty(20_000).Grow(30).GrowEmpty(1000)
		n := newNode("a", c)
		r := newRig(t, c)
		r.Sparse = true
		r.open(mapped(n, func(_ context.Context, b block) (string, error) {
			if b.Body != "" {
				return "", errDecode
			}
			return "", nil
		}))
		require.ErrorIs(t, r.result(), errDecode)
		assert.Less(t, n.count("fetch"), 100)
	})
	bubble(t, "the result conforms", func(t *testing.T) {
		require.NoError(t, sourcetest.Check(t.Context(), sourcetest.Subject[string]{
			Open: func(_ context.Context, model *sourcetest.Node) (chain.Source[string], error) {
				c, _ := model.Answer()
				n := newNode("a", c)
				n.failing(func(context.Context, string, chain.Span) error {
					c, err := model.Answer()
					n.serve(c)
					return err
				})
				var calls atomic.Int32
				return mapped(n, func(_ context.Context, b block) (string, error) {
					if calls.Add(1)%37 == 0 {
						return "", chain.ErrNotReady
					}
					return b.Body, nil
				}), nil
			},
			Data: func(s string) string { return s },
		}))
	})
}

// asking returns a function that gives each block the name of the node that fault accepts.
func asking(fault func(n *node, b block) error) mapper {
	return func(ctx context.Context, b block) (string, error) {
		n, ok := chain.NodeOf[*node](ctx)
		if !ok {
			return "", errors.New("no node")
		}
		return n.name, fault(n, b)
	}
}

func TestMapAsksTheNodes(t *testing.T) {
	c := blocks(100)
	open := func(r *rig, fn mapper, nodes ...*node) *rig {
		r.Data = nil
		return r.open(chain.Map(opaque{source(chain.PollOptions{}, nodes...)}, fn))
	}
	onlyArchive := func(refusal error) mapper {
		return asking(func(n *node, b block) error {
			if n.name != "archive" && b.Slot < 60 {
				return refusal
			}
			return nil
		})
	}
	for name, refusal := range map[string]error{"has pruned the answer": &chain.PrunedError{Slot: 1}, "refuses in any words": errDecode} {
		bubble(t, "the one that served the block, and another if that "+name, func(t *testing.T) {
			r := open(newRig(t, c), onlyArchive(refusal), newNode("a", c), newNode("archive", c))
			assert.Less(t, r.reaches(c), time.Second)
			assert.Equal(t, "archive", r.seen()[58].Body)
			assert.Equal(t, "a", r.seen()[99].Body)
		})
	}
	bubble(t, "a refusal waits for one that is down, however long", func(t *testing.T) {
		archive := newNode("archive", c).failing(down)
		r := newRig(t, c)
		r.until = chain.UntilHead()
		open(r, onlyArchive(errDecode), newNode("a", c), archive).pass(ages)
		assert.ErrorIs(t, r.report().Err, errDecode)
		assert.Contains(t, r.warnings(), `held back" block=1 endpoint=a`)
		archive.failing(nil)
		require.NoError(t, r.result())
		assert.Equal(t, c.Head().Point(), r.Tip())
	})
	bubble(t, "an error of the function's own waits for no node", func(t *testing.T) {
		r := open(newRig(t, c), failingAt(7, func(block) error { return errDecode }), newNode("a", c), newNode("b", c).failing(down))
		assert.ErrorIs(t, r.result(), errDecode)
	})
	bubble(t, "a refusal by all stops the stream", func(t *testing.T) {
		r := open(newRig(t, c), onlyArchive(errDecode), newNode("a", c), newNode("b", c))
		assert.ErrorIs(t, r.result(), errDecode)
	})
	bubble(t, "never one on another branch", func(t *testing.T) {
		r := open(rigAt(t, c.Back(50)), onlyArchive(errDecode), newNode("a", c), newNode("archive", c.Back(52).Grow(20)))
		assert.ErrorIs(t, r.result(), errDecode)
		assert.Empty(t, r.seen())
	})
	bubble(t, "one that hangs is not asked first again", func(t *testing.T) {
		r := open(newRig(t, c), asking(func(n *node, _ block) error {
			if n.name == "a" {
				time.Sleep(30 * time.Second)
				return chain.Retry(errDown, 0)
			}
			return nil
		}), newNode("a", c), newNode("b", c))
		assert.Less(t, r.reaches(c), 40*time.Second)
	})
}

func TestMapNeverStallsSilently(t *testing.T) {
	c := blocks(50)
	run := func(t *testing.T, fault func(block) error) *rig {
		r := newRig(t, c)
		r.until = chain.UntilHead()
		return r.open(chain.Map(source(chain.PollOptions{}, newNode("a", c)), failingAt(30, fault)))
	}
	bubble(t, "a function that does not return is reported", func(t *testing.T) {
		release := make(chan struct{})
		r := run(t, func(block) error { <-release; return nil })
		r.pass(10 * time.Second)
		assert.ErrorContains(t, r.report().Err, "has not returned")
		assert.Contains(t, r.warnings(), "block=30")
		close(release)
		require.NoError(t, r.result())
		assert.NoError(t, r.report().Err)
	})
	bubble(t, "one that ends its goroutine is an error", func(t *testing.T) {
		assert.ErrorContains(t, run(t, func(block) error { runtime.Goexit(); return nil }).result(), "Goexit")
	})
	bubble(t, "an answer that is never ready ends a run after a minute", func(t *testing.T) {
		r := run(t, func(block) error { return chain.ErrNotReady })
		r.pass(59 * time.Second)
		assert.ErrorContains(t, r.result(), "block 30 for a minute")
	})
	bubble(t, "an outage does not", func(t *testing.T) {
		run(t, func(block) error { return chain.Retry(errDown, 0) }).pass(ages)
	})
}
