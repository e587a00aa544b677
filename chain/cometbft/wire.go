package cometbft

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/cometbft/cometbft/crypto/merkle"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

// This file holds the node's replies and the checks that make a block of them.

type wireStatus struct {
	Node struct {
		Network string `json:"network"`
		Version string `json:"version"`
	} `json:"node_info"`
	Sync *struct {
		Height         uint64     `json:"latest_block_height,string"`
		Hash           chain.Hash `json:"latest_block_hash"`
		EarliestHeight uint64     `json:"earliest_block_height,string"`
		EarliestHash   chain.Hash `json:"earliest_block_hash"`
	} `json:"sync_info"`
}

// maxChainID is far above CometBFT's own limit of 50 bytes.
const maxChainID = 256

func (s wireStatus) check() error {
	if s.Sync == nil || s.Node.Network == "" || len(s.Node.Network) > maxChainID {
		return errors.New("the reply to status is not a CometBFT node's: it needs a chain id and sync_info")
	}
	return nil
}

// wireMetas is the reply to blockchain.
type wireMetas struct {
	Metas []*wireMeta `json:"block_metas"`
}

type wireMeta struct {
	ID     BlockID        `json:"block_id"`
	Header Header         `json:"header"`
	Txs    jsontext.Value `json:"num_txs"` // left as it is, so that no fork's way to write it fails a header
}

// call asks for at most 20 headers. Of more, the node returns the highest 20.
func (w *wireMetas) call(from, to uint64) jsonrpc.Call {
	return jsonrpc.Call{Method: "blockchain", Result: w, Params: map[string]string{
		"minHeight": strconv.FormatUint(from, 10),
		"maxHeight": strconv.FormatUint(to, 10),
	}}
}

func (w *wireMetas) at(height uint64) *wireMeta {
	for _, meta := range w.Metas {
		if meta != nil && uint64(meta.Header.Height) == height {
			return meta
		}
	}
	return nil
}

// has reports whether the node named this very block.
func (w *wireMetas) has(p chain.Point) bool {
	meta := w.at(p.Slot)
	return meta != nil && meta.ID.Hash == p.Hash
}

type wireBlock struct {
	ID    BlockID `json:"block_id"`
	Block *struct {
		Header Header `json:"header"`
		Data   struct {
			Txs [][]byte `json:"txs"`
		} `json:"data"`
	} `json:"block"`
}

func (w *wireBlock) call(height uint64) jsonrpc.Call {
	return jsonrpc.Call{Method: "block", Params: atHeight{height}, Result: w}
}

type wireResults struct {
	Height   uint64    `json:"height,string"`
	Txs      []*Result `json:"txs_results"` // pointers, or null would pass for success
	Begin    []Event   `json:"begin_block_events"`
	End      []Event   `json:"end_block_events"`
	Finalize []Event   `json:"finalize_block_events"`
	AppHash  string    `json:"app_hash"`
}

// garbled reports whether the node has read results that were stored before 0.38 as if they
// were of the new format, as early versions of 0.38 do. The transactions' results then turn
// into events without a type, and EndBlock's into the result of one transaction.
func (w *wireResults) garbled() bool {
	isEvent := func(e Event) bool {
		_, converted := e.Get(modeKey) // by a node that knew the old format
		return e.Type != "" || converted
	}
	return w.AppHash == "" && len(w.Finalize) > 0 && !slices.ContainsFunc(w.Finalize, isEvent)
}

func (w *wireResults) call(height uint64) jsonrpc.Call {
	return jsonrpc.Call{Method: "block_results", Params: atHeight{height}, Result: w}
}

// wireInfo is the reply to abci_info.
type wireInfo struct {
	App struct {
		Height uint64 `json:"last_block_height,string"`
		Hash   string `json:"last_block_app_hash"`
	} `json:"response"`
}

func (w *wireInfo) call() jsonrpc.Call {
	return jsonrpc.Call{Method: "abci_info", Params: struct{}{}, Result: w}
}

type atHeight struct {
	Height uint64 `json:"height,string"`
}

const ownHashes = "if this chain hashes in its own way, use --skip-hash-checks or Config.SkipHashChecks"

// place checks that header is the one of that height and hash.
func place(hash chain.Hash, header Header, height uint64, skipHashChecks bool) (chain.Header, error) {
	if uint64(header.Height) != height || len(hash) != sha256.Size {
		return chain.Header{}, fmt.Errorf("asked for block %d, the node sent block %d with a hash of %d bytes", height, header.Height, len(hash))
	}
	if !skipHashChecks {
		if own := header.Comet(); chain.Hash(own.Hash()) != hash {
			return chain.Header{}, fmt.Errorf("the header of block %d does not match its hash: %s", height, ownHashes)
		}
	}
	return chain.Header{Slot: height, Height: height, Hash: hash, Parent: header.LastBlockID.Hash}, nil
}

// assemble checks a block and its results against each other, and joins them.
func (n *node) assemble(height uint64, block *wireBlock, results *wireResults) (chain.Fetched[Block], error) {
	var none chain.Fetched[Block]
	if block.Block == nil {
		return none, fmt.Errorf("%w: the node sent null for block %d", chain.ErrNotReady, height)
	}
	header, raw := block.Block.Header, block.Block.Data.Txs
	placed, err := place(block.ID.Hash, header, height, n.skipHashChecks)
	if err != nil {
		return none, err
	}
	if results.garbled() {
		return none, chain.Fatal(fmt.Errorf("the node garbles the results of block %d, which is from before its upgrade to 0.38: "+
			"use a node with a later release of CometBFT", height))
	}
	if n.losesEmptyResults.Load() && header.AppHash == "" && header.LastBlockID.Hash != "" && len(results.Txs) == 0 && len(raw) > 0 {
		return none, errUnreadable(height, errors.New("it sent none"))
	}
	if results.Height != height || len(results.Txs) != len(raw) || slices.Contains(results.Txs, nil) {
		return none, fmt.Errorf("block %d has %d transactions, but the node sent other results: %d, for block %d",
			height, len(raw), len(results.Txs), results.Height)
	}

	body := Block{Header: header, Txs: make([]Tx, len(raw))}
	leaves := make([][]byte, len(raw))
	for i, tx := range raw {
		hashed := tx
		if n.skipHashChecks {
			hashed = withoutEnvelope(tx)
		}
		hash := sha256.Sum256(hashed)
		leaves[i] = hash[:]
		body.Txs[i] = Tx{Hash: chain.Hash(hash[:]), Bytes: tx, Result: *results.Txs[i]}
	}
	if !n.skipHashChecks && chain.Hash(merkle.HashFromByteSlices(leaves)) != header.DataHash {
		return none, fmt.Errorf("the transactions of block %d do not match its header: %s", height, ownHashes)
	}

	results.decodeBase64(n.textEvents.Load())
	body.Events = slices.Concat(withMode(results.Begin, beginBlock), withMode(results.End, endBlock), results.Finalize)
	return chain.Fetched[Block]{Header: placed, Body: body}, nil
}
