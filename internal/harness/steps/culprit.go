package steps

import (
	"errors"
	"fmt"
	"maps"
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
	ProcessState   Cause = "state that belongs to the process"
	LocalZone      Cause = "the local time zone"
	Clock          Cause = "the clock"
	ChangedBody    Cause = "the backend changes its block's body"
	PhasesDiffer   Cause = "restoring and following differ"
	RefusedBlock   Cause = "the backend fails"
	FalseSparse    Cause = "Schema.Sparse is not true of the backend"
	FalseInvariant Cause = "the backend's logic, or the invariant's"
	Exit           Cause = "the code at that line"
	Chainfollow    Cause = "chainfollow or the engine"
)

var hints = map[Cause]string{
	WrongInverse: `ApplyInverse must leave each row exactly as it was before Follow: undo the writes in reverse
order, delete what was absent, and use nothing but its Tx and the stored bytes. A backend
that has no Follow and no ApplyInverse gets a correct inverse for free.`,
	HiddenState: `The same chain gives another result after another history, so the backend keeps something in
memory, such as a cache or a counter, that a rollback, restart or reset leaves stale. Keep
it in a table, or rebuild it from the tables in Init.`,
	Nondeterminism: `The same blocks give different results in two new databases. Look for the clock, randomness,
the order of a map, or hidden state that outlives a database: a package variable, or a field
of a backend that was given to For rather than ForNew.`,
	ProcessState: `A database outlives the process that wrote it. Look for a package variable such as an interner,
a pool or a list of inverses, a sync.Once, or a seed that each process draws, as maphash does.
Keep what the rows or the inverses depend on in a table. If it is the test that gives the backend
something random, put that in Schema.Settings, or use OneProcess.`,
	LocalZone: `time.Unix and Time.Local give a time in the machine's zone. Call UTC before taking a date or an
hour from it.`,
	Clock: `A block may be applied at any time, and again years later. Take the time from the block, not from
time.Now, time.Since or time.Until.`,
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
		return fmt.Sprintf("Likely culprit: %s.\n%s", c.Cause, hints[c.Cause])
	}
	return fmt.Sprintf("Likely culprit: %s, in backend %q.\n%s", c.Cause, c.Backend, hints[c.Cause])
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
	case f.OfInverse():
		c.Cause = r.blameInverse()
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

// repeats returns how often the chain is applied to see whether it always does the same.
// Go ranges over a map of two keys in the same order seven times out of eight, so it
// takes a hundred times, which only a chain that is short and has few rows can afford.
func (r *Run[B]) repeats(rows int) int {
	return max(100/max(1, len(r.Chain)/20, rows/200), 1)
}

// blameInverse tells a wrong inverse from a right one that was made from stale memory.
// That one passes its trial if a new backend value follows the last block.
func (r *Run[B]) blameInverse() Cause {
	if len(r.Steps) == 0 || r.Steps[len(r.Steps)-1].Kind == RollBack || len(r.Chain) == 0 {
		return WrongInverse // it has passed its trial, so ApplyInverse uses more than it is given
	}
	last := len(r.Chain) - 1
	afterRestart := func(cold *Run[B]) error {
		if err := cold.stage(r.Chain[:last], true); err != nil {
			return err
		}
		if err := cold.Take(Step[B]{Kind: Restart}); err != nil {
			return err
		}
		return cold.stage(r.Chain[last:], false)
	}
	restored, _ := replay(r.ctx, r.setup.New, r.Chain, true)
	if again, _ := replay(r.ctx, r.setup.New, r.Chain, true); !again.equal(restored) {
		return Nondeterminism // such as memory that all databases share
	}
	for range r.repeats(len(restored.state)) {
		_, err := Play(r.ctx, Setup[B]{New: r.setup.New}, afterRestart)
		if f, ok := errors.AsType[*Failure](err); ok && f.OfInverse() {
			return WrongInverse
		}
	}
	return HiddenState
}

// experiment applies the run's chain in the plainest ways.
func (r *Run[B]) experiment(f *Failure) Cause {
	try := func(blocks []chain.Block[B], restored bool) outcome {
		o, _ := replay(r.ctx, r.setup.New, blocks, restored)
		return o
	}
	restored, followed := try(r.Chain, true), try(r.Chain, false)
	for range r.repeats(len(restored.state)) {
		if !try(r.Chain, false).same(followed) || !try(r.Chain, true).equal(restored) {
			return Nondeterminism
		}
	}
	switch {
	case !restored.equal(followed):
		return PhasesDiffer
	case !try(r.tip().chain(), true).equal(restored):
		return FalseSparse
	case restored.failed:
		return RefusedBlock
	case f.Kind == Violated && r.tip().state.Equal(restored.state) && (r.tip().meta == nil || maps.Equal(r.tip().meta, followed.tipMeta)):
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
