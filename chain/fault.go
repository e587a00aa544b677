package chain

import (
	"context"
	"errors"
	"time"
)

// A fault is what a node's error means for the caller.
type fault uint8

const (
	noFault   fault = iota
	failed          // a lost connection, a timeout or any other error that may pass
	throttled       // a request to stay away for some time
	notReady        // a block that the node does not have yet
	pruned          // a block that the node no longer has
	tooLarge        // a refusal of a span of this length
	fatal           // an error that asking this node again will not cure
)

func faultOf(err error) fault {
	switch {
	case err == nil:
		return noFault
	case wraps[*FatalError](err):
		return fatal
	case wraps[*PrunedError](err):
		return pruned
	case retryAfter(err) > 0:
		return throttled
	case errors.Is(err, ErrTooLarge):
		return tooLarge
	case errors.Is(err, ErrNotReady):
		return notReady
	}
	return failed
}

func wraps[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// notAFork keeps an error of a node's or a Map function's from passing for the source's
// own verdict, on which a follower may wipe its database.
func notAFork(err error) error {
	if wraps[*DeepForkError](err) {
		return Fatal(errors.New(err.Error()))
	}
	return err
}

// retryAfter returns how long the node asked to be left alone, up to an hour.
func retryAfter(err error) time.Duration {
	if retry, ok := errors.AsType[*RetryError](err); ok {
		return min(retry.After, time.Hour)
	}
	return 0
}

// lowestKept returns the node's earliest block, if err is a [PrunedError] that names it.
func lowestKept(err error) uint64 {
	if gone, ok := errors.AsType[*PrunedError](err); ok {
		return gone.Lowest
	}
	return 0
}

const (
	// shortOutage is how long an endpoint can fail before it counts as down. One lost
	// request should change no decision and raise no alarm.
	shortOutage = 2 * time.Second
	// maxBackoff is the longest pause after a failure, unless the node asks for more.
	maxBackoff = 5 * time.Second
	// reportAfter is how long a stream can be held back, or a node be silent, before
	// the log and [Health] say so.
	reportAfter = 8 * time.Second
	// giveUpAfter is how long a stream with an end keeps asking for a block that no
	// node has been able to serve, although they all answer.
	giveUpAfter = time.Minute
)

// backoff returns the pause after the given number of earlier failures in a row.
func backoff(failures int) time.Duration {
	return min(100*time.Millisecond<<min(failures, 10), maxBackoff)
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
