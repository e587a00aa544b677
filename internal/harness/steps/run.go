package steps

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/rollback"
)

// A Setup is what a run needs besides its steps.
type Setup[B any] struct {
	// New returns the backend, each time that a database is opened. It may return
	// the same value: no two databases are ever in use at once.
	New func() backend.Backend[B]
	follower.Config
	Place      Place
	Invariants []Invariant[B]
	// Spend, if set, is told how many rows each check reads, and may refuse.
	Spend func(rows int) error
}

// An Invariant is a check of the user's own, on a state and its blocks.
type Invariant[B any] struct {
	Name  string
	Check func(v *backend.View, canonical []chain.Block[B]) error
	// CheckMeta, if set, takes the place of Check, and is also given the tip's metadata.
	// It is not called at a tip that has no rollback point.
	CheckMeta func(v *backend.View, meta map[string]string, canonical []chain.Block[B]) error
}

// A Run is a follower that takes steps. After an error it can only be closed.
type Run[B any] struct {
	// Model is what the follower holds, staged blocks included.
	Model[B]
	// Steps are those so far, without the faults that had no write to strike.
	Steps []Step[B]
	Stats Stats
	// Backend is the one that was opened last.
	Backend backend.Backend[B]

	ctx    context.Context
	setup  Setup[B]
	db     database
	store  *faultyStore
	runner *follower.Runner[B]
	schema backend.Schema

	durable Model[B]  // what has been committed
	staged  []Step[B] // the Forwards since
	flight  *flight[B]
	path    []*node[B] // from the origin to the tip
	checked bool       // since the last step
	hasMeta bool       // whether any block so far has set metadata
	kept    keptStates[B]
}

// Play gives play a run on a new database, which is gone when Play returns. A
// panic or a runtime.Goexit in the user's code becomes a [*Failure].
func Play[B any](ctx context.Context, s Setup[B], play func(*Run[B]) error) (*Run[B], error) {
	s.Window = cmp.Or(s.Window, follower.DefaultWindow)
	r := &Run[B]{Model: Model[B]{Window: s.Window}, ctx: ctx, setup: s, path: []*node[B]{{}}}
	r.committed()
	err := Guard(func() error {
		if err := r.create(); err != nil {
			return err
		}
		return play(r)
	})
	return r, cmp.Or(err, r.discard())
}

// Verify takes the steps on a new database, with every check, and finishes.
func Verify[B any](ctx context.Context, s Setup[B], steps []Step[B]) (*Run[B], error) {
	return Play(ctx, s, func(r *Run[B]) error {
		if err := r.Check(); err != nil {
			return err
		}
		if err := r.Do(steps...); err != nil {
			return err
		}
		return r.Finish()
	})
}

func (r *Run[B]) create() error {
	db, err := r.setup.Place.create(r.ctx)
	if err != nil {
		return err
	}
	r.db = db
	return r.reopen(nil)
}

func (r *Run[B]) close() error {
	s := r.store
	if r.store = nil; s == nil {
		return nil
	}
	return s.Close()
}

func (r *Run[B]) discard() error {
	err, db := r.close(), r.db
	if r.db = (database{}); db.discard != nil {
		err = errors.Join(err, db.discard())
	}
	return err
}

// reopen calls inspect, if that is not nil, before the new Runner can mend anything.
func (r *Run[B]) reopen(inspect func() error) error {
	if err := r.close(); err != nil {
		return err
	}
	r.flight = nil
	s, err := r.db.open()
	if err != nil {
		return err
	}
	if r.store = (&faultyStore{Store: s}); inspect != nil {
		if err := inspect(); err != nil {
			return err
		}
	}
	b := r.setup.New()
	r.Backend, r.schema = b, b.Schema()
	r.runner, err = follower.Open(r.ctx, r.store, b, follower.Config{Window: r.Window, Memory: r.setup.Memory})
	return refused(err)
}

// Do takes steps, and after each makes every check that needs no other database.
func (r *Run[B]) Do(steps ...Step[B]) error {
	for _, s := range steps {
		if err := r.Take(s); err != nil {
			return err
		}
		if err := r.Check(); err != nil {
			return err
		}
	}
	return nil
}

// Take takes a step without [Run.Check], whose cost grows with the state.
func (r *Run[B]) Take(s Step[B]) error {
	if err := r.ctx.Err(); err != nil {
		return err
	}
	Beat(r.ctx, s.Slot)
	r.Steps = append(r.Steps, s)
	defer func() { r.checked = false }()
	r.Stats.count(s.Kind, s.Refused)
	switch s.Kind {
	case Restart:
		return r.restart(s)
	case Crash:
		return r.crash(s.CatchUp)
	case NewDatabase:
		r.advance(s)
		r.committed()
		if err := r.discard(); err != nil {
			return err
		}
		return r.create()
	}
	if s.Fail.Write == 0 {
		return r.apply(s)
	}
	return r.fail(s)
}

// advance has the model take a step.
func (r *Run[B]) advance(s Step[B]) {
	if s.Kind == Forward {
		r.path, r.staged = append(r.path, r.path[len(r.path)-1].child(s)), append(r.staged, s)
	}
	r.Model.Do(s)
	r.Stats.LongestChain = max(r.Stats.LongestChain, len(r.Chain))
	r.path = r.path[:len(r.Chain)+1]
}

func (r *Run[B]) committed() { r.durable, r.staged = r.Model, r.staged[:0] }

// Schema returns the backend's.
func (r *Run[B]) Schema() backend.Schema { return r.schema }

// Points returns those that the Runner would resume a source from.
func (r *Run[B]) Points() []chain.Point { return r.runner.Points() }

// Writes returns how many writes there have been since the database was opened.
func (r *Run[B]) Writes() int {
	n, _ := r.store.count()
	return n
}

// apply takes a Forward, RollBack or Reset.
func (r *Run[B]) apply(s Step[B]) error {
	switch s.Kind {
	case Forward:
		return r.forward(s)
	case RollBack:
		return r.rollBack(s)
	}
	if err := r.land(); err != nil {
		return err
	}
	r.advance(s)
	r.committed()
	return refused(r.runner.Armageddon(r.ctx))
}

func (r *Run[B]) forward(s Step[B]) error {
	e := chain.Forward(s.Block, r.Tip().Hash, s.Ahead)
	if s.Restored {
		e.Ahead = cmp.Or(s.Ahead, math.MaxUint64)
	}
	err, floor := r.deliver(e), r.Floor
	r.advance(s) // also after an error: the report, or the catch-up, needs the block
	if err != nil {
		return refused(err)
	}
	if r.Floor > floor && !s.Restored {
		r.Stats.Prunes++
	}
	switch unasked := r.startCommit(); { // as when the Runner's memory is full
	case s.Staged && (s.Background || !unasked):
		return nil
	case s.Background:
		return r.flush()
	default:
		return r.Commit()
	}
}

var refusals = map[Refusal]error{TooDeep: rollback.ErrTooDeep, NotHeld: rollback.ErrNotHeld}

func (r *Run[B]) rollBack(s Step[B]) error {
	switch err := cmp.Or(r.deliver(chain.RollBack[B](s.Point())), r.Commit()); {
	case s.Refused == "" && err != nil:
		return refused(err)
	case s.Refused != "" && err == nil:
		return &Failure{Kind: Unexpected, What: "the rollback was not refused"}
	case !errors.Is(err, refusals[s.Refused]):
		return &Failure{Kind: Unexpected, What: "the rollback was refused for another reason", Err: err}
	}
	height := len(r.Chain)
	r.advance(s)
	r.Stats.DeepestRollback = max(r.Stats.DeepestRollback, height-len(r.Chain))
	if height-len(r.Chain) == r.Window {
		r.Stats.FullRollbacks++
	}
	r.committed()
	return nil
}

func (r *Run[B]) restart(s Step[B]) error {
	if err := r.Commit(); err != nil {
		return err
	}
	r.advance(s)
	r.committed()
	return r.reopen(nil)
}
