package follower

import (
	"cmp"
	"fmt"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/core/state"
	"github.com/chainfollow/chainfollow/rollback"
)

// Step applies one event in memory, for a program that commits beside the next blocks.
// It reports false if the event has to wait for a commit: start the batch that
// [Runner.Ready] gives, or else wait for the one in flight, and give the same event
// again. Ask Ready after every Step and every [Runner.Advance].
func (r *Runner[B]) Step(e chain.Event[B]) (done bool, err error) { return r.step(&e, true) }

func (r *Runner[B]) step(e *chain.Event[B], overlapped bool) (done bool, err error) {
	if r.failed != nil {
		return true, r.failed
	}
	phase, depth := backend.Following, 0
	if e.IsRollBack {
		depth, err = r.log.Depth(e.Point())
		if depth == 0 { // the point is the tip, which leaves nothing to do, or it is not held
			return true, withEvent(e, err)
		}
	} else if e.Irreversible(r.cursor.window) {
		phase = backend.Restoring
	}
	if r.measureBacklog().holdsUp(e.IsRollBack, r.cursor.phase, phase, overlapped) {
		r.Flush()
		return false, nil
	}
	if e.IsRollBack {
		done, err = r.rollBack(depth)
		return done, withEvent(e, err)
	}
	return true, withEvent(e, r.forward(e, phase))
}

// withEvent adds the event to its error, if it has one.
func withEvent[B any](e *chain.Event[B], err error) error {
	switch {
	case err == nil:
		return nil
	case e.IsRollBack:
		return fmt.Errorf("roll back to %s: %w", e.Point(), err)
	default:
		return fmt.Errorf("block %s: %w", e.Point(), err)
	}
}

func (r *Runner[B]) forward(e *chain.Event[B], phase backend.Phase) error {
	switch tip := r.Tip(); {
	case r.cursor.phase == Unfinished: // Genesis has called runtime.Goexit
		return ErrUnfinished
	case e.Hash == "":
		return fmt.Errorf("%w: it has no hash", ErrNotLinked)
	case e.Parent != tip.Hash:
		return fmt.Errorf("%w %s: its parent is %.12q", ErrNotLinked, tip, e.Parent)
	case e.Slot <= tip.Slot && !tip.IsOrigin():
		return fmt.Errorf("%w %s: its slot is no higher", ErrNotLinked, tip)
	}
	if err := r.applyBlock(&e.Block, phase); err != nil {
		_ = r.init() // the block's error is the one to report, and a failed Init is retried
		return err
	}
	r.buffer.Keep()
	r.changed, r.undoneEarlier = true, 0
	r.next.Blocks++
	r.cursor.finalBelow = max(r.cursor.finalBelow, e.FinalBelow)
	return nil
}

// applyBlock changes nothing unless it succeeds, even if the backend calls runtime.Goexit.
func (r *Runner[B]) applyBlock(b *chain.Block[B], phase backend.Phase) error {
	was, before, applied := r.cursor.phase, r.buffer.Mark(), false
	defer func() {
		if !applied {
			r.buffer.Revert(before)
			r.cursor.phase, r.needsInit = was, true
			// A refused block has used memory too, and only a commit frees that.
			r.changed = r.changed || r.buffer.Spent()
		}
	}()
	r.cursor.phase = phase
	if phase != was || r.needsInit {
		if err := r.init(); err != nil {
			return err
		}
	}
	if phase == backend.Restoring {
		if err := r.program.restore(r.buffer, b); err != nil {
			return err
		}
		r.log.Skip(b.Point())
	} else {
		meta, err := r.program.follow(r.buffer, b)
		if err != nil {
			return err
		}
		r.log.Push(b.Point(), meta, &r.program.recorder)
		r.log.Prune(r.cursor.window)
	}
	applied = true
	return nil
}

// rollBack stages the rollback of depth blocks, or of as many as fit in one commit.
// If any of those fails its verification, it stages nothing.
func (r *Runner[B]) rollBack(depth int) (done bool, err error) {
	// Verification has to see what the store really holds, not what is cached.
	scratch := state.NewBuffer(r.writer, r.config.Memory, false)
	var undone int
	var failed error
	err = r.log.Span().Walk(r.writer, func(e rollback.Entry) bool {
		failed = r.program.undo(e, r.writer, scratch)
		undone++
		return failed == nil && undone < depth && !scratch.Full(0)
	})
	err = cmp.Or(failed, err)
	if err == nil && undone < depth && r.undoneEarlier == 0 {
		// This is the first of several commits. Find out now if a later one would fail.
		err = r.log.Span().Rehearse(r.writer, depth, r.config.Memory, r.program.hasInverse)
	}
	if err != nil {
		if r.undoneEarlier > 0 {
			err = fmt.Errorf("the tip has moved back %d blocks, to %s, and can go no further: %w", r.undoneEarlier, r.Tip(), err)
		}
		r.undoneEarlier = 0
		return true, err
	}
	for _, w := range scratch.Take() {
		r.buffer.Set(r.buffer.Row(w.Key), w.Value)
	}
	r.log.Pop(undone)
	// What the source called final above the new tip was not.
	r.cursor.finalBelow = min(r.cursor.finalBelow, r.Tip().Slot+1)
	if r.Tip().IsOrigin() {
		r.cursor.finalBelow = 0
	}
	r.changed, r.rolledBack, r.needsInit, r.undoneEarlier = true, true, true, r.undoneEarlier+undone
	if undone < depth {
		return false, nil
	}
	r.next.RolledBack, r.undoneEarlier = r.undoneEarlier, 0
	return true, r.init()
}
