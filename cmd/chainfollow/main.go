// Chainfollow keeps an index of a CometBFT chain, of a Cosmos SDK chain's balances,
// or of an EVM chain's ERC-20 tokens, equal to the canonical chain. Run
// it with --help for its commands.
package main

import (
	"github.com/spf13/cobra"

	"github.com/chainfollow/chainfollow/cli"
	"github.com/chainfollow/chainfollow/mirror"
	"github.com/chainfollow/chainfollow/sim/chaos"
	"github.com/chainfollow/chainfollow/sim/chaos/lifecycle"
	"github.com/chainfollow/chainfollow/sim/chaos/process"
	"github.com/chainfollow/chainfollow/sim/devnet"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/pebble"
	"github.com/chainfollow/chainfollow/store/postgres"
	"github.com/chainfollow/chainfollow/store/rocksdb"
	"github.com/chainfollow/chainfollow/tutorial/traffic"
)

// version is set by the linker in a release: -X main.version=v1.2.3.
var version string

func main() { cli.Main(program()) }

func program() cli.Program {
	engines := []store.Engine{rocksdb.Engine(), pebble.Engine(), postgres.Engine()}
	return cli.Program{
		Name:     "chainfollow",
		Version:  version,
		Engines:  engines,
		Indexers: []cli.Indexer{cometIndexer(), bankIndexer(), tokenIndexer(), eventIndexer(), nftIndexer()},
		SQL:      mirror.Open,
		Commands: []*cobra.Command{
			initCommand(),
			demoCommand(),
			scenarioCommand(engines),
			chaos.Command(traffic.Workload, process.Mode(process.Program{Flags: []string{"--chain", "cometbft"}}), lifecycle.Mode(lifecycle.Staking)),
			devnet.Command(),
		},
	}
}
