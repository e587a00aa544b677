// Package gen describes forking chains as plain data, and generates them.
//
// A [BlockTree] is every block that a follower meets, and its [BlockTree.DFS] is
// the order in which it meets them. Write one with [Tree] and [Node], draw one
// from [Blocks], or go through all small ones with [Shapes].
package gen

import (
	"iter"
	"slices"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
)

// A BlockTree is a block and the branches that grow from it, in the order in
// which they appeared, so that the rightmost is canonical. The root of a whole
// tree is the origin, which has no hash and is not a block.
type BlockTree[B any] struct {
	chain.Block[B]
	Children []BlockTree[B]
}

// Node returns a block and its children, for [Tree].
func Node[B any](slot uint64, body B, children ...BlockTree[B]) BlockTree[B] {
	return BlockTree[B]{chain.Block[B]{Slot: slot, Body: body}, children}
}

// Tree returns the origin with these branches. Each block that has no hash is
// given one that no other has.
func Tree[B any](branches ...BlockTree[B]) BlockTree[B] {
	return BlockTree[B]{Children: branches}.hashed()
}

func (t BlockTree[B]) hashed() BlockTree[B] {
	t.Children = slices.Clone(t.Children)
	for i, c := range t.Children {
		if c.Hash == "" {
			c.Hash = steps.Hash(t.Hash, c.Slot, i)
		}
		t.Children[i] = c.hashed()
	}
	return t
}

// rooted returns t below the origin, if its root is a block.
func (t BlockTree[B]) rooted() BlockTree[B] {
	if t.Hash == "" {
		return t
	}
	return BlockTree[B]{Children: []BlockTree[B]{t}}
}

// DFS returns the events that walk the tree from the origin: down each branch in
// turn, with one RollBack before the next. They end at the canonical tip.
func (t BlockTree[B]) DFS() []chain.Event[B] { return t.rooted().walk(nil) }

func (t BlockTree[B]) walk(events []chain.Event[B]) []chain.Event[B] {
	for i, c := range t.Children {
		if i > 0 {
			events = append(events, chain.RollBack[B](t.Point()))
		}
		events = c.walk(append(events, chain.Forward(c.Block, t.Hash, 0)))
	}
	return events
}

// CanonicalPath returns the blocks of the rightmost path.
func (t BlockTree[B]) CanonicalPath() (blocks []chain.Block[B]) {
	for t = t.rooted(); len(t.Children) > 0; {
		t = t.Children[len(t.Children)-1]
		blocks = append(blocks, t.Block)
	}
	return blocks
}

// Depth returns the number of blocks on the longest path.
func (t BlockTree[B]) Depth() (depth int) {
	for _, c := range t.Children {
		depth = max(depth, c.Depth())
	}
	if t.Hash != "" {
		depth++
	}
	return depth
}

// WellFormed reports whether a follower with a window of k can walk the tree:
// slots rise, each block has a hash that no sibling has, and every branch that is
// not rightmost has a depth of at most k.
func (t BlockTree[B]) WellFormed(k int) bool {
	for i, c := range t.Children {
		twin := slices.ContainsFunc(t.Children[:i], func(elder BlockTree[B]) bool { return elder.Hash == c.Hash })
		rises := t.Hash == "" || c.Slot > t.Slot
		if c.Hash == "" || twin || !rises || i < len(t.Children)-1 && c.Depth() > k || !c.WellFormed(k) {
			return false
		}
	}
	return true
}

// ResolveCanonical returns the chain that events leave. A RollBack to a point
// that is not on the chain does nothing, as a follower refuses it.
func ResolveCanonical[B any](events []chain.Event[B]) (blocks []chain.Block[B]) {
	for _, e := range events {
		if !e.IsRollBack {
			blocks = append(blocks, e.Block)
			continue
		}
		i := slices.IndexFunc(blocks, func(b chain.Block[B]) bool { return b.Point() == e.Point() })
		if i >= 0 || e.Point().IsOrigin() {
			blocks = blocks[:i+1]
		}
	}
	return blocks
}

// A Shape is a tree with no bodies. [Blocks.Fill] gives it some.
type Shape = BlockTree[struct{}]

// Shapes yields every tree of 1 to n blocks, the smaller ones first. A block's
// slot is its height. There are 2,055 up to 8 blocks, and about 3.5 times as many
// with each further one.
func Shapes(n int) iter.Seq[Shape] {
	return func(yield func(Shape) bool) {
		for size := 1; size <= n; size++ {
			for branches := range forests(size, 1) {
				if !yield(Tree(branches...)) {
					return
				}
			}
		}
	}
}

// forests yields each list of branches that has so many blocks in all.
func forests(size int, slot uint64) iter.Seq[[]Shape] {
	return func(yield func([]Shape) bool) {
		if size == 0 {
			yield(nil)
		}
		for first := size; first >= 1; first-- {
			for children := range forests(first-1, slot+1) {
				for younger := range forests(size-first, slot) {
					if !yield(append([]Shape{Node(slot, struct{}{}, children...)}, younger...)) {
						return
					}
				}
			}
		}
	}
}
