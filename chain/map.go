package chain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// Map returns src with each body replaced by what fn makes of its block. It is the
// place to decode, and to ask the node for more, so that backends stay pure.
//
// Fn is called for eight blocks at a time, out of order, and perhaps more than once for
// a block. No timeout is set on it. If src is or wraps a source from [Poll], [NodeOf]
// gives fn a node that has the block, and after an error fn is tried with each other one.
//
// An error that comes from [Retry] or is [ErrNotReady] is retried with the poller's
// backoff. Any other error stops the stream and names the block, after the blocks before
// it have been delivered. The block is first fetched again, so an error on one that has
// been orphaned meanwhile is forgotten with it.
func Map[A, B any](src Source[A], fn func(context.Context, Block[A]) (B, error)) Source[B] {
	return &mapped[A, B]{Source: src, fn: fn}
}

type mapped[A, B any] struct {
	Source[A]
	fn func(context.Context, Block[A]) (B, error)
}

// errReopen ends the inner stream. A source cannot tell of a fork while its emit is
// busy, so it is opened again at the follower's tip, and shows what the chain holds now.
var errReopen = errors.New("the block has to be fetched again")

func (m *mapped[A, B]) Stream(ctx context.Context, req Request, emit func(...Event[B]) error) error {
	if err := req.check(); err != nil {
		return err
	}
	s := &mapStream[A, B]{req: req, emit: emit, trail: NewTrail(req.Points), began: time.Now()}
	s.mapper.fn = m.fn
	inner := s.mapper.collectNodes(ctx)
	req.Report = s.passHealth
	for {
		reopen := false
		err := m.Source.Stream(inner, req, func(events ...Event[A]) error {
			err := s.deliver(ctx, events)
			reopen = err == errReopen //nolint:errorlint // that of a Map around this one is not ours
			return err
		})
		if !reopen || s.emitFailed || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), err)
		}
		req.Points = s.trail.Points()
	}
}

// A mapStream is one call of Stream on a mapped source.
type mapStream[A, B any] struct {
	mapper     mapper[A, B]
	req        Request
	emit       func(...Event[B]) error
	emitFailed bool
	trail      Trail
	began      time.Time

	// failing is the block that failed last, failures how often it has, and unusable
	// runs while no outage is to blame for that.
	failing  Point
	failures int
	failedAt time.Time
	unusable stopwatch
	refused  bool // it has failed with an error that will not pass
	log      obstacleLog

	mu     sync.Mutex
	health Health // the inner source's
	err    error  // what holds this stream back
}

// deliver maps and emits a batch, and retries the blocks that fail.
func (s *mapStream[A, B]) deliver(ctx context.Context, events []Event[A]) error {
	batch := newMapBatch[A, B](events)
	for {
		failure, err := batch.run(ctx, &s.mapper, s.pass, s.slow)
		if failure == nil || err != nil {
			return err
		}
		if err := s.retry(ctx, failure, batch.next().Irreversible(s.req.Window)); err != nil {
			return err
		}
	}
}

// pass emits events, and returns how many were applied. If that is not all, the next one
// has failed or the stream is at its end.
func (s *mapStream[A, B]) pass(events []Event[B]) (int, *mapError, error) {
	err := s.emit(events...)
	n, failure := applied(events, err)
	if err != nil && failure == nil {
		s.emitFailed = true
		return 0, nil, err
	}
	for _, e := range events[:n] {
		Track(&s.trail, e, s.req.Window)
	}
	if n > 0 {
		s.heldBack(Point{}, "", nil)
	}
	return n, failure, nil
}

func (s *mapStream[A, B]) slow(block Point) {
	s.heldBack(block, "", fmt.Errorf("block %s: the Map function has not returned after %s", block, reportAfter))
}

// mapRetries is how often a function is tried before its block is fetched again, which
// costs more but shows whether the block is still on the chain.
const mapRetries = 4

// retry waits until the block that has failed may be tried again, or returns why not.
func (s *mapStream[A, B]) retry(ctx context.Context, f *mapError, irreversible bool) error {
	if f.block != s.failing {
		s.failing, s.failures, s.failedAt, s.unusable, s.refused = f.block, 0, time.Now(), stopwatch{}, false
	}
	now := time.Since(s.began)
	switch f.outlook {
	case willNotPass:
		if s.refused {
			return f
		}
		s.refused = true
		return errReopen
	case mayPass:
		s.unusable.start(now)
		if s.req.Until != (Until{}) && now-s.unusable.since >= giveUpAfter {
			return errGaveUp(f.block.Slot, f)
		}
	case willPass:
		s.unusable.stop()
	}
	pause := max(backoff(s.failures), f.retryAfter)
	if time.Since(s.failedAt)+pause > shortOutage {
		s.heldBack(f.block, f.node, f)
	}
	s.failures++
	switch {
	case !sleep(ctx, pause):
		return ctx.Err()
	case s.failures%mapRetries == 0 && !irreversible:
		return errReopen
	}
	return nil
}

// heldBack adds a cause to what the inner source reports, or takes it away.
func (s *mapStream[A, B]) heldBack(block Point, node string, cause error) {
	if cause == nil && !s.log.logged.running {
		return
	}
	s.log.note(s.req.logger(), time.Since(s.began), block.Slot, node, cause)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = cause
	s.report()
}

func (s *mapStream[A, B]) passHealth(h Health) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.health = h
	s.report()
}

func (s *mapStream[A, B]) report() {
	if s.req.Report != nil {
		s.req.Report(Health{Head: s.health.Head, Err: cmp.Or(s.err, s.health.Err)})
	}
}
