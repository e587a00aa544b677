package cometbft

import (
	"context"
	"errors"
	"fmt"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

// A node says that it has no results for a block in three cases:
//
//   - It has not executed the block yet.
//   - It has pruned the results.
//   - From 0.38 on, they hold no transaction, event or app hash. They are then stored
//     as zero bytes, which the node takes for a missing record.

// withoutResults returns a block for which the node has no results, if that is because
// they are empty. Otherwise its error tells results that will come from those that will not.
func (n *node) withoutResults(ctx context.Context, height uint64) (chain.Run[Block], error) {
	var (
		none  chain.Run[Block]
		metas wireMetas
	)
	// A node stores results before it stores the next block.
	calls := []jsonrpc.Call{metas.call(height, height+1), new(wireResults).call(height)}
	if err := n.rpc.Batch(ctx, calls); err != nil {
		return none, err
	}
	this, next := metas.at(height), metas.at(height+1)
	if calls[0].Err != nil || this == nil || !lacksResults(calls[1], height) {
		return none, errNoResults
	}
	empty := n.losesEmptyResults.Load() && string(this.Txs) == `"0"`
	switch {
	case next != nil && (!empty || next.Header.AppHash != ""):
		return none, fmt.Errorf("the node has the block but not its results: %w", &chain.PrunedError{Slot: height})
	case next == nil && (!empty || this.Header.AppHash != "" || !n.committedWithoutHash(ctx, height)):
		return none, errNoResults
	}
	placed, err := place(this.ID.Hash, this.Header, height, n.skipHashChecks)
	if err != nil {
		return none, err
	}
	block := chain.Fetched[Block]{Header: placed, Body: Block{Header: this.Header, Txs: []Tx{}}}
	return chain.Run[Block]{Blocks: []chain.Fetched[Block]{block}, Bytes: calls[0].Size}, nil
}

// committedWithoutHash reports whether the application is at this height and has no app
// hash, and the node, which stores results before that, still has none.
func (n *node) committedWithoutHash(ctx context.Context, height uint64) bool {
	var info wireInfo
	calls := []jsonrpc.Call{info.call(), new(wireResults).call(height)}
	err := n.rpc.Batch(ctx, calls)
	return err == nil && info.App.Height == height && info.App.Hash == "" && lacksResults(calls[1], height)
}

func lacksResults(call jsonrpc.Call, height uint64) bool {
	return errors.Is(explain(call.Err, height), errNoResults)
}
