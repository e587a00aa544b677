package lifecycle

import (
	"cmp"
	"context"
	"slices"
)

// A step does something to the validators, and tries to make at least one block.
type step = func(context.Context) error

// pick takes a random step.
func (r *run) pick(ctx context.Context) error {
	if !r.hasQuorum() && r.random.IntN(3) > 0 {
		return r.signAll(ctx)
	}
	// Half of the steps go to a few validators, so that changes pile up on them.
	i := r.random.IntN(len(r.validators))
	if r.random.IntN(2) == 0 {
		i %= minValidators
	}
	switch n := r.random.IntN(12); {
	case n < 8:
		return r.change(ctx, i, Kind(n)%kinds)
	case n < 9:
		return r.change(ctx, i, Jail, Leave)
	case n < 10:
		return r.crossTheBoundary(ctx)
	default:
		if err := r.setSigning(ctx, i, !r.validators[i].signing); err != nil {
			return err
		}
		return r.block(ctx)
	}
}

// change makes each of the changes twice. The seed picks which of these
// transactions share a block.
func (r *run) change(ctx context.Context, i int, kinds ...Kind) error {
	if r.isLast(i) {
		return r.block(ctx)
	}
	var waiting []change
	for n := range 2 * len(kinds) {
		waiting = append(waiting, change{kinds[n/2], i})
		if n < 2*len(kinds)-1 && r.random.IntN(2) == 0 {
			continue
		}
		r.logf("a block with %v", waiting)
		if err := r.block(ctx, waiting...); err != nil {
			return err
		}
		waiting = nil
	}
	return nil
}

func (r *run) setSigning(ctx context.Context, i int, signing bool) error {
	v := &r.validators[i]
	if v.signing == signing {
		return nil
	}
	r.logf("validator %d: signing %t", i, signing)
	v.signing = signing
	return r.net.SetSigning(ctx, v.key.PubKey().Address().String(), signing)
}

func (r *run) signAll(ctx context.Context) error {
	for i := range r.validators {
		if err := r.setSigning(ctx, i, true); err != nil {
			return err
		}
	}
	return r.block(ctx)
}

// crossTheBoundary takes validators down, the weakest first, until the chain
// stalls. It then brings the last of them up, which is just enough, and then the rest.
func (r *run) crossTheBoundary(ctx context.Context) error {
	order := r.random.Perm(len(r.validators))
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(r.current[a], r.current[b]) })
	var last int
	for _, last = range order {
		if err := r.setSigning(ctx, last, false); err != nil {
			return err
		}
		if !r.hasQuorum() {
			break
		}
	}
	if err := r.block(ctx); err != nil {
		return err
	}
	if err := r.setSigning(ctx, last, true); err != nil {
		return err
	}
	if err := r.block(ctx); err != nil {
		return err
	}
	return r.signAll(ctx)
}

// restore brings back the first set, in one block.
func (r *run) restore(ctx context.Context, first []int64) error {
	if err := r.signAll(ctx); err != nil {
		return err
	}
	var changes []change
	for i, v := range r.validators {
		switch wanted := first[i] > 0; {
		case v.member && !wanted:
			changes = append(changes, change{Leave, i})
		case !v.member && wanted:
			changes = append(changes, change{Join, i})
		case v.jailed:
			changes = append(changes, change{Unjail, i})
		}
	}
	r.logf("restore the first set with %v", changes)
	// The set that a block asks for signs the second block after it.
	for _, changes := range [][]change{changes, nil, nil} {
		if err := r.block(ctx, changes...); err != nil {
			return err
		}
	}
	if last := r.history[len(r.history)-1]; last != r.history[0] {
		return r.fail(Updates, "the last set of validators is not the first: %v", r.current)
	}
	return nil
}
