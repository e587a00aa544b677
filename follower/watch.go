package follower

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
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
		err := r.atState(func(from store.Reader, h head) (err error) {
			if len(points) == 0 && !w.started {
				w.trail = chain.NewTrail([]chain.Point{h.span.Tip})
			}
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

// A Tracker remembers which rows the commits of one [Follow] have changed, so that a copy
// of the state can catch up over restored blocks, which leave no trace in the window. It
// holds up to [MaxKeys] bytes of keys, and then forgets the oldest. Its zero value is ready.
type Tracker struct {
	mu       sync.Mutex
	instance string      // the database's, or empty while the follower is not its writer
	steps    []Step      // oldest first, each from where the one before has led
	tip      chain.Point // where the last has led
	bytes    int         // the size of the steps
}

// Writing reports whether the follower is the database's writer, or was when it returned.
func (t *Tracker) Writing() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.instance != ""
}

// Forget drops the steps that have led to p, once no copy has to catch up over them.
func (t *Tracker) Forget(p chain.Point) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for range t.visit(p) {
		t.dropOldest()
	}
}

// visit returns how many steps came before the database was first at p, or else -1.
func (t *Tracker) visit(p chain.Point) int {
	i := slices.IndexFunc(t.steps, func(s Step) bool { return s.From == p })
	if i < 0 && p == t.tip {
		return len(t.steps)
	}
	return i
}

func (t *Tracker) dropOldest() {
	t.bytes -= t.steps[0].size()
	t.steps[0], t.steps = Step{}, t.steps[1:]
}

// between is [Changes.Since] for the state of an instance at tip. The database has been at
// both points, in either order, so the steps from the earlier one name all that differs.
func (t *Tracker) between(instance string, points []chain.Point, tip chain.Point) (index int, steps []Step) {
	t.mu.Lock()
	defer t.mu.Unlock()
	atTip := t.visit(tip)
	if instance != t.instance || atTip < 0 {
		return -1, nil
	}
	for index, p := range points {
		if atPoint := t.visit(p); atPoint >= 0 {
			return index, slices.Clone(t.steps[min(atPoint, atTip):])
		}
	}
	return -1, nil
}

// begin starts to track the commits of w, which has none in flight. The newest blocks of
// the window come first: the first restored block will clear them, and a copy that was
// killed is often a few blocks behind. Like end and record, it does nothing if t is nil.
func (t *Tracker) begin(w store.Writer, s *schema) error {
	if t == nil {
		return nil
	}
	h, err := readHead(w)
	if err != nil {
		return err
	}
	instance, err := w.Get(store.State, instanceKey)
	if err == nil && instance == nil {
		instance = []byte(rand.Text())
		err = store.CommitAs(w, store.Batch{store.State: {{Key: instanceKey, Value: instance}}}, label(h.span.Tip))
	}
	if err != nil {
		return err
	}
	steps, err := s.steps(w, h.span, h.span.Base, recentKeys)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.instance, t.steps, t.tip, t.bytes = string(instance), steps, h.span.Tip, 0
	for _, step := range steps {
		t.bytes += step.size()
	}
	return nil
}

// end is for a follower that has lost the database, or is about to wipe it.
func (t *Tracker) end() {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.instance, t.steps, t.bytes = "", nil, 0
}

// record comes before the batch is written, as a snapshot may show it before Write returns.
func (t *Tracker) record(b *Batch) {
	if t == nil || !t.Writing() {
		return
	}
	keys := keysOf(b.rows)
	t.mu.Lock()
	defer t.mu.Unlock()
	step := Step{From: t.tip, Keys: keys}
	t.steps, t.tip, t.bytes = append(t.steps, step), b.Tip, t.bytes+step.size()
	for t.bytes > MaxKeys {
		t.dropOldest()
	}
}
