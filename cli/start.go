package cli

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
)

// chooseStart returns the slot at which the source is to start. That differs from
// the database's own only while the database holds no block.
func (c *followCommand) chooseStart(ctx context.Context, status follower.Status) (uint64, error) {
	isNew, stored := status.Chain == chain.Identity{}, status.Chain.Start
	fromHead := c.from.word == "head"
	switch {
	case isNew && fromHead:
		return c.findHead(ctx, status.Identity)
	case isNew:
		return c.from.number, nil
	case !c.from.given:
		return stored, nil
	case status.Tip.IsOrigin() && fromHead:
		// The head of an earlier run stays the start, or a restart would skip blocks.
		// A start that the chain has not reached was a mistake.
		head, err := c.findHead(ctx, status.Identity)
		return min(stored, head), err
	case status.Tip.IsOrigin():
		return c.from.number, nil
	case fromHead, c.from.number == stored:
		return stored, nil
	}
	return stored, c.checkSameFirstBlock(ctx, status.Identity)
}

// beyondAnyHead is a start at which a source has no block to deliver.
const beyondAnyHead = 1 << 62

// findHead returns the newest slot that has its confirmations. A source has no call
// for that, but tells it while it streams.
func (c *followCommand) findHead(ctx context.Context, stored follower.Identity) (uint64, error) {
	var head atomic.Uint64
	request := chain.Request{Sparse: true, Confirmations: c.options.Confirmations, Report: func(h chain.Health) {
		if h.Head > 0 {
			head.Store(h.Head)
		}
	}}
	note := func(e bareEvent) error {
		head.Store(e.Slot)
		return nil
	}
	err := c.explore(ctx, stored, beyondAnyHead, request, note)
	if err == nil && head.Load() == 0 { // a source that reports nothing has to be read to its end
		err = c.explore(ctx, stored, 0, request, note)
	}
	return head.Load(), err
}

// checkSameFirstBlock refuses a --from that differs from the database's start, unless
// no block lies between the two: on a chain that begins at 1, both 0 and 1 mean that.
func (c *followCommand) checkSameFirstBlock(ctx context.Context, stored follower.Identity) error {
	lower, higher := min(c.from.number, stored.Chain.Start), max(c.from.number, stored.Chain.Start)
	var first uint64
	err := c.explore(ctx, stored, lower, chain.Request{}, func(e bareEvent) error {
		first = e.Slot
		return errEnough
	})
	if pruned, ok := errors.AsType[*chain.PrunedError](err); ok {
		first, err = pruned.Slot, nil
	}
	refusal := contradiction("from", fmt.Sprint("starts at slot ", stored.Chain.Start))
	if stored.Chain.Start == 0 { // which is no slot of a chain that begins above it
		refusal = contradiction("from", "starts at the chain's first block")
	}
	switch {
	case err != nil:
		return fmt.Errorf("%w; the chain was asked whether both mean the same block: %w", refusal, err)
	case first < higher:
		return refusal
	}
	return nil
}

// explore streams the chain from start to its head, and stores nothing.
func (c *followCommand) explore(ctx context.Context, stored follower.Identity, start uint64, r chain.Request, emit func(bareEvent) error) error {
	j, err := c.connect(stored, start)
	if err != nil {
		return err
	}
	r.Points, r.Window, r.Until, r.Log = []chain.Point{{}}, follower.DefaultWindow, chain.UntilHead(), c.log
	return j.stream(ctx, r, emit)
}
