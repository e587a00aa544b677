package chain

import (
	"errors"
	"fmt"
	"time"
)

var (
	// ErrNotReady says that the node does not have the block, or all of it, yet,
	// or that the block changed while it was being read. The poller looks at the
	// head and asks again within milliseconds. Wrap it to add detail.
	ErrNotReady = errors.New("the block is not ready")

	// ErrTooLarge says that the node refuses a span of this length. The poller
	// halves it at once, and tries longer ones again later. For a single slot it
	// is as bad as [Fatal].
	ErrTooLarge = errors.New("the request is too large for the node")

	// ErrBusy says that the node is limiting the rate of requests. However long that
	// lasts, the poller never concludes from it that a block is unusable. An error
	// from [Retry] with a pause counts as one too.
	ErrBusy = errors.New("the node is limiting the rate of requests")
)

// A PrunedError says that a node no longer has a block. The poller turns to
// another endpoint, and returns one itself if none has the block.
type PrunedError struct {
	// Slot is the one that was asked for.
	Slot uint64
	// Lowest is the node's earliest block, or 0 if it does not say.
	Lowest uint64
}

func (e *PrunedError) Error() string {
	if e.Lowest == 0 {
		return fmt.Sprintf("block %d has been pruned", e.Slot)
	}
	return fmt.Sprintf("block %d has been pruned, and the earliest available is %d", e.Slot, e.Lowest)
}

// A RetryError is an error that may pass. Make one with [Retry].
type RetryError struct {
	Err error
	// After is how long the node asked to be left alone, or 0.
	After time.Duration
}

// Retry marks err as one that may pass, such as a lost connection or a rate
// limit. After is the node's Retry-After, or 0 for the usual backoff. A [Node]'s
// errors are retried without the mark; those of a [Map] function need it.
func Retry(err error, after time.Duration) error { return &RetryError{Err: err, After: after} }

func (e *RetryError) Error() string { return e.Err.Error() }
func (e *RetryError) Unwrap() error { return e.Err }

// A FatalError is an error that asking again will not cure. Make one with [Fatal].
type FatalError struct{ Err error }

// Fatal marks err as one that asking this node again will not cure, such as
// refused credentials or a node that keeps no results. The poller turns to the
// other endpoints, and stops with err if they are no better.
func Fatal(err error) error { return &FatalError{Err: err} }

func (e *FatalError) Error() string { return e.Err.Error() }
func (e *FatalError) Unwrap() error { return e.Err }
