package chain

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/chainfollow/chainfollow/internal/poll"
)

// mapWorkers is how many blocks of a source other than a poller are mapped at once.
const mapWorkers = 8

// mapped is [Map] over a source whose insides are unknown. Such a source cannot
// tell of a fork while its emit is busy, so after a failure it is opened again
// at the follower's tip, and shows what the chain holds there now.
type mapped[A, B any] struct {
	Source[A]
	fn mapFunc[A, B]
}

func (m *mapped[A, B]) Stream(ctx context.Context, req Request, emit func(...Event[B]) error) error {
	if err := req.check(); err != nil {
		return err
	}
	trail := poll.NewTrail(toPoints(req.Points), req.Window)
	health := healthGate{report: req.Report}
	req.Report = health.pass
	var last, rejected Point
	for failures := 0; ; failures++ {
		var failed *mapError
		err := m.Source.Stream(ctx, req, func(events ...Event[A]) (err error) {
			var out []Event[B]
			if out, failed = m.events(ctx, events); len(out) > 0 {
				if err := emit(out...); err != nil {
					failed = nil
					return err
				}
				track(&trail, out)
				health.set(nil)
			}
			if failed != nil {
				return failed
			}
			return nil
		})
		if failed == nil || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), err)
		}
		at := failed.header.Point()
		if at != last {
			last, failures = at, 0
		}
		switch {
		case !failed.passing() && at == rejected:
			return failed
		case !failed.passing():
			rejected = at
		default:
			health.set(failed)
			pause := poll.Backoff(failures)
			if retry, ok := errors.AsType[*RetryError](failed); ok {
				pause = max(pause, min(retry.After, poll.MaxRetryAfter))
			}
			if !sleep(ctx, pause) {
				return ctx.Err()
			}
		}
		req.Points = nil
		for _, p := range trail.Points() {
			req.Points = append(req.Points, fromPoint(p))
		}
	}
}

// events maps a batch, and returns the events before the first that fails.
func (m *mapped[A, B]) events(ctx context.Context, in []Event[A]) ([]Event[B], *mapError) {
	out := make([]Event[B], len(in))
	var (
		mu     sync.Mutex
		good   = len(in)
		failed *mapError
		pool   errgroup.Group
	)
	pool.SetLimit(mapWorkers)
	for i, e := range in {
		mu.Lock()
		stop := failed != nil
		mu.Unlock()
		if stop {
			break
		}
		if e.IsRollBack {
			out[i] = RollBack[B](e.Point())
			continue
		}
		pool.Go(func() error {
			body, err := mapBlock(ctx, m.fn, Fetched[A]{Header: Header{Slot: e.Slot, Hash: e.Hash}, Body: e.Body})
			out[i] = Forward(Block[B]{Slot: e.Slot, Hash: e.Hash, Body: body}, e.Parent, e.Ahead)
			mu.Lock()
			defer mu.Unlock()
			if cause, ok := errors.AsType[*mapError](err); ok && i < good {
				good, failed = i, cause
			}
			return nil
		})
	}
	_ = pool.Wait() // no task returns an error
	return out[:good], failed
}

func track[B any](trail *poll.Trail, events []Event[B]) {
	for _, e := range events {
		if e.IsRollBack {
			trail.RollBack(toPoint(e.Point()))
		} else {
			trail.Forward(toPoint(e.Point()), e.Ahead)
		}
	}
}

// A healthGate adds a Map function's failure to what a source reports.
type healthGate struct {
	mu     sync.Mutex
	report func(Health)
	inner  Health
	err    error
}

func (g *healthGate) pass(h Health) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inner = h
	g.send()
}

func (g *healthGate) set(err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err != nil || g.err != nil {
		g.err = err
		g.send()
	}
}

func (g *healthGate) send() {
	if g.report != nil {
		g.report(Health{Head: g.inner.Head, Err: cmp.Or(g.err, g.inner.Err)})
	}
}
