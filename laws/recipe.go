package laws

import (
	"errors"
	"math"
	"slices"

	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/gen"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
)

// A recipe describes a case that is too large for rapid to draw and shrink. Its
// bodies are drawn anew from seeds, so they are valid whichever moves are dropped.
type recipe struct {
	first  uint64 // the first slot, unless the suite sets one
	dense  bool
	window int
	// noInvariants is for sizes that the author of an invariant need not have foreseen.
	noInvariants bool
	moves        []move
}

type moveKind int

const (
	addBlock moveKind = iota
	joinBody          // merges one more body into the block just added
	addAgain          // the next of the blocks that the last rollback took back
	takeBack
	restartCleanly
	crashAndCatchUp
)

// A preference picks one of several bodies, to come by what the generator seldom makes.
type preference int

const (
	anyBody preference = iota
	largestNumber
	fewestItems
)

// candidates is how many bodies a preference picks from.
const candidates = 8

func (p preference) favours(a, over size) bool {
	return p == largestNumber && a.bits > over.bits || p == fewestItems && a.items < over.items
}

type move struct {
	kind             moveKind
	seed             int // of a body
	prefer           preference
	depth            int // of a rollback
	restored, staged bool
}

// A builder turns a recipe into a plan.
type builder[B any] struct {
	*script[B]
	recipe
	blocks   gen.Blocks[B]
	children map[chain.Hash][]chain.Block[B]
	left     []chain.Block[B] // what the last rollback took back

	bodies, mostBodies int // in the newest block, and in any
	drawn              int // bodies in all
	// stopped is why the generator gave no more bodies. It may not be made for so many.
	stopped error
}

func build[B any](s *Suite[B], r recipe) *builder[B] {
	b := &builder[B]{script: newScript(s, r.window, plainest), recipe: r, blocks: s.blocks, children: map[chain.Hash][]chain.Block[B]{}}
	b.blocks.Dense = b.blocks.Dense || r.dense
	if b.blocks.First == nil {
		b.blocks.First = &r.first
	}
	for i := 0; i < len(r.moves) && b.stopped == nil; i++ {
		b.perform(r.moves[i])
	}
	return b
}

// perform does nothing if shrinking has dropped what the move needs.
func (b *builder[B]) perform(m move) {
	forward := func(block chain.Block[B]) {
		b.add(steps.Step[B]{Kind: steps.Forward, Block: block, Restored: m.restored, Staged: m.staged})
	}
	if m.kind != joinBody {
		b.bodies = 0
	}
	switch m.kind {
	case addBlock:
		if block, ok := b.drawBlock(m); ok {
			parent := b.Tip().Hash
			b.children[parent], b.left, b.bodies = append(b.children[parent], block), nil, 1
			forward(block)
		}
	case joinBody:
		if b.bodies > 0 {
			b.join(m.seed)
		}
	case addAgain:
		if len(b.left) > 0 {
			forward(b.left[0])
			b.left = b.left[1:]
		}
	case takeBack:
		if height := max(len(b.Chain)-m.depth, b.Floor); height < len(b.Chain) {
			b.left = slices.Clone(b.Chain[height:])
			b.rollBack(height)
		}
	case restartCleanly:
		b.do(steps.Restart)
	case crashAndCatchUp:
		b.add(steps.Step[B]{Kind: steps.Crash, CatchUp: true})
	}
}

func (b *builder[B]) drawBlock(m move) (chain.Block[B], bool) {
	next := func(seed int) (block chain.Block[B], ok bool) {
		b.draw(seed, func(t *rapid.T) { block, ok = b.blocks.Next(t, b.Chain, b.children[b.Tip().Hash]) })
		return block, ok && b.stopped == nil
	}
	best, ok := next(m.seed)
	for i := 1; ok && m.prefer != anyBody && i < candidates; i++ {
		if other, ok := next(m.seed + i); ok && m.prefer.favours(measure(other.Body), measure(best.Body)) {
			best = other
		}
	}
	return best, ok
}

// join draws a body as if for a later block, and merges it into the tip's.
func (b *builder[B]) join(seed int) {
	tip := &b.Chain[len(b.Chain)-1]
	slot := tip.Slot + min(uint64(b.bodies), math.MaxUint64-tip.Slot)
	at := gen.Place[B]{Point: chain.Point{Slot: slot, Hash: steps.Hash(tip.Hash, slot, b.bodies)}, Ancestors: slices.Clone(b.Chain)}
	var body B
	b.draw(seed, func(t *rapid.T) { body = b.blocks.Body(t, at) })
	if b.stopped == nil {
		tip.Body = b.suite.merge(tip.Body, body)
		b.last().Body = tip.Body
		b.bodies++
		b.mostBodies = max(b.mostBodies, b.bodies)
	}
}

func (b *builder[B]) draw(seed int, draw func(*rapid.T)) {
	steps.Beat(b.suite.ctx, b.Tip().Slot)
	b.drawn++
	b.stopped = steps.Guard(func() error {
		rapid.Custom(func(t *rapid.T) bool {
			draw(t)
			return rapid.Bool().Draw(t, "") // rapid demands a draw, which a body need not make
		}).Example(seed)
		return nil
	})
}

// checkBuilt is [law.check] for the plan of a recipe.
func (l law[B]) checkBuilt(b *builder[B], t *tally) error {
	s := *b.suite
	if s.setup.Place = (steps.Place{}); b.noInvariants {
		s.setup.Invariants = nil
	}
	return l.check(s, b.plan, t)
}

// shrink drops runs of moves, ever shorter ones, while the law stays broken in the same
// way. It returns the violation of what is left when that is done or the budget spent.
func (l law[B]) shrink(b *builder[B], v *violation[B]) (*builder[B], *violation[B]) {
	var spent tally
	fails := func(moves []move) bool {
		r := b.recipe
		r.moves = moves
		smaller := build(b.suite, r)
		spent.drawn += smaller.drawn
		w, ok := errors.AsType[*violation[B]](l.checkBuilt(smaller, &spent))
		if ok = ok && w.like(v); ok {
			b, v = smaller, w
		}
		return ok
	}
	for size := (len(b.moves) + 1) / 2; size > 0; size /= 2 {
		for end := len(b.moves); end > 0 && spent.work() < shrinkBudget; end -= size {
			fails(slices.Concat(b.moves[:max(end-size, 0)], b.moves[end:]))
		}
	}
	plain := slices.Clone(b.moves)
	for i := range plain {
		plain[i].staged = false
	}
	fails(plain)
	return b, v
}
