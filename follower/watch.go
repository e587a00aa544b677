package follower

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/rollback"
	"github.com/chainfollow/chainfollow/store"
)

// watchPoll is how often a watcher looks for commits that it was not told of.
const watchPoll = 250 * time.Millisecond

// A Change is a committed Forward or RollBack. The body of a Forward is the
// block's metadata.
type Change = chain.Event[map[string]string]

// Notify wakes the watchers after a commit. A Runner calls it on its own
// Reader; call it from [Options.OnCommit] for one beside [Follow]. Without it a
// watcher sees a commit within a quarter of a second.
func (r *Reader) Notify() {
	if next := r.commit.Swap(nil); next != nil {
		close(*next)
	}
}

// nextCommit returns a channel that the next Notify closes.
func (r *Reader) nextCommit() <-chan struct{} {
	for {
		if next := r.commit.Load(); next != nil {
			return *next
		}
		next := make(chan struct{})
		r.commit.CompareAndSwap(nil, &next)
	}
}

// Watch calls emit with committed changes, for side effects that must be taken
// back, until ctx ends or emit fails. The caller gives its recent points, newest
// first. The first change is a RollBack to the newest of them that still holds,
// or to the tip if it gives none; each later one is linked to the one before.
//
// Changes are read from the rollback points, so a slow emit never slows the
// follower, and may miss a branch that came and went. Once neither the origin nor
// any of the caller's points is in the window, which restoring empties, Watch
// returns [rollback.ErrTooDeep], unless one commit has moved the whole window past a
// watcher that was up to date. It waits for a database that has no state yet.
func (r *Reader) Watch(ctx context.Context, points []chain.Point, emit func(Change) error) error {
	w := watcher{trail: chain.NewTrail(points)}
	poll := time.NewTicker(watchPoll)
	defer poll.Stop()
	for {
		commit := r.nextCommit()
		var changes []Change
		err := r.atState(func(from store.Reader, cur cursor) (err error) {
			if len(points) == 0 && !w.started {
				w.trail = chain.NewTrail([]chain.Point{cur.span.Tip})
			}
			changes, err = w.catchUp(from, cur.span)
			return err
		})
		if errors.Is(err, ErrEmpty) || errors.Is(err, ErrUnfinished) {
			err = nil
		}
		for i := 0; i < len(changes) && err == nil && ctx.Err() == nil; i++ {
			err = emit(changes[i])
		}
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-commit:
		case <-poll.C:
		}
	}
}

type watcher struct {
	trail   chain.Trail // the caller's chain
	started bool        // the first RollBack has been emitted
}

// catchUp returns the changes that lead from the watcher's tip to the span's.
func (w *watcher) catchUp(from store.Reader, span rollback.Span) ([]Change, error) {
	tip := w.trail.Tip()
	if w.started && tip == span.Tip {
		return nil, nil
	}
	shared, later, err := w.meet(from, span)
	if err != nil {
		return nil, err
	}
	if !w.holds(shared) {
		return nil, fmt.Errorf("resume from %s: %w", tip, span.TooDeep())
	}
	var changes []Change
	if shared != tip || !w.started {
		changes = append(changes, chain.RollBack[map[string]string](shared))
	}
	for _, e := range slices.Backward(later) {
		block := chain.Block[map[string]string]{Slot: e.Point.Slot, Hash: e.Point.Hash, Body: e.Meta}
		changes, shared = append(changes, chain.Forward(block, shared.Hash, 0)), e.Point
	}
	for _, c := range changes {
		if !w.started || !chain.Track(&w.trail, c, int(span.Count)) {
			// Start from the whole window: a later fork may go below the caller's points.
			points, err := span.Points(from)
			w.trail, w.started = chain.NewTrail(points), true
			return changes, err
		}
	}
	return changes, nil
}

// meet returns the newest point that is on the caller's chain, or else the oldest that
// is known, and the entries after it, newest first.
func (w *watcher) meet(from store.Reader, span rollback.Span) (chain.Point, []rollback.Entry, error) {
	p, later, err := span.Until(from, w.holds)
	if err != nil || w.holds(p) || !w.started {
		return p, later, err
	}
	burst, err := from.Get(store.State, burstKey)
	if err != nil {
		return p, nil, err
	}
	p, pruned, err := rollback.Burst(burst).UpTo(p)
	return p, append(later, pruned...), err
}

// holds reports whether p is on the caller's chain, as the origin is on every chain.
func (w *watcher) holds(p chain.Point) bool {
	_, ok := w.trail.Find(p)
	return ok || p.IsOrigin()
}
