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
// returns [rollback.ErrTooDeep]. It waits for a database that has no state yet.
func (r *Reader) Watch(ctx context.Context, points []chain.Point, emit func(Change) error) error {
	w := watcher{points: slices.Clone(points)}
	slices.Reverse(w.points)
	poll := time.NewTicker(watchPoll)
	defer poll.Stop()
	for {
		commit := r.nextCommit()
		var changes []Change
		err := r.atState(func(from store.Reader, h head) (err error) {
			changes, err = w.catchUp(from, h.span)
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
	points  []chain.Point // the caller's chain, oldest first
	started bool
}

// catchUp returns the changes that lead from the watcher's tip to the span's.
func (w *watcher) catchUp(from store.Reader, span rollback.Span) ([]Change, error) {
	if len(w.points) == 0 {
		w.points = []chain.Point{span.Tip}
	}
	tip := w.points[len(w.points)-1]
	if w.started && tip == span.Tip {
		return nil, nil
	}
	var later []rollback.Entry
	var earlier []chain.Point // from the meeting point down, newest first
	err := span.Walk(from, func(e rollback.Entry) bool {
		if earlier == nil && !w.meets(e.Point) {
			later = append(later, e)
			return true
		}
		earlier = append(earlier, e.Point)
		return !w.started
	})
	if err != nil {
		return nil, err
	}
	if earlier == nil && !w.meets(span.Base) {
		return nil, fmt.Errorf("resume from %s: %w", tip, span.TooDeep())
	}
	var changes []Change
	parent := w.points[len(w.points)-1]
	if parent != tip || !w.started {
		changes = append(changes, chain.RollBack[map[string]string](parent))
	}
	if !w.started { // a later fork may go below the points that the caller gave
		slices.Reverse(earlier)
		w.points, w.started = slices.Insert(earlier, 0, span.Base), true
	}
	for _, e := range slices.Backward(later) {
		block := chain.Block[map[string]string]{Slot: e.Point.Slot, Hash: e.Point.Hash, Body: e.Meta}
		changes, w.points, parent = append(changes, chain.Forward(block, parent.Hash, 0)), append(w.points, e.Point), e.Point
	}
	w.points = w.points[max(0, len(w.points)-int(span.Count)-1):]
	return changes, nil
}

// meets drops the watcher's points that are not below p, unless p is one of
// them, and reports whether it is. It is asked for points in falling order. The
// origin is below every chain, so it is met even if the caller did not name it.
func (w *watcher) meets(p chain.Point) bool {
	for n := len(w.points); n > 0; n-- {
		own := w.points[n-1]
		if own == p || own.IsOrigin() || own.Slot < p.Slot {
			w.points = w.points[:n]
			return own == p
		}
	}
	if w.points = w.points[:0]; p.IsOrigin() {
		w.points = append(w.points, p)
	}
	return p.IsOrigin()
}
