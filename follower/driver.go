package follower

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
)

const (
	commitEvery = time.Second
	// How long a source must be silent to count as idle. Nobody waits on a block
	// that is far behind the head, and the next replies are worth waiting for.
	idleNearHead = time.Millisecond
	idleBehind   = 250 * time.Millisecond
	nearHead     = 16 // slots

	followedBatch = 8 << 20 // bytes
)

// A driver feeds a Runner from a source, and decides when it commits.
type driver[B any] struct {
	Options
	source chain.Source[B]
	chain  chain.Identity
	sparse bool
	// standingBy is the reason that was logged last, until it has passed.
	standingBy string

	mu     sync.Mutex // guards runner while a stream is open
	runner *Runner[B]
	idle   *time.Timer
	due    atomic.Bool
	head   atomic.Uint64 // as the source last reported it
}

func (d *driver[B]) stream(ctx context.Context) error {
	request := chain.Request{
		Chain: d.runner.id.Chain, Points: d.runner.Points(), Window: d.runner.Window(), Sparse: d.sparse,
		Until: d.Until, Confirmations: d.Confirmations, PollInterval: d.PollInterval,
		Report: d.report, Observe: d.OnCall, Log: d.Log,
	}
	d.idle = time.NewTimer(commitEvery)
	ended := make(chan struct{})
	var committing sync.WaitGroup
	committing.Go(func() { d.commitOnTime(ended) })
	err := d.source.Stream(ctx, request, func(events ...chain.Event[B]) error { return d.apply(ctx, events) })
	close(ended)
	committing.Wait()
	failed := d.runner.Commit()
	if failed != nil && errors.Is(err, context.Canceled) {
		return failed
	}
	return either(err, failed)
}

func (d *driver[B]) report(h chain.Health) {
	if d.head.Store(h.Head); d.OnHealth != nil {
		d.OnHealth(h)
	}
}

func (d *driver[B]) apply(ctx context.Context, events []chain.Event[B]) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.idle.Stop()
	for i := range events {
		if err := ctx.Err(); err != nil {
			return err
		}
		if d.worthCommitting(&events[i]) && !d.runner.busy() {
			_ = d.runner.flush() // stage returns its error
		}
		if err := d.runner.stage(&events[i]); err != nil {
			return err
		}
		d.flushIfDue()
	}
	if tip, head := d.runner.Tip().Slot, d.head.Load(); d.runner.Phase() == backend.Restoring || head > tip && head-tip > nearHead {
		d.idle.Reset(idleBehind)
	} else {
		d.idle.Reset(idleNearHead)
	}
	return nil
}

// worthCommitting reports whether a commit should start before e. Restored blocks
// commit fastest with no inverse ops beside them. Followed ones cost an engine
// more, so they start early, which leaves little to wait for at the head.
func (d *driver[B]) worthCommitting(e *chain.Event[B]) bool {
	r := d.runner
	return r.phaseOf(e) == backend.Following && (r.Phase() == backend.Restoring || r.buffer.Pending() >= followedBatch)
}

// commitOnTime starts a commit itself, unless apply, which may hold the lock for
// many blocks, does it first.
func (d *driver[B]) commitOnTime(ended <-chan struct{}) {
	tick := time.NewTicker(commitEvery)
	defer tick.Stop()
	for {
		select {
		case <-ended:
			return
		case <-tick.C:
		case <-d.idle.C:
		}
		d.due.Store(true)
		for d.due.Load() {
			d.mu.Lock()
			d.flushIfDue()
			last := d.runner.flight
			d.mu.Unlock()
			if last != nil {
				<-last.done
			}
		}
	}
}

// flushIfDue never waits: blocks that come during one commit share the next.
func (d *driver[B]) flushIfDue() {
	if d.due.Load() && !d.runner.busy() {
		d.due.Store(false)
		_ = d.runner.flush() // a failed commit ends the stream, and is reported after it
	}
}
