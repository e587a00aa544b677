// Package laws tells whether a backend is safe against forks and crashes.
//
//	func TestLedger(t *testing.T) { laws.Check(t, laws.For(Ledger, genTransfers)) }
//
// [Check] runs the backend on a real Runner through generated forks, restarts,
// failed commits and resets, with a subtest for each law. A failure is shrunk to
// a few blocks, explained, and saved as a scenario file. Each law is also a
// function, such as [Swap], for a tree of your own.
//
// The flags of rapid apply: -rapid.checks sets the number of cases for each law.
package laws

import (
	"context"
	"slices"

	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/gen"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
	"github.com/chainfollow/chainfollow/store"
)

// A Suite is a backend with what the laws need to test it. Make one with [For]
// or [ForNew]. Each of its methods returns a changed copy.
type Suite[B any] struct {
	setup  steps.Setup[B]
	blocks gen.Blocks[B]
	empty  func(chain.Point) B
	cases  int
	ctx    context.Context // of the subtest, which is told of each step

	merge                func(first, second B) B
	ownMerge, oneProcess bool
}

// Bodies is a generator of blocks' bodies, in any of three forms. The last can
// make each body valid on its own branch, such as by spending only what is there.
// Draw from few keys, so that blocks touch the same rows.
type Bodies[B any] interface {
	*rapid.Generator[B] | func(*rapid.T) B | func(*rapid.T, gen.Place[B]) B
}

// For returns the suite of a backend that keeps nothing in memory.
func For[B any, G Bodies[B]](b backend.Backend[B], bodies G) Suite[B] {
	return ForNew[B](func() backend.Backend[B] { return b }, bodies)
}

// ForNew returns the suite of a backend that does. The constructor is called
// each time that a database is opened, as a new process would call it.
func ForNew[B any, T backend.Backend[B], G Bodies[B]](constructor func() T, bodies G) Suite[B] {
	s := Suite[B]{empty: func(chain.Point) (zero B) { return zero }, ctx: context.Background(), merge: guessMerge[B]()}
	s.setup.New = func() backend.Backend[B] { return constructor() }
	switch g := any(bodies).(type) {
	case *rapid.Generator[B]:
		s.blocks.Body = func(t *rapid.T, _ gen.Place[B]) B { return g.Draw(t, "body") }
	case func(*rapid.T) B:
		s.blocks.Body = func(t *rapid.T, _ gen.Place[B]) B { return g(t) }
	case func(*rapid.T, gen.Place[B]) B:
		s.blocks.Body = g
	}
	return s
}

// On runs the laws on an engine that keeps folders, in temporary ones, rather
// than in memory. Opening a real database is slow, so unless [Suite.Cases] says
// otherwise each law then gets a tenth of the cases.
func (s Suite[B]) On(engine store.Engine) Suite[B] { return s.OnURL(engine, "") }

// OnURL is [Suite.On] for a remote engine. The database at url must be empty,
// and is left empty.
func (s Suite[B]) OnURL(engine store.Engine, url string) Suite[B] {
	s.setup.Place = steps.Place{Engine: engine, URL: url}
	return s
}

// Cases runs each law on at most n cases. For more than 100, set -rapid.checks.
func (s Suite[B]) Cases(n int) Suite[B] {
	s.cases = n
	return s
}

// Window gives every case the window k. Otherwise each has one of its own.
func (s Suite[B]) Window(k int) Suite[B] {
	s.setup.Window = k
	return s
}

// Dense has generated chains skip no slot.
func (s Suite[B]) Dense() Suite[B] {
	s.blocks.Dense = true
	return s
}

// From has generated chains start at a slot, for a backend that needs to begin
// where its genesis ends. Otherwise they start anywhere, even near 2^64.
func (s Suite[B]) From(slot uint64) Suite[B] {
	s.blocks.First = &slot
	return s
}

// Empty tells the law [Sparse] the body of a block that holds nothing for the
// source's filter, if that is not the zero value.
func (s Suite[B]) Empty(body func(chain.Point) B) Suite[B] {
	s.empty = body
	return s
}

// Invariant adds a check of your own, which is made after every step that
// commits. It gets the state, and the blocks that lead to it.
func (s Suite[B]) Invariant(name string, check func(v *backend.View, canonical []chain.Block[B]) error) Suite[B] {
	s.setup.Invariants = append(slices.Clip(s.setup.Invariants), steps.Invariant[B]{Name: name, Check: check})
	return s
}

// MetaInvariant is [Suite.Invariant] for a check that also gets the metadata of the
// newest block. It is made only where that block has a rollback point.
func (s Suite[B]) MetaInvariant(name string, check func(v *backend.View, meta map[string]string, canonical []chain.Block[B]) error) Suite[B] {
	s.setup.Invariants = append(slices.Clip(s.setup.Invariants), steps.Invariant[B]{Name: name, CheckMeta: check})
	return s
}

// Merge says how to make one valid body of two, so that the laws can build large
// blocks. The second was drawn as if for a later block, whose parent has the first.
// With nil no bodies are merged.
//
// Otherwise the laws join the bodies' slices, and count a failure only if the backend
// accepts the block and its size is the cause.
func (s Suite[B]) Merge(merge func(first, second B) B) Suite[B] {
	s.merge, s.ownMerge = merge, true
	return s
}

// OneProcess keeps [Check] from starting the test binary again, for a test or a
// TestMain that must not be set up twice. What depends on the process then goes unseen.
func (s Suite[B]) OneProcess() Suite[B] {
	s.oneProcess = true
	return s
}
