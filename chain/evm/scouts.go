package evm

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/archive"
)

// scouts shares out the search for announcements among the fetches of a stream.
type scouts struct {
	mu sync.Mutex
	// All slots below frontier have been scouted. Claims are later ones, in order.
	frontier uint64
	claims   []*claim
}

// A claim is the slots from one up to an end, which one fetch scouts or has scouted.
type claim struct {
	from, end uint64
	// busy is closed and set to nil when the fetch is through.
	busy chan struct{}
}

func newScouts(tip chain.Point) *scouts {
	if tip.IsOrigin() {
		return new(scouts)
	}
	return &scouts{frontier: tip.Slot + 1}
}

// cover returns once the slots from first to the end of span have been scouted. It calls
// scout, which returns the last slot that it has covered, for those that no other fetch is
// working on. So it never waits for a fetch that the poller has yet to start.
func (s *scouts) cover(ctx context.Context, span chain.Span, first uint64, scout func(chain.Span) (uint64, error)) error {
	end := span.To + 1
	if span.From == span.To { // to fetch one block twice now and then costs less than always
		end = span.From
	}
	for {
		mine, busy := s.next(first, span, end)
		switch {
		case mine != nil:
			through, err := scout(chain.Span{From: mine.from, To: mine.end - 1, Deep: span.Deep, Sparse: span.Deep, MaxBytes: span.MaxBytes})
			s.finish(mine, through, err == nil)
			if err != nil {
				return err
			}
		case busy != nil:
			select {
			case <-busy:
			case <-ctx.Done():
				return ctx.Err()
			}
		default:
			return nil
		}
	}
}

// next claims slots below end, those of span first, and no more than span has. If all are
// taken, it returns what to wait for.
func (s *scouts) next(first uint64, span chain.Span, end uint64) (mine *claim, busy <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.frontier = max(s.frontier, first)
	for _, from := range []uint64{max(s.frontier, span.From), s.frontier} {
		i := 0
		for ; i < len(s.claims) && s.claims[i].from <= from; i++ {
			from = max(from, s.claims[i].end)
		}
		if from < end {
			mine = &claim{from, from + min(end-from, span.To-span.From+1), make(chan struct{})}
			if i < len(s.claims) {
				mine.end = min(mine.end, s.claims[i].from)
			}
			s.claims = slices.Insert(s.claims, i, mine)
			return mine, nil
		}
	}
	for _, c := range s.claims {
		if c.from < end && c.busy != nil {
			return nil, c.busy
		}
	}
	return nil, nil
}

// finish gives back the slots of c that have not been covered.
func (s *scouts) finish(c *claim, through uint64, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(c.busy)
	c.busy, c.end = nil, through+1
	if !ok {
		s.claims = slices.DeleteFunc(s.claims, func(other *claim) bool { return other == c })
	}
	s.advance()
}

// pass notes that these slots have been fetched whole, and need no scout.
func (s *scouts) pass(from, through uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if from <= s.frontier {
		s.frontier = max(s.frontier, through+1)
		s.advance()
	}
}

func (s *scouts) advance() {
	for len(s.claims) > 0 && s.claims[0].busy == nil && s.claims[0].from <= s.frontier {
		s.frontier, s.claims = max(s.frontier, s.claims[0].end), s.claims[1:]
	}
}

// A glance is a scout's query. It reads the archive like any other, but takes the node's
// word for the rest, so its blocks have only their numbers, hashes and logs.
type glance struct{ *blockQuery }

func (g glance) Contents(uint64) []byte { return nil }

func (g glance) Without(segments [][]byte, through uint64) (archive.Query[Block], []bool) {
	rest, used := g.blockQuery.Without(segments, through)
	if rest == nil {
		return nil, used
	}
	return glance{rest.(*blockQuery)}, used
}

// Fetch leaves what the poller cannot deal with to a checked fetch.
func (g glance) Fetch(ctx context.Context, span chain.Span) (chain.Run[Block], error) {
	f := g.node.newFetch(span, g.logs)
	if f.hushed() != nil || !f.mayAskByRange() {
		return g.blockQuery.Fetch(ctx, span)
	}
	f.widen(ctx)
	calls := f.rangeCalls(span.From, span.To)
	f.ask(ctx, pointers(calls)...)
	r, err := f.readRange(ctx, calls, span.From, span.To)
	switch {
	case busy(err), errors.Is(err, chain.ErrTooLarge) && span.From < span.To:
		return chain.Run[Block]{}, err
	case err != nil:
		return g.blockQuery.Fetch(ctx, span)
	}
	run := chain.Run[Block]{Through: span.To}
	for _, slot := range r.slots() {
		wires := r.at(slot)
		b := Block{Header: Header{Number: slot, Hash: wires[0].block}}
		if b.Logs, err = logsOf(&b.Header, wires, g.logs.matches); err != nil {
			return g.blockQuery.Fetch(ctx, span)
		}
		run.Blocks = append(run.Blocks, chain.Fetched[Block]{Header: b.place(), Body: b})
	}
	return run, nil
}
