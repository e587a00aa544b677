package steps

import (
	"errors"
	"fmt"
	"slices"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/rollback"
)

// A Cause is a kind of mistake.
type Cause string

// The causes are told apart by the failure, and by experiments on its blocks.
const (
	WrongInverse   Cause = "a wrong inverse"
	HiddenState    Cause = "hidden state"
	Nondeterminism Cause = "nondeterminism"
	ChangedBody    Cause = "the backend changes its block's body"
	PhasesDiffer   Cause = "restoring and following differ"
	RefusedBlock   Cause = "the backend fails"
	FalseSparse    Cause = "Schema.Sparse is not true of the backend"
	FalseInvariant Cause = "the backend's logic, or the invariant's"
	Exit           Cause = "the code at that line"
	Chainfollow    Cause = "chainfollow or the engine"
)

var advice = map[Cause]string{
	WrongInverse: `ApplyInverse must leave each row exactly as it was before Follow: undo the writes in reverse
order, delete what was absent, and use nothing but its Tx and the stored bytes. A backend
that has no Follow and no ApplyInverse gets a correct inverse for free.`,
	HiddenState: `The same chain gives another result after another history, so the backend keeps something in
memory, such as a cache or a counter, that a rollback, restart or reset leaves stale. Keep
it in a table, or rebuild it from the tables in Init.`,
	Nondeterminism: `The same blocks give different results in two new databases. Look for the clock, randomness,
the order of a map, or hidden state that outlives a database: a package variable, or a field
of a backend that was given to For rather than ForNew.`,
	ChangedBody: `The laws deliver a block more than once, and composed backends share it. Copy a slice before
sorting it, and a big.Int before adding to it. The bodies below are as the backend left them.`,
	PhasesDiffer: `Apply, Restore and Follow must leave the same rows, whichever phase Init was told: whether a
block is restored or followed depends only on how far behind the follower is.`,
	RefusedBlock: `It does so with no fork, restart or crash. If the block could not be on a real chain, make
the bodies valid on their own branch; a generator finds that in gen.Place.Ancestors.`,
	FalseSparse: `A source leaves out empty blocks during bulk sync, so they must not matter. Do nothing for
them, or drop Sparse. If the zero body is not what an empty block has, say so with Empty.`,
	FalseInvariant: `The state is the one that these blocks give with no fork, restart or crash.`,
	Exit:           `Report a problem by returning an error.`,
	Chainfollow:    `No backend should be able to cause this. Please report it, with these steps.`,
}

// A Culprit is the likely cause of a failure.
type Culprit struct {
	Cause Cause
	// Backend names the part of the backend that owns the first wrong row, if any.
	Backend string
}

func (c Culprit) String() string {
	if c.Backend == "" {
		return fmt.Sprintf("Likely culprit: %s.\n%s", c.Cause, advice[c.Cause])
	}
	return fmt.Sprintf("Likely culprit: %s, in backend %q.\n%s", c.Cause, c.Backend, advice[c.Cause])
}

// Blame finds the likely culprit of the failure that ended the run. It finds
// none where the steps themselves are at fault.
func (r *Run[B]) Blame(f *Failure) (c Culprit, ok bool) {
	switch {
	case f.Kind == Unexpected, errors.Is(f, rollback.ErrTooDeep), errors.Is(f, rollback.ErrNotHeld):
		return c, false
	case f.Kind == Broken:
		c.Cause = Chainfollow
	case f.Kind == Aborted:
		c.Cause = Exit
	case errors.Is(f, rollback.ErrWrongInverse), errors.Is(f, rollback.ErrMismatch):
		c.Cause = WrongInverse
	case f.Kind == NotSparse:
		c.Cause = FalseSparse
	default:
		c.Cause = r.experiment(f)
	}
	if len(f.Rows) > 0 {
		c.Backend = r.owner(f.Rows[0].Table)
	}
	return c, true
}

// repeats is how often blocks are applied to see whether they always do the same.
// Go ranges over a map of two keys in the same order seven times out of eight.
const repeats = 100

// experiment applies the run's chain in the plainest ways.
func (r *Run[B]) experiment(f *Failure) Cause {
	try := func(blocks []chain.Block[B], restored bool) outcome {
		o, _ := replay(r.ctx, r.setup.New, blocks, restored)
		return o
	}
	restored, followed := try(r.Chain, true), try(r.Chain, false)
	for range repeats / max(1, len(r.Chain)/100, len(restored.state)/1000) {
		if !try(r.Chain, false).same(followed) || !try(r.Chain, true).equal(restored) {
			return Nondeterminism
		}
	}
	switch {
	case !restored.equal(followed):
		return PhasesDiffer
	case !try(r.path[len(r.Chain)].chain(), true).equal(restored):
		return FalseSparse
	case restored.failed:
		return RefusedBlock
	case f.Kind == Violated && r.path[len(r.Chain)].state.Equal(restored.state):
		return FalseInvariant
	case r.passesOn(r.setup.Place): // a clock that ticks seldom can hold still for all the repeats
		return Nondeterminism
	case !r.setup.Place.InMemory() && r.passesOn(Place{}):
		return Chainfollow
	default:
		return HiddenState
	}
}

func (r *Run[B]) passesOn(p Place) bool {
	s := r.setup
	s.Place = p
	_, err := Verify(r.ctx, s, r.Steps)
	return err == nil
}

func (r *Run[B]) owner(table string) (name string) {
	_ = Guard(func() error { // a constructor that fails has been reported
		for _, part := range backend.Parts(r.setup.New()) {
			if s := part.Schema(); slices.ContainsFunc(backend.WithIndexes(s.Tables), func(t backend.AnyTable) bool { return t.Name() == table }) {
				name = s.Name
			}
		}
		return nil
	})
	return name
}
