// Evmweth sums the ether that each address has wrapped.
package main

import (
	"math/big"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/contract"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
	"github.com/chainfollow/chainfollow/cli/evmcli"
	"github.com/chainfollow/chainfollow/mirror"
	"github.com/chainfollow/chainfollow/store/pebble"
)

type Deposit struct {
	Dst evm.Address
	Wad *big.Int
}

var (
	weth    = contract.At(evm.MustAddress("0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2"))
	deposit = abi.NewEvent[Deposit]("event Deposit(address indexed dst, uint wad)")
	wrapped = backend.NewTable("wrapped", backend.Ordered[evm.Address](), backend.BigInt)
)

func onDeposit(tx *backend.Tx, e contract.Event[Deposit]) error {
	wrapped.Update(tx, e.Args.Dst, func(sum *big.Int) *big.Int { return sum.Add(sum, e.Args.Wad) })
	return nil
}

func main() {
	schema := backend.Schema{Name: "evmweth", Version: 1, Tables: backend.Tables(wrapped)}
	evmcli.Main(contract.Indexer(schema, contract.On(weth, deposit, onDeposit)), mirror.Open, pebble.Engine())
}
