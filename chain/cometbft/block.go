package cometbft

import (
	"time"

	"github.com/chainfollow/chainfollow/chain"
)

// A Block is a header, its transactions, and what the application made of them.
type Block struct {
	Header Header
	Txs    []Tx
	// Events are those that belong to no transaction. Where the node keeps the
	// events of BeginBlock and EndBlock apart, as before 0.38, each gets a last
	// attribute "mode" with one of those two values, just as a later node gives
	// them for the same block.
	Events []Event
}

// A Header holds all that a block's hash covers. Its JSON is the node's.
type Header struct {
	Version     Version   `json:"version"`
	ChainID     string    `json:"chain_id"`
	Height      int64     `json:"height,string"`
	Time        time.Time `json:"time"`
	LastBlockID BlockID   `json:"last_block_id"`

	LastCommitHash     chain.Hash `json:"last_commit_hash"`
	DataHash           chain.Hash `json:"data_hash"`
	ValidatorsHash     chain.Hash `json:"validators_hash"`
	NextValidatorsHash chain.Hash `json:"next_validators_hash"`
	ConsensusHash      chain.Hash `json:"consensus_hash"`
	// AppHash is that of the state before this block.
	AppHash         chain.Hash `json:"app_hash"`
	LastResultsHash chain.Hash `json:"last_results_hash"`
	EvidenceHash    chain.Hash `json:"evidence_hash"`
	ProposerAddress chain.Hash `json:"proposer_address"`
}

// A Version is that of the block format and of the application.
type Version struct {
	Block uint64 `json:"block,string"`
	App   uint64 `json:"app,string"`
}

// A BlockID is a block's hash, and that of the parts in which it was gossiped.
type BlockID struct {
	Hash  chain.Hash `json:"hash"`
	Parts Parts      `json:"parts"`
}

// Parts is the number and the Merkle root of a block's parts.
type Parts struct {
	Total uint32     `json:"total"`
	Hash  chain.Hash `json:"hash"`
}

// A Tx is a transaction with its result. Failed ones are in a block too.
type Tx struct {
	// Hash is the SHA-256 of Bytes or, with [Config.SkipHashChecks], of the
	// transaction inside one of Celestia's envelopes. It can recur in later blocks.
	Hash   chain.Hash `json:"hash"`
	Bytes  []byte     `json:"tx"`
	Result Result     `json:"result"`
}

// A Result is what the application made of a transaction. Its JSON is the node's.
type Result struct {
	// Code is 0 for success.
	Code      uint32  `json:"code"`
	Codespace string  `json:"codespace"`
	Data      []byte  `json:"data"`
	Log       string  `json:"log"`
	Info      string  `json:"info"`
	GasWanted int64   `json:"gas_wanted,string"`
	GasUsed   int64   `json:"gas_used,string"`
	Events    []Event `json:"events"`
}

// OK reports whether the transaction succeeded.
func (r Result) OK() bool { return r.Code == 0 }

// An Event is something that the application announced.
type Event struct {
	Type       string      `json:"type"`
	Attributes []Attribute `json:"attributes"`
}

// Get returns the value of the event's first attribute with that key.
func (e Event) Get(key string) (value string, ok bool) {
	for _, a := range e.Attributes {
		if a.Key == key {
			return a.Value, true
		}
	}
	return "", false
}

// An Attribute holds the application's own bytes, never base64.
// Those from a 0.34 node need not be UTF-8.
type Attribute struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	// Index says that the application wants the attribute to be searchable.
	Index bool `json:"index"`
}
