package steps

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
)

// Check compares the database with the model, and its state with the one that it
// had when it was at the same block before. It also checks the indexes and the
// invariants. While blocks are staged there is nothing new to see, and it does nothing.
func (r *Run[B]) Check() error {
	if len(r.staged) > 0 {
		return nil
	}
	r.checked = true
	return r.Peek(func(v *backend.View) error {
		state := Snapshot(v, r.schema.Tables)
		if err := checkIndexes(r.schema.Tables, state, Name(r.Tip())); err != nil {
			return err
		}
		if err := r.compare(r.tip(), state); err != nil {
			return err
		}
		for _, i := range r.setup.Invariants {
			if err := r.ask(i, v); err != nil {
				return &Failure{Kind: Violated, What: fmt.Sprintf("the invariant %q does not hold at %s", i.Name, Name(r.Tip())), Err: err}
			}
		}
		return nil
	})
}

func (r *Run[B]) ask(i Invariant[B], v *backend.View) error {
	if i.CheckMeta == nil {
		return i.Check(v, slices.Clone(r.Chain))
	}
	if r.Floor == len(r.Chain) {
		return nil
	}
	return i.CheckMeta(v, maps.Clone(r.tip().meta), slices.Clone(r.Chain))
}

func (r *Run[B]) tip() *node[B] { return r.path[len(r.Chain)] }

// Peek compares the database's tip and rollback points with the model, and gives
// its state to read. Unlike [Run.Check] it keeps nothing, for a caller that has
// many long runs and knows their states itself. No block may be staged.
func (r *Run[B]) Peek(read func(*backend.View) error) error {
	if err := r.checkHistory(); err != nil {
		return err
	}
	return r.runner.View(func(v *backend.View) error {
		if v.Point() != r.Tip() {
			return broken("the database is at %s, not at %s", Name(v.Point()), Name(r.Tip()))
		}
		return read(v)
	})
}

func (r *Run[B]) compare(n *node[B], state State) error {
	if err := r.spend(len(state)); err != nil {
		return err
	}
	if !n.seen {
		if n.digest != nil && *n.digest != state.Digest() {
			want, _ := Restore(r.ctx, r.setup.New, n.chain()) // only to show which rows differ
			return n.changedSince(Diff(want, state))
		}
		defer r.kept.add(n) // last, as it may drop the parent's state
		if n.parent != nil && n.parent.state.Equal(state) {
			state = n.parent.state
		}
		n.seen, n.step, n.state = true, len(r.Steps), state
		n.tally(&r.Stats)
	}
	if n.empty && n.parent.seen && !n.parent.state.Equal(state) {
		return &Failure{
			Kind: NotSparse, Rows: Diff(n.parent.state, state),
			What: fmt.Sprintf("the empty block %s changes the state", Name(n.block.Point())),
		}
	}
	if n.state.Equal(state) {
		return nil
	}
	return n.changedSince(Diff(n.state, state))
}

func after(step int) string {
	if step == 0 {
		return "at the start"
	}
	return fmt.Sprintf("after step %d", step)
}

func (r *Run[B]) checkHistory() error {
	history, err := r.runner.History()
	// A step may copy the chain, at about a hundredth of a row's cost for each block.
	if err = cmp.Or(err, r.spend(len(history)+len(r.Chain)/100)); err != nil {
		return err
	}
	held := r.path[r.Floor+1:]
	if len(history) != len(held) {
		return broken("the database has %d rollback points, not %d", len(history), len(held))
	}
	for i, e := range history {
		switch n := held[i]; {
		case e.Point != n.block.Point():
			return broken("rollback point %d is %s, not %s", i+1, Name(e.Point), Name(n.block.Point()))
		case n.meta == nil:
			n.meta = make(map[string]string, len(e.Meta))
			maps.Copy(n.meta, e.Meta)
			r.hasMeta = r.hasMeta || len(e.Meta) > 0
			if n == r.tip() {
				n.metaStep = len(r.Steps)
			}
		case !maps.Equal(n.meta, e.Meta):
			return &Failure{Kind: Diverged, What: fmt.Sprintf("the metadata of %s is %q, and was %q", Name(e.Point), e.Meta, n.meta)}
		}
	}
	if len(held) > 0 {
		return nil
	}
	return r.checkNoInverseOps()
}

// checkNoInverseOps looks for rows that no rollback point accounts for.
func (r *Run[B]) checkNoInverseOps() error {
	snapshot, err := r.store.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	left := 0
	err = snapshot.Scan(store.Inverse, store.Range{}, func(_, _ []byte) bool {
		left++
		return true
	})
	if err == nil && left > 0 {
		return broken("the database has no rollback point, and %d rows of inverse ops", left)
	}
	return err
}

// Read returns what has been committed.
func (r *Run[B]) Read() (status follower.Status, state State, err error) {
	if status, err = follower.Inspect(r.store); err == nil {
		state, err = r.snapshot()
	}
	return status, state, cmp.Or(err, r.spend(len(state)))
}

// Meta returns the metadata of the committed tip, which has none without a rollback point.
func (r *Run[B]) Meta() (map[string]string, error) {
	history, err := r.runner.History()
	if len(history) == 0 {
		return nil, err
	}
	return history[len(history)-1].Meta, cmp.Or(err, r.spend(len(history)))
}

// Look commits, and returns the state and the tip's metadata.
func (r *Run[B]) Look() (State, map[string]string, error) {
	if err := r.Commit(); err != nil {
		return nil, nil, err
	}
	meta, err := r.Meta()
	if err != nil {
		return nil, nil, err
	}
	state, err := r.snapshot()
	return state, meta, err
}

func (r *Run[B]) snapshot() (state State, err error) {
	err = r.runner.View(func(v *backend.View) error {
		state = Snapshot(v, r.schema.Tables)
		return nil
	})
	return state, err
}

func (r *Run[B]) spend(rows int) error {
	if r.setup.Spend == nil {
		return nil
	}
	return r.setup.Spend(rows)
}
