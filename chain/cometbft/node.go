package cometbft

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/archive"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

// A node is one endpoint, as the poller sees it.
type node struct {
	rpc            *jsonrpc.Client
	archive        *archive.Archive
	start          uint64
	skipHashChecks bool

	textEvents        atomic.Bool // the node is known to be 0.37 or later
	losesEmptyResults atomic.Bool // it is known to be 0.38 or later

	base      atomic.Pointer[baseBlock] // what is known of its earliest block
	head      atomic.Uint64             // its newest height, as of the last status
	blockSize atomic.Int64              // the bytes of reply that a block took lately
}

// A baseBlock is the earliest that a node has.
type baseBlock struct {
	hash    chain.Hash
	isFirst bool // of the whole chain
}

func (n *node) String() string { return n.rpc.String() }

func (n *node) Identity(ctx context.Context) (chain.Identity, error) {
	status, genesis, err := n.status(ctx)
	if err != nil {
		return chain.Identity{}, err
	}
	return chain.Identity{Kind: Kind, ID: status.Node.Network, Genesis: genesis.Hash, Start: n.start}, nil
}

func (n *node) Status(ctx context.Context) (chain.Status, error) {
	status, genesis, err := n.status(ctx)
	if err != nil {
		return chain.Status{}, err
	}
	// A pruned node tells the initial height only in its genesis file, which can
	// be gigabytes. 1 is a safe guess: too low a start is refused, not skipped.
	return chain.Status{
		Head:       chain.Point{Slot: status.Sync.Height, Hash: status.Sync.Hash},
		First:      max(genesis.Slot, 1),
		Earliest:   status.Sync.EarliestHeight,
		FinalBelow: status.Sync.Height + 1, // a block is final once a node has it
	}, nil
}

// status also returns the chain's first block, or the origin if the node lacks it.
func (n *node) status(ctx context.Context) (status wireStatus, genesis chain.Point, err error) {
	if err := n.rpc.Call(ctx, "status", struct{}{}, &status); err != nil {
		return status, genesis, explain(err, 0)
	}
	if err := status.check(); err != nil {
		return status, genesis, err
	}
	n.head.Store(status.Sync.Height)
	n.textEvents.Store(isAtLeast(status.Node.Version, 37))
	n.losesEmptyResults.Store(isAtLeast(status.Node.Version, 38))

	earliest := chain.Point{Slot: status.Sync.EarliestHeight, Hash: status.Sync.EarliestHash}
	if earliest.Slot <= 1 {
		return status, earliest, nil
	}
	// The chain may have begun above 1. Its first block is the one with no parent.
	base := n.base.Load()
	if base == nil || base.hash != earliest.Hash {
		header, err := n.Header(ctx, earliest.Slot)
		if _, pruned := errors.AsType[*chain.PrunedError](err); err != nil && !pruned {
			return status, genesis, err
		}
		base = &baseBlock{hash: earliest.Hash, isFirst: header.Hash == earliest.Hash && header.Parent == ""}
		n.base.Store(base)
	}
	if base.isFirst {
		genesis = earliest
	}
	return status, genesis, nil
}

// Header uses the method blockchain, since 0.34 has no method header.
func (n *node) Header(ctx context.Context, height uint64) (chain.Header, error) {
	height = max(height, 1)
	var metas wireMetas
	call := metas.call(height, height)
	if err := n.rpc.Call(ctx, call.Method, call.Params, call.Result); err != nil {
		return chain.Header{}, explain(err, height)
	}
	meta := metas.at(height)
	if meta == nil {
		return chain.Header{}, fmt.Errorf("%w: the node has no header %d", chain.ErrNotReady, height)
	}
	return place(meta.ID.Hash, meta.Header, height, n.skipHashChecks)
}

func (n *node) Subscribe(ctx context.Context, wake func()) error {
	return n.rpc.Subscribe(ctx, jsonrpc.Subscription{
		Path:   "websocket",
		Method: "subscribe",
		Params: map[string]string{"query": "tm.event='NewBlockHeader'"},
	}, wake)
}
