package sourcetest

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"
	"sync"

	"github.com/chainfollow/chainfollow/chain"
)

// A Block is one block of a model chain. Its Height is its Slot unless slots skip.
type Block struct {
	chain.Header
	// Nonce differs between any two blocks of a model.
	Nonce uint64
	// Data is a short ASCII text that is unique to the block, or empty. Serve it
	// as a transaction or a log. A sparse stream may leave out a block with none.
	Data string
}

// A Shape says what a protocol demands of a model chain.
type Shape struct {
	// First is the slot of the first block, whose Parent is empty.
	First uint64
	// Skips lets slots skip.
	Skips bool
	// Hash computes a block's hash from its other fields, Nonce included, for a
	// source that checks hashes. Nil gives 32 arbitrary bytes.
	Hash func(Block) chain.Hash
}

// A Chain is one branch of a tree of blocks, as a node sees it at one moment. It
// never changes: its methods return other branches of the same tree.
type Chain struct {
	tree     *tree
	blocks   []*entry
	earliest uint64
}

type tree struct {
	shape Shape

	mu      sync.Mutex
	entries map[chain.Hash]*entry
	random  *rand.Rand
}

type entry struct {
	Block
	parent *entry
	// reach is the greatest height that has ever been built on this block.
	reach uint64
}

// NewChain returns a chain of one block with no data, in a tree of its own.
func NewChain(shape Shape) Chain {
	if shape.Hash == nil {
		shape.Hash = func(b Block) chain.Hash {
			sum := sha256.Sum256(fmt.Append(nil, b.Nonce))
			return chain.Hash(sum[:])
		}
	}
	t := &tree{shape: shape, entries: map[chain.Hash]*entry{}, random: rand.New(rand.NewPCG(1, 2))}
	return Chain{tree: t, earliest: shape.First}.GrowEmpty(1)
}

// Grow returns c with n new blocks, about half of which have data.
func (c Chain) Grow(n int) Chain { return c.grow(n, true) }

// GrowEmpty returns c with n new blocks that have no data.
func (c Chain) GrowEmpty(n int) Chain { return c.grow(n, false) }

func (c Chain) grow(n int, data bool) Chain {
	t := c.tree
	t.mu.Lock()
	defer t.mu.Unlock()
	var tip *entry
	if len(c.blocks) > 0 {
		tip = c.blocks[len(c.blocks)-1]
	}
	c.blocks = slices.Grow(slices.Clip(c.blocks), n)
	for range n {
		b := Block{Header: chain.Header{Slot: t.shape.First, Height: t.shape.First}, Nonce: uint64(len(t.entries))}
		if tip != nil {
			b.Slot, b.Height, b.Parent = tip.Slot+1, tip.Height+1, tip.Hash
			if t.shape.Skips {
				b.Slot += t.random.Uint64N(3)
			}
		}
		if data && t.random.IntN(2) == 0 {
			b.Data = fmt.Sprint("data-", b.Nonce)
		}
		b.Hash = t.shape.Hash(b)
		tip = &entry{Block: b, parent: tip}
		t.entries[b.Hash] = tip
		c.blocks = append(c.blocks, tip)
	}
	for e := tip; e != nil && e.reach < tip.Height; e = e.parent {
		e.reach = tip.Height
	}
	return c
}

// Back returns c without its newest n blocks. The first block always stays.
func (c Chain) Back(n int) Chain {
	c.blocks = c.blocks[:max(1, len(c.blocks)-n)]
	return c
}

// Prune returns c as a node has it that keeps nothing below slot.
func (c Chain) Prune(slot uint64) Chain {
	c.earliest = slot
	return c
}

// Len returns the number of blocks, pruned ones included.
func (c Chain) Len() int { return len(c.blocks) }

// Earliest returns the lowest slot that is not pruned. The other methods ignore
// it, so that a server can refuse in its protocol's own way.
func (c Chain) Earliest() uint64 { return c.earliest }

// Genesis returns the first block.
func (c Chain) Genesis() Block { return c.blocks[0].Block }

// Head returns the newest block.
func (c Chain) Head() Block { return c.blocks[len(c.blocks)-1].Block }

// At returns the block at slot.
func (c Chain) At(slot uint64) (Block, bool) {
	if b, ok := c.From(slot); ok && b.Slot == slot {
		return b, true
	}
	return Block{}, false
}

// From returns the first block at or after slot.
func (c Chain) From(slot uint64) (Block, bool) {
	i := sort.Search(len(c.blocks), func(i int) bool { return c.blocks[i].Slot >= slot })
	if i == len(c.blocks) {
		return Block{}, false
	}
	return c.blocks[i].Block, true
}

// ByHash returns a block of the tree, be it on this branch or orphaned.
func (c Chain) ByHash(hash chain.Hash) (Block, bool) {
	if e, _ := c.tree.find(hash); e != nil {
		return e.Block, true
	}
	return Block{}, false
}

// find returns a block and the most blocks that have ever followed it.
func (t *tree) find(hash chain.Hash) (e *entry, ahead uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e = t.entries[hash]; e != nil {
		ahead = e.reach - e.Height
	}
	return e, ahead
}
