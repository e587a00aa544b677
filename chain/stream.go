package chain

import (
	"context"
	"slices"
	"sync"
	"time"
)

// A stream gives a [Poller] goroutines and a clock. Whoever has news for the poller
// advances it, so fetching goes on while the follower applies events.
type stream[B any] struct {
	report func(Health)
	began  time.Time
	wg     sync.WaitGroup
	// news tells run that the poller has events or is done.
	news chan struct{}

	mu       sync.Mutex
	poller   *Poller[B]
	timer    *time.Timer
	reported *Health
	// endpoints is what Request.ReportEndpoints was last told.
	endpoints []EndpointHealth
}

func newStream[B any](poller *Poller[B], report func(Health)) *stream[B] {
	return &stream[B]{poller: poller, report: report, began: time.Now(), news: make(chan struct{}, 1), timer: time.NewTimer(0)}
}

func (s *stream[B]) now() time.Duration { return time.Since(s.began) }

func (s *stream[B]) run(ctx context.Context, emit func(...Event[B]) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer s.wg.Wait()
	defer cancel()
	offerNodes(ctx, func(block Point) nodeList {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.poller.nodesWith(block)
	})
	s.wg.Go(func() { s.tick(ctx) })
	for i, c := range s.poller.callers {
		if subscriber, ok := c.node.(Subscriber); ok {
			s.wg.Go(func() { s.subscribe(ctx, s.poller.endpoints[i], subscriber) })
		}
	}

	var events []Event[B]
	for ctx.Err() == nil {
		var done bool
		var err error
		s.update(ctx, func() {
			events = s.poller.Take(events)
			done, err = s.poller.Done()
		})
		switch {
		case len(events) > 0:
			if err := emit(events...); err != nil {
				return err
			}
			clear(events)
			events = events[:0]
		case done:
			return err
		default:
			select {
			case <-s.news:
			case <-ctx.Done():
			}
		}
	}
	return ctx.Err()
}

// update makes a change to the poller, and then does what the poller asks for.
func (s *stream[B]) update(ctx context.Context, change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	change()
	now := s.now()
	for _, ask := range s.poller.Advance(now) {
		s.wg.Go(func() {
			answer := ask(ctx)
			s.update(ctx, func() { s.poller.Receive(s.now(), answer) })
		})
	}
	s.reportEndpoints() // which may bring the deadline forward
	s.timer.Reset(s.poller.Deadline() - now)
	s.reportHealth()
	if s.poller.done || s.poller.hasEvents() {
		select {
		case s.news <- struct{}{}:
		default:
		}
	}
}

// reportHealth tells the follower of each change.
func (s *stream[B]) reportHealth() {
	h, known := s.poller.Health()
	if known && s.report != nil && (s.reported == nil || !sameHealth(*s.reported, h)) {
		s.reported = &h
		s.report(h)
	}
}

func (s *stream[B]) reportEndpoints() {
	report := s.poller.req.ReportEndpoints
	if report == nil {
		return
	}
	if now := s.poller.endpointHealth(); !slices.Equal(now, s.endpoints) {
		s.endpoints = now
		report(slices.Clone(now))
	}
}

func sameHealth(a, b Health) bool {
	if a.Err == nil || b.Err == nil {
		return a == b
	}
	return a.Head == b.Head && a.Err.Error() == b.Err.Error()
}

func (s *stream[B]) tick(ctx context.Context) {
	defer s.timer.Stop()
	for {
		select {
		case <-s.timer.C:
			s.update(ctx, func() {})
		case <-ctx.Done():
			return
		}
	}
}

func (s *stream[B]) subscribe(ctx context.Context, e *endpoint, subscriber Subscriber) {
	wake := func() { s.update(ctx, func() { s.poller.wake(e, s.now()) }) }
	for failures := 0; ; failures++ {
		began := time.Now()
		err := subscriber.Subscribe(ctx, wake)
		if ctx.Err() != nil {
			return
		}
		s.update(ctx, e.subscribed.stop)
		s.poller.log.Debug("subscription ended", "endpoint", e.name, "error", err)
		if time.Since(began) > maxBackoff {
			failures = 0
		}
		pause := backoff(failures)
		if failures > 10 { // many nodes offer no subscription, and polling does without one
			pause = time.Minute
		}
		if faultOf(err) == fatal || !sleep(ctx, max(pause, retryAfter(err))) {
			return
		}
	}
}
