// Chainfollow keeps an index of a CometBFT chain, or of an EVM chain's ERC-20
// tokens, equal to the canonical chain. Run it with --help for its commands.
package main

import (
	"github.com/spf13/cobra"

	"github.com/chainfollow/chainfollow/cli"
	"github.com/chainfollow/chainfollow/sim/devnet"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/pebble"
	"github.com/chainfollow/chainfollow/store/postgres"
	"github.com/chainfollow/chainfollow/store/rocksdb"
)

func main() { cli.Main(program()) }

func program() cli.Program {
	return cli.Program{
		Name:     "chainfollow",
		Engines:  []store.Engine{rocksdb.Engine(), pebble.Engine(), postgres.Engine()},
		Indexers: []cli.Indexer{cometIndexer(), tokenIndexer()},
		Commands: []*cobra.Command{
			demoCommand(),
			devnet.Command(),
		},
	}
}
