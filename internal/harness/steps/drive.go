package steps

import (
	"slices"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
)

// This file stands in for Follow's driver. Where that writes a batch on a goroutine,
// this one holds it back for as long as the Runner allows, so that runs repeat exactly.

// A flight is a batch that the Runner has handed out, and that is not written yet.
type flight[B any] struct {
	batch  *follower.Batch
	model  Model[B] // what the database holds once it has landed
	blocks int      // how many of the run's staged Forwards it holds
}

// deliver gives the Runner an event, with any commits that it has to wait for.
func (r *Run[B]) deliver(e chain.Event[B]) error {
	for {
		done, err := r.runner.Step(e)
		if done {
			if r.flight != nil && !e.IsRollBack {
				r.Stats.Overlaps++
			}
			return err
		}
		if err := r.land(); err != nil {
			return err
		}
		r.startCommit()
	}
}

// startCommit takes the Runner's batch, and reports whether it had one ready.
func (r *Run[B]) startCommit() bool {
	b := r.runner.Ready()
	if b != nil {
		r.flight = &flight[B]{b, r.Model, len(r.staged)}
	}
	return b != nil
}

// land writes the batch in flight, if there is one.
func (r *Run[B]) land() error {
	f := r.flight
	if f == nil {
		return nil
	}
	r.flight = nil
	err := f.batch.Write()
	if err != nil && len(r.staged) > f.blocks {
		r.Stats.LostFlights++
	}
	if err == nil || r.store.landedAnyway() {
		r.durable, r.staged = f.model, slices.Delete(r.staged, 0, f.blocks)
	}
	return r.runner.Advance(err)
}

// flush starts a commit of all that is staged, once the one before has landed.
func (r *Run[B]) flush() error {
	err := r.land()
	r.runner.Flush()
	r.startCommit()
	return err
}

// Commit returns once every block so far has been committed.
func (r *Run[B]) Commit() error {
	if err := r.flush(); err != nil {
		return err
	}
	return r.land()
}
