package chain

import "context"

// A Node is one endpoint of a chain that only answers questions. [Poll] makes
// a [Source] of one or more.
//
// A Node makes one attempt at each question, and leaves retries, ordering,
// forks and failover to the poller. Its methods are called concurrently and
// return soon after ctx ends. Any error is retried with backoff unless it is
// [ErrNotReady], [ErrTooLarge] or a [*PrunedError], or comes from [Retry] or
// [Fatal]. Errors reach logs, so they hold no credentials.
//
// A Node may also be a [HeaderNode], a [Subscriber] and a [fmt.Stringer]. Its
// String names it in logs, errors and metrics, and holds no credentials.
type Node[B any] interface {
	// Identity asks the node which chain it serves, and adds the source's start
	// and filter. It is called before the node is used, again after a failure,
	// and before a fork is believed, so it must not answer from a cache.
	Identity(ctx context.Context) (Identity, error)
	// Status asks the node which blocks it has.
	Status(ctx context.Context) (Status, error)
	// Fetch returns the canonical blocks of span, or of as long a beginning of
	// it as is convenient. If only a later block fails, it returns those before
	// it and no error: the poller asks for the rest.
	Fetch(ctx context.Context, span Span) (Run[B], error)
}

// A HeaderNode can name a block more cheaply than by fetching it. The poller
// uses that to check claimed heads and to find where a fork begins.
type HeaderNode interface {
	// Header returns the first canonical block at or after slot, and
	// [ErrNotReady] if there is none yet.
	Header(ctx context.Context, slot uint64) (Header, error)
}

// A Subscriber can tell the poller when to look. Polling goes on beside it, so
// it may lose notices, repeat them or go silent.
type Subscriber interface {
	// Subscribe calls wake, which does not block, once it is listening and then
	// whenever the head may have changed. It returns when ctx ends or the
	// connection fails, and is called again after a backoff unless its error
	// comes from [Fatal].
	Subscribe(ctx context.Context, wake func()) error
}

// Status is what a node claims to have. The poller believes in a head only once
// it has fetched that block or its header.
type Status struct {
	// Head is the newest block, or the origin if there is none. Leaving out its
	// hash costs one more request for each poll.
	Head Point
	// First is the slot at which the chain itself begins, whether or not the
	// node still has that block: 0 on Ethereum, the initial height on CometBFT.
	// A new follower starts there, or at [Identity.Start] if that is higher.
	First uint64
	// Earliest is the lowest slot that the node has not pruned. A node that
	// cannot tell leaves it 0, and returns a [*PrunedError] when asked for less.
	Earliest uint64
	// FinalBelow is the slot after the newest block that the chain calls final, and
	// 0 if the node does not say. It may be a few blocks out of date.
	FinalBelow uint64
}

// A Header places a block in its chain.
type Header struct {
	Slot uint64
	Hash Hash
	// Parent is the hash of the block before it on the chain.
	Parent Hash
	// Height rises by exactly one with each block and is never above Slot. Where
	// slots do not skip, set it to Slot. It is how the poller knows that a block
	// is deep. If the chain has no such number leave it 0 throughout: all stays
	// correct, but most blocks are then followed instead of restored.
	Height uint64
}

// Point returns the block's slot and hash.
func (h Header) Point() Point { return Point{Slot: h.Slot, Hash: h.Hash} }

// A Span asks for the blocks from one slot to another, both included. The node
// has shown that it has a block at or after To. The poller adapts the length of
// spans to what the node returns, how much that weighs and how long it takes.
type Span struct {
	From, To uint64
	// Deep says that the follower's whole window lies between To and the node's
	// head, so the blocks will not change during the call and may be asked for
	// by number or by range. Otherwise the node has to make sure that each body
	// belongs to its header, for instance by asking for it by hash.
	Deep bool
	// Sparse, which implies Deep, lets the node leave out blocks that hold
	// nothing for its filter, except the first and the last of the slots that
	// its Run covers. Those two link the run to its neighbours, and move the
	// follower over empty stretches.
	Sparse bool
	// MaxBytes is the weight at which a node that makes several requests for one
	// span should stop and return what it has. One block may always exceed it.
	MaxBytes int
}

// A Run is a node's answer to a [Span].
type Run[B any] struct {
	// Blocks are in rising order. Unless the span is sparse, each is the parent
	// of the next; the poller checks that, and asks again if it does not hold.
	Blocks []Fetched[B]
	// Through is the last slot that the run covers. Only a chain whose slots
	// skip needs it, to say that the slots after the last of Blocks, or all that
	// were asked for, are empty. Otherwise 0 stands for the last block's slot.
	// A run with no blocks and no Through counts as [ErrNotReady].
	Through uint64
	// Bytes is roughly the memory that the bodies hold. The size of the node's
	// replies will do. It counts against [PollOptions.Budget].
	Bytes int
}

// Fetched is a block as a node returns it.
type Fetched[B any] struct {
	Header
	Body B
}
