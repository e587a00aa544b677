package cli_test

import (
	"github.com/spf13/pflag"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/cli"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/pebble"
)

var logCounts = backend.NewTable("log_counts", backend.Ordered[evm.Address](), backend.Int64)

func countLogs(event string) backend.Backend[evm.Block] {
	schema := backend.Schema{Name: "counter", Version: 1, Settings: event, Tables: backend.Tables(logCounts)}
	return backend.New(schema, func(tx *backend.Tx, b chain.Block[evm.Block]) error {
		for _, log := range b.Body.Logs {
			if event == "" || len(log.Topics) > 0 && log.Topics[0] == evm.Topic(event) {
				logCounts.Update(tx, log.Address, func(n int64) int64 { return n + 1 })
			}
		}
		return nil
	})
}

var counter = countLogs("")

// This is the whole of a main function.
func ExampleMain() {
	cli.Main(cli.Program{
		Name:    "counter",
		Engines: []store.Engine{pebble.Engine()},
		Indexers: []cli.Indexer{cli.Index[evm.Block]{
			Backend: counter,
			Source: func(s cli.Setup) (chain.Source[evm.Block], error) {
				return evm.New(evm.Config{RPC: s.RPC, Start: s.From})
			},
		}},
	})
}

// A flag that shapes the rows goes into the backend's settings, and comes back
// from there when it is not given.
func ExampleIndex() {
	var event string
	index := cli.Index[evm.Block]{
		Flags: func(f *pflag.FlagSet) { f.StringVar(&event, "event", "", "count only the event of this `signature`") },
		NewBackend: func(s cli.Setup) (backend.Backend[evm.Block], error) {
			if s.Stored.Backend.Name != "" && !s.Given("event") {
				event = s.Stored.Backend.Settings
			}
			return countLogs(event), nil // whose Schema.Settings is event
		},
		Source: func(s cli.Setup) (chain.Source[evm.Block], error) {
			return evm.New(evm.Config{RPC: s.RPC, Start: s.From})
		},
	}
	cli.Main(cli.Program{Name: "counter", Engines: []store.Engine{pebble.Engine()}, Indexers: []cli.Indexer{index}})
}
