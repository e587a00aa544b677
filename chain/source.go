package chain

import (
	"context"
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
	// error, ctx's, a [*DeepForkError], or another that retrying cannot cure.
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
	// Report, if set, is told how the source's nodes are doing. It must not block.
	Report func(Health)
	// Log, if set, is told of retries and changes of endpoint.
	Log *slog.Logger
	// Observe, if set, is told of each finished call to a node, for metrics. It
	// is called concurrently and must not block.
	Observe func(Call)
}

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
	// Head is the highest slot that a node claims to have.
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

// An Identity says which blocks a database was built from. It holds no URL.
type Identity struct {
	// Kind is the family of chains, such as "cometbft" or "evm".
	Kind string `json:"kind"`
	// ID is the chain's own name for itself.
	ID string `json:"id"`
	// Genesis is the hash of the chain's first block, if the node still has it.
	Genesis Hash `json:"genesis,omitempty"`
	// Start is the slot at which the source starts, and 0 for the first block.
	Start uint64 `json:"start"`
	// Filter says, in a canonical form, what the source leaves in a block.
	Filter string `json:"filter,omitempty"`
}

// Check returns an error that names the first way in which other differs from
// id. A genesis that one of them lacks is no difference.
func (id Identity) Check(other Identity) error {
	switch {
	case other.Kind != id.Kind:
		return fmt.Errorf("the kind of chain is %q, not %q", other.Kind, id.Kind)
	case other.ID != id.ID:
		return fmt.Errorf("the chain id is %q, not %q", other.ID, id.ID)
	case other.Genesis != "" && id.Genesis != "" && other.Genesis != id.Genesis:
		return fmt.Errorf("the genesis is %s, not %s", other.Genesis, id.Genesis)
	case other.Start != id.Start:
		return fmt.Errorf("the start block is %d, not %d", other.Start, id.Start)
	case other.Filter != id.Filter:
		return fmt.Errorf("the filter is %q, not %q", excerpt(other.Filter, id.Filter), excerpt(id.Filter, other.Filter))
	}
	return nil
}

// excerpt returns the part of text around its first difference from other. A
// filter can list a thousand addresses.
func excerpt(text, other string) string {
	const margin = 50
	at := 0
	for at < min(len(text), len(other)) && text[at] == other[at] {
		at++
	}
	if len(text) > at+margin {
		text = text[:at+margin] + "..."
	}
	if at > margin {
		text = "..." + text[at-margin:]
	}
	return text
}

// A DeepForkError says that the chain holds none of the follower's points.
type DeepForkError struct {
	// Oldest is the oldest point that the follower holds.
	Oldest Point
	// NoResync is why wiping the database would be unsafe. It is nil only if all
	// reachable endpoints agree on the fork and one can serve the start block.
	NoResync error
}

func (e *DeepForkError) Error() string {
	return fmt.Sprintf("the chain forked at or before block %s, the oldest that the database can roll back to", e.Oldest)
}
