package jsonrpc

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"time"

	"github.com/chainfollow/chainfollow/chain"
)

// Some endpoints refuse a batch by giving its calls errors, which look like any
// others. This file tells the two apart by trial, whatever their words.

// A verdict says what caused the error of a call in a batch.
type verdict int

const (
	unjudged      verdict = iota
	callFailed            // the error is the call's own
	sizeRefused           // the batch has too many calls
	methodRefused         // the method is served only outside batches
)

// untilRefused returns how many of a batch's calls come before the first whose
// method must go alone. It fails if there are none, or if the batch was too large.
func (c *Client) untilRefused(ctx context.Context, calls []Call) (int, error) {
	tried := map[string]bool{} // each method once, since every call may fail in its own words
	for i, call := range calls {
		failure, failed := errors.AsType[*Error](call.Err)
		if !failed || errors.Is(failure, chain.ErrBusy) {
			continue
		}
		about := subjectOf(call.Method, failure)
		found := c.verdicts.of(about)
		if found == unjudged && !tried[call.Method] {
			found, tried[call.Method] = c.judge(ctx, calls, i, failure), true
			c.verdicts.set(about, found)
		}
		if found == methodRefused {
			c.verdicts.set(subject{method: call.Method}, found)
		}
		switch {
		case found == unjudged || found == callFailed:
		case found == sizeRefused:
			return 0, refusedError{failure}
		case i > 0:
			return i, nil
		default:
			return 0, fmt.Errorf("%w: %w", ErrBatchRefused, failure)
		}
	}
	return len(calls), nil
}

// judge finds out why calls[i] failed, by asking it alone, then in a batch of
// two, and then in the same batch again. The last step keeps an error that has
// simply passed, such as a block that was not ready, from counting as a refusal.
func (c *Client) judge(ctx context.Context, calls []Call, i int, failure *Error) verdict {
	call := calls[i]
	for _, trial := range []struct {
		calls   []Call
		at      int
		ifFails verdict
	}{
		{[]Call{call}, 0, callFailed},
		{[]Call{call, call}, 1, methodRefused},
		{calls, i, sizeRefused},
	} {
		asked := make([]Call, len(trial.calls))
		for j, call := range trial.calls {
			asked[j] = Call{Method: call.Method, Params: call.Params}
		}
		answered, err := c.post(ctx, asked)
		if trial.at < answered {
			err = asked[trial.at].Err
		}
		again, failed := errors.AsType[*Error](err)
		switch {
		case errors.Is(err, chain.ErrBusy) || answered == 0 && !failed:
			return unjudged // the trial itself did not get through
		case failed && subjectOf(call.Method, again) == subjectOf(call.Method, failure):
			return trial.ifFails
		}
	}
	return callFailed
}

// A subject is what a verdict is about: one kind of error of a method, or with no
// words, the method as a whole.
type subject struct{ method, words string }

// varying matches the heights, hashes and request ids in an error.
var varying = regexp.MustCompile(`[\w-]*\d[\w-]*`)

func subjectOf(method string, e *Error) subject {
	return subject{method, fmt.Sprint(e.Code, " ", varying.ReplaceAllString(e.quoted, ""))}
}

// verdicts remembers them for up to [relearn].
type verdicts struct {
	mu    sync.Mutex
	known map[subject]verdict
	until time.Time
}

func (v *verdicts) of(s subject) verdict {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.known != nil && time.Now().After(v.until) {
		v.known = nil
	}
	return v.known[s]
}

func (v *verdicts) set(s subject, found verdict) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.known == nil {
		v.known, v.until = map[subject]verdict{}, time.Now().Add(relearn)
	}
	v.known[s] = found
}
