// Package bank is a backend that keeps the balances and the supply of a Cosmos
// SDK chain. It starts from the chain's [Genesis] file, and applies the bank
// module's events of every block after it. Feed it from [NewSource].
//
// No hash covers events, and a chain can leave some out or emit them twice. So a
// block is refused, and nothing of it is stored, if its events do not add up, if
// they overdraw an account, or if they lead to other balances than the
// application itself reports.
package bank

import (
	"context"
	"fmt"
	"math/big"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
)

// Name is the backend's [backend.Schema.Name].
const Name = "bank"

// An Account is what one address holds of one denomination.
type Account struct {
	Address string `json:"address"` // in lower case
	Denom   string `json:"denom"`
}

// A Balance is a row of [Balances].
type Balance struct {
	Account
	Amount *big.Int `json:"amount"`
}

// A Coin is an amount of a denomination, such as a row of [Supply].
type Coin struct {
	Denom  string   `json:"denom"`
	Amount *big.Int `json:"amount"`
}

var (
	// Balances has a row for each balance that is not zero.
	Balances = backend.NewTable("balances", backend.Ordered[Account](), backend.BigInt)
	// Supply has a row for each denomination that anyone holds: the sum of its balances.
	Supply = backend.NewTable("supply", backend.String, backend.BigInt)
	// ByDenom has the balances of each denomination, in the order of the addresses.
	ByDenom = backend.NewIndex(Balances, "by_denom", backend.String, func(a Account, _ *big.Int) string { return a.Denom })

	// progress has one row, nextHeight. A block that is left out would leave its
	// accounts wrong for ever.
	progress = backend.NewTable("progress", backend.String, backend.Uint64)
)

const nextHeight = "next_height"

// A Block is a CometBFT block, with what the application says of the state after it.
type Block struct {
	cometbft.Block
	// Balances and Supply are only compared with the tables, and never stored.
	// So the rows are the same whether or not the application could be asked.
	Balances []Balance
	Supply   []Coin
}

// New returns the backend for the chain that starts with g.
func New(g *Genesis) backend.Backend[Block] { return ledger{g} }

type ledger struct{ genesis *Genesis }

func (l ledger) Schema() backend.Schema {
	return backend.Schema{
		Name: Name, Version: 1, Settings: l.genesis.settings(),
		Tables: backend.Tables(Balances, Supply, progress),
	}
}

func (l ledger) Genesis(ctx context.Context, tx *backend.Tx) error {
	progress.Put(tx, nextHeight, l.genesis.height)
	return l.genesis.write(ctx, tx)
}

func (l ledger) Apply(tx *backend.Tx, b chain.Block[Block]) error {
	if id := b.Body.Header.ChainID; id != l.genesis.chainID {
		return fmt.Errorf("the block is of the chain %.80q, and the genesis file of %.80q", id, l.genesis.chainID)
	}
	if next, _ := progress.Get(tx, nextHeight); b.Slot != next {
		return fmt.Errorf("the balances need every block since the genesis, and the next one is %d", next)
	}
	progress.Put(tx, nextHeight, b.Slot+1)

	c, err := readEvents(b.Body.Block)
	if err == nil {
		err = c.write(tx)
	}
	if err == nil {
		err = compare(tx, b.Body)
	}
	if err != nil {
		return fmt.Errorf("%w; either the genesis file is not this chain's, or the chain's events are not complete: "+
			"start a new database from the right file, or from a state that was exported at height %d or later", err, b.Slot)
	}
	return nil
}

// compare checks the tables against the application's answers.
func compare(tx *backend.Tx, b Block) error {
	for _, want := range b.Balances {
		if have, _ := Balances.Get(tx, want.Account); have.Cmp(want.Amount) != 0 {
			return fmt.Errorf("%q would have %s of %q, and the application says %s", want.Address, have, want.Denom, want.Amount)
		}
	}
	for _, want := range b.Supply {
		if have, _ := Supply.Get(tx, want.Denom); have.Cmp(want.Amount) != 0 {
			return fmt.Errorf("the supply of %q would be %s, and the application says %s", want.Denom, have, want.Amount)
		}
	}
	return nil
}
