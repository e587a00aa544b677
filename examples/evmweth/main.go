// Evmweth sums the ether that each address has wrapped.
package main

import (
	"math/big"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/cli"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/pebble"
)

var weth = evm.MustAddress("0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2")
var deposit = evm.Topic("Deposit(address,uint256)")
var wrapped = backend.NewTable("wrapped", backend.Ordered[evm.Address](), backend.BigInt)

func apply(tx *backend.Tx, b chain.Block[evm.Block]) error {
	for _, log := range b.Body.Logs {
		if log.Is(deposit, 1, 1) { // one indexed argument, one word of data
			amount := new(big.Int).SetBytes(log.Data)
			wrapped.Update(tx, log.Topics[1].Address(), func(sum *big.Int) *big.Int { return sum.Add(sum, amount) })
		}
	}
	return nil
}

func source(s cli.Setup) (chain.Source[evm.Block], error) {
	filter := evm.Filter{Addresses: []evm.Address{weth}, Topics: [][]evm.Word{{deposit}}}
	return evm.New(evm.Config{RPC: s.RPC, Start: s.From, Filter: filter})
}

func main() {
	schema := backend.Schema{Name: "weth", Version: 1, Tables: backend.Tables(wrapped), Sparse: true}
	index := cli.Index[evm.Block]{Source: source, Backend: backend.New(schema, apply)}
	cli.Main(cli.Program{Name: "evmweth", Engines: []store.Engine{pebble.Engine()}, Indexers: []cli.Indexer{index}})
}
