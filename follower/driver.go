package follower

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/store"
)

const (
	// What is staged is committed once the source has sent nothing for this long. Near the
	// head readers wait for each block. Far from it, larger commits are cheaper.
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
	View(func(*backend.View) error) error
	Reader() *Reader

	readAhead([]chain.Event[B]) (covered int, err error)
	start(ctx context.Context, w store.Writer, spill func() error) error
	resync(ctx context.Context, spill func() error) error
	bind(chain.Identity) (chain.Identity, error)
}

// A driver gives a Runner what it lacks: a clock, and a goroutine that writes each
// batch while the next blocks run.
type driver[B any] struct {
	Options
	// health also starts the goroutines, so that it can watch them, and ticks each second.
	health *monitor
	runner machine[B]
	writer store.Writer
	landed <-chan error // gets the result of the commit in flight; nil if there is none
}

// stopwatch returns a clock that counts nanoseconds from now.
func stopwatch() func() int64 {
	start := time.Now()
	return func() int64 { return int64(time.Since(start)) }
}

// prepare calls stage, which runs the backend's Genesis or Init, and commits. Stage
// is to call spill when the genesis has filled the buffer.
func (d *driver[B]) prepare(doing string, tip chain.Point, stage func(spill func() error) error) error {
	err := either(<-d.health.runner.spawn(func() error {
		d.health.runner.begin(doing, tip)
		return stage(func() error {
			d.health.runner.begin(doing, tip) // a genesis that writes is not stuck
			return d.flush()
		})
	}), d.commit())
	if err != nil {
		return err
	}
	return d.Tracker.begin(d.writer, d.runner.Reader().schema)
}

// stream applies what the source emits, and commits it. It returns the follower's own
// error or else the source's, so that nothing a source wraps or swallows can hide one.
func (d *driver[B]) stream(ctx context.Context, source chain.Source[B], req chain.Request) (own, fromSource error) {
	streaming, stop := context.WithCancel(backend.WithCommitted(ctx, d.runner.View))
	emitted, applied := make(chan []chain.Event[B]), make(chan error)
	finished, ended := make(chan struct{}), make(chan struct{})
	var failed error // the loop's error, once ended is closed
	go func() {
		failed = <-d.health.runner.spawn(func() error { return d.loop(ctx, emitted, applied, finished) })
		close(ended)
		stop() // an idle source would not notice otherwise
	}()
	defer func() { // also if the source panics
		close(finished)
		<-ended
		own = d.commit()
		// Report the loop's error, unless it only says that ctx has ended and the last commit has failed.
		if own == nil || !errors.Is(failed, ctx.Err()) {
			own = either(failed, own)
		}
	}()
	return nil, source.Stream(streaming, req, func(events ...chain.Event[B]) error {
		select {
		case emitted <- events:
		case <-ended:
		}
		select {
		case unapplied := <-applied:
			return unapplied
		case <-ended:
			return cmp.Or(failed, context.Canceled)
		}
	})
}

// loop alone uses the Runner while a stream is open.
func (d *driver[B]) loop(ctx context.Context, emitted <-chan []chain.Event[B], applied chan<- error, finished <-chan struct{}) (err error) {
	d.health.ticked() // drop a tick from before the stream
	idle := time.NewTimer(idleBehind)
	for err == nil {
		d.startCommit()
		select {
		case <-finished:
			return nil
		case events := <-emitted:
			head := d.health.emitted()
			var unapplied error
			if unapplied, err = d.apply(ctx, events); err == nil {
				idle.Reset(d.idleAfter(head))
				applied <- unapplied
			}
		case written := <-d.landed:
			err = d.advance(written)
		case <-idle.C:
			d.runner.Flush()
		case <-d.health.seconds:
			d.runner.Flush()
			d.startCommit()
			d.startCheck()
		}
	}
	return err
}

func (d *driver[B]) idleAfter(head uint64) time.Duration {
	if tip := d.runner.Tip().Slot; d.runner.Phase() == backend.Restoring || head > tip && head-tip > nearHead {
		return idleBehind
	}
	return idleNearHead
}

// apply steps through events. There may be many, so it keeps commits going meanwhile. It
// ends early at a block that a node has failed, which is for the source to try again.
func (d *driver[B]) apply(ctx context.Context, events []chain.Event[B]) (unapplied, err error) {
	for prepared := 0; len(events) > 0; {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		doing := "applying block"
		if events[0].IsRollBack {
			doing = "rolling back to"
		}
		d.health.runner.begin(doing, events[0].Point())
		if prepared == 0 {
			if prepared, err = d.runner.readAhead(events); err != nil {
				return nil, err
			}
		}
		done, err := d.runner.Step(events[0])
		if _, ok := errors.AsType[*chain.UnappliedError](err); ok {
			unapplied = err
			break
		}
		if err != nil {
			return nil, err
		}
		if done {
			events, prepared = events[1:], prepared-1
		}
		if d.health.ticked() {
			d.runner.Flush()
		}
		// Wait for the commit if the event needs it, and take its result if it has landed.
		if d.landed != nil && (!done || len(d.landed) > 0) {
			if err := d.await(); err != nil {
				return nil, err
			}
		}
		d.startCommit()
	}
	d.health.runner.end()
	return unapplied, nil
}

// startCommit starts to write the Runner's batch, if it has one ready.
func (d *driver[B]) startCommit() {
	if d.landed != nil {
		return
	}
	b := d.runner.Ready()
	if b == nil {
		return
	}
	d.landed = d.health.commit.spawn(func() error {
		d.health.commit.begin("the commit at", b.Tip)
		d.Tracker.record(b)
		start := time.Now()
		if err := b.Write(); err != nil {
			return err
		}
		took := time.Since(start)
		if b.Blocks > 0 || b.RolledBack > 0 {
			d.health.standBy(nil)
		}
		if b.RolledBack > 0 {
			d.Log.Info("rolled back", "blocks", b.RolledBack, "to", b.Tip)
		}
		if d.OnCommit != nil {
			d.OnCommit(Commit{Tip: b.Tip, Phase: b.Phase, Blocks: b.Blocks, RolledBack: b.RolledBack, Took: took})
		}
		return nil
	})
}

// startCheck starts an empty commit, unless a real one is in flight. That is how an
// idle follower learns that it has lost its folder or its lease.
func (d *driver[B]) startCheck() {
	if d.landed != nil {
		return
	}
	tip := d.runner.Tip()
	d.landed = d.health.commit.spawn(func() error {
		d.health.commit.begin("checking the database at", tip)
		err := d.writer.Commit(store.Batch{})
		if err == nil && d.health.caughtUp(tip) {
			d.health.standBy(nil)
		}
		return err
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
