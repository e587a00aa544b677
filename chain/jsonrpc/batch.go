package jsonrpc

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/chainfollow/chainfollow/chain"
)

// A Call is one question and, once it has been sent, its answer.
type Call struct {
	Method string
	// Params is encoded by the rules of encoding/json/v2. Nil is no parameters.
	Params any
	// Result points to where the answer is decoded, by the rules of
	// encoding/json/v2: names match exactly, and unknown ones are skipped. A type
	// with an UnmarshalJSON method costs a second scan of its bytes. Nil discards
	// the answer.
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
		n := c.batchable(calls[:min(len(calls), fits, c.MaxBatch())])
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

// batchable returns how many of the first calls may share a request, given that
// the endpoint takes some methods only alone.
func (c *Client) batchable(calls []Call) int {
	i := slices.IndexFunc(calls, func(call Call) bool { return c.verdicts.of(subject{method: call.Method}) == methodRefused })
	if i < 0 {
		return len(calls)
	}
	return max(i, 1)
}

// Together is [Client.Batch] for calls whose answers mean something only if
// they come from one node. It sends one request, and returns [ErrBatchRefused]
// or [ErrTooLarge] where Batch would have split it.
func (c *Client) Together(ctx context.Context, calls []Call) error {
	if c.batch.refuses(len(calls)) || c.batchable(calls) < len(calls) {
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
	if err == nil && len(calls) > 1 {
		answered, err = c.untilRefused(ctx, calls[:answered])
	}
	refusal, refused := errors.AsType[refusedError](err)
	switch {
	case err == nil && !slices.ContainsFunc(calls[:answered], notBusy):
		c.batch.throttled(len(calls))
		return answered, nil
	case err == nil:
		c.batch.accepted(answered)
		return answered, nil
	case ctx.Err() != nil:
		return 0, ctx.Err()
	case errors.Is(err, ErrBatchRefused):
		return 0, err
	case errors.Is(err, chain.ErrBusy):
		c.batch.throttled(len(calls))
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

func notBusy(call Call) bool { return !errors.Is(call.Err, chain.ErrBusy) }

// A refusedError is a request turned down as a whole. Providers have no common
// way to say that a batch was the reason, so only a smaller one can tell.
type refusedError struct{ error }

func (e refusedError) Unwrap() error { return e.error }
