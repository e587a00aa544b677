package gen_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/gen"
)

// places has bodies that say what their generator saw.
var places = gen.Blocks[string]{Body: func(_ *rapid.T, at gen.Place[string]) string { return describe(at.Point, at.Ancestors) }}

func describe(p chain.Point, ancestors []chain.Block[string]) string {
	text := p.String()
	for _, b := range ancestors {
		text += " " + b.Point().String()
	}
	return text
}

// deepest checks that events are linked and saw their places, and returns the
// window that they need.
func deepest(t require.TestingT, events []chain.Event[string]) (k int) {
	highest := 0
	for i, e := range events {
		before, after := gen.ResolveCanonical(events[:i]), gen.ResolveCanonical(events[:i+1])
		highest = max(highest, len(after))
		k = max(k, highest-len(after))
		if e.IsRollBack {
			require.True(t, e.Point().IsOrigin() || after[len(after)-1].Point() == e.Point())
			continue
		}
		require.Equal(t, describe(e.Point(), before), e.Body)
		require.Len(t, e.Hash, 32)
		if n := len(before); n > 0 {
			require.Equal(t, before[n-1].Hash, e.Parent)
			require.Greater(t, e.Slot, before[n-1].Slot)
		}
	}
	return k
}

func ExampleTree() {
	tree := gen.Tree(gen.Node(1, "a",
		gen.Node(2, "b", gen.Node(3, "c")),
		gen.Node(2, "d"),
	))
	for _, e := range tree.DFS() {
		fmt.Println(e.IsRollBack, e.Slot, e.Body+".")
	}
	fmt.Println(tree.Depth(), len(tree.CanonicalPath()), tree.WellFormed(1), tree.WellFormed(2))
	// Output:
	// false 1 a.
	// false 2 b.
	// false 3 c.
	// true 1 .
	// false 2 d.
	// 3 2 false true
}

func TestMalformedTrees(t *testing.T) {
	twin := gen.Node(1, "")
	twin.Hash = "same"
	assert.False(t, gen.Tree(twin, twin).WellFormed(9), "siblings with one hash")
	assert.False(t, gen.Tree(gen.Node(1, "", gen.Node(1, ""))).WellFormed(9), "a slot that does not rise")
	assert.False(t, gen.Node(1, "", gen.Node(2, "")).WellFormed(9), "no hashes")
	assert.True(t, gen.Tree(gen.Node(0, ""), gen.Node(0, "")).WellFormed(1), "slot 0, twice")
}

func TestSubtreeStartsAtItsRoot(t *testing.T) {
	tree := gen.Tree(gen.Node(1, "a", gen.Node(2, "b"), gen.Node(2, "c")))
	assert.Equal(t, tree.DFS(), tree.Children[0].DFS())
	assert.Equal(t, tree.CanonicalPath(), tree.Children[0].CanonicalPath())
	assert.Equal(t, 2, tree.Children[0].Depth())
}

func TestRefusedRollBackDoesNothing(t *testing.T) {
	tree := gen.Tree(gen.Node(1, "a", gen.Node(2, "b")))
	events := append(tree.DFS(), chain.RollBack[string](chain.Point{Slot: 1, Hash: "other"}))
	assert.Equal(t, tree.CanonicalPath(), gen.ResolveCanonical(events))
}

func TestGenerators(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		k := rapid.IntRange(0, 4).Draw(t, "k")
		tree := places.WellFormed(k).Draw(t, "well formed")
		require.True(t, tree.WellFormed(k))
		require.LessOrEqual(t, deepest(t, tree.DFS()), k)
		require.Equal(t, tree.CanonicalPath(), gen.ResolveCanonical(tree.DFS()))

		tree = places.Trees(k+1).Draw(t, "shallow")
		require.LessOrEqual(t, tree.Depth(), k+1)
		require.Equal(t, deepest(t, tree.DFS()) <= 1, tree.WellFormed(1))

		require.LessOrEqual(t, deepest(t, places.Events(k).Draw(t, "events")), k)
	})
}

func TestDenseSlots(t *testing.T) {
	dense := places
	dense.Dense = true
	rapid.Check(t, func(t *rapid.T) {
		events := dense.Events(3).Draw(t, "events")
		for i := range events {
			for height, b := range gen.ResolveCanonical(events[:i+1]) {
				require.Equal(t, events[0].Slot+uint64(height), b.Slot)
			}
		}
	})
}

func TestAwkwardCasesOccur(t *testing.T) {
	met := map[string]bool{}
	for seed := range 300 {
		events := places.Events(3).Example(seed)
		slots, hashes := map[uint64]bool{}, map[chain.Hash]bool{}
		for i, e := range events {
			last := events[max(i-1, 0)]
			forward := !e.IsRollBack
			for name, is := range map[string]bool{
				"slot 0":         forward && e.Slot == 0,
				"9 to 10":        forward && last.Slot == 9 && e.Slot == 10,
				"255 to 256":     forward && last.Slot == 255 && e.Slot == 256,
				"the last slot":  e.Slot == math.MaxUint64,
				"a skip":         forward && e.Parent != "" && e.Slot > last.Slot+1,
				"a slot again":   forward && slots[e.Slot] && !hashes[e.Hash],
				"a block again":  forward && hashes[e.Hash],
				"two rollbacks":  !forward && last.IsRollBack,
				"to the origin":  e.Point().IsOrigin(),
				"to the tip":     !forward && last.Point() == e.Point(),
				"the full depth": !forward && deepest(t, events[:i+1]) == 3,
			} {
				met[name] = met[name] || is
			}
			slots[e.Slot], hashes[e.Hash] = true, true
		}
	}
	for name, is := range met {
		assert.True(t, is, name)
	}
}

func TestShapesAreCountedByCatalanNumbers(t *testing.T) {
	bySize, distinct := make([]int, 9), map[string]bool{}
	for shape := range gen.Shapes(8) {
		size := 0
		for _, e := range shape.DFS() {
			if !e.IsRollBack {
				size++
			}
		}
		bySize[size]++
		distinct[fmt.Sprint(shape.DFS())] = true
		require.True(t, shape.WellFormed(7))
		if size == 5 {
			filled := places.Fill(shape).Example(0).DFS()
			require.Equal(t, fmt.Sprint(shape.DFS()), fmt.Sprint(filled))
			deepest(t, filled)
		}
	}
	assert.Equal(t, []int{0, 1, 2, 5, 14, 42, 132, 429, 1430}, bySize)
	assert.Len(t, distinct, 2055)
}
