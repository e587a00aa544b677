package chain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// A Source is a chain as a stream of events.
type Source[B any] interface {
	// Identity names the chain, and the part of it that the source delivers.
	// It gives up soon if no node answers. Stream does not, and checks the nodes
	// against req.Chain itself, so only a new database needs Identity.
	Identity(ctx context.Context) (Identity, error)
	// Stream calls emit, one call at a time, with the events that lead from
	// req.Points[0] to the canonical tip, and keeps doing so as the chain grows
	// and forks. Emit has applied the events when it returns, and keeps no
	// reference to the slice.
	//
	// Stream returns nil once req.Until is reached. Otherwise it returns emit's
	// error, ctx's, a [*DeepForkError], or another that retrying has not cured.
	Stream(ctx context.Context, req Request, emit func(...Event[B]) error) error
}

// A Request tells a source where a follower stands and what it wants.
type Request struct {
	// Chain is the identity that the follower's database has recorded.
	Chain Identity
	// Points are those that the follower can roll back to, its tip first. There
	// is at least one. The last may be the origin.
	Points []Point
	// Window is how many blocks the follower can take back. It keeps no way
	// back from a block whose Ahead is Window or more.
	Window int
	// Sparse lets the source leave out blocks that hold nothing for its filter,
	// as long as Window blocks follow the next one that it delivers.
	Sparse bool
	// Until is where the stream ends.
	Until Until
	// Confirmations is how far the stream stays behind the chain's head.
	Confirmations Confirmations
	// PollInterval, if not zero, replaces the source's own time between two looks
	// at a node's head.
	PollInterval time.Duration
	// Report, if set, is told how the source's nodes are doing. It must not block.
	Report func(Health)
	// ReportEndpoints, if set, is told how each of them is doing, whenever that
	// changes. It must not block, and may keep the slice.
	ReportEndpoints func([]EndpointHealth)
	// Log, if set, is told of retries, and of whatever holds the stream back.
	Log *slog.Logger
	// Observe, if set, is told of each finished call to a node, for metrics. It
	// is called concurrently and must not block.
	Observe func(Call)
}

func (r Request) check() error {
	switch {
	case len(r.Points) == 0:
		return errors.New("the request has no points; a new follower holds the origin")
	case r.Window < 0:
		return fmt.Errorf("the window is %d, and cannot be negative", r.Window)
	case r.PollInterval < 0:
		return fmt.Errorf("the poll interval is %s, and cannot be negative", r.PollInterval)
	}
	for i, older := range r.Points[1:] {
		if newer := r.Points[i]; newer.IsOrigin() || !older.IsOrigin() && older.Slot >= newer.Slot {
			return fmt.Errorf("the request has point %s before %s; they go from the tip back", newer, older)
		}
	}
	return nil
}

func (r Request) logger() *slog.Logger { return cmp.Or(r.Log, slog.New(slog.DiscardHandler)) }

// A Call is one question that a source has put to a node.
type Call struct {
	// Endpoint names the node, without credentials.
	Endpoint string
	// Method is "identity", "status", "header" or "fetch".
	Method string
	Took   time.Duration
	// Err is nil on success. [ErrNotReady] is an ordinary race, not a failure.
	Err error
}

// Health is what a source knows of its nodes.
type Health struct {
	// Head is the slot that the follower should be at: the newest on the nodes that
	// answer now, less the request's confirmations. It is 0 while that is unknown.
	Head uint64
	// Err is why the source cannot make progress, and nil while it can, on an
	// idle chain too.
	Err error
}

// Until is where a stream ends. The zero value never ends.
type Until struct {
	slot           uint64
	atSlot, atHead bool
}

// UntilSlot ends a stream after the last block at or below slot.
func UntilSlot(slot uint64) Until { return Until{slot: slot, atSlot: true} }

// UntilHead ends a stream the first time that it has caught up with the chain.
func UntilHead() Until { return Until{atHead: true} }

// Slot returns the slot given to [UntilSlot].
func (u Until) Slot() (slot uint64, ok bool) { return u.slot, u.atSlot }

// Head reports whether u came from [UntilHead].
func (u Until) Head() bool { return u.atHead }

// Confirmations says how far a stream stays behind the chain's head. The zero value
// is not at all.
type Confirmations struct {
	blocks    uint64
	finalized bool
}

// ConfirmedBy holds a block back until the head is n slots beyond it. Unless slots
// skip, that is n blocks.
func ConfirmedBy(n uint64) Confirmations { return Confirmations{blocks: n} }

// Finalized holds a block back until the node calls it final.
func Finalized() Confirmations { return Confirmations{finalized: true} }

// Blocks returns the number given to [ConfirmedBy].
func (c Confirmations) Blocks() uint64 { return c.blocks }

// Finalized reports whether c came from [Finalized].
func (c Confirmations) Finalized() bool { return c.finalized }

// A DeepForkError says that the chain holds none of the follower's points.
type DeepForkError struct {
	// Oldest is the oldest point that the follower holds.
	Oldest Point
	// MayResync allows a follower to wipe its database and sync again. Set it only
	// if every endpoint agrees on the fork, and one can serve the start block.
	MayResync bool
	// NoResync says why MayResync is false. It may be nil.
	NoResync error
}

func (e *DeepForkError) Error() string {
	return fmt.Sprintf("the chain forked at or before block %s, the oldest that the database can roll back to", e.Oldest)
}
