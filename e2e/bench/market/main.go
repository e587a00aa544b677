// Market is the program that the benchmarks of the commands and the HTTP API run. It
// makes its blocks up, so a large database needs no node: follow --blocks N --until head
// makes one.
package main

import (
	"context"
	"encoding/binary"
	"math/rand/v2"

	"github.com/spf13/pflag"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/erc20"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/cli"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/pebble"
	"github.com/chainfollow/chainfollow/store/rocksdb"
)

func main() { cli.Main(program()) }

func program() cli.Program {
	p := cli.Program{Name: "market", Engines: []store.Engine{rocksdb.Engine(), pebble.Engine()}}
	var n node
	flags := func(f *pflag.FlagSet) { f.Uint64Var(&n.head, "blocks", 0, "how many `blocks` the chain has") }
	source := func(cli.Setup) (chain.Source[evm.Block], error) { return chain.Poll(chain.PollOptions{}, n), nil }
	for _, b := range []backend.Backend[evm.Block]{erc20.New(), indexed(), byHand()} {
		p.Indexers = append(p.Indexers, cli.Index[evm.Block]{Chain: evm.Kind, Backend: b, Source: source, Flags: flags, NoRPC: true})
	}
	return p
}

// A node has blocks of 100 transfers among 20,000 addresses. An amount has up to 80 bits,
// as those of a token with 18 decimals do.
type node struct{ head uint64 }

var transferTopic = evm.Topic("Transfer(address,address,uint256)")

func hashOf(n uint64) chain.Hash {
	return chain.Hash(binary.BigEndian.AppendUint64(make([]byte, 24), n))
}

func (node) Identity(context.Context) (chain.Identity, error) {
	return chain.Identity{Kind: evm.Kind, ID: "1"}, nil
}

func (n node) Status(context.Context) (chain.Status, error) {
	return chain.Status{Head: chain.Point{Slot: n.head, Hash: hashOf(n.head)}, First: 1}, nil
}

func (n node) Fetch(_ context.Context, span chain.Span) (run chain.Run[evm.Block], _ error) {
	for at := span.From; at <= min(span.To, n.head) && run.Bytes < span.MaxBytes; at++ {
		header := chain.Header{Slot: at, Height: at, Hash: hashOf(at), Parent: hashOf(at - 1)}
		run.Blocks = append(run.Blocks, chain.Fetched[evm.Block]{Header: header, Body: evm.Block{Logs: logsOf(at)}})
		run.Bytes += 100 * 300
	}
	return run, nil
}

func logsOf(block uint64) []evm.Log {
	noise := rand.NewChaCha8([32]byte([]byte(hashOf(block))))
	random, logs := rand.New(noise), make([]evm.Log, 100)
	for i := range logs {
		log := evm.Log{Address: evm.Address{1}, Index: uint64(i), Data: make([]byte, 32)}
		log.Topics = []evm.Word{transferTopic, holders[random.IntN(len(holders))].Word(), holders[random.IntN(len(holders))].Word()}
		_, _ = noise.Read(log.TxHash[:]) // it never fails
		_, _ = noise.Read(log.Data[22+random.IntN(4):])
		logs[i] = log
	}
	return logs
}

var holders = func() (all [20_000]evm.Address) {
	noise := rand.NewChaCha8([32]byte{})
	for i := range all {
		_, _ = noise.Read(all[i][:]) // it never fails
	}
	return all
}()
