package chain

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/chainfollow/chainfollow/internal/poll"
)

// A stream gives a poll.Machine goroutines and a clock. Whoever has news for the
// machine advances it, so fetching goes on while the caller of run is in emit.
type stream[B any] struct {
	endpoints []endpoint[B]
	req       Request
	began     time.Time
	wg        sync.WaitGroup
	// news tells run that the machine has a step or is done.
	news chan struct{}

	mu      sync.Mutex
	machine *poll.Machine[[]Fetched[B]]
	timer   *time.Timer
	health  *Health // the latest that was reported
}

func newStream[B any](p *poller[B], req Request) *stream[B] {
	return &stream[B]{
		endpoints: p.endpoints, req: req, began: time.Now(), news: make(chan struct{}, 1),
		machine: poll.New[[]Fetched[B]](p.config(req), 0), timer: time.NewTimer(0),
	}
}

func (s *stream[B]) run(ctx context.Context, emit func(...Event[B]) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer s.wg.Wait()
	defer cancel()
	s.wg.Go(func() { s.tick(ctx) })
	for i, e := range s.endpoints {
		if subscriber, ok := e.node.(Subscriber); ok {
			s.wg.Go(func() { s.subscribe(ctx, i, subscriber) })
		}
	}

	var events []Event[B]
	for ctx.Err() == nil {
		var done bool
		var err error
		s.update(ctx, func() {
			s.machine.Applied()
			events = s.take(events)
			done, err = s.machine.Done()
		})
		switch {
		case len(events) > 0:
			if err := emit(events...); err != nil {
				return err
			}
			clear(events)
			events = events[:0]
		case done:
			return fromStop(err)
		default:
			select {
			case <-s.news:
			case <-ctx.Done():
			}
		}
	}
	return ctx.Err()
}

// maxBatch is the number of events beyond which no more runs join a batch.
const maxBatch = 4096

func (s *stream[B]) take(events []Event[B]) []Event[B] {
	for len(events) < maxBatch {
		step, ok := s.machine.Take()
		if !ok {
			break
		}
		if len(step.Headers) == 0 {
			events = append(events, RollBack[B](fromPoint(step.Base)))
		}
		for i, b := range step.Bodies {
			events = append(events, Forward(Block[B]{Slot: b.Slot, Hash: b.Hash, Body: b.Body}, Hash(step.Parent(i)), step.Ahead(i)))
		}
	}
	return events
}

// update makes a change to the machine, and then does what the machine asks for.
func (s *stream[B]) update(ctx context.Context, change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	change()
	now := time.Since(s.began)
	for _, c := range s.machine.Advance(now) {
		s.wg.Go(func() {
			reply := s.endpoints[c.Endpoint].answer(ctx, c, &s.req)
			s.update(ctx, func() { s.machine.Answer(time.Since(s.began), c, reply) })
		})
	}
	s.timer.Reset(s.machine.Deadline() - now)
	s.report()
	if s.machine.Pending() {
		select {
		case s.news <- struct{}{}:
		default:
		}
	}
}

func (s *stream[B]) report() {
	head, known, err := s.machine.Health()
	if h := (Health{Head: head, Err: err}); known && s.req.Report != nil && (s.health == nil || *s.health != h) {
		s.health = new(h)
		s.req.Report(h)
	}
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

func (s *stream[B]) subscribe(ctx context.Context, endpoint int, subscriber Subscriber) {
	wake := func() { s.update(ctx, func() { s.machine.Wake(endpoint) }) }
	// Many nodes offer no subscription, and polling does without one, so
	// attempts become far rarer than those at a call.
	for failures := 0; ; failures++ {
		began := time.Now()
		err := subscriber.Subscribe(ctx, wake)
		if ctx.Err() != nil {
			return
		}
		if s.req.Log != nil {
			s.req.Log.Debug("subscription ended", "endpoint", s.endpoints[endpoint].name, "error", err)
		}
		if time.Since(began) > poll.MaxBackoff {
			failures = 0
		}
		pause := poll.Backoff(failures)
		if failures > 10 {
			pause = time.Minute
		}
		r := replyTo[struct{}](err)
		if r.Fault == poll.Fatal || !sleep(ctx, max(pause, r.After)) {
			return
		}
	}
}

func fromStop(err error) error {
	if fork, ok := errors.AsType[*poll.DeepForkError](err); ok {
		return &DeepForkError{Oldest: fromPoint(fork.Oldest), MayResync: fork.NoResync == nil, NoResync: fork.NoResync}
	}
	return err
}
