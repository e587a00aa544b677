package chain

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/chainfollow/chainfollow/internal/poll"
)

// Map returns src with each body replaced by what fn makes of its block. It is
// the place to decode, and to ask the node for more, so that backends stay pure.
//
// Fn is called concurrently, out of order, and perhaps more than once for a
// block. If src comes from [Poll], it runs in the prefetch pool, and [NodeOf]
// gives it the node that served the block. No timeout is set on it.
//
// An error that comes from [Retry] or is [ErrNotReady] is retried with the
// poller's backoff, and a [*PrunedError] moves on to another endpoint. Any other
// error stops the stream and names the block, after the blocks before it have
// been delivered. In each case the block is first fetched again, so an error on
// a block that has been orphaned meanwhile is forgotten with it.
func Map[A, B any](src Source[A], fn func(context.Context, Block[A]) (B, error)) Source[B] {
	p, ok := src.(*poller[A])
	if !ok {
		return &mapped[A, B]{Source: src, fn: fn}
	}
	out := &poller[B]{opts: p.opts}
	for _, e := range p.endpoints {
		out.endpoints = append(out.endpoints, endpoint[B]{peer: e.peer, fetch: mapFetch(e, fn)})
	}
	return out
}

type mapFunc[A, B any] = func(context.Context, Block[A]) (B, error)

func mapFetch[A, B any](e endpoint[A], fn mapFunc[A, B]) fetchFunc[B] {
	return func(ctx context.Context, span Span, observe func(Call)) (Run[B], error) {
		// With an error, in may still hold the blocks before the one that failed.
		in, err := e.fetch(ctx, span, observe)
		out := Run[B]{Blocks: make([]Fetched[B], 0, len(in.Blocks)), Through: in.Through, Bytes: in.Bytes}
		ctx = context.WithValue(ctx, nodeKey{}, e.node)
		for _, b := range in.Blocks {
			body, err := mapBlock(ctx, fn, b)
			if err != nil {
				out.Through = 0
				return out, err
			}
			out.Blocks = append(out.Blocks, Fetched[B]{Header: b.Header, Body: body})
		}
		return out, err
	}
}

// mapRetries is how often a Map function is tried again before its block is
// fetched again, which costs more but shows whether it is still on the chain.
const mapRetries = 3

func mapBlock[A, B any](ctx context.Context, fn mapFunc[A, B], b Fetched[A]) (B, error) {
	for failures := 0; ; failures++ {
		body, err := protect(ctx, fn, Block[A]{Slot: b.Slot, Hash: b.Hash, Body: b.Body})
		if err == nil {
			return body, nil
		}
		retry, ok := errors.AsType[*RetryError](err)
		if !ok || retry.After > 0 || failures == mapRetries || !sleep(ctx, poll.Backoff(failures)) {
			return body, &mapError{header: b.Header, err: err}
		}
	}
}

// protect calls fn. It runs on a goroutine of the source's, where its caller
// could not recover from a panic.
func protect[A, B any](ctx context.Context, fn mapFunc[A, B], b Block[A]) (body B, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	if err := ctx.Err(); err != nil {
		return body, err
	}
	return fn(ctx, b)
}

// A mapError is a Map function's error on a block.
type mapError struct {
	header Header
	err    error
}

func (e *mapError) Error() string { return fmt.Sprintf("block %s: %v", e.header.Point(), e.err) }
func (e *mapError) Unwrap() error { return e.err }

// passing reports whether the function asked to be tried again.
func (e *mapError) passing() bool {
	_, retry := errors.AsType[*RetryError](e.err)
	return retry || errors.Is(e.err, ErrNotReady)
}

type nodeKey struct{}

// NodeOf returns the node that served the block for which a [Map] function was
// given ctx, if that node is an N.
func NodeOf[N any](ctx context.Context) (node N, ok bool) {
	node, ok = ctx.Value(nodeKey{}).(N)
	return node, ok
}
