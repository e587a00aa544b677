// Package registry is a backend that keeps a chain's validators. Deposits add
// them with rising indices, and slashings mark them. It shows a counter that is
// read from the tables, where one kept in memory would not survive a fork.
package registry

import (
	"fmt"
	"slices"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
)

// maxDeposits is the most validators that one block may add.
const maxDeposits = 100_000

// A Body is what a block does to the registry. Its deposits come first.
type Body struct {
	Deposits          []Deposit  `json:"deposits"`
	ProposerSlashings []uint64   `json:"proposer_slashings"`
	AttesterSlashings [][]uint64 `json:"attester_slashings"`
}

// A Deposit adds Count validators, or one if that is zero.
type Deposit struct {
	Amount uint64 `json:"amount"`
	Count  uint32 `json:"count"`
}

// A Validator is a row of [Validators].
type Validator struct {
	Amount uint64 `json:"amount"`
	// Since is the slot of its deposit.
	Since uint64 `json:"since"`
}

var (
	// Validators has the validators by index, from 0.
	Validators = backend.NewTable("validators", backend.Uint64, backend.Ordered[Validator]())
	// Slashed has the slot at which each slashed validator was first slashed.
	Slashed = backend.NewTable("slashed", backend.Uint64, backend.Uint64)
)

// New returns the backend. It refuses a block that slashes an unknown validator.
func New() backend.Backend[Body] {
	return backend.New(backend.Schema{Name: "registry", Version: 1, Tables: backend.Tables(Validators, Slashed), Sparse: true}, apply)
}

// Added returns how many validators the block adds.
func (b Body) Added() (n uint64) {
	for _, d := range b.Deposits {
		n += uint64(max(d.Count, 1))
	}
	return n
}

func apply(tx *backend.Tx, b chain.Block[Body]) error {
	if n := b.Body.Added(); n > maxDeposits {
		return fmt.Errorf("it adds %d validators, more than the limit of %d", n, maxDeposits)
	}
	var next uint64
	if last, _, ok := Validators.Scan(tx).Reverse().First(); ok {
		next = last + 1
	}
	for _, d := range b.Body.Deposits {
		for range max(d.Count, 1) {
			Validators.Put(tx, next, Validator{Amount: d.Amount, Since: b.Slot})
			next++
		}
	}
	for _, index := range slices.Concat(b.Body.ProposerSlashings, slices.Concat(b.Body.AttesterSlashings...)) {
		if index >= next {
			return fmt.Errorf("it slashes validator %d, and there are only %d", index, next)
		}
		if !Slashed.Has(tx, index) {
			Slashed.Put(tx, index, b.Slot)
		}
	}
	return nil
}
