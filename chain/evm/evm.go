// Package evm follows Ethereum, its L2s and its side chains over JSON-RPC.
//
// [New] returns a source of headers and of the logs that a [Filter] selects,
// with transactions and receipts on request. [Call] reads a contract's state
// from within [chain.Map].
//
// Nodes and providers leave logs out of their answers without saying so, so the
// source checks each answer against the node's own headers and receipts. In the
// code, a block is deep if the follower's whole window lies above it, and a span
// is sparse if its blocks without logs may be left out.
package evm

import (
	"cmp"
	"slices"
	"strings"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/archive"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

// Kind is the [chain.Identity.Kind] of every EVM chain.
const Kind = "evm"

var logsByHash = chain.DeclareSwitch(Kind, "logs-by-hash", "check every block against its receipts, which is slow, and never ask for logs by range")

// Config says what to follow. Only RPC.URLs is required. Start, and whatever
// changes the contents of blocks, are part of the source's identity, so a database
// refuses a change to them.
type Config struct {
	RPC    chain.RPC
	Filter Filter
	// Selections take the place of Filter where one is not enough. A block has the
	// logs of them all.
	Selections []Selection
	// Start is the number of the first block.
	Start uint64
	// Transactions asks for all transactions of each block.
	Transactions bool
	// Receipts asks for the transactions, each with its receipt.
	Receipts bool
	// LogTransactions asks for the transactions that emitted the block's logs. They
	// come with its header, so unlike Transactions they cost no further call.
	LogTransactions bool
	// Traces asks for every call of each block, by debug_traceBlockByHash.
	Traces bool
	// LogsByHash fetches every header, each block's logs by its hash, and the
	// receipts of every block that has any. It is slow, and leaves a provider no way
	// to drop a log unnoticed. RPC.Thorough and the switch "logs-by-hash" do the same.
	LogsByHash bool
	// CallGas is the gas that each [Call] may use. Zero is 16,777,216, the most that
	// a transaction may use on Ethereum.
	CallGas uint64
	// Poll tunes polling and prefetching. Its Timeout is by default none, as
	// RPC.Timeout already notices a silent node.
	Poll chain.PollOptions
}

// New returns the source that cfg describes. It does no I/O.
func New(cfg Config) (chain.Source[Block], error) {
	nodes, err := Nodes(cfg)
	if err != nil {
		return nil, err
	}
	cfg.Poll.Timeout = cmp.Or(cfg.Poll.Timeout, chain.NoTimeout)
	kept := archive.Open(cfg.RPC.ArchiveFolder(true))
	for _, n := range nodes {
		n.(*node).archive = kept
	}
	if slices.ContainsFunc(cfg.Selections, Selection.ofChildren) {
		return archive.Attach(kept, pollWithChildren(cfg.Poll, nodes)), nil
	}
	return archive.Attach(kept, chain.Poll(cfg.Poll, nodes...)), nil
}

// Nodes returns the endpoints that [New] polls, for a program that wraps them or drives
// a [chain.Poller] itself.
func Nodes(cfg Config) ([]chain.Node[Block], error) {
	cfg.Filter = cfg.Filter.canonical()
	cfg.LogsByHash = cfg.LogsByHash || cfg.RPC.Thorough || logsByHash.On(cfg.RPC)
	cfg.CallGas = cmp.Or(cfg.CallGas, defaultCallGas)
	cfg.Transactions = cfg.Transactions || cfg.Receipts
	wanted, err := cfg.readSelections()
	if err != nil {
		return nil, err
	}
	clients, err := jsonrpc.New(cfg.RPC)
	if err != nil {
		return nil, err
	}
	nodes := make([]chain.Node[Block], len(clients))
	for i, client := range clients {
		nodes[i] = &node{cfg: cfg, fixed: wanted, rpc: client, patience: patience}
	}
	return nodes, nil
}

// contents says what the source leaves in a block.
func (cfg *Config) contents() string {
	terms := append(cfg.Filter.describe(), describeSelections(cfg.Selections)...)
	switch {
	case cfg.Receipts:
		terms = append(terms, "receipts")
	case cfg.Transactions:
		terms = append(terms, "transactions")
	case cfg.LogTransactions:
		terms = append(terms, "log_transactions")
	}
	if cfg.Traces {
		terms = append(terms, "traces")
	}
	return strings.Join(terms, " ")
}
