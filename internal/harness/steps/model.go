package steps

import (
	"iter"
	"reflect"
	"slices"

	"github.com/chainfollow/chainfollow/chain"
)

// A Model is what a follower must hold after some steps. It knows nothing of
// inverse ops. Its zero value, given a Window, is at the origin.
type Model[B any] struct {
	Window int
	// Chain has the blocks from the origin to the tip.
	Chain []chain.Block[B]
	// Floor is how many of them can no longer be taken back.
	Floor int
}

// Point returns the point after the first n blocks.
func (m *Model[B]) Point(n int) chain.Point {
	if n == 0 {
		return chain.Point{}
	}
	return m.Chain[n-1].Point()
}

// Tip returns the newest point.
func (m *Model[B]) Tip() chain.Point { return m.Point(len(m.Chain)) }

// Height returns how many blocks lead to p, or -1 if p is not on the chain.
func (m *Model[B]) Height(p chain.Point) int {
	n := len(m.Chain)
	for n >= 0 && m.Point(n) != p {
		n--
	}
	return n
}

// Do takes a step that succeeds, and that loses no block if it is a Crash.
func (m *Model[B]) Do(s Step[B]) {
	switch s.Kind {
	case Forward:
		if m.Chain = append(m.Chain, s.Block); s.Restored {
			m.Floor = len(m.Chain)
		}
	case RollBack:
		if n := m.Height(s.Point()); s.Refused == "" && n >= 0 {
			m.Chain = slices.Clip(m.Chain[:n]) // a copy of the model keeps its blocks
		}
	case Reset, NewDatabase:
		m.Chain, m.Floor = nil, 0
	}
	if s.Window != 0 {
		m.Window = s.Window
	}
	m.Floor = max(m.Floor, len(m.Chain)-m.Window)
}

// A node is a block that a run has met, with what it saw there the first time.
type node[B any] struct {
	block    chain.Block[B]
	parent   *node[B]
	children []*node[B]
	empty    bool

	seen  bool
	step  int // how many steps had been taken then
	state State
	// digest is that of a state which was seen, but dropped to save memory.
	digest *uint64
	// meta is not nil once the block has been seen with a rollback point.
	meta map[string]string
	// metaStep is how many steps had been taken then, if the block was the tip.
	metaStep int
}

func (n *node[B]) child(s Step[B]) *node[B] {
	for _, c := range n.children {
		if c.block.Point() == s.Point() && c.empty == s.Empty && reflect.DeepEqual(c.block.Body, s.Body) {
			return c
		}
	}
	c := &node[B]{block: s.Block, parent: n, empty: s.Empty}
	n.children = append(n.children, c)
	return c
}

// chain returns the blocks that lead to n, but for the empty ones.
func (n *node[B]) chain() (blocks []chain.Block[B]) {
	for ; n.parent != nil; n = n.parent {
		if !n.empty {
			blocks = append(blocks, n.block)
		}
	}
	slices.Reverse(blocks)
	return blocks
}

// branches yields n and all nodes after it, once each, in runs of which each node is
// the parent of the next.
func (n *node[B]) branches() iter.Seq[[]*node[B]] {
	return func(yield func([]*node[B]) bool) {
		for starts := []*node[B]{n}; len(starts) > 0; starts = starts[1:] {
			branch := []*node[B]{starts[0]}
			for last := starts[0]; len(last.children) > 0; last = last.children[0] {
				branch, starts = append(branch, last.children[0]), append(starts, last.children[1:]...)
			}
			if !yield(branch) {
				return
			}
		}
	}
}
