package chain

import (
	"cmp"
	"context"
	"sync"
	"time"
)

// mapWorkers is how many blocks are mapped at once.
const mapWorkers = 8

// A mapBatch is a batch of events on its way through a [Map] function. It keeps each
// result, so that a block that fails does not cost the work on those after it.
type mapBatch[A, B any] struct {
	in   []Event[A]
	out  []Event[B]
	done []bool
	// passed is how many have been emitted.
	passed int
}

func newMapBatch[A, B any](events []Event[A]) *mapBatch[A, B] {
	return &mapBatch[A, B]{in: events, out: make([]Event[B], len(events)), done: make([]bool, len(events))}
}

// next returns the first event that has not been emitted.
func (b *mapBatch[A, B]) next() Event[A] { return b.in[b.passed] }

// run maps the events that are left, and emits them in order while later ones are still
// being mapped. It stops at the first that fails. It calls slow about one that takes long.
func (b *mapBatch[A, B]) run(ctx context.Context, m *mapper[A, B], pass func([]Event[B]) (int, *mapError, error),
	slow func(Point),
) (*mapError, error) {
	ctx, cancel := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer cancel()

	first := b.passed
	outcomes := make([]chan *mapError, len(b.in)-first)
	for i := range outcomes {
		outcomes[i] = make(chan *mapError, 1)
	}
	workers.Go(func() { b.start(ctx, m, &workers, first, outcomes) })

	timer := time.NewTimer(reportAfter)
	defer timer.Stop()
	for ready := first; ready < len(b.in); {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-timer.C:
			slow(b.in[ready].Point())
		case failure := <-outcomes[ready-first]:
			if failure == nil {
				ready++
			}
			nextIsIn := failure == nil && ready < len(b.in) && len(outcomes[ready-first]) > 0
			if !nextIsIn && ready > b.passed {
				n, unapplied, err := pass(b.out[b.passed:ready])
				if err != nil {
					return nil, err
				}
				clear(b.out[b.passed:][:n])
				b.passed += n
				failure = cmp.Or(unapplied, failure)
				timer.Reset(reportAfter)
			}
			if failure != nil {
				return failure, ctx.Err()
			}
		}
	}
	return nil, nil
}

// start maps each event from first on, a few at a time, until one has failed.
func (b *mapBatch[A, B]) start(ctx context.Context, m *mapper[A, B], workers *sync.WaitGroup, first int, outcomes []chan *mapError) {
	// A worker hands back its turn, and says whether to go on.
	turns := make(chan bool, mapWorkers)
	for range mapWorkers {
		turns <- true
	}
	for i := first; i < len(b.in) && ctx.Err() == nil; i++ {
		e, outcome := &b.in[i], outcomes[i-first]
		if e.IsRollBack {
			b.out[i], b.done[i] = RollBack[B](e.Point()), true
		}
		if b.done[i] {
			outcome <- nil
			continue
		}
		if !<-turns {
			return
		}
		workers.Go(func() {
			// This error stands if the function ends its goroutine, as t.FailNow does.
			failure := &mapError{block: e.Point(), err: errGoexit}
			defer func() {
				outcome <- failure
				turns <- failure == nil
			}()
			var body B
			body, failure = m.block(ctx, e.Block)
			b.out[i] = Forward(Block[B]{Slot: e.Slot, Hash: e.Hash, Body: body}, e.Parent, e.Ahead)
			b.out[i].FinalBelow, b.done[i] = e.FinalBelow, failure == nil
		})
	}
}
