package laws

import (
	"math"
	"slices"

	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/gen"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
)

// A law turns events into steps. What they must lead to is the same for all
// laws, and is checked by the executor: after each step the tip and the rollback
// points are the model's, the state at a block is the one that it had there
// before, and the invariants hold; at the end the state is a clean restore's.
type law[B any] struct {
	name, claim string
	write       func(s *script[B], events []chain.Event[B])
	// draw, if set, takes the place of the walk of a generated tree.
	draw func(t *rapid.T, s *Suite[B]) *script[B]
	// eachCommit runs the steps again for each commit, with that one failing.
	eachCommit bool
	// eachState compares every state on the way with a clean restore.
	eachState bool
}

func all[B any]() []law[B] {
	return []law[B]{
		swap[B](), dfs[B](), flat[B](), window[B](), armageddon[B](), restart[B](), freshStart[B](),
		phases[B](), persistence[B](), crashes[B](), determinism[B](), machine[B](), sparse[B](),
	}
}

// Swap checks that following a block and undoing it leaves the state as it was,
// for each block of the canonical path.
func Swap[B any](s Suite[B], t gen.BlockTree[B]) error { return swap[B]().onTree(s, t) }

func swap[B any]() law[B] {
	return law[B]{
		name: "swap", claim: "following a block and undoing it leaves the state as it was",
		write: func(s *script[B], events []chain.Event[B]) {
			for i, b := range gen.ResolveCanonical(events) {
				s.follow(b)
				s.rollBack(i)
				s.follow(b)
			}
		},
	}
}

// DFSEqualsCanonical checks that following the tree's walk gives the state of
// restoring its canonical path.
func DFSEqualsCanonical[B any](s Suite[B], t gen.BlockTree[B]) error { return dfs[B]().onTree(s, t) }

func dfs[B any]() law[B] {
	return law[B]{
		name: "dfs_equals_canonical", claim: "walking a tree of forks gives the state of its canonical path",
		write: func(s *script[B], events []chain.Event[B]) { s.walk(events...) },
	}
}

// EventsEqualCanonical is [DFSEqualsCanonical] for any sequence of events.
func EventsEqualCanonical[B any](s Suite[B], events []chain.Event[B]) error {
	return flat[B]().onEvents(s, events)
}

func flat[B any]() law[B] {
	l := dfs[B]()
	l.name, l.claim = "events_equal_canonical", "any events give the state of the chain that they leave"
	l.draw = func(t *rapid.T, s *Suite[B]) *script[B] {
		return l.script(s, s.blocks.Events(s.deepestFork()).Draw(t, "events"), picks(t))
	}
	return l
}

// RollbackWithinWindow checks that a rollback of each depth up to the window
// gives the state that was there, and that a deeper one changes nothing.
func RollbackWithinWindow[B any](s Suite[B], t gen.BlockTree[B]) error {
	return window[B]().onTree(s, t)
}

func window[B any]() law[B] {
	return law[B]{
		name: "rollback_within_window", claim: "a rollback in the window gives the state that was there, and a deeper one changes nothing",
		write: func(s *script[B], events []chain.Event[B]) {
			path := gen.ResolveCanonical(events)
			s.follow(path...)
			s.refusals()
			for height := len(path) - 1; height >= s.Floor; height-- {
				s.follow(path[len(s.Chain):]...)
				s.rollBack(height)
			}
			s.refusals()
		},
	}
}

// ArmageddonResync checks that a reset leaves nothing, even if it crashes, and
// that restoring into the same database then gives the state of a clean one.
func ArmageddonResync[B any](s Suite[B], t gen.BlockTree[B]) error {
	return armageddon[B]().onTree(s, t)
}

func armageddon[B any]() law[B] {
	return law[B]{
		name: "armageddon_resync", claim: "a database that is wiped and restored equals a clean one",
		write: func(s *script[B], events []chain.Event[B]) {
			s.walk(events...)
			s.resync(s.Chain)
		},
	}
}

// StopAndRestart checks that closing the database and opening it with a new
// backend value, between any events, changes nothing.
func StopAndRestart[B any](s Suite[B], t gen.BlockTree[B]) error { return restart[B]().onTree(s, t) }

func restart[B any]() law[B] {
	return law[B]{
		name: "stop_and_restart", claim: "stopping and starting again, at any moment, changes nothing",
		write: func(s *script[B], events []chain.Event[B]) {
			// A choice for each event would shift when shrinking drops one.
			next, stride := s.pick(len(events)), 1+s.pick(4)
			for i, e := range events {
				if s.walk(e); i == next {
					s.do(steps.Restart)
					next += stride
				}
			}
		},
	}
}

// FreshStart checks that restoring some of the canonical path and following the
// rest gives the state of restoring it all.
func FreshStart[B any](s Suite[B], t gen.BlockTree[B]) error { return freshStart[B]().onTree(s, t) }

func freshStart[B any]() law[B] {
	return law[B]{
		name: "fresh_start", claim: "restoring some blocks and following the rest equals restoring them all",
		write: func(s *script[B], events []chain.Event[B]) {
			path := gen.ResolveCanonical(events)
			restored := min(1+s.pick(len(path)+1), len(path)-1)
			s.deliver(true, path[:restored]...)
			s.follow(path[restored:]...)
		},
	}
}

// PhaseEquivalence checks that restoring the canonical path gives the states of
// following it, wherever commits fall.
func PhaseEquivalence[B any](s Suite[B], t gen.BlockTree[B]) error { return phases[B]().onTree(s, t) }

func phases[B any]() law[B] {
	return law[B]{
		name: "phase_equivalence", claim: "restoring blocks equals following them, wherever commits fall",
		write: func(s *script[B], events []chain.Event[B]) {
			path := gen.ResolveCanonical(events)
			s.deliver(false, path...)
			s.commitLast()
			s.do(steps.NewDatabase)
			s.deliver(true, path...)
		},
	}
}

// Persistence checks that the tip, the state and the history survive a reopen,
// and that a rollback works after it.
func Persistence[B any](s Suite[B], t gen.BlockTree[B]) error { return persistence[B]().onTree(s, t) }

func persistence[B any]() law[B] {
	return law[B]{
		name: "persistence", claim: "tip, state and history survive a reopen, and a rollback works after it",
		write: func(s *script[B], events []chain.Event[B]) {
			s.walk(events...)
			s.do(steps.Restart)
			s.rollBack(s.Floor + s.pick(len(s.Chain)-s.Floor))
			s.do(steps.Restart)
		},
	}
}

// CrashAtomicity fails each commit of the tree's walk in turn, before and after
// it lands. The database must open at a whole block, and go on to the same state.
func CrashAtomicity[B any](s Suite[B], t gen.BlockTree[B]) error { return crashes[B]().onTree(s, t) }

func crashes[B any]() law[B] {
	return law[B]{
		name: "crash_atomicity", claim: "after any commit fails, before or after it lands, the follower reopens and converges",
		eachCommit: true,
		write: func(s *script[B], events []chain.Event[B]) {
			// The trunk, which no fork takes back, may be restored.
			trunk := len(events)
			for _, e := range events {
				if e.IsRollBack {
					trunk = min(trunk, 1+slices.IndexFunc(events, func(b chain.Event[B]) bool { return !b.IsRollBack && b.Hash == e.Hash }))
				}
			}
			restored := s.pick(trunk + 1)
			s.deliver(true, gen.ResolveCanonical(events[:restored])...)
			s.walk(events[restored:]...)
			s.commitLast()
		},
	}
}

// Determinism checks that the canonical path gives the same rows and metadata in
// two databases.
func Determinism[B any](s Suite[B], t gen.BlockTree[B]) error { return determinism[B]().onTree(s, t) }

func determinism[B any]() law[B] {
	return law[B]{
		name: "determinism", claim: "the same blocks twice give the same bytes",
		write: func(s *script[B], events []chain.Event[B]) {
			path := gen.ResolveCanonical(events)
			s.follow(path...)
			s.do(steps.NewDatabase)
			s.follow(path...)
		},
	}
}

// StateMachine walks the tree with a mix of all that the other laws do, and
// compares every state on the way with a clean restore.
func StateMachine[B any](s Suite[B], t gen.BlockTree[B]) error { return machine[B]().onTree(s, t) }

func machine[B any]() law[B] {
	return law[B]{
		name: "state_machine", claim: "under any mix of forks, restarts, crashes and resets, each state is that of its chain",
		eachState: true,
		draw:      drawMachine[B],
		write: func(s *script[B], events []chain.Event[B]) {
			for _, e := range events {
				if e.IsRollBack {
					s.mixRollBack(s.Height(e.Point()))
				} else {
					s.mixForward(e.Block)
				}
				if s.maybe() {
					s.disturb()
				}
			}
		},
	}
}

func drawMachine[B any](t *rapid.T, suite *Suite[B]) *script[B] {
	s := newScript(suite, rapid.IntRange(1, maxWindow).Draw(t, "window"), picks(t))
	children := map[chain.Hash][]chain.Block[B]{}
	forward := func(t *rapid.T) {
		parent := s.Tip().Hash
		if b, ok := suite.blocks.Next(t, s.Chain, children[parent]); ok {
			children[parent] = append(children[parent], b)
			s.mixForward(b)
		}
	}
	rollBack := func(*rapid.T) { s.mixRollBack(max(len(s.Chain)-1-s.pick(len(s.Chain)-s.Floor), s.Floor)) }
	// Repeat picks actions by name, so more names make one more frequent.
	t.Repeat(map[string]func(*rapid.T){
		"forward": forward, "forward again": forward, "forward once more": forward,
		"roll back": rollBack, "roll back again": rollBack,
		"upset": func(*rapid.T) { s.disturb() },
	})
	return s
}

// Sparse checks what [backend.Schema.Sparse] declares: that empty blocks, put in
// the slots that the canonical path skips and after it, change nothing and may be
// left out. An empty block has the zero body, unless [Suite.Empty] gives another.
func Sparse[B any](s Suite[B], t gen.BlockTree[B]) error { return sparse[B]().onTree(s, t) }

const sparseName = "sparse"

func sparse[B any]() law[B] {
	return law[B]{
		name: sparseName, claim: "a block that holds nothing for the filter changes nothing, and may be left out",
		write: func(s *script[B], events []chain.Event[B]) {
			empty := func(slot uint64) {
				at := chain.Point{Slot: slot, Hash: steps.Hash(s.Tip().Hash, slot, 0)}
				b := chain.Block[B]{Slot: slot, Hash: at.Hash, Body: s.suite.empty(at)}
				s.add(steps.Step[B]{Kind: steps.Forward, Block: b, Empty: true, Restored: s.maybe()})
			}
			for _, b := range gen.ResolveCanonical(events) {
				if tip := s.Tip(); b.Slot > 0 && (tip.IsOrigin() && s.suite.blocks.First == nil || !tip.IsOrigin() && b.Slot-1 > tip.Slot) {
					empty(b.Slot - 1)
				}
				s.follow(b)
			}
			if s.Tip().Slot < math.MaxUint64 {
				empty(s.Tip().Slot + 1)
			}
		},
	}
}
