// Cometevents counts the events of successful transactions, by type.
package main

import (
	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/cli"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/pebble"
)

var counts = backend.NewTable("counts", backend.String, backend.Uint64)

var counter = backend.New(backend.Schema{Name: "events", Version: 1, Tables: backend.Tables(counts)},
	func(tx *backend.Tx, b chain.Block[cometbft.Block]) error {
		for _, t := range b.Body.Txs {
			for _, event := range t.Result.Events {
				if t.Result.OK() && len(event.Type) <= backend.MaxKey {
					counts.Update(tx, event.Type, func(n uint64) uint64 { return n + 1 })
				}
			}
		}
		return nil
	})

func source(s cli.Setup) (chain.Source[cometbft.Block], error) {
	return cometbft.New(cometbft.Config{RPC: s.RPC, Start: s.From})
}

func main() {
	index := cli.Index[cometbft.Block]{Source: source, Backend: counter}
	cli.Main(cli.Program{Name: "cometevents", Engines: []store.Engine{pebble.Engine()}, Indexers: []cli.Indexer{index}})
}
