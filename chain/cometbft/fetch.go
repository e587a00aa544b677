package cometbft

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/internal/jsonrpc"
)

const (
	// maxBlocks is the most blocks in one request, and the most headers that
	// blockchain returns.
	maxBlocks = 20
	// requestBytes is the reply that a request aims for. A node builds all of it
	// in memory before it sends a byte, and gives up after 10 seconds.
	requestBytes = 1 << 20
)

func (n *node) Fetch(ctx context.Context, span chain.Span) (run chain.Run[Block], _ error) {
	for from := span.From; from <= span.To; from = span.From + uint64(len(run.Blocks)) {
		count := int(min(span.To-from, uint64(n.blocksPerRequest(span.Deep)-1))) + 1
		err := n.fetch(ctx, &run, from, count, span.Deep)
		if errors.Is(err, errNoResults) && len(run.Blocks) == 0 {
			err = n.whyNoResults(ctx, from)
		}
		if err != nil && len(run.Blocks) == 0 {
			return run, err
		}
		if err != nil || run.Bytes >= span.MaxBytes {
			break
		}
	}
	return run, nil
}

func (n *node) blocksPerRequest(deep bool) int {
	calls := n.rpc.MaxBatch()
	if !deep {
		calls--
	}
	size := cmp.Or(n.blockSize.Load(), requestBytes)
	return max(1, min(calls/2, maxBlocks, int(requestBytes/size)))
}

// fetch adds up to count blocks to run, and returns the error of the first that
// fails.
//
// Results name no block hash. So unless the blocks are too deep to change, the
// same request ends by asking for their hashes again: if those still hold, the
// results in between belong to them.
func (n *node) fetch(ctx context.Context, run *chain.Run[Block], from uint64, count int, deep bool) error {
	var (
		blocks  = make([]wireBlock, count)
		results = make([]wireResults, count)
		after   wireMetas
		calls   []jsonrpc.Call
		err     error
	)
	for i := range count {
		calls = append(calls, blocks[i].call(from+uint64(i)), results[i].call(from+uint64(i)))
	}
	if deep {
		err = n.rpc.Batch(ctx, calls)
	} else {
		calls = append(calls, after.call(from, from+uint64(count)-1))
		if err = n.rpc.Together(ctx, calls); needsSplit(err) {
			if count > 1 {
				return n.fetch(ctx, run, from, count/2, deep)
			}
			err = n.rpc.Batch(ctx, calls) // the order is kept, and one node is all there may be
		}
	}
	if err != nil {
		return err
	}

	largest := 0
	for i := range count {
		height, blockCall, resultsCall := from+uint64(i), calls[2*i], calls[2*i+1]
		if err := cmp.Or(blockCall.Err, resultsCall.Err); err != nil {
			return explain(err, height)
		}
		if !deep {
			if err := calls[len(calls)-1].Err; err != nil {
				return explain(err, height)
			}
			if !after.has(chain.Point{Slot: height, Hash: blocks[i].ID.Hash}) {
				return errChanged(height)
			}
		}
		block, err := n.assemble(height, &blocks[i], &results[i])
		if err != nil {
			return err
		}
		size := blockCall.Size + resultsCall.Size
		run.Blocks, run.Bytes = append(run.Blocks, block), run.Bytes+size
		largest = max(largest, size)
	}
	n.blockSize.Store(int64(largest))
	return nil
}

func needsSplit(err error) bool {
	return errors.Is(err, jsonrpc.ErrBatchRefused) || errors.Is(err, jsonrpc.ErrTooLarge)
}

func errChanged(height uint64) error {
	return fmt.Errorf("%w: block %d changed while it was being read", chain.ErrNotReady, height)
}

// whyNoResults tells results that are about to come from those that never will.
// A node stores them before it stores the next block.
func (n *node) whyNoResults(ctx context.Context, height uint64) error {
	var next wireMetas
	calls := []jsonrpc.Call{next.call(height+1, height+1), new(wireResults).call(height)}
	if err := n.rpc.Batch(ctx, calls); err != nil {
		return err
	}
	if calls[0].Err == nil && next.at(height+1) != nil && errors.Is(explain(calls[1].Err, height), errNoResults) {
		return fmt.Errorf("the node has the block but not its results: %w", &chain.PrunedError{Slot: height})
	}
	return errNoResults
}
