package chaos

import (
	"math/rand/v2"
	"slices"
	"sort"

	"github.com/zeebo/xxh3"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/core/wire"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
)

// A block is a node of the tree of all that there have been, or its root, the origin.
type block struct {
	chain.Header
	parent *block
	depth  int    // how many blocks lead to it, itself included
	id     int    // the index of its body
	digest uint64 // of the state after it
	// orphanedBy is the fork that took it off the canonical chain.
	orphanedBy *fault
}

func (b *block) String() string { return steps.Name(b.Point()) }

// ancestor returns the block at that depth on the way to b, or b if it is not as deep.
func (b *block) ancestor(depth int) *block {
	for b.depth > depth {
		b = b.parent
	}
	return b
}

// ancestorAt returns b or the ancestor of it that is at p, or nil.
func (b *block) ancestorAt(p chain.Point) *block {
	for b != nil && b.Point() != p {
		b = b.parent
	}
	return b
}

// A branch is a path from the origin. It is never changed, only extended.
type branch []*block

func (br branch) tip() *block { return br[len(br)-1] }

func (br branch) has(b *block) bool { return b.depth < len(br) && br[b.depth] == b }

// extends reports whether br goes on beyond b.
func (br branch) extends(b *block) bool { return br.has(b) && br.tip() != b }

// excludes reports whether br has gone another way than to b.
func (br branch) excludes(b *block) bool { return !br.has(b.ancestor(len(br) - 1)) }

// from returns the blocks at or after slot.
func (br branch) from(slot uint64) []*block {
	blocks := br[1:]
	return blocks[sort.Search(len(blocks), func(i int) bool { return blocks[i].Slot >= slot }):]
}

// A tree is the chain, with all of its orphans and the state after each block.
type tree[B any] struct {
	workload Workload[B]
	random   *rand.Rand
	// The seed picks what kind of chain it is.
	window     int
	first      uint64
	skips      bool
	heightless bool

	canonical, foreign branch
	blocks             map[chain.Hash]*block
	bodies             []B
	// reference computes the states. It only ever restores, and starts afresh after
	// a fork, so it owes nothing to inverse ops.
	reference *steps.Run[B]

	// orphanEnd is above the slot of every orphan, and deepest is any block's greatest depth.
	orphanEnd uint64
	deepest   int
}

func newTree[B any](w Workload[B], seed uint64) *tree[B] {
	random, origin := rand.New(rand.NewPCG(seed, chainStream)), &block{}
	return &tree[B]{
		workload: w, random: random,
		window: 3 + random.IntN(10), first: random.Uint64N(2), skips: random.IntN(2) == 0, heightless: random.IntN(8) == 0,
		canonical: branch{origin}, foreign: branch{{}}, blocks: map[chain.Hash]*block{"": origin},
	}
}

// leads reports whether the canonical chain has outgrown every orphan. Until then
// a follower cannot tell which is which.
func (t *tree[B]) leads() bool {
	return t.canonical.tip().depth > 0 && t.canonical.tip().Slot >= t.orphanEnd
}

// child makes a block that no other has the hash of, given a new id.
func (t *tree[B]) child(parent *block, id int) *block {
	b := &block{parent: parent, depth: parent.depth + 1, id: id}
	if b.Slot, b.Parent = parent.Slot+1, parent.Hash; parent.depth == 0 {
		b.Slot = t.first
	} else if t.skips {
		b.Slot += t.random.Uint64N(3)
	}
	if !t.heightless {
		b.Height = t.first + uint64(parent.depth)
	}
	b.Hash = steps.Hash(parent.Hash, b.Slot, id)
	return b
}

func (t *tree[B]) whole(b *block) chain.Block[B] {
	return chain.Block[B]{Slot: b.Slot, Hash: b.Hash, Body: t.bodies[b.id]}
}

// path returns the blocks that lead to b.
func (t *tree[B]) path(b *block) []chain.Block[B] {
	blocks := make([]chain.Block[B], b.depth)
	for ; b.depth > 0; b = b.parent {
		blocks[b.depth-1] = t.whole(b)
	}
	return blocks
}

func (t *tree[B]) grow(blocks int) error {
	for range blocks {
		b := t.child(t.canonical.tip(), len(t.bodies))
		err := t.reference.Peek(func(v *backend.View) error {
			t.bodies = append(t.bodies, t.workload.Body(t.random, v))
			return nil
		})
		if err == nil {
			err = t.reference.Take(steps.Step[B]{Kind: steps.Forward, Block: t.whole(b), Restored: true})
		}
		if err == nil {
			b.digest, err = digest(t.reference)
		}
		if err != nil {
			return err
		}
		t.canonical, t.blocks[b.Hash], t.deepest = append(t.canonical, b), b, max(t.deepest, b.depth)
	}
	for len(t.foreign) < t.deepest+3*t.window {
		t.foreign = append(t.foreign, t.child(t.foreign.tip(), -1))
	}
	return nil
}

// drop orphans the newest blocks.
func (t *tree[B]) drop(blocks int, fork *fault) error {
	kept := len(t.canonical) - blocks
	for _, b := range t.canonical[kept:] {
		b.orphanedBy, t.orphanEnd = fork, max(t.orphanEnd, b.Slot+1)
	}
	return t.moveTo(t.canonical[:kept])
}

// sideBranch returns a new branch that leaves the canonical chain so many blocks below
// its tip, and has length blocks of its own. They are orphans from the start.
func (t *tree[B]) sideBranch(below, length int) (branch, error) {
	canonical := t.canonical
	if err := t.moveTo(canonical[:len(canonical)-below]); err != nil {
		return nil, err
	}
	if err := t.grow(length); err != nil {
		return nil, err
	}
	side := t.canonical
	t.orphanEnd = max(t.orphanEnd, side.tip().Slot+1)
	return side, t.moveTo(canonical)
}

// moveTo makes br the canonical chain.
func (t *tree[B]) moveTo(br branch) error {
	t.canonical = slices.Clip(br)
	err := t.reference.Take(steps.Step[B]{Kind: steps.NewDatabase})
	for i := 1; i < len(br) && err == nil; i++ {
		err = t.reference.Take(steps.Step[B]{Kind: steps.Forward, Block: t.whole(br[i]), Restored: true, Staged: i < len(br)-1})
	}
	t.reference.Steps = nil // or they would add up to the square of the chain's length
	return err
}

// digest returns a hash of the state of a database that is where its model is.
func digest[B any](r *steps.Run[B]) (sum uint64, err error) {
	err = r.Peek(func(v *backend.View) error {
		rows := make([]byte, 0, 2048)
		for _, row := range steps.Snapshot(v, r.Schema().Tables) {
			rows = wire.AppendBytes(wire.AppendBytes(wire.AppendBytes(rows, row.Table.Name()), row.Key), row.Value)
		}
		sum = xxh3.Hash(rows)
		return nil
	})
	return sum, err
}
