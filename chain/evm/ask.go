package evm

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

const (
	// firstPause is the wait after a rate limit that names none. It doubles for
	// as long as no call gets through.
	firstPause = 100 * time.Millisecond
	// maxPause is the longest wait that a fetch sits out.
	maxPause = 2 * time.Second
	// maxHush keeps an absurd Retry-After from shutting an endpoint for good.
	maxHush = 5 * time.Minute
)

var errUnsent = errors.New("the call was not sent")

// ask gives each call its outcome.
//
// A fetch takes several requests. If it started over at each rate limit, a
// tight one would let it spend every allowance on the same first steps. So once
// it has something to lose, it sits out short pauses and repeats only the calls
// that were turned away.
func (f *fetch) ask(ctx context.Context, pending ...*jsonrpc.Call) {
	for pause := firstPause; len(pending) > 0; pause *= 2 {
		if f.send(ctx, pending) {
			f.begun, pause = true, firstPause
		}
		pending = slices.DeleteFunc(slices.Clone(pending), func(call *jsonrpc.Call) bool { return !busy(call.Err) })
		if len(pending) == 0 || !f.begun {
			return
		}
		if retry, ok := errors.AsType[*chain.RetryError](pending[0].Err); ok {
			pause = max(pause, retry.After)
			f.hush(min(retry.After, maxHush))
		}
		if pause > maxPause {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// send makes one attempt at the calls, and reports whether any was answered. A
// request that fails as a whole becomes the outcome of the calls that have none.
func (n *node) send(ctx context.Context, calls []*jsonrpc.Call) (answered bool) {
	batch := make([]jsonrpc.Call, len(calls))
	for i, call := range calls {
		batch[i] = *call
		batch[i].Err = errUnsent
	}
	failure := n.rpc.Batch(ctx, batch)
	for i, call := range calls {
		*call = batch[i]
		if failure != nil && (call.Err != nil || errors.Is(failure, jsonrpc.ErrMalformed)) {
			call.Err = failure
		}
		answered = answered || call.Err == nil
	}
	return answered
}

// hush remembers a Retry-After that the poller will not hear of if the fetch
// returns some blocks.
func (n *node) hush(after time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if until := time.Now().Add(after); until.After(n.quietUntil) {
		n.quietUntil = until
	}
}

// hushed returns an error for as long as the node has asked to be left alone.
func (n *node) hushed() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if left := time.Until(n.quietUntil); left > 0 {
		return chain.Retry(chain.ErrBusy, left)
	}
	return nil
}

func pointers(calls []jsonrpc.Call) []*jsonrpc.Call {
	all := make([]*jsonrpc.Call, len(calls))
	for i := range calls {
		all[i] = &calls[i]
	}
	return all
}
