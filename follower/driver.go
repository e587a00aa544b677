package follower

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/store"
)

const (
	commitEvery = time.Second
	// A commit also starts once the source has been silent for a while. Nobody waits
	// for a block that is far behind the head, so there the while is longer.
	idleNearHead = time.Millisecond
	idleBehind   = 250 * time.Millisecond
	nearHead     = 16 // slots
)

// A machine is what the driver uses of a [Runner].
type machine[B any] interface {
	Step(chain.Event[B]) (done bool, err error)
	Flush()
	Ready() *Batch
	Advance(written error) error

	Tip() chain.Point
	Points() []chain.Point
	Phase() backend.Phase
	Window() int
	boundTo() chain.Identity

	start(ctx context.Context, w store.Writer, spill func() error) error
	resync(ctx context.Context, spill func() error) error
	bind(chain.Identity) error
}

// A driver gives a Runner what it lacks: a clock, and a goroutine that writes each
// batch while the next blocks run.
type driver[B any] struct {
	Options
	runner machine[B]
	head   atomic.Uint64 // as the source last reported it
	landed <-chan error  // gets the result of the commit in flight; nil if there is none
}

// spawn runs f on a new goroutine, and sends its result.
func spawn(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}

// stream applies what the source emits, and commits it.
func (d *driver[B]) stream(ctx context.Context, source chain.Source[B], req chain.Request) error {
	streaming, stop := context.WithCancel(ctx)
	defer stop()
	emitted, applied := make(chan []chain.Event[B]), make(chan struct{})
	finished, ended := make(chan struct{}), make(chan struct{})
	var failed error // of the loop, once it has ended
	go func() {
		defer stop() // an idle source would not notice otherwise
		defer close(ended)
		failed = d.loop(ctx, emitted, applied, finished)
	}()
	err := source.Stream(streaming, req, func(events ...chain.Event[B]) error {
		select {
		case emitted <- events:
		case <-ended:
		}
		select {
		case <-applied:
			return nil
		case <-ended:
			return cmp.Or(failed, context.Canceled)
		}
	})
	close(finished)
	<-ended
	err, failed = cmp.Or(failed, err), d.commit()
	if failed != nil && errors.Is(err, context.Canceled) {
		return failed
	}
	return either(err, failed)
}

// loop alone uses the Runner while a stream is open.
func (d *driver[B]) loop(ctx context.Context, emitted <-chan []chain.Event[B], applied chan<- struct{}, finished <-chan struct{}) (err error) {
	tick, idle := time.NewTicker(commitEvery), time.NewTimer(commitEvery)
	for err == nil {
		d.startCommit()
		select {
		case <-finished:
			return nil
		case events := <-emitted:
			if err = d.apply(ctx, events, tick.C); err == nil {
				idle.Reset(d.idleAfter())
				applied <- struct{}{}
			}
		case written := <-d.landed:
			err = d.advance(written)
		case <-tick.C:
			d.runner.Flush()
		case <-idle.C:
			d.runner.Flush()
		}
	}
	return err
}

func (d *driver[B]) idleAfter() time.Duration {
	tip, head := d.runner.Tip().Slot, d.head.Load()
	if d.runner.Phase() == backend.Restoring || head > tip && head-tip > nearHead {
		return idleBehind
	}
	return idleNearHead
}

// apply steps through events. There may be many, so it keeps commits going meanwhile.
func (d *driver[B]) apply(ctx context.Context, events []chain.Event[B], tick <-chan time.Time) error {
	for len(events) > 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		done, err := d.runner.Step(events[0])
		if err != nil {
			return err
		}
		if done {
			events = events[1:]
		}
		select {
		case <-tick:
			d.runner.Flush()
		default:
		}
		if d.landed != nil && (!done || len(d.landed) > 0) {
			if err := d.await(); err != nil {
				return err
			}
		}
		d.startCommit()
	}
	return nil
}

// startCommit starts to write the Runner's batch, if it has one ready.
func (d *driver[B]) startCommit() {
	b := d.runner.Ready()
	if b == nil {
		return
	}
	d.landed = spawn(func() error {
		start := time.Now()
		if err := b.Write(); err != nil {
			return err
		}
		took := time.Since(start)
		if b.RolledBack > 0 {
			d.Log.Info("rolled back", "blocks", b.RolledBack, "to", b.Tip)
		}
		if d.OnCommit != nil {
			d.OnCommit(Commit{Tip: b.Tip, Phase: b.Phase, Blocks: b.Blocks, RolledBack: b.RolledBack, Took: took})
		}
		return nil
	})
}

func (d *driver[B]) advance(written error) error {
	d.landed = nil
	return d.runner.Advance(written)
}

// await returns once no commit is in flight.
func (d *driver[B]) await() error {
	if d.landed == nil {
		return d.advance(nil)
	}
	return d.advance(<-d.landed)
}

// flush starts a commit of all that is staged, as soon as the one before has landed.
func (d *driver[B]) flush() error {
	err := d.await()
	d.runner.Flush()
	d.startCommit()
	return err
}

// commit returns once all that is staged is on disk.
func (d *driver[B]) commit() error { return either(d.flush(), d.await()) }
