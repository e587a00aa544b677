package steps

import (
	"errors"
	"slices"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/follower"
)

// crash reopens the database, which must hold what was committed and no more.
func (r *Run[B]) crash(catchUp bool) error {
	if r.flight != nil {
		r.Stats.LostFlights++
	}
	lost := slices.Clone(r.staged)
	r.Model, r.staged = r.durable, nil
	r.Chain, r.path = slices.Clip(r.Chain), r.path[:len(r.Chain)+1]
	if err := r.reopen(nil); err != nil || !catchUp || len(lost) == 0 {
		return err
	}
	err := r.Check()
	for i := 0; i < len(lost) && err == nil; i++ {
		err = r.forward(lost[i])
	}
	return err
}

// fail takes a step with a fault, and recovers as a follower would.
func (r *Run[B]) fail(s Step[B]) error {
	if s.Kind != Forward { // so that the fault strikes the step's own writes
		if err := r.Commit(); err != nil {
			return err
		}
	}
	before, path := r.Model, slices.Clone(r.path)
	r.store.arm(s.Fail)
	err := r.apply(s)
	if _, struck := r.store.count(); !struck {
		r.store.arm(Fault{})
		if err == nil {
			r.Steps[len(r.Steps)-1].Fail = Fault{}
		}
		return err
	}
	if !errors.Is(err, errInjected) {
		return &Failure{Kind: Broken, What: "a write failed, and the Runner did not say so", Err: err}
	}
	r.Stats.FailedCommits++
	if s.Kind == Forward {
		return r.crash(true)
	}
	r.Model, r.path = before, path
	if err := r.reopen(func() error { return r.locate(s) }); err != nil {
		return err
	}
	r.committed()
	if err := r.Check(); err != nil || s.Kind == Reset && len(r.Chain) == 0 {
		return err
	}
	return r.apply(s)
}

// locate moves the model to where a failed RollBack or Reset left the database,
// if that is a place where it may be.
func (r *Run[B]) locate(s Step[B]) error {
	if s.Kind == Reset {
		if s.Fail == (Fault{Write: 1}) {
			return nil
		}
		r.advance(s)
		return r.checkWiping()
	}
	status, err := follower.Inspect(r.store)
	if err != nil {
		return err
	}
	// Each commit that landed took back at least one block.
	landed := s.Fail.Write - 1
	if s.Fail.Landed {
		landed++
	}
	n := r.Height(status.Tip)
	if undone := len(r.Chain) - n; n < r.Height(s.Point()) || undone < landed || landed == 0 && undone > 0 {
		return broken("after %d commits of the rollback, the database opens at %s", landed, Name(status.Tip))
	}
	s.Slot, s.Hash = status.Tip.Slot, status.Tip.Hash
	r.advance(s)
	return nil
}

// checkWiping checks that no reader is shown a half-wiped or half-seeded state.
func (r *Run[B]) checkWiping() error {
	reader, err := follower.NewReader(r.store, r.setup.New())
	if err != nil {
		return err
	}
	err = reader.View(func(v *backend.View) error {
		if !v.Point().IsOrigin() {
			return broken("in the middle of a reset, a view shows the state at %s", Name(v.Point()))
		}
		return r.compare(r.path[0], Snapshot(v, r.schema.Tables))
	})
	if errors.Is(err, follower.ErrUnfinished) || errors.Is(err, follower.ErrEmpty) {
		return nil
	}
	return err
}
