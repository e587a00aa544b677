package evm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

// patience is how long a node may be late with a block, or with its receipts.
// What stays missing for longer has been pruned: many nodes answer for a pruned
// block just as they do for one that they do not have yet.
const patience = 10 * time.Second

// A gap is the lowest block that the node has failed to produce, and since when.
type gap struct {
	slot  uint64
	since time.Time
}

// absent reports whether err says that a block or its receipts are not there,
// without saying why.
func absent(err error) bool {
	return errors.Is(err, jsonrpc.ErrNull) || errors.Is(err, errNoReceipts) || means(err, noSuchBlock)
}

// explain turns an error that kept the node from serving slot into one that the
// poller acts on.
func (n *node) explain(ctx context.Context, slot uint64, err error) error {
	// A block near the head is not the one that a node prunes, however late it is.
	late := errors.Is(err, errNoReceipts) && slot+margin > n.head.Load()
	// This can stop the follower, so the node must fail once more, at slot itself.
	if (means(err, prunedData) || absent(err) && !late && n.longMissing(slot)) && n.lacks(ctx, slot) {
		pruned := &chain.PrunedError{Slot: slot, Lowest: n.lowest(ctx, slot)}
		if errors.Is(err, errNoReceipts) {
			return fmt.Errorf("%w (the node has its header, but not its logs or receipts)", pruned)
		}
		return pruned
	}
	if means(err, noSuchBlock) {
		return fmt.Errorf("%w: %w", chain.ErrNotReady, err)
	}
	return err
}

// longMissing notes that slot is missing, and reports whether it has been for
// longer than a node may be late.
func (n *node) longMissing(slot uint64) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if slot >= n.head.Load() {
		return false
	}
	if n.gap.since.IsZero() || slot < n.gap.slot {
		n.gap = gap{slot, time.Now()}
	}
	return slot == n.gap.slot && time.Since(n.gap.since) >= n.patience
}

// served notes that the node has produced the blocks of these slots.
func (n *node) served(from, to uint64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if from <= n.gap.slot && n.gap.slot <= to || time.Since(n.gap.since) > 10*n.patience {
		n.gap = gap{}
	}
}

// lacks reports whether the node says that it has pruned slot, or shows a later
// block but cannot produce that one.
func (n *node) lacks(ctx context.Context, slot uint64) bool {
	f := n.newFetch(chain.Span{From: slot, To: slot, Deep: true}, n.fixed)
	var head wireHeader
	latest, byRange := blockCall("latest", &head), rangeCall(f.queries[0], slot, slot)
	blocks, err := f.headers(ctx, []uint64{slot}, &latest, &byRange)
	if len(blocks) > 0 {
		blocks[0].wantLogs, blocks[0].wantReceipts = true, blocks[0].used()
		_, err = f.complete(ctx, blocks)
	}
	later := latest.Err == nil && head.Number != nil && uint64(*head.Number) > slot
	return means(err, prunedData) || means(byRange.Err, prunedData) || later && absent(err)
}

// lowest bisects for the first block after slot from which the node lacks
// nothing. It is only for a message, so a failed request counts as a block that
// is there.
func (n *node) lowest(ctx context.Context, slot uint64) uint64 {
	const lookAhead = 64
	head := n.head.Load()
	if head <= slot {
		return 0
	}
	return slot + 1 + uint64(sort.Search(int(min(head-slot-1, 1<<31-1)), func(i int) bool {
		at := slot + 1 + uint64(i)
		if n.lacks(ctx, at) {
			return false
		}
		// A block without transactions has no receipts to lose, so the next one with some decides.
		blocks, _ := n.newFetch(chain.Span{}, nil).headers(ctx, appendSlots(nil, at, min(at+lookAhead, head)))
		used := slices.IndexFunc(blocks, (*draft).used)
		return used <= 0 || !n.lacks(ctx, blocks[used].Number)
	}))
}
