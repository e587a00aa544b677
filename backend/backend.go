// Package backend is what the author of an indexer implements: typed tables,
// and a function that applies one block to them.
//
// A backend writes no undo code. The transaction records the value that each
// write displaces, and those values take the block back after a fork. In return
// the backend has two duties, which package laws checks:
//
//  1. What it writes depends only on the block and on the tables: not on the
//     clock, the network, the order of a map, or memory kept between blocks.
//  2. It changes nothing but the tables.
//
// While many rows have to come from the engine, a block may be rehearsed before it is
// applied: it runs with guesses for those rows, and its writes are thrown away, so that
// the rows can be read in bulk. An [Initializer] is never rehearsed.
//
// [Seeder], [Restorer], [Inverter] and [Initializer] are optional.
package backend

import (
	"context"

	"github.com/chainfollow/chainfollow/chain"
)

// A Backend turns blocks with bodies of type B into rows.
type Backend[B any] interface {
	Schema() Schema
	// Apply writes what the block does. If it returns an error or panics, or a
	// table operation fails, none of its writes are kept.
	Apply(tx *Tx, b chain.Block[B]) error
}

// A Schema identifies a backend. A database records it, and refuses a backend
// whose name, version, settings or tables differ.
type Schema struct {
	Name string
	// Version is to be raised whenever the same blocks would give other rows.
	Version int
	// Settings says, in a canonical form, what else shapes the rows, such as
	// the flags that the backend was made with.
	Settings string
	Tables   []AnyTable
	// Sparse declares that a block which holds nothing for the source's filter
	// changes nothing, so that a source may leave it out during bulk sync.
	Sparse bool
}

// Tables lists tables of different types for a [Schema].
func Tables(tables ...AnyTable) []AnyTable { return tables }

// New returns the backend that is one function. To add an optional interface to
// it, embed it in a struct.
func New[B any](s Schema, apply func(tx *Tx, b chain.Block[B]) error) Backend[B] {
	return function[B]{s, apply}
}

type function[B any] struct {
	schema Schema
	apply  func(*Tx, chain.Block[B]) error
}

func (f function[B]) Schema() Schema                       { return f.schema }
func (f function[B]) Apply(tx *Tx, b chain.Block[B]) error { return f.apply(tx, b) }

// A Phase says whether blocks are being made reversible.
type Phase string

const (
	// Restoring is bulk sync of blocks too deep to be taken back.
	Restoring Phase = "restoring"
	// Following gives each block a rollback point.
	Following Phase = "following"
)

// A Seeder has a state before the first block.
type Seeder interface {
	// Genesis writes that state, which may be of any size. It is run for each
	// new or wiped database, and from the start again after a crash.
	Genesis(ctx context.Context, tx *Tx) error
}

// A Restorer has a faster path for bulk sync.
type Restorer[B any] interface {
	// Restore is called in place of Apply while restoring, and must leave the
	// same rows.
	Restore(tx *Tx, b chain.Block[B]) error
}

// An Inverter has its own inverse, which is stored in place of the displaced
// values. Each one is tried before its block commits.
type Inverter[B any] interface {
	// Follow is called in place of Apply while following. It must leave the same
	// rows, and returns what ApplyInverse needs to take them back.
	Follow(tx *Tx, b chain.Block[B]) (inverse []byte, err error)
	// ApplyInverse takes the newest block back. It touches only tx: it also runs
	// on scratch transactions, and concurrently with any other method.
	ApplyInverse(tx *Tx, inverse []byte) error
}

// An Initializer keeps state in memory.
type Initializer interface {
	// Init rebuilds that state from the tables. It is called after an open, a
	// change of phase, a rollback, a failed block and a reset.
	Init(v *View, phase Phase) error
}
