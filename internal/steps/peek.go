package steps

import (
	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
)

// Points returns those that the Runner would resume a source from.
func (r *Run[B]) Points() []chain.Point { return r.runner.Points() }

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
