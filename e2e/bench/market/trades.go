package main

import (
	"math/big"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/erc20"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
)

// The two backends here keep the same rows: every trade, also by its buyer, and every
// buyer's volume, also by its size. One declares indexes, and one keeps tables by hand.
// A trade is a backend.Struct, as the rows that init writes are.

func tables() (*backend.Table[erc20.Position, erc20.Transfer], *backend.Table[evm.Address, *big.Int]) {
	return backend.NewTable("trades", backend.Ordered[erc20.Position](), backend.Struct[erc20.Transfer]()),
		backend.NewTable("volumes", backend.Ordered[evm.Address](), backend.BigInt)
}

func onTrade(name string, tables []backend.AnyTable, handle func(*backend.Tx, erc20.Position, erc20.Transfer)) backend.Backend[evm.Block] {
	return backend.New(backend.Schema{Name: name, Version: 1, Tables: tables}, func(tx *backend.Tx, b chain.Block[evm.Block]) error {
		for i, log := range b.Body.Logs {
			if t, ok := erc20.Parse(log); ok {
				handle(tx, erc20.Position{Block: b.Slot, Index: uint32(i)}, t)
			}
		}
		return nil
	})
}

func indexed() backend.Backend[evm.Block] {
	trades, volumes := tables()
	backend.NewIndex(trades, "by_buyer", backend.Ordered[evm.Address](), func(_ erc20.Position, t erc20.Transfer) evm.Address { return t.To })
	backend.NewIndex(volumes, "by_size", backend.BigInt, func(_ evm.Address, volume *big.Int) *big.Int { return volume })
	return onTrade("indexed", backend.Tables(trades, volumes), func(tx *backend.Tx, at erc20.Position, t erc20.Transfer) {
		trades.Put(tx, at, t)
		volumes.Update(tx, t.To, func(volume *big.Int) *big.Int { return volume.Add(volume, t.Amount) })
	})
}

// An entry is stored as that of an index is, so the two backends have the same digest.
type entry[I, K any] struct {
	Index I
	Row   K
}

func byHand() backend.Backend[evm.Block] {
	trades, volumes := tables()
	byBuyer := backend.NewTable("trades.by_buyer", backend.Ordered[entry[evm.Address, erc20.Position]](), backend.Empty)
	bySize := backend.NewTable("volumes.by_size", backend.Ordered[entry[*big.Int, evm.Address]](), backend.Empty)
	return onTrade("by-hand", backend.Tables(trades, volumes, byBuyer, bySize), func(tx *backend.Tx, at erc20.Position, t erc20.Transfer) {
		trades.Put(tx, at, t)
		byBuyer.Put(tx, entry[evm.Address, erc20.Position]{t.To, at}, struct{}{})
		volume, _ := volumes.Get(tx, t.To)
		bySize.Delete(tx, entry[*big.Int, evm.Address]{volume, t.To})
		volumes.Put(tx, t.To, volume.Add(volume, t.Amount))
		bySize.Put(tx, entry[*big.Int, evm.Address]{volume, t.To}, struct{}{})
	})
}
