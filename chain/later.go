package chain

import (
	"context"
	"errors"
)

// An Asker puts a question to the nodes that have a block, while the backend applies
// that block. It is for questions that depend on the tables, which a [Map] function
// cannot know. The answer must depend on the block alone.
//
// It calls ask with a context for [NodeOf], and after an error again with each other
// node. If all fail, it returns an [*UnappliedError], which the backend must return.
type Asker func(ask func(context.Context) error) error

// Later returns the [Asker] of the block for which a [Map] function was given ctx, for
// the function to put into the body. It is nil for any other context, and works until
// the block has been applied.
func Later(ctx context.Context) Asker {
	if a, found := ctx.Value(attemptKey{}).(*attempt); found {
		return a.later
	}
	return nil
}

// An UnappliedError says that no node has answered an [Asker]. A follower does not stop
// for it, but returns it from emit: the events before the block have been applied, and
// the others have not. Map then treats it as an error of its own function.
type UnappliedError struct{ failure *mapError }

func (e *UnappliedError) Error() string { return e.failure.err.Error() }

// applied returns how many of the events have been applied by an emit that returned err,
// and the failure of the next if it is to be emitted again.
func applied[B any](events []Event[B], err error) (int, *mapError) {
	if err == nil {
		return len(events), nil
	}
	if unapplied, ok := errors.AsType[*UnappliedError](err); ok {
		for i := range events {
			if !events[i].IsRollBack && events[i].Point() == unapplied.failure.block {
				return i, unapplied.failure
			}
		}
	}
	return 0, nil
}
