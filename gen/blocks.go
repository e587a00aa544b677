package gen

import (
	"math"
	"slices"

	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
)

// A Place is where a block goes whose body is being drawn.
type Place[B any] struct {
	// Point is the block's own. Its hash has 32 bytes.
	chain.Point
	// Ancestors are the blocks before it on its own branch, the first one first.
	// They must not be changed.
	Ancestors []chain.Block[B]
}

// Blocks makes generators of chains from a generator of bodies.
//
// Chains start at slot 0 or 1, just below 10, 256, 2^32 or 2^63, or just below
// 2^64. Slots skip, and repeat across branches. Siblings never share a hash.
// A tree has at most 24 blocks, and a sequence at most 24 events.
type Blocks[B any] struct {
	// Body draws a body that is valid at its place.
	Body func(t *rapid.T, at Place[B]) B
	// Dense has no slot skipped, and all branches of the origin start at one slot.
	Dense bool
	// First, if set, is the slot of every first block.
	First *uint64
	// Low has no chain start above slot 254, for a backend whose work grows with the slot.
	Low bool
}

// maxBlocks is the most blocks in a generated tree, or events in a sequence.
const maxBlocks = 24

var (
	// Each is a little below a slot at which a decimal or binary form grows.
	firstSlots = rapid.SampledFrom([]uint64{0, 1, 8, 254, 1<<32 - 2, 1<<63 - 2, math.MaxUint64 - 4})
	skips      = rapid.SampledFrom([]uint64{0, 0, 0, 0, 1, 2, 300})
	// climbs is how many blocks are taken back before the next is added.
	climbs = rapid.SampledFrom([]int{0, 0, 0, 0, 0, 1, 1, 2, 3, math.MaxInt})
)

// Next draws a block on top of ancestors, which has the given elder siblings.
// There is none after the last slot of all.
func (g Blocks[B]) Next(t *rapid.T, ancestors, elders []chain.Block[B]) (b chain.Block[B], ok bool) {
	// A block draws the same at any place, so that shrinking can move it.
	first, skip := firstSlots.Draw(t, "first slot"), skips.Draw(t, "skipped slots")
	if g.Low && first > math.MaxUint8 {
		first = 0
	}
	parent := tip(ancestors)
	switch {
	case parent.Slot == math.MaxUint64:
		return b, false
	case len(ancestors) > 0:
		b.Slot = parent.Slot + 1
	case g.First != nil:
		b.Slot, skip = *g.First, 0
	case len(elders) > 0:
		b.Slot = elders[0].Slot
	default:
		b.Slot, skip = first, 0
	}
	if !g.Dense {
		b.Slot += min(skip, math.MaxUint64-b.Slot)
	}
	return g.at(t, b.Slot, ancestors, len(elders)), true
}

func (g Blocks[B]) at(t *rapid.T, slot uint64, ancestors []chain.Block[B], elders int) chain.Block[B] {
	b := chain.Block[B]{Slot: slot, Hash: steps.Hash(tip(ancestors).Hash, slot, elders)}
	b.Body = g.Body(t, Place[B]{b.Point(), slices.Clone(ancestors)})
	return b
}

func tip[B any](blocks []chain.Block[B]) chain.Point {
	if len(blocks) == 0 {
		return chain.Point{}
	}
	return blocks[len(blocks)-1].Point()
}

// WellFormed generates trees of at least one block that are
// [BlockTree.WellFormed] for a window of k.
func (g Blocks[B]) WellFormed(k int) *rapid.Generator[BlockTree[B]] { return g.trees(k, maxBlocks) }

// Trees generates trees of at least one block and at most the given depth, with
// forks of any depth.
func (g Blocks[B]) Trees(depth int) *rapid.Generator[BlockTree[B]] {
	return g.trees(maxBlocks, max(depth, 1))
}

func (g Blocks[B]) trees(k, depth int) *rapid.Generator[BlockTree[B]] {
	return rapid.Custom(func(t *rapid.T) BlockTree[B] {
		w := newWalk(g, k)
		repeat(t, func(t *rapid.T) {
			climb := climbs.Draw(t, "rollback")
			if len(w.chain) == depth {
				climb = max(climb, 1)
			}
			w.grow(t, w.above(climb))
		})
		return w.tree(chain.Block[B]{})
	})
}

// Events generates sequences that a follower with a window of k accepts. Beyond
// what a tree's walk has, a RollBack may come last, follow another or go to the
// tip, and a branch that was left may be taken again.
func (g Blocks[B]) Events(k int) *rapid.Generator[[]chain.Event[B]] {
	return rapid.Custom(func(t *rapid.T) []chain.Event[B] {
		w := newWalk(g, k)
		repeat(t, func(t *rapid.T) {
			move, known := rapid.IntRange(0, 7).Draw(t, "move"), w.children[tip(w.chain).Hash]
			switch {
			case move >= 5 && len(w.events) > 0:
				w.rollBack(w.above(rapid.IntRange(0, k).Draw(t, "depth")))
			case move >= 3 && len(known) > 0:
				w.forward(rapid.SampledFrom(known).Draw(t, "block"))
			default:
				w.grow(t, len(w.chain))
			}
		})
		return w.events
	})
}

// Fill generates trees with the shape and slots of s.
func (g Blocks[B]) Fill(s Shape) *rapid.Generator[BlockTree[B]] {
	var fill func(*rapid.T, []Shape, []chain.Block[B]) []BlockTree[B]
	fill = func(t *rapid.T, shapes []Shape, ancestors []chain.Block[B]) (trees []BlockTree[B]) {
		for i, s := range shapes {
			b := g.at(t, s.Slot, ancestors, i)
			trees = append(trees, BlockTree[B]{b, fill(t, s.Children, append(ancestors, b))})
		}
		return trees
	}
	return rapid.Custom(func(t *rapid.T) BlockTree[B] {
		rapid.Bool().Draw(t, "") // rapid demands a draw, which Body need not make
		return BlockTree[B]{Children: fill(t, s.rooted().Children, nil)}
	})
}

// repeat calls move as the elements of a slice, which rapid shrinks by dropping
// any of them. Each move must therefore be valid whatever came before, and must
// change nothing before its last draw, since rapid may abandon it at any.
func repeat(t *rapid.T, move func(*rapid.T)) {
	rapid.SliceOfN(rapid.Custom(func(t *rapid.T) struct{} {
		move(t)
		return struct{}{}
	}), 1, maxBlocks).Draw(t, "moves")
}

// A walk is a follower's way through a tree that grows as it goes.
type walk[B any] struct {
	Blocks[B]
	window, floor int
	chain         []chain.Block[B]
	children      map[chain.Hash][]chain.Block[B]
	events        []chain.Event[B]
}

func newWalk[B any](g Blocks[B], k int) *walk[B] {
	return &walk[B]{Blocks: g, window: k, children: map[chain.Hash][]chain.Block[B]{}}
}

// above returns the height that is n blocks back, or as far as the window allows.
func (w *walk[B]) above(n int) int { return max(len(w.chain)-n, w.floor) }

// grow adds a new block on top of the first so many.
func (w *walk[B]) grow(t *rapid.T, height int) {
	parent := tip(w.chain[:height]).Hash
	b, ok := w.Next(t, w.chain[:height], w.children[parent])
	if !ok {
		return
	}
	if height < len(w.chain) {
		w.rollBack(height)
	}
	w.children[parent] = append(w.children[parent], b)
	w.forward(b)
}

func (w *walk[B]) forward(b chain.Block[B]) {
	w.events = append(w.events, chain.Forward(b, tip(w.chain).Hash, 0))
	w.chain = append(w.chain, b)
	w.floor = max(w.floor, len(w.chain)-w.window)
}

func (w *walk[B]) rollBack(height int) {
	w.chain = w.chain[:height]
	w.events = append(w.events, chain.RollBack[B](tip(w.chain)))
}

func (w *walk[B]) tree(root chain.Block[B]) BlockTree[B] {
	t := BlockTree[B]{Block: root}
	for _, c := range w.children[root.Hash] {
		t.Children = append(t.Children, w.tree(c))
	}
	return t
}
