package follower

import (
	"cmp"
	"fmt"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/core/state"
	"github.com/chainfollow/chainfollow/rollback"
)

// stage applies one event, and may leave a commit under way.
func (r *Runner[B]) stage(e *chain.Event[B]) error {
	if r.failed != nil {
		return r.failed
	}
	if e.IsRollBack {
		if err := r.rollBack(e.Point()); err != nil {
			return fmt.Errorf("roll back to %s: %w", e.Point(), err)
		}
		return nil
	}
	if err := r.forward(e); err != nil {
		// A refused block has used memory too, and only a commit frees that.
		r.changed = r.changed || r.buffer.Spent()
		return either(fmt.Errorf("block %s: %w", e.Point(), err), r.flushIfFull())
	}
	return r.flushIfFull()
}

func (r *Runner[B]) flushIfFull() error {
	if r.buffer.Full(r.log.Staged()) {
		return r.flush()
	}
	return nil
}

func (r *Runner[B]) forward(e *chain.Event[B]) error {
	switch tip := r.Tip(); {
	case e.Hash == "":
		return fmt.Errorf("%w: it has no hash", ErrNotLinked)
	case e.Parent != tip.Hash:
		return fmt.Errorf("%w %s: its parent is %.12q", ErrNotLinked, tip, e.Parent)
	case e.Slot <= tip.Slot && !tip.IsOrigin():
		return fmt.Errorf("%w %s: its slot is no higher", ErrNotLinked, tip)
	}
	was, before := r.head.phase, r.buffer.Mark()
	r.head.phase = r.phaseOf(e)
	if err := r.applyBlock(&e.Block, r.head.phase != was); err != nil {
		r.buffer.Revert(before)
		r.head.phase = was
		_ = r.init() // the block's error is the one to report, and a failed Init is retried
		return err
	}
	r.buffer.Keep()
	r.changed = true
	r.next.Blocks++
	r.head.finalBelow = max(r.head.finalBelow, e.FinalBelow)
	return nil
}

func (r *Runner[B]) phaseOf(e *chain.Event[B]) backend.Phase {
	if e.Ahead >= uint64(r.head.window) {
		return backend.Restoring
	}
	return backend.Following
}

// applyBlock changes the log only if it succeeds.
func (r *Runner[B]) applyBlock(b *chain.Block[B], newPhase bool) error {
	if newPhase || r.stale {
		if err := r.init(); err != nil {
			return err
		}
	}
	if r.head.phase == backend.Restoring {
		err := r.program.restore(r.buffer, b)
		if err == nil {
			r.log.Skip(b.Point())
		}
		return err
	}
	meta, err := r.program.follow(r.buffer, b)
	if err == nil {
		r.log.Push(b.Point(), meta, &r.program.recorder)
		r.log.Prune(r.head.window)
	}
	return err
}

func (r *Runner[B]) rollBack(p chain.Point) error {
	depth, err := r.log.Depth(p)
	if err != nil || depth == 0 {
		return err
	}
	if err := r.Commit(); err != nil {
		return err
	}
	tip := r.Tip()
	for left := depth; left > 0 && err == nil; {
		var undone int
		if undone, err = r.undo(left); err == nil {
			if left -= undone; left == 0 {
				r.next.RolledBack = depth
			}
			err = r.Commit()
		}
	}
	if r.Tip() == tip || r.failed != nil {
		return err
	}
	return either(err, r.init())
}

// undo stages the rollback of depth blocks, or of as many as fit in one commit,
// and nothing if any of those fails its verification.
func (r *Runner[B]) undo(depth int) (undone int, err error) {
	// Verification has to see what the store really holds, not what is cached.
	scratch := state.NewBuffer(r.writer, r.config.Memory, false)
	var failed error
	err = r.log.Span().Walk(r.writer, func(e rollback.Entry) bool {
		failed = r.program.undo(e, r.writer, scratch)
		undone++
		return failed == nil && undone < depth && !scratch.Full(0)
	})
	if err := cmp.Or(failed, err); err != nil {
		return 0, err
	}
	for _, w := range scratch.Take() {
		r.buffer.Set(r.buffer.Row(w.Key), w.Value)
	}
	r.log.Pop(undone)
	// What the source called final above the new tip was not.
	r.head.finalBelow = min(r.head.finalBelow, r.Tip().Slot+1)
	if r.Tip().IsOrigin() {
		r.head.finalBelow = 0
	}
	r.changed = true
	return undone, nil
}
