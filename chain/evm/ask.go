package evm

import (
	"context"
	"errors"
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
	for pause := firstPause; ; pause *= 2 {
		batch := make([]jsonrpc.Call, len(pending))
		for i, call := range pending {
			batch[i] = *call
			batch[i].Err = errUnsent
		}
		failure := f.rpc.Batch(ctx, batch)

		var limited []*jsonrpc.Call
		for i, call := range pending {
			call.Err = batch[i].Err
			if failure != nil && (call.Err != nil || errors.Is(failure, jsonrpc.ErrMalformed)) {
				call.Err = failure
			}
			if call.Err == nil {
				f.bytes, pause = f.bytes+batch[i].Size, firstPause
			} else if busy(call.Err) {
				limited = append(limited, call)
			}
		}
		if pending = limited; len(pending) == 0 || f.bytes == 0 {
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
		return chain.Retry(errors.New("the node is limiting the rate of requests"), left)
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
