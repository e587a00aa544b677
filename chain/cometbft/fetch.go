package cometbft

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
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
			return n.withoutResults(ctx, from)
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
		calls -= 2
	}
	size := cmp.Or(n.blockSize.Load(), requestBytes)
	return max(1, min(calls/2, maxBlocks, int(requestBytes/size)))
}

// fetch adds up to count blocks to run, and returns the error of the first that
// fails.
func (n *node) fetch(ctx context.Context, run *chain.Run[Block], from uint64, count int, deep bool) error {
	blocks, results := make([]wireBlock, count), make([]wireResults, count)
	var calls []jsonrpc.Call
	for i := range count {
		calls = append(calls, blocks[i].call(from+uint64(i)), results[i].call(from+uint64(i)))
	}
	var (
		vouch func(chain.Point) error
		err   error
	)
	if deep {
		err = n.rpc.Batch(ctx, calls)
	} else if vouch, err = n.askNearTip(ctx, calls, from, count); needsSplit(err) && count > 1 {
		return n.fetch(ctx, run, from, count/2, deep)
	}
	if err != nil {
		return err
	}

	largest := 0
	for i := range count {
		height, blockCall, resultsCall := from+uint64(i), calls[2*i], calls[2*i+1]
		err := cmp.Or(blockCall.Err, resultsCall.Err)
		if err == nil && !deep {
			err = vouch(chain.Point{Slot: height, Hash: blocks[i].ID.Hash})
		}
		if err != nil {
			return explain(err, height)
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

// askNearTip makes the calls for blocks that may still change. Results name no
// block hash, so it adds calls to the same request, from which vouch tells
// whether the results belong to a block:
//
//   - Last, the hashes again. If one still holds, no fork came in between.
//   - First, for the newest block, the application's height. A node that was
//     rolled back serves the old results until it has executed the new block.
func (n *node) askNearTip(ctx context.Context, calls []jsonrpc.Call, from uint64, count int) (vouch func(chain.Point) error, err error) {
	var (
		info  wireInfo
		after wireMetas
		first []jsonrpc.Call
	)
	to := from + uint64(count) - 1
	if to >= n.head.Load() {
		first = append(first, info.call())
	}
	all := slices.Concat(first, calls, []jsonrpc.Call{after.call(from, to)})
	if err = n.rpc.Together(ctx, all); needsSplit(err) && count == 1 {
		// Batch keeps the order, if not the node. A gateway may have refused the
		// whole request for the first call's sake.
		_ = n.rpc.Batch(ctx, first)
		err = n.rpc.Batch(ctx, all[len(first):])
	}
	copy(calls, all[len(first):])
	return func(p chain.Point) error {
		switch err := all[len(all)-1].Err; {
		case err != nil:
			return err
		case !after.has(p):
			return errChanged(p.Slot)
		case info.App.Height != 0 && info.App.Height < p.Slot: // not every endpoint tells it
			return errUncommitted(p.Slot)
		}
		return nil
	}, err
}

func needsSplit(err error) bool {
	return errors.Is(err, jsonrpc.ErrBatchRefused) || errors.Is(err, jsonrpc.ErrTooLarge)
}
