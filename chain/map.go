package chain

import "context"

// Map returns src with each body replaced by what fn makes of its block. It is
// the place to decode, and to ask the node for more, so that backends stay pure.
//
// Fn is called concurrently, out of order, and perhaps more than once for a
// block. If src comes from [Poll], it runs in the prefetch pool, and [NodeOf]
// gives it the node that served the block.
//
// An error that comes from [Retry] or is [ErrNotReady] is retried with the
// poller's backoff, and a [*PrunedError] moves on to another endpoint. Any other
// error stops the stream and names the block, after the blocks before it have
// been delivered. In each case the block is first fetched again, so an error on
// a block that has been orphaned meanwhile is forgotten with it.
func Map[A, B any](src Source[A], fn func(context.Context, Block[A]) (B, error)) Source[B] {
	return &poller[B]{}
}

type nodeKey struct{}

// NodeOf returns the node that served the block for which a [Map] function was
// given ctx, if that node is an N.
func NodeOf[N any](ctx context.Context) (node N, ok bool) {
	node, ok = ctx.Value(nodeKey{}).(N)
	return node, ok
}
