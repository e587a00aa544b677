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

// maxTrueReads ends a rehearsal that has had to read so many rows one by one. No commit
// starts during one, so it must be short.
const maxTrueReads = 256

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
		started := a.workTime()
		var ops int
		blocks, ops, err = a.rehearse(blocks, r.cursor.window)
		switch {
		case errors.Is(err, state.ErrRemembers):
			a.rehearsal = nil
			return len(events), nil
		case err != nil:
			return 0, r.abandon(withEvent(&blocks[len(blocks)-1], &BackendError{fmt.Errorf(
				"%w: it must not read the clock or change a block, and needs an Init method if it keeps anything in memory", err)}))
		}
		a.timePass(started, ops)
		rows, learning := a.rehearsal.End()
		if learning {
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

// rehearse returns the blocks that it had room for, up to any that it has an error of,
// and their table operations.
func (a *readAhead[B]) rehearse(blocks []chain.Event[B], window int) (_ []chain.Event[B], total int, _ error) {
	a.rehearsal.Begin()
	for i := range blocks {
		var nodeFailed bool // the backend has asked a node in vain, so the runs cannot be compared
		ops, more, err := a.rehearsal.Block(func() error {
			if nodeFailed {
				return errNodeFailed
			}
			err := a.program.apply(&blocks[i].Block, blocks[i].Irreversible(window))
			_, nodeFailed = errors.AsType[*chain.UnappliedError](err)
			return err
		})
		total += ops
		switch {
		case nodeFailed:
			return blocks[:i+1], total, nil
		case !more || err != nil || a.reads >= maxTrueReads:
			return blocks[:i+1], total, err
		}
	}
	return blocks, total, nil
}

var errNodeFailed = errors.New("a node has failed the block")
