package follower

import (
	"fmt"
	"time"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/core/state"
	"github.com/chainfollow/chainfollow/store"
)

// A Commit describes a commit that is on disk.
type Commit struct {
	Tip   chain.Point
	Phase backend.Phase
	// Blocks is how many blocks the commit added.
	Blocks int
	// RolledBack is the depth of the rollback that the commit completed, if any.
	RolledBack int
	Took       time.Duration
}

// A committer has at most one commit under way, beside which the next blocks run.
type committer struct {
	writer  store.Writer
	landed  func(Commit, error) // called before the commit counts as over
	changed bool                // there is something to commit
	next    Commit
	flight  *flight
	failed  error
}

// A flight is one commit. Its err may be read once done is closed.
type flight struct {
	done chan struct{}
	err  error
}

// wait returns once no commit is under way.
func (c *committer) wait() error {
	if c.flight != nil {
		<-c.flight.done
		if c.failed == nil {
			c.failed = c.flight.err
		}
		c.flight = nil
	}
	return c.failed
}

// busy reports whether wait would block.
func (c *committer) busy() bool {
	if c.flight == nil {
		return false
	}
	select {
	case <-c.flight.done:
		return false
	default:
		return true
	}
}

// abandon makes every later call fail, as memory no longer matches the database.
func (c *committer) abandon(err error) error {
	c.failed = either(err, c.wait())
	return c.failed
}

// Commit returns once all that was staged is on disk.
func (r *Runner[B]) Commit() error { return r.commit() }

func (r *Runner[B]) commit(records ...store.Write) error {
	if err := r.wait(); err != nil || !r.changed {
		return err
	}
	r.take(records)()
	return r.wait()
}

// flush is commit without waiting for the disk.
func (r *Runner[B]) flush() error {
	if err := r.wait(); err != nil || !r.changed {
		return err
	}
	go r.take(nil)()
	return nil
}

// take returns the function that commits what is staged, and counts it as under way.
func (r *Runner[B]) take(records []store.Write) func() {
	r.head.span = r.log.Span()
	rows, inverse := append(append(r.buffer.Take(), r.head.write()), records...), r.log.Take()
	commit, f := r.next, &flight{done: make(chan struct{})}
	commit.Tip, commit.Phase = r.Tip(), r.head.phase
	r.changed, r.next, r.flight = false, Commit{}, f
	return func() {
		defer close(f.done)
		start := time.Now()
		if err := store.CommitAs(r.writer, store.Batch{store.State: state.Sorted(rows), store.Inverse: inverse}, label(commit.Tip)); err != nil {
			f.err = fmt.Errorf("commit at %s: %w", commit.Tip, err)
		}
		commit.Took = time.Since(start)
		r.landed(commit, f.err)
	}
}

// label names a commit for the store, which repeats it if the commit is ever lost.
func label(tip chain.Point) string { return "block " + tip.String() }
