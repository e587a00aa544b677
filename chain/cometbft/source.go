// Package cometbft follows a CometBFT or Tendermint chain, from 0.34 on, over
// the nodes' JSON-RPC.
//
// Each block comes with its transactions, their results and all events. The
// header is checked against the block's hash and the transactions against the
// header. No hash covers events, so for those the node is trusted.
package cometbft

import (
	"cmp"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/archive"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

// Kind is the [chain.Identity.Kind] of these chains.
const Kind = "cometbft"

var skipHashChecks = chain.DeclareSwitch(Kind, "skip-hash-checks", "accept a chain that has changed how headers or transactions are hashed")

// Config says what to follow. Only RPC.URLs is required.
type Config struct {
	// RPC takes http, https and tcp URLs, such as tcp://localhost:26657.
	RPC chain.RPC
	// Start is the first height to deliver. Zero is the chain's first block.
	Start uint64
	// SkipHashChecks is for chains that have changed how headers or
	// transactions are hashed. Blocks must still link up by the node's hashes.
	SkipHashChecks bool
	// Poll tunes polling and prefetching.
	Poll chain.PollOptions
}

// New returns the source that cfg describes. It does no I/O.
func New(cfg Config) (chain.Source[Block], error) {
	clients, err := jsonrpc.New(cfg.RPC)
	if err != nil {
		return nil, err
	}
	cfg.SkipHashChecks = cfg.SkipHashChecks || skipHashChecks.On(cfg.RPC)
	kept := archive.Open(cfg.RPC.ArchiveFolder(false))
	nodes := make([]archive.Node[Block], len(clients))
	for i, client := range clients {
		nodes[i] = &node{rpc: client, archive: kept, start: cfg.Start, skipHashChecks: cfg.SkipHashChecks}
	}
	cfg.Poll.Timeout = cmp.Or(cfg.Poll.Timeout, chain.NoTimeout) // the client bounds each reply
	return archive.Poll(kept, format(cfg), cfg.Poll, nodes...), nil
}
