// Package evmpools keeps the reserves of every pool that a Uniswap V2 factory
// has created.
package evmpools

import (
	"math/big"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
)

// A Pool is a pair of tokens and how much it holds of each.
type Pool struct {
	Token0, Token1     evm.Address
	Reserve0, Reserve1 *big.Int
}

var (
	created = evm.Topic("PairCreated(address,address,address,uint256)")
	synced  = evm.Topic("Sync(uint112,uint112)")

	// Filter names no address, since the pools' are not known in advance.
	Filter = evm.Filter{Topics: [][]evm.Word{{created, synced}}}
	// Pools has a row for each pool, by its address.
	Pools = backend.NewTable("pools", backend.Ordered[evm.Address](), backend.Ordered[Pool]())
)

// New returns the backend for one factory's pools.
func New(factory evm.Address) backend.Backend[evm.Block] {
	schema := backend.Schema{Name: "pools", Version: 1, Settings: factory.String(), Tables: backend.Tables(Pools), Sparse: true}
	return backend.New(schema, func(tx *backend.Tx, b chain.Block[evm.Block]) error {
		for _, log := range b.Body.Logs {
			first, _ := log.Data.Word(0)
			second, _ := log.Data.Word(1)
			switch {
			case log.Is(created, 2, 2) && log.Address == factory:
				Pools.Put(tx, first.Address(), Pool{Token0: log.Topics[1].Address(), Token1: log.Topics[2].Address()})
			case log.Is(synced, 0, 2):
				if pool, ours := Pools.Get(tx, log.Address); ours {
					pool.Reserve0, pool.Reserve1 = first.Big(), second.Big()
					Pools.Put(tx, log.Address, pool)
				}
			}
		}
		return nil
	})
}
