package cometbft

import (
	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/proto/tendermint/version"
	"github.com/cometbft/cometbft/types"
)

// Comet returns the header as CometBFT's own type.
func (h Header) Comet() types.Header {
	return types.Header{
		Version: version.Consensus{Block: h.Version.Block, App: h.Version.App},
		ChainID: h.ChainID,
		Height:  h.Height,
		Time:    h.Time,
		LastBlockID: types.BlockID{
			Hash:          []byte(h.LastBlockID.Hash),
			PartSetHeader: types.PartSetHeader{Total: h.LastBlockID.Parts.Total, Hash: []byte(h.LastBlockID.Parts.Hash)},
		},
		LastCommitHash:     []byte(h.LastCommitHash),
		DataHash:           []byte(h.DataHash),
		ValidatorsHash:     []byte(h.ValidatorsHash),
		NextValidatorsHash: []byte(h.NextValidatorsHash),
		ConsensusHash:      []byte(h.ConsensusHash),
		AppHash:            []byte(h.AppHash),
		LastResultsHash:    []byte(h.LastResultsHash),
		EvidenceHash:       []byte(h.EvidenceHash),
		ProposerAddress:    []byte(h.ProposerAddress),
	}
}

// ABCI returns the event as CometBFT's own type, which the Cosmos SDK's
// ParseTypedEvent takes.
func (e Event) ABCI() abci.Event {
	return abci.Event{Type: e.Type, Attributes: mapSlice(e.Attributes, func(a Attribute) abci.EventAttribute {
		return abci.EventAttribute{Key: a.Key, Value: a.Value, Index: a.Index}
	})}
}

// ABCI returns the result as CometBFT's own type. The two share Data.
func (r Result) ABCI() abci.ExecTxResult {
	return abci.ExecTxResult{
		Code: r.Code, Codespace: r.Codespace, Data: r.Data, Log: r.Log, Info: r.Info,
		GasWanted: r.GasWanted, GasUsed: r.GasUsed, Events: mapSlice(r.Events, Event.ABCI),
	}
}

// TxResults returns the transactions as CometBFT's indexers take them. They
// share their bytes with the block.
func (b Block) TxResults() []*abci.TxResult {
	results := make([]*abci.TxResult, len(b.Txs))
	for i, tx := range b.Txs {
		results[i] = &abci.TxResult{Height: b.Header.Height, Index: uint32(i), Tx: tx.Bytes, Result: tx.Result.ABCI()}
	}
	return results
}

func mapSlice[A, B any](from []A, convert func(A) B) []B {
	if len(from) == 0 {
		return nil
	}
	to := make([]B, len(from))
	for i, a := range from {
		to[i] = convert(a)
	}
	return to
}
