package backend

import (
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/core/state"
)

// A Reader is a [*Tx] or a [*View]. It is for one goroutine, and lasts until
// the function that it was given to returns.
//
// Table operations return no errors. After the first storage or decode error,
// reads find nothing and writes do nothing, and that error fails the block or
// the view, whatever its function returns.
type Reader interface {
	// Err returns that first error. Check it before acting on what was read.
	Err() error
	session() *state.Session
}

// A Tx reads and writes the tables for one block. Reads see its own writes.
type Tx struct{ writing }

// The two names keep a *View from being converted to a *Tx.
type (
	writing = state.Handle
	reading = state.Handle
)

func (tx *Tx) session() *state.Session { return state.SessionOf(tx.writing) }

// Err implements [Reader]. It also returns an error while the block is only being
// rehearsed: see the package's documentation.
func (tx *Tx) Err() error { return tx.session().ErrOrRehearsing() }

// SetMeta keeps a value, such as a root hash or a total, with the block's
// rollback point, where History lists it. A restored block has no such point.
func (tx *Tx) SetMeta(name, value string) { tx.session().SetMeta(name, value) }

// A View reads the tables as they are at exactly one point.
type View struct{ reading }

func (v *View) session() *state.Session { return state.SessionOf(v.reading) }

// Err implements [Reader].
func (v *View) Err() error { return v.session().Err() }

// Point returns the last block that the view's state includes.
func (v *View) Point() chain.Point { return v.session().Point() }
