// Package contract makes a backend out of handlers for the events of EVM contracts.
//
//	var Wrapped = contract.Indexer(schema, contract.On(weth, deposit, onDeposit))
//
// Name contracts with [At], [Any] or [CreatedBy], give [On] a function for each of their
// events, and pass those to [Indexer]. The source's filter follows from the handlers: see
// [Backend.Source]. A handler has the duties of any backend, but may [Read] a contract,
// since a call at a block's hash is a function of that block.
//
// Package evmcli turns an indexer into a program, and package evmtest checks its laws.
package contract

import (
	"slices"

	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
)

// A Contract is a set of addresses that share their handlers.
type Contract struct {
	addresses []evm.Address // none for any address, and for children
	listed    map[evm.Address]bool
	from      uint64

	// Children have a parent, whose announcement gives the address of each.
	parent       *Contract
	announcement *handler
	child        func(*evm.Log) (evm.Address, bool)
}

// At returns the contracts at the addresses. It panics if there is none.
func At(addresses ...evm.Address) *Contract {
	if len(addresses) == 0 {
		panic("contract.At needs an address: for all contracts, use contract.Any")
	}
	c := &Contract{addresses: slices.Clone(addresses), listed: map[evm.Address]bool{}}
	for _, a := range addresses {
		c.listed[a] = true
	}
	return c
}

// Any returns all contracts. Not every provider takes queries without an address.
func Any() *Contract { return new(Contract) }

// CreatedBy returns the contracts that a factory announces with an event, its children.
// Child picks the address from the event's arguments, and must do nothing else.
//
// A child counts from the start of the block that announces it, so the events of its
// constructor are handled, and come before the factory's. It can be a factory itself.
func CreatedBy[T any](factory *Contract, event *abi.Event[T], child func(T) evm.Address) *Contract {
	return &Contract{
		from: factory.from, parent: factory, announcement: On(factory, event, nil).erase(),
		child: func(log *evm.Log) (evm.Address, bool) {
			args, err := event.Decode(log)
			if err != nil {
				return evm.Address{}, false
			}
			return child(args), true
		},
	}
}

// From returns the same contracts, with nothing before the given block handled or fetched.
func (c *Contract) From(block uint64) *Contract {
	later := *c
	later.from = max(c.from, block)
	return &later
}
