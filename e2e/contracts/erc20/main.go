// Erc20 has the backend erc20, and as "handlers" the same tables written with package contract.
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
	"github.com/chainfollow/chainfollow/store/pebble"
	"github.com/chainfollow/chainfollow/store/rocksdb"
)

type (
	transfer struct {
		From, To evm.Address
		Value    *big.Int
	}
	holding     struct{ Holder, Token evm.Address }
	involvement struct {
		Holder evm.Address
		contract.ID
	}
)

var (
	event             = abi.NewEvent[transfer]("Transfer(address indexed from, address indexed to, uint256 value)")
	balancesByHolder  = backend.NewTable("balances_by_holder", backend.Ordered[holding](), backend.Empty)
	transfersByHolder = backend.NewTable("transfers_by_holder", backend.Ordered[involvement](), backend.Empty)
)

func onTransfer(tx *backend.Tx, e contract.Event[transfer]) error {
	t := erc20.Transfer{Token: e.Address, From: e.Args.From, To: e.Args.To, Amount: e.Args.Value, TxHash: e.TxHash, LogIndex: e.Log.Index}
	erc20.Transfers.Put(tx, erc20.Position(e.ID), t)
	transfersByHolder.Put(tx, involvement{t.From, e.ID}, struct{}{})
	transfersByHolder.Put(tx, involvement{t.To, e.ID}, struct{}{})
	add(tx, erc20.Account{Token: t.Token, Holder: t.From}, new(big.Int).Neg(t.Amount))
	add(tx, erc20.Account{Token: t.Token, Holder: t.To}, t.Amount)
	return nil
}

func add(tx *backend.Tx, a erc20.Account, amount *big.Int) {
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

func main() {
	schema := backend.Schema{Name: "handlers", Tables: backend.Tables(erc20.Balances, erc20.Transfers, balancesByHolder, transfersByHolder)}
	byHand := cli.Index[evm.Block]{Chain: evm.Kind, Backend: erc20.New(), Source: func(s cli.Setup) (chain.Source[evm.Block], error) {
		return evm.New(evm.Config{RPC: s.RPC, Start: s.From, Filter: erc20.Filter()})
	}}
	cli.Main(cli.Program{
		Name: "erc20", Engines: []store.Engine{rocksdb.Engine(), pebble.Engine()},
		Indexers: []cli.Indexer{byHand, evmcli.Index(contract.Indexer(schema, contract.On(contract.Any(), event, onTransfer)))},
	})
}
