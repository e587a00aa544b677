package follower

import (
	"crypto/rand"
	"slices"
	"sync"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/store"
)

// A Tracker remembers which rows the commits of one [Follow] have changed, so that a copy
// of the state can catch up over restored blocks, which leave no trace in the window. It
// holds up to [MaxTrackedBytes] of keys, and then forgets the oldest. Its zero value is ready.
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

// between is [Diff.Since] for the state of an instance at tip. The database has been at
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
	cur, err := readCursor(w)
	if err != nil {
		return err
	}
	instance, err := w.Get(store.State, instanceKey)
	if err == nil && instance == nil {
		instance = []byte(rand.Text())
		err = store.CommitAs(w, store.Batch{store.State: {{Key: instanceKey, Value: instance}}}, label(cur.span.Tip))
	}
	if err != nil {
		return err
	}
	steps, err := s.steps(w, cur.span, cur.span.Base, recentKeys)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.instance, t.steps, t.tip, t.bytes = string(instance), steps, cur.span.Tip, 0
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
	for t.bytes > MaxTrackedBytes {
		t.dropOldest()
	}
}
