package cli_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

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

// oneBlock is a chain of a single block.
type oneBlock struct{ block chain.Block[evm.Block] }

func (oneBlock) Identity(context.Context) (chain.Identity, error) {
	return chain.Identity{Kind: "example", ID: "1"}, nil
}

func (s oneBlock) Stream(_ context.Context, _ chain.Request, emit func(...chain.Event[evm.Block]) error) error {
	return emit(chain.Forward(s.block, "", 0))
}

// A test runs commands without a process of their own.
func ExampleProgram_Run() {
	block := chain.Block[evm.Block]{Slot: 1, Hash: "\xa1", Body: evm.Block{Logs: make([]evm.Log, 3)}}
	program := cli.Program{
		Name:    "counter",
		Engines: []store.Engine{pebble.Engine()},
		Indexers: []cli.Indexer{cli.Index[evm.Block]{
			Backend: counter,
			NoRPC:   true,
			Source:  func(cli.Setup) (chain.Source[evm.Block], error) { return oneBlock{block}, nil },
		}},
	}
	db, err := os.MkdirTemp("", "counter-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(db)
	for _, args := range [][]string{{"follow", "--db", db, "--until", "head"}, {"dump", "--db", db, "log_counts"}} {
		fmt.Println("exit status", program.Run(context.Background(), args, os.Stdout, io.Discard))
	}
	// Output:
	// exit status 0
	// {"key":"0x0000000000000000000000000000000000000000","value":3}
	// exit status 0
}
