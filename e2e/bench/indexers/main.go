// Indexers is the program that the benchmarks of handlers run. Its backend "handlers"
// writes the same rows as "erc20", and "pools" does so for the children of a factory.
package main

import (
	"math/big"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/contract"
	"github.com/chainfollow/chainfollow/backend/erc20"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
	"github.com/chainfollow/chainfollow/cli"
	"github.com/chainfollow/chainfollow/cli/evmcli"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/rocksdb"
)

func main() {
	byHand := cli.Index[evm.Block]{Chain: evm.Kind, Backend: erc20.New(), Source: func(s cli.Setup) (chain.Source[evm.Block], error) {
		return evm.New(evm.Config{RPC: s.RPC, Start: s.From, Filter: erc20.Filter()})
	}}
	cli.Main(cli.Program{
		Name: "indexers", Engines: []store.Engine{rocksdb.Engine()},
		Indexers: []cli.Indexer{byHand, transfersOf("handlers", contract.Any()), transfersOf("pools", pools)},
	})
}

type transfer struct {
	From, To evm.Address
	Value    *big.Int
}

type holding struct {
	Holder evm.Address `json:"holder"`
	Token  evm.Address `json:"token"`
}

type involvement struct {
	Holder evm.Address `json:"holder"`
	erc20.Position
}

type creation struct{ Pool evm.Address }

var (
	balancesByHolder  = backend.NewTable("balances_by_holder", backend.Ordered[holding](), backend.Empty)
	transfersByHolder = backend.NewTable("transfers_by_holder", backend.Ordered[involvement](), backend.Empty)

	transferred = abi.NewEvent[transfer]("event Transfer(address indexed from, address indexed to, uint256 value)")
	created     = abi.NewEvent[creation]("event Created(address indexed pool)")

	factory = contract.At(evm.Address{0: 0xc0}) // the first contract of package gethnode
	pools   = contract.CreatedBy(factory, created, func(e creation) evm.Address { return e.Pool })
)

func transfersOf(name string, tokens *contract.Contract) cli.Indexer {
	tables := backend.Tables(erc20.Balances, erc20.Transfers, balancesByHolder, transfersByHolder)
	return evmcli.Index(contract.Indexer(backend.Schema{Name: name, Version: 1, Tables: tables}, contract.On(tokens, transferred, onTransfer)))
}

func onTransfer(tx *backend.Tx, e contract.Event[transfer]) error {
	t, at := e.Args, erc20.Position(e.ID)
	erc20.Transfers.Put(tx, at, erc20.Transfer{Token: e.Address, From: t.From, To: t.To, Amount: t.Value, TxHash: e.TxHash, LogIndex: e.Log.Index})
	transfersByHolder.Put(tx, involvement{t.From, at}, struct{}{})
	transfersByHolder.Put(tx, involvement{t.To, at}, struct{}{})
	credit(tx, erc20.Account{Token: e.Address, Holder: t.To}, t.Value)
	credit(tx, erc20.Account{Token: e.Address, Holder: t.From}, t.Value.Neg(t.Value))
	return nil
}

func credit(tx *backend.Tx, a erc20.Account, amount *big.Int) {
	balance, held := erc20.Balances.Get(tx, a)
	if balance.Add(balance, amount).Sign() == 0 {
		erc20.Balances.Delete(tx, a)
		balancesByHolder.Delete(tx, holding{a.Holder, a.Token})
		return
	}
	erc20.Balances.Put(tx, a, balance)
	if !held {
		balancesByHolder.Put(tx, holding{a.Holder, a.Token}, struct{}{})
	}
}
