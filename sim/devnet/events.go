package devnet

import (
	"errors"

	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/state/txindex"
	"github.com/cometbft/cometbft/types"
)

// index adds the block that was just executed to the search indexes.
func (n *node) index(block *types.Block) error {
	results, txs := n.apps.finalized, txindex.NewBatch(int64(len(block.Txs)))
	for i, tx := range block.Txs {
		txs.Ops[i] = &abci.TxResult{Height: block.Height, Index: uint32(i), Tx: tx, Result: *results.TxResults[i]}
	}
	return errors.Join(
		n.txIndex.AddBatch(txs),
		n.blockIndex.Index(types.EventDataNewBlockEvents{Height: block.Height, Events: results.Events, NumTxs: int64(len(block.Txs))}),
	)
}

// heldEvents keeps the executor's events back until their block can be read.
type heldEvents []func(*types.EventBus) error

func (h *heldEvents) flush(bus *types.EventBus) {
	if bus.NumClients() > 0 {
		for _, publish := range *h {
			_ = publish(bus) // fails only with a context, and none is passed
		}
	}
	*h = nil
}

func hold[Event any](h *heldEvents, publish func(*types.EventBus, Event) error, event Event) error {
	*h = append(*h, func(bus *types.EventBus) error { return publish(bus, event) })
	return nil
}

func (h *heldEvents) PublishEventNewBlock(event types.EventDataNewBlock) error {
	return hold(h, (*types.EventBus).PublishEventNewBlock, event)
}

func (h *heldEvents) PublishEventNewBlockHeader(event types.EventDataNewBlockHeader) error {
	return hold(h, (*types.EventBus).PublishEventNewBlockHeader, event)
}

func (h *heldEvents) PublishEventNewBlockEvents(event types.EventDataNewBlockEvents) error {
	return hold(h, (*types.EventBus).PublishEventNewBlockEvents, event)
}

func (h *heldEvents) PublishEventNewEvidence(event types.EventDataNewEvidence) error {
	return hold(h, (*types.EventBus).PublishEventNewEvidence, event)
}

func (h *heldEvents) PublishEventTx(event types.EventDataTx) error {
	return hold(h, (*types.EventBus).PublishEventTx, event)
}

func (h *heldEvents) PublishEventValidatorSetUpdates(event types.EventDataValidatorSetUpdates) error {
	return hold(h, (*types.EventBus).PublishEventValidatorSetUpdates, event)
}
