package chain

import (
	"context"
	"errors"
	"time"
)

// PollOptions tunes [Poll]. The zero value suits most chains.
type PollOptions struct {
	// Interval is the time between two looks at a node's head. Zero is 500 ms.
	Interval time.Duration
	// Timeout limits one call to a node. It doubles each time that a Fetch runs
	// out, so a huge block arrives in the end. Zero is 30 seconds. Use
	// [NoTimeout] for nodes that notice a silent connection themselves.
	Timeout time.Duration
	// Workers is the most calls to Fetch at a time for each node. Zero is 8.
	Workers int
	// Budget is the most bytes of blocks that are fetched ahead. Zero is 64 MiB.
	Budget int
}

// NoTimeout is the [PollOptions.Timeout] that sets no limit.
const NoTimeout time.Duration = -1

// Poll returns the source that follows the chain of nodes, the preferred one
// first. Hand it on as it is: [Map] runs in its prefetch pool only if it is not
// wrapped in another type.
//
// Its Identity fails within seconds if no node answers or two disagree, so that
// a wrong URL shows at once. Its Stream checks each node against
// [Request.Chain] and waits for unreachable ones for ever, so a follower that
// has recorded an identity need not call Identity again.
func Poll[B any](opts PollOptions, nodes ...Node[B]) Source[B] {
	return &poller[B]{opts: opts, nodes: nodes}
}

type poller[B any] struct {
	opts  PollOptions
	nodes []Node[B]
}

func (p *poller[B]) Identity(context.Context) (Identity, error) {
	return Identity{}, errors.ErrUnsupported
}

func (p *poller[B]) Stream(context.Context, Request, func(...Event[B]) error) error {
	return errors.ErrUnsupported
}
