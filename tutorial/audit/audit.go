// Package audit is a backend that flags the senders of large amounts, and notes
// each of their later transfers. It shows a backend that reads its own state,
// writes its own inverses, and keeps metadata with each block.
package audit

import (
	"encoding/json"
	"strconv"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/tutorial/balances"
)

// Large is the least amount that gets its sender flagged.
const Large = 100

// A Position is a transfer's place in the chain.
type Position struct {
	Slot  uint64 `json:"slot"`
	Index uint32 `json:"index"`
}

var (
	// Flags has the slot at which each flagged account first sent a large amount.
	Flags = backend.NewTable("flags", backend.String, backend.Uint64)
	// Notes has the transfers that flagged accounts have sent since.
	Notes = backend.NewTable("notes", backend.Ordered[Position](), backend.Struct[balances.Transfer]())
)

// New returns the backend.
func New() backend.Backend[[]balances.Transfer] { return audit{} }

type audit struct{}

func (audit) Schema() backend.Schema {
	return backend.Schema{Name: "audit", Version: 1, Tables: backend.Tables(Flags, Notes), Sparse: true}
}

// An inverse lists the rows that a block added. It never changes or deletes one.
type inverse struct {
	Flagged [][]byte // JSON would mangle a string that is not UTF-8
	Noted   []Position
}

func inspect(tx *backend.Tx, b chain.Block[[]balances.Transfer]) (added inverse) {
	for i, t := range b.Body {
		if Flags.Has(tx, t.From) {
			at := Position{b.Slot, uint32(i)}
			Notes.Put(tx, at, t)
			added.Noted = append(added.Noted, at)
		} else if t.Amount >= Large {
			Flags.Put(tx, t.From, b.Slot)
			added.Flagged = append(added.Flagged, []byte(t.From))
		}
	}
	return added
}

// Apply is for blocks that will never be taken back.
func (audit) Apply(tx *backend.Tx, b chain.Block[[]balances.Transfer]) error {
	inspect(tx, b)
	return nil
}

// Follow implements [backend.Inverter].
func (audit) Follow(tx *backend.Tx, b chain.Block[[]balances.Transfer]) ([]byte, error) {
	added := inspect(tx, b)
	tx.SetMeta("flagged", strconv.Itoa(len(added.Flagged)))
	tx.SetMeta("noted", strconv.Itoa(len(added.Noted)))
	return json.Marshal(added)
}

// ApplyInverse implements [backend.Inverter].
func (audit) ApplyInverse(tx *backend.Tx, stored []byte) error {
	var added inverse
	if err := json.Unmarshal(stored, &added); err != nil {
		return err
	}
	for _, at := range added.Noted {
		Notes.Delete(tx, at)
	}
	for _, account := range added.Flagged {
		Flags.Delete(tx, string(account))
	}
	return nil
}
