package follower

import (
	"errors"
	"fmt"
	"slices"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/core/state"
)

// A readAhead brings the rows that the next blocks will read into the buffer, in bulk.
// It learns their keys from a [state.Rehearsal], when its pace says that one pays.
type readAhead[B any] struct {
	pace
	program   *program[B]      // the backend again, with a session for rehearsals
	rehearsal *state.Rehearsal // nil if the backend must not be rehearsed
}

// begin starts over on a new buffer. A backend with an Init keeps memory of its own,
// which must see each block once, and only true rows.
func (a *readAhead[B]) begin(p *program[B], b *state.Buffer) {
	keepsMemory := slices.ContainsFunc(p.parts, func(part backend.Backend[B]) bool {
		_, ok := part.(backend.Initializer)
		return ok
	})
	if !keepsMemory {
		a.program = p.withOwnSession()
		a.rehearsal = state.NewRehearsal(b, a.program.session)
	}
}

// readAhead prepares for the first of the events, and returns for how many: at least one.
func (r *Runner[B]) readAhead(events []chain.Event[B]) (covered int, err error) {
	a := &r.ahead
	if a.rehearsal == nil || r.failed != nil || r.cursor.phase == Unfinished {
		return len(events), nil
	}
	if a.decide(r.program.session.Ops()) {
		a.rehearsal.Forget() // the guesses have not been good enough
	}
	events = events[:min(len(events), a.nextStride())]
	if a.passes == 0 {
		return len(events), nil
	}
	blocks := events[:linked(r.Tip(), events)]
	for pass := 0; pass < a.passes && len(blocks) > 0; pass++ {
		started := a.beginPass(a.program.session.Ops())
		blocks, err = a.rehearse(blocks, r.cursor.window)
		switch {
		case errors.Is(err, state.ErrRemembers):
			a.rehearsal = nil
			return len(events), nil
		case err != nil:
			return 0, r.abandon(withEvent(&blocks[len(blocks)-1], &BackendError{fmt.Errorf(
				"%w: keep what it remembers in a table or rebuild it in an Init method, and leave blocks unchanged", err)}))
		}
		ops := a.timePass(started, a.program.session.Ops())
		rows, audited := a.rehearsal.End()
		if audited {
			a.disregard()
			break
		}
		a.endPass(pass, rows, ops)
	}
	return max(len(blocks), 1), nil
}

// linked returns how many of the events are Forwards that extend tip.
func linked[B any](tip chain.Point, events []chain.Event[B]) int {
	for i := range events {
		if events[i].IsRollBack || events[i].Parent != tip.Hash {
			return i
		}
		tip = events[i].Point()
	}
	return len(events)
}

// rehearse returns the blocks that it had room for, up to any that it has an error of.
func (a *readAhead[B]) rehearse(blocks []chain.Event[B], window int) ([]chain.Event[B], error) {
	a.rehearsal.Begin()
	for i := range blocks {
		var nodeFailed bool // the backend has asked a node, which would fail the next block too
		more, err := a.rehearsal.Block(func() error {
			err := a.program.apply(&blocks[i].Block, blocks[i].Irreversible(window))
			_, nodeFailed = errors.AsType[*chain.UnappliedError](err)
			return err
		})
		if !more || nodeFailed || err != nil {
			return blocks[:i+1], err
		}
	}
	return blocks, nil
}
