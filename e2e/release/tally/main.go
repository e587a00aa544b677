// Tally counts how often each transaction was sent. scripts/check-release builds
// it as a module of its own, outside the checkout.
package main

import (
	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/cli"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/pebble"
)

var counts = backend.NewTable("counts", backend.String, backend.Int64)

var tally = backend.New(backend.Schema{Name: "tally", Version: 1, Tables: backend.Tables(counts)},
	func(tx *backend.Tx, b chain.Block[cometbft.Block]) error {
		for _, t := range b.Body.Txs {
			counts.Update(tx, string(t.Bytes), func(n int64) int64 { return n + 1 })
		}
		return nil
	})

func main() {
	cli.Main(cli.Program{
		Name:    "tally",
		Engines: []store.Engine{pebble.Engine()},
		Indexers: []cli.Indexer{cli.Index[cometbft.Block]{
			Backend: tally,
			Source: func(s cli.Setup) (chain.Source[cometbft.Block], error) {
				return cometbft.New(cometbft.Config{RPC: s.RPC, Start: s.From})
			},
		}},
	})
}
