package steps

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
)

// State is for a finished run. It returns the state that [Run.Check] saw after
// the first n blocks of the chain, or a clean restore if it did not look there.
func (r *Run[B]) State(n int) (State, error) {
	if r.path[n].seen {
		return r.path[n].state, nil
	}
	state, err := Restore(r.ctx, r.setup.New, r.Chain[:n])
	return state, cmp.Or(err, r.spend(n+len(state)))
}

// Finish commits, closes the database, and compares its state with that of a
// clean restore of the chain.
func (r *Run[B]) Finish() error {
	if err := r.Commit(); err != nil {
		return err
	}
	if !r.checked {
		if err := r.Check(); err != nil {
			return err
		}
	}
	if err := r.discard(); err != nil {
		return err
	}
	return r.compareClean(r.tip())
}

// Audit is for a finished run. It compares every state that the run saw, on any
// branch, with a clean restore, and its metadata with that of a clean follow. If one
// differs, the run is cut back to that step.
func (r *Run[B]) Audit() error {
	for branch := range r.path[0].branches() {
		suspect := r.firstDiffering(branch, true)
		if suspect == nil && r.hasMeta {
			suspect = r.firstDiffering(branch, false)
		}
		if suspect == nil {
			continue
		}
		if err := r.compareClean(suspect); err != nil {
			r.rewind(suspect)
			return err
		}
	}
	return nil
}

// firstDiffering applies a branch, with the blocks before it, in one new database. It
// returns the first block at which the run saw something else, or at which this fails.
func (r *Run[B]) firstDiffering(branch []*node[B], restored bool) (suspect *node[B]) {
	_, _ = Play(r.ctx, Setup[B]{New: r.setup.New, Config: follower.Config{Window: 1}}, func(clean *Run[B]) error {
		for _, n := range branch {
			if !n.seen || !restored && n.metaStep == 0 {
				continue
			}
			suspect = n
			if err := clean.stage(n.chain()[len(clean.Chain):], restored); err != nil {
				return err
			}
			state, meta, err := clean.Look()
			if err != nil || !state.Equal(n.state) || !restored && !maps.Equal(meta, n.meta) {
				return err
			}
		}
		suspect = nil
		return nil
	})
	return suspect
}

func (r *Run[B]) rewind(n *node[B]) {
	r.Steps, r.Chain, r.path = r.Steps[:max(n.step, n.metaStep)], nil, nil
	for ; n != nil; n = n.parent {
		r.path = append(r.path, n)
	}
	slices.Reverse(r.path)
	for _, n := range r.path[1:] {
		r.Chain = append(r.Chain, n.block)
	}
}

func (r *Run[B]) compareClean(n *node[B]) error {
	want, err := Restore(r.ctx, r.setup.New, n.chain())
	switch {
	case err != nil:
		return &Failure{Kind: Refused, What: "a clean restore of the same blocks fails", Err: err}
	case !want.Equal(n.state):
		return &Failure{
			Kind: Diverged, Rows: Diff(want, n.state),
			What: fmt.Sprintf("the state at %s is not what a clean restore of its chain gives", Name(n.block.Point())),
		}
	case !r.hasMeta || n.meta == nil || n.empty:
		return nil
	}
	switch followed, err := replay(r.ctx, r.setup.New, n.chain(), false); {
	case err != nil:
		return &Failure{Kind: Refused, What: "following the same blocks in a new database fails", Err: err}
	case !maps.Equal(followed.tipMeta, n.meta):
		what := fmt.Sprintf("the metadata of %s is %q, and following just its chain gives %q", Name(n.block.Point()), n.meta, followed.tipMeta)
		return &Failure{Kind: Diverged, What: what}
	}
	return nil
}

// Restore returns the state that blocks give in a single pass, in memory, with
// no inverse ops. It is what any history that ends in those blocks must equal.
func Restore[B any](ctx context.Context, newBackend func() backend.Backend[B], blocks []chain.Block[B]) (State, error) {
	o, err := replay(ctx, newBackend, blocks, true)
	return o.state, err
}

// An outcome is what blocks lead to.
type outcome struct {
	state   State
	meta    []byte // of all blocks
	tipMeta map[string]string
	failed  bool
}

func (o outcome) equal(p outcome) bool { return o.failed == p.failed && o.state.Equal(p.state) }

// same is equal for two outcomes of one phase, whose metadata must agree too.
func (o outcome) same(p outcome) bool { return o.equal(p) && bytes.Equal(o.meta, p.meta) }

// stage applies blocks, and leaves them for a later commit.
func (r *Run[B]) stage(blocks []chain.Block[B], restored bool) error {
	for _, b := range blocks {
		if err := r.Take(Step[B]{Kind: Forward, Block: b, Restored: restored, Staged: true}); err != nil {
			return err
		}
	}
	return nil
}

func replay[B any](ctx context.Context, newBackend func() backend.Backend[B], blocks []chain.Block[B], restored bool) (o outcome, err error) {
	_, err = Play(ctx, Setup[B]{New: newBackend}, func(r *Run[B]) error {
		if err := r.stage(blocks, restored); err != nil {
			return err
		}
		if err := r.Commit(); err != nil {
			return err
		}
		if !restored {
			history, err := r.runner.History()
			if err != nil {
				return err
			}
			for _, e := range history {
				o.meta, o.tipMeta = fmt.Appendf(o.meta, "%q", e.Meta), e.Meta
			}
		}
		state, err := r.snapshot()
		o.state = state
		return err
	})
	o.failed = err != nil
	return o, err
}

// Remember follows blocks in a new database, and returns a function that does so
// again and fails if the rows or the metadata differ.
func Remember[B any](ctx context.Context, newBackend func() backend.Backend[B], blocks []chain.Block[B]) (again func() error) {
	want, _ := replay(ctx, newBackend, blocks, false)
	return func() error {
		got, err := replay(ctx, newBackend, blocks, false)
		if got.same(want) {
			return nil
		}
		return &Failure{Kind: Diverged, What: "the same blocks give other rows or metadata", Err: err, Rows: Diff(want.state, got.state)}
	}
}
