package jsonrpc

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// A Call is one question and, once it has been sent, its answer.
type Call struct {
	Method string
	// Params is encoded by the rules of encoding/json/v2. Nil is no parameters.
	Params any
	// Result points to where the answer is decoded, by the rules of
	// encoding/json/v2: names match exactly, and unknown ones are skipped. A type
	// with an UnmarshalJSON method costs a second scan of its bytes.
	Result any

	// Err is nil if Result holds the answer. Otherwise it is an [*Error] from the
	// server, or [ErrNull].
	Err error
	// Size is the length of the answer in bytes.
	Size int
}

// Call asks one question and decodes the answer into result.
func (c *Client) Call(ctx context.Context, method string, params, result any) error {
	calls := []Call{{Method: method, Params: params, Result: result}}
	if _, err := c.send(ctx, calls); err != nil {
		return err
	}
	return calls[0].Err
}

// Batch sends the calls in order, in as few requests as the endpoint takes,
// one by one if it must. If it returns nil, each call has its own outcome.
func (c *Client) Batch(ctx context.Context, calls []Call) error {
	fits := len(calls) // how many of these answers one reply has room for
	for len(calls) > 0 {
		n := min(len(calls), fits, c.MaxBatch())
		answered, err := c.send(ctx, calls[:n])
		switch {
		case err == nil:
			calls = calls[answered:]
		case n > 1 && errors.Is(err, ErrTooLarge):
			fits = n / 2
		case errors.Is(err, ErrBatchRefused):
			fits = n - 1
		default:
			return err
		}
	}
	return nil
}

// Together is [Client.Batch] for calls whose answers mean something only if
// they come from one node. It sends one request, and returns [ErrBatchRefused]
// or [ErrTooLarge] where Batch would have split it.
func (c *Client) Together(ctx context.Context, calls []Call) error {
	if c.batch.refuses(len(calls)) {
		return ErrBatchRefused
	}
	answered, err := c.send(ctx, calls)
	switch {
	case err != nil || answered == len(calls):
		return err
	case errors.Is(calls[answered].Err, ErrTooLarge):
		return fmt.Errorf("%w of the node", ErrTooLarge)
	}
	return fmt.Errorf("%w: it answered %d of %d calls", ErrBatchRefused, answered, len(calls))
}

// MaxBatch returns the most calls that one request is worth trying with.
func (c *Client) MaxBatch() int { return c.batch.next() }

// send makes one request, learns from its fate, and returns how many of the
// first calls have an outcome: at least one, unless there is an error.
func (c *Client) send(ctx context.Context, calls []Call) (int, error) {
	if len(calls) == 0 {
		return 0, nil
	}
	answered, err := c.post(ctx, calls)
	refusal, refused := errors.AsType[refusedError](err)
	switch {
	case err == nil:
		c.batch.accepted(answered)
		return answered, nil
	case ctx.Err() != nil:
		return 0, ctx.Err()
	case refused && len(calls) > 1:
		c.batch.refused(len(calls))
		return 0, fmt.Errorf("%w: %w", ErrBatchRefused, refusal.error)
	case refused:
		// Batches were not what the endpoint objected to.
		c.batch.forget()
		err = refusal.error
	}
	return 0, forPoller(err)
}

// A refusedError is a request turned down as a whole. Providers have no common
// way to say that a batch was the reason, so only a smaller one can tell.
type refusedError struct{ error }

func (e refusedError) Unwrap() error { return e.error }

const (
	// maxBatch is what geth takes.
	maxBatch = 1000
	// relearn is how long a refusal counts, since it may have been an accident.
	relearn = time.Minute
)

// A batchLimit bisects for the largest batch that an endpoint takes.
type batchLimit struct {
	mu        sync.Mutex
	good, bad int // the largest size accepted and the smallest refused
	until     time.Time
}

func (l *batchLimit) next() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.known() {
		return maxBatch
	}
	return (max(l.good, 1) + l.bad) / 2
}

func (l *batchLimit) refuses(n int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.known() && n >= l.bad
}

func (l *batchLimit) accepted(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.known() || n < l.bad {
		l.good = max(l.good, n)
	}
}

func (l *batchLimit) refused(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.known() || n < l.bad {
		l.bad, l.until = n, time.Now().Add(relearn)
	}
	if l.good >= l.bad {
		l.good = 0
	}
}

func (l *batchLimit) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.until = time.Time{}
}

func (l *batchLimit) known() bool { return time.Now().Before(l.until) }
