package follower

import (
	"errors"
	"fmt"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/core/state"
	"github.com/chainfollow/chainfollow/store"
)

// A Batch is one commit, as [Runner.Ready] hands it out.
type Batch struct {
	// Tip, Phase, Blocks and RolledBack are those of [Commit].
	Tip                chain.Point
	Phase              backend.Phase
	Blocks, RolledBack int

	writer        store.Writer
	rows, inverse []store.Write
}

// Write commits the batch. Call it once, on any goroutine, and give its result to
// [Runner.Advance]. The Runner may apply more blocks meanwhile.
func (b *Batch) Write() error {
	writes := store.Batch{store.State: state.Sorted(b.rows), store.Inverse: b.inverse}
	if err := store.CommitAs(b.writer, writes, label(b.Tip)); err != nil {
		return fmt.Errorf("commit at %s: %w", b.Tip, err)
	}
	return nil
}

// label names a commit for the store, which repeats it if the commit is ever lost.
func label(tip chain.Point) string { return "block " + tip.String() }

// measureBacklog brings the backlog's sizes up to date, and returns it.
func (r *Runner[B]) measureBacklog() *backlog {
	r.full, r.bytes = r.buffer.Full(r.log.Staged()), r.buffer.Pending()
	return &r.backlog
}

// Flush asks for what is staged to be committed. It is then in the next batch, which
// is ready as soon as no other is in flight.
func (r *Runner[B]) Flush() { r.flushed = r.changed }

// Ready returns all that is staged as a batch, if a commit should start now, and
// otherwise nil. The batch is in flight until [Runner.Advance].
func (r *Runner[B]) Ready() *Batch {
	if r.failed != nil || !r.measureBacklog().ready() {
		return nil
	}
	r.cursor.span = r.log.Span()
	b := r.next
	b.Tip, b.Phase, b.writer = r.Tip(), r.cursor.phase, r.writer
	inverse, burst := r.log.Take()
	if burst != nil { // the blocks of this batch that are below the window already, for watchers
		b.rows = append(b.rows, store.Write{Key: burstKey, Value: burst})
	}
	b.rows, b.inverse = append(append(r.buffer.Take(), r.cursor.write()), b.rows...), inverse
	r.next, r.backlog = Batch{}, backlog{inFlight: true}
	return &b
}

// Advance tells the Runner what [Batch.Write] returned. It returns the error with
// which the Runner refuses to go on, if there is one.
func (r *Runner[B]) Advance(written error) error {
	if r.inFlight {
		r.reader.Notify()
	}
	r.inFlight, r.failed = false, either(r.failed, written)
	return r.failed
}

var errInFlight = errors.New("a batch from Ready is in flight: call Advance first")

// Commit returns once all that was staged is on disk.
func (r *Runner[B]) Commit() error {
	r.Flush()
	return r.writeReady()
}

// writeReady writes the batch that is ready, if there is one.
func (r *Runner[B]) writeReady() error {
	if r.inFlight {
		return errInFlight
	}
	if b := r.Ready(); b != nil {
		return r.Advance(b.Write())
	}
	return r.failed
}

// abandon makes every later call fail, as memory no longer matches the database.
func (r *Runner[B]) abandon(err error) error {
	r.failed = either(err, r.failed)
	return r.failed
}
