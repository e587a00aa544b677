package sourcetest_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/project/testsize"
	"github.com/chainfollow/chainfollow/laws/sourcetest"
)

type (
	event    = chain.Event[string]
	emitter  = func(...event) error
	streamer = func(context.Context, chain.Request, emitter) error
)

// tampered is a sound source with something put between it and the follower.
type tampered struct {
	chain.Source[string]
	stream streamer
}

func (s tampered) Stream(ctx context.Context, req chain.Request, emit emitter) error {
	return s.stream(ctx, req, emit)
}

func check(t *testing.T, shape sourcetest.Shape, seed uint64, tamper func(streamer) streamer) (err error) {
	synctest.Test(t, func(t *testing.T) {
		err = sourcetest.Check(t.Context(), sourcetest.Subject[string]{
			Open: func(_ context.Context, node *sourcetest.Node) (chain.Source[string], error) {
				src := chain.Poll(chain.PollOptions{}, modelNode{node})
				return tampered{src, tamper(src.Stream)}, nil
			},
			Data: func(body string) string { return body }, Shape: shape, Seed: seed, Prunes: true,
		})
	})
	return err
}

func TestThePollerConformsOnEveryShape(t *testing.T) {
	for _, shape := range []sourcetest.Shape{{}, {First: 700}, {First: 1, Skips: true}} {
		for seed := range testsize.Pick[uint64](5, 200) {
			require.NoError(t, check(t, shape, seed, func(s streamer) streamer { return s }), "%+v, seed %d", shape, seed)
		}
	}
}

// editing changes each batch of events.
func editing(edit func([]event) []event) func(streamer) streamer {
	return func(inner streamer) streamer {
		return func(ctx context.Context, req chain.Request, emit emitter) error {
			return inner(ctx, req, func(events ...event) error { return emit(edit(events)...) })
		}
	}
}

func editingEach(edit func(*event)) func(streamer) streamer {
	return editing(func(events []event) []event {
		for i := range events {
			edit(&events[i])
		}
		return events
	})
}

// dropping leaves out events, and mends the parents so that the rest look linked.
func dropping(drop func(chain.Request, event) bool) func(streamer) streamer {
	return func(inner streamer) streamer {
		return func(ctx context.Context, req chain.Request, emit emitter) error {
			tip := req.Points[0].Hash
			return inner(ctx, req, func(events ...event) error {
				events = slices.DeleteFunc(events, func(e event) bool { return drop(req, e) })
				for i := range events {
					events[i].Parent, tip = tip, events[i].Hash
				}
				return emit(events...)
			})
		}
	}
}

func requesting(edit func(*chain.Request)) func(streamer) streamer {
	return func(inner streamer) streamer {
		return func(ctx context.Context, req chain.Request, emit emitter) error {
			edit(&req)
			return inner(ctx, req, emit)
		}
	}
}

func returning(edit func(error) error) func(streamer) streamer {
	return func(inner streamer) streamer {
		return func(ctx context.Context, req chain.Request, emit emitter) error { return edit(inner(ctx, req, emit)) }
	}
}

func TestBrokenSourcesFail(t *testing.T) {
	for want, tamper := range map[string]func(streamer) streamer{
		"ever followed it":  editingEach(func(e *event) { e.Ahead++ }),
		"its body holds":    editingEach(func(e *event) { e.Body = "" }),
		"is not the tip":    editingEach(func(e *event) { e.Parent = "" }),
		"never had a block": editingEach(func(e *event) { e.Slot++ }),
		"does not hold that point": editingEach(func(e *event) {
			if e.IsRollBack {
				*e = chain.RollBack[string](chain.Point{})
			}
		}),
		"does not descend from the tip": dropping(func(_ chain.Request, e event) bool { return e.IsRollBack }),
		"stream that is not sparse":     dropping(func(_ chain.Request, e event) bool { return e.Slot == 5 }),
		"but holds data":                dropping(func(r chain.Request, e event) bool { return r.Sparse && e.Slot < 15 }),
		"the window does not follow this one": dropping(func(r chain.Request, e event) bool {
			return r.Sparse && !e.IsRollBack && e.Body == ""
		}),
		"the follower is at":         editing(func([]event) []event { return nil }),
		"did not end within":         requesting(func(r *chain.Request) { r.Until = chain.Until{} }),
		"the stream returned nil at": requesting(func(r *chain.Request) { r.Until = chain.UntilHead() }),
		"another chain":              requesting(func(r *chain.Request) { r.Chain = chain.Identity{} }),
		"not a *chain.DeepForkError": returning(func(err error) error {
			if _, ok := errors.AsType[*chain.DeepForkError](err); ok {
				return errors.New("lost")
			}
			return err
		}),
		"not its context's error": returning(func(error) error { return nil }),
		"a pruned node":           returning(func(error) error { return nil }),
		"not the error from emit": returning(func(error) error { return context.Canceled }),
	} {
		t.Run(want, func(t *testing.T) {
			assert.ErrorContains(t, check(t, sourcetest.Shape{}, 0, tamper), want)
		})
	}
}

func TestASubjectNeedsOpenAndData(t *testing.T) {
	assert.ErrorContains(t, sourcetest.Check(t.Context(), sourcetest.Subject[string]{}), "needs Open and Data")
}
