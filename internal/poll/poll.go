// Package poll makes the poller's decisions. A [Machine] is synchronous and has
// no clock, randomness or I/O, so the same inputs always give the same outputs.
// Package chain drives it with goroutines, and a simulation from a seed.
//
// The caller's duties, in order:
//
//  1. Call [Machine.Advance] with the time, and put each [Call] that it returns
//     to its endpoint.
//  2. While [Machine.Take] returns a [Step], apply it. Then call
//     [Machine.Applied], and if there was a step go back to 1.
//  3. Stop if [Machine.Done] says so.
//  4. Wait for a reply, a wake-up or [Machine.Deadline]. Pass the first two to
//     [Machine.Answer] and [Machine.Wake], and go back to 1.
//
// Each call gets exactly one reply, in any order. Timeouts are the caller's: a
// call that runs out is answered with [Failed].
package poll

import (
	"fmt"
	"log/slog"
	"time"
)

// A Point names a block. The zero Point is the origin.
type Point struct {
	Slot uint64
	Hash string
}

func (p Point) isOrigin() bool { return p.Hash == "" }

// A Header places a block in its chain. Height rises by one with each block and
// is at most Slot, or is 0 throughout.
type Header struct {
	Point
	Parent string
	Height uint64
}

// Config describes a stream. Endpoints and Points are required.
type Config struct {
	// Endpoints are the names of the nodes, the preferred one first.
	Endpoints []string
	// Points are those that the follower can roll back to, its tip first.
	Points []Point
	// Window is how many blocks the follower can take back.
	Window int
	// Start is the lowest slot to deliver.
	Start uint64
	// Sparse lets nodes leave out deep blocks.
	Sparse bool
	// UntilSlot, if set, ends the stream at that slot.
	UntilSlot *uint64
	// UntilHead ends the stream when it has caught up.
	UntilHead bool
	// Interval is the time between two looks at a head. Zero is 500 ms.
	Interval time.Duration
	// Workers is the most fetches at a time for each endpoint. Zero is 8.
	Workers int
	// Budget is the most bytes that are fetched ahead. Zero is 64 MiB.
	Budget int
	// Pruned, if set, makes the error for a slot below a node's lowest one.
	Pruned func(slot, lowest uint64) error
	// Log, if set, is told of failures and changes of endpoint.
	Log *slog.Logger
}

// A Kind is a question that a node can be asked.
type Kind uint8

const (
	// Status asks for [Reply.Head], [Reply.First] and [Reply.Earliest].
	Status Kind = iota
	// Lookup asks for the [Reply.Header] of the first block at or after From.
	Lookup
	// Fetch asks for the blocks from From to To, or a beginning of them.
	Fetch
)

// A Call is a question for one endpoint. Hand it back unchanged with its reply.
type Call struct {
	Kind Kind
	// Endpoint is an index into [Config.Endpoints].
	Endpoint int
	// Identify says to check the node's chain, and to reply with [Fatal] if it is
	// another. Do so before a Status, and after a Lookup or Fetch that succeeded.
	Identify bool
	From, To uint64
	// Deep, Sparse and MaxBytes are those of chain.Span.
	Deep, Sparse bool
	MaxBytes     int

	id    uint64
	probe bool // part of a look at the head
	epoch int  // the endpoint's, when the call was made
	at    time.Duration
}

// A Fault is the way in which a call went wrong.
type Fault uint8

const (
	// None is success.
	None Fault = iota
	// Failed is a lost connection, a timeout or any other passing error.
	Failed
	// Throttled is a request to stay away for [Reply.After].
	Throttled
	// NotReady is a block that the node does not have yet.
	NotReady
	// Pruned is a block that the node no longer has. It may set [Reply.Earliest].
	Pruned
	// TooLarge is a refusal of a Fetch of this length.
	TooLarge
	// Fatal is an error that asking this node again will not cure.
	Fatal
	// Rejected is the consumer's refusal of the first block of a Fetch, which
	// [Reply.Header] names.
	Rejected
)

// A Reply answers a [Call]. P holds the bodies of a run of blocks.
type Reply[P any] struct {
	// Fault is not None exactly if Err is not nil.
	Fault Fault
	Err   error
	After time.Duration

	// Head is the newest block that the node claims, First the slot at which the
	// chain begins, and Earliest the lowest that the node still has.
	Head            Point
	First, Earliest uint64

	// Header answers a Lookup. With a Fetch it is the block, if any, at which the
	// consumer cut the run short.
	Header Header

	// Headers, Bodies, Through and Bytes answer a Fetch, as in chain.Run. The
	// machine keeps Headers and Bodies, and changes neither. They may come with
	// [Throttled], as the part that was done before the node said so.
	Headers []Header
	Bodies  P
	Through uint64
	Bytes   int
}

// A Step moves the follower: back to a point, or on through a run of blocks.
type Step[P any] struct {
	// Headers are the blocks to go forward through. If there are none, the step
	// is a rollback to Base.
	Headers []Header
	Bodies  P
	// Base is the point on which the blocks go, or to which to roll back.
	Base Point

	head   Header // the checked head of the node that served the run
	window uint64
}

// Parent returns the hash of the follower's tip before block i.
func (s *Step[P]) Parent(i int) string {
	if i == 0 {
		return s.Base.Hash
	}
	return s.Headers[i-1].Hash
}

// Ahead returns a checked lower bound on how many blocks follow block i.
func (s *Step[P]) Ahead(i int) uint64 {
	inHand := uint64(len(s.Headers) - 1 - i)
	h := s.Headers[i]
	if h.Height > s.head.Height || h.Height == 0 && h.Slot > 0 {
		return inHand
	}
	// Inside the window the head may have been on another branch than the block.
	if ahead := min(s.head.Height-h.Height, s.head.Slot-h.Slot); ahead >= s.window {
		return max(ahead, inHand)
	}
	return inHand
}

// A DeepForkError says that the chain holds none of the follower's points.
type DeepForkError struct {
	Oldest Point
	// NoResync is why wiping the database would be unsafe, or nil.
	NoResync error
}

func (e *DeepForkError) Error() string {
	return fmt.Sprintf("the chain forked at or before block %d", e.Oldest.Slot)
}

const (
	// Patience is how long an endpoint that fails still counts as reachable. One
	// lost request must not let a node on a stale branch decide a fork.
	Patience = 2 * time.Second
	// MaxBackoff is the longest pause after a failure, Retry-After aside.
	MaxBackoff = 5 * time.Second
	// Silence is how long a node may answer nothing, or only that a block is not
	// ready, before [Machine.Health] says so.
	Silence = 10 * time.Second
	// MaxRetryAfter caps the pause that a node can ask for.
	MaxRetryAfter = time.Hour
)

// Backoff returns the pause after the given number of earlier failures in a row.
func Backoff(failures int) time.Duration {
	return min(100*time.Millisecond<<min(failures, 10), MaxBackoff)
}
