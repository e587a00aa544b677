package laws

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/gen"
	"github.com/chainfollow/chainfollow/internal/project/testsize"
	"github.com/chainfollow/chainfollow/tutorial/audit"
	"github.com/chainfollow/chainfollow/tutorial/balances"
	tutorial "github.com/chainfollow/chainfollow/tutorial/bodies"
)

type transfers = []balances.Transfer

var tutorialSuite = For(backend.Compose(balances.New(), audit.New()), tutorial.Transfers)

// seededCache has a genesis that a small memory budget splits over many commits.
type seededCache struct{ soundCache }

func (*seededCache) Genesis(_ context.Context, tx *backend.Tx) error {
	for i := range 4 {
		extra.Put(tx, fmt.Sprint("genesis ", i), "x")
	}
	return nil
}

func TestSoundBackendsPass(t *testing.T) {
	cases := testsize.Pick(25, 100)
	t.Run("own inverse", func(t *testing.T) {
		Check(t, For(inverter{spoil: func(undo body) body { return undo }}, bodies).Dense().Window(2).Cases(cases))
	})
	t.Run("every height from its genesis", func(t *testing.T) { Check(t, For(heights{}, bodies).Dense().From(7).Cases(cases)) })
	t.Run("genesis and cache", func(t *testing.T) {
		Check(t, ForNew(func() *seededCache { return new(seededCache) }, bodies).Invariant("last write wins", lastWriteWins).Cases(cases))
	})
}

// A fork deeper than the window is refused and met by a resync, so every shape
// counts, and the commits of that resync fail in turn too.
func TestEveryTreeWithACrashAtEachCommit(t *testing.T) {
	var total tally
	trees, l := 0, crashes[transfers]()
	for shape := range gen.Shapes(testsize.Pick(5, 8)) {
		trees++
		for k := 1; k <= 3; k++ {
			suite := tutorialSuite.Window(k)
			events := suite.blocks.Fill(shape).Example(3*trees + k).DFS()
			for _, pick := range []func(int) int{plainest, seeded(uint64(3*trees + k))} {
				require.NoError(t, l.check(suite, l.script(&suite, events, pick).plan, &total))
			}
		}
	}
	require.Equal(t, testsize.Pick(64, 2055), trees)
	require.Equal(t, total.databases-total.cases, total.FailedCommits, "each run but the first of a case has one")
	t.Logf("%d trees, %d databases:\n%s", trees, total.databases, total.Stats)
}

func TestLawsAsFunctions(t *testing.T) {
	set := func(value string) body { return body{{"a", &value}} }
	tree := gen.Tree(gen.Node(9, set("x"),
		gen.Node(10, set("y"), gen.Node(11, set("x"), gen.Node(12, set("z")))),
		gen.Node(10, set("z"), gen.Node(256, body{{Key: "a"}})),
	))
	for i, check := range []func(Suite[body], gen.BlockTree[body]) error{
		Swap[body], DFSEqualsCanonical[body],
		func(s Suite[body], t gen.BlockTree[body]) error { return EventsEqualCanonical(s, t.DFS()) },
		RollbackWithinWindow[body], ArmageddonResync[body], StopAndRestart[body], FreshStart[body], PhaseEquivalence[body],
		Persistence[body], CrashAtomicity[body], Determinism[body], StateMachine[body], Sparse[body],
	} {
		name := all[body]()[i].name
		t.Run(name, func(t *testing.T) {
			require.NoError(t, check(For(kv{}, bodies), tree))
			require.NoError(t, check(For(kv{}, bodies).Window(1), tree))
			require.ErrorContains(t, check(For(after(withClock), bodies), tree), "The law "+name+" is broken")
			require.ErrorContains(t, check(For(kv{}, bodies), gen.Tree[body]()), "no block")
			require.Error(t, check(For(kv{}, bodies), gen.Tree(gen.Node(2, set("x"), gen.Node(2, set("y"))))))
		})
	}
}

func TestEmptyBodyOfOnesOwn(t *testing.T) {
	header := body{{"header", new("")}}
	b := backend.New(kv{}.Schema(), func(tx *backend.Tx, b block) error {
		perform(tx, b.Body[1:]...)
		return nil
	})
	tree := gen.Tree(gen.Node(5, append(header, write{"a", new("x")})))
	require.Regexp(t, "(?s)slice bounds out of range.*say so with Empty", Sparse(For(b, bodies), tree))
	require.NoError(t, Sparse(For(b, bodies).Empty(func(chain.Point) body { return header }), tree))
}

func TestMalformedEventsAreNotBlamedOnTheBackend(t *testing.T) {
	first := chain.Forward(block{Slot: 5, Hash: "a"}, "", 0)
	for want, second := range map[string]chain.Event[body]{
		"^event 2 rolls back to 5·62, which is not": chain.RollBack[body](chain.Point{Slot: 5, Hash: "b"}),
		"^event 2 cannot follow 5·61":               chain.Forward(block{Slot: 5, Hash: "b"}, "a", 0),
	} {
		require.Regexp(t, want, EventsEqualCanonical(For(kv{}, bodies), []chain.Event[body]{first, second}))
	}
}

// heights refuses a chain that does not go on from its genesis, at slot 6.
type heights struct{ kv }

func (heights) Genesis(_ context.Context, tx *backend.Tx) error {
	extra.Put(tx, "next", "7")
	return nil
}

func (heights) Schema() backend.Schema {
	return backend.Schema{Name: "heights", Tables: backend.Tables(rows, extra)}
}

func (h heights) Apply(tx *backend.Tx, b block) error {
	if next, _ := extra.Get(tx, "next"); next != fmt.Sprint(b.Slot) {
		return fmt.Errorf("block %s is missing", next)
	}
	extra.Put(tx, "next", fmt.Sprint(b.Slot+1))
	return h.kv.Apply(tx, b)
}
