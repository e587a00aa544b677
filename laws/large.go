package laws

import (
	"errors"
	"fmt"

	"github.com/chainfollow/chainfollow/internal/harness/steps"
)

const (
	// largeItems is more than one byte counts. With hugeItems, an inverse of 25 bytes an
	// item is longer than two bytes count.
	largeItems, hugeItems = 400, 2700
	// mostBodies bounds a block whose bodies are mostly empty.
	mostBodies = 1500
	// fewBodies are too few for their number to be what a backend fails at.
	fewBodies = 7
)

// merged has a block of so many bodies followed, taken back and followed again.
func (c *composer) merged(bodies int) recipe {
	c.repeat(move{kind: addBlock}, 1+c.IntN(6), 1)
	c.repeat(move{kind: joinBody}, bodies-1, 1)
	c.do(move{kind: takeBack, depth: 1})
	c.do(move{kind: addAgain})
	return c.finish(recipe{first: 1, window: 1})
}

// bodiesFor returns how many bodies it takes to have so many items.
func (s *Suite[B]) bodiesFor(items int) int {
	const sample = 50
	compose, found := newComposer(0), 1
	compose.repeat(move{kind: addBlock}, sample, 1)
	for _, b := range build(s, compose.finish(recipe{})).Chain {
		found += measure(b.Body).items
	}
	return min(max(items*sample/found, 2*fewBodies), mostBodies)
}

// largeBlocks checks blocks that are merged from many bodies.
func (c *checker[B]) largeBlocks(s Suite[B], test string) error {
	if s.merge == nil {
		return skipped("bodies are not merged, so no block is larger than the generator makes it: see Suite.Merge")
	}
	l := law[B]{name: "large_block", claim: "a block that is merged from many bodies is taken back and restored like any other"}
	compose := newComposer(c.seed)
	if !s.ownMerge {
		if err := l.tryGuessedMerge(&s, compose); err != nil {
			return err
		}
	}
	var recipes []recipe
	for range rounds() {
		recipes = append(recipes, compose.merged(s.bodiesFor(largeItems)), compose.merged(s.bodiesFor(largeItems)))
		if s.thorough() {
			huge := compose.merged(s.bodiesFor(hugeItems))
			huge.noInvariants = !s.ownMerge
			recipes = append(recipes, huge)
		}
	}
	for _, r := range s.limit(recipes) {
		b := build(&s, r)
		if b.stopped != nil {
			c.note("the generator gave no more after %d merged bodies, so larger blocks are untested: %v", b.mostBodies, b.stopped)
		}
		err := l.checkBuilt(b, &c.total)
		if v, ok := errors.AsType[*violation[B]](err); ok {
			return c.judgeLarge(b, v, test)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// tryGuessedMerge finds out whether joining bodies' lists gives blocks that the backend
// is meant for. If they only break an invariant, s loses its invariants.
func (l law[B]) tryGuessedMerge(s *Suite[B], compose *composer) error {
	for i := range 4 * fewBodies {
		v, ok := errors.AsType[*violation[B]](l.checkBuilt(build(s, compose.merged(2+i%(fewBodies-1))), new(tally)))
		switch {
		case ok && v.failure.Kind == steps.Violated:
			s.setup.Invariants = nil
		case ok:
			return unmergeable(v)
		}
	}
	return nil
}

const guessedMerge = ` If no real block can be like it, have the
backend return an error for it, or give the suite a Merge of your own, or nil.`

// judgeLarge holds a guessed merge against the backend only if that took the block,
// and then went wrong because of its size.
func (c *checker[B]) judgeLarge(b *builder[B], v *violation[B], test string) error {
	guessed, kind := !b.suite.ownMerge, v.failure.Kind
	if guessed && !v.failure.OfInverse() && kind != steps.Diverged && kind != steps.Violated {
		return unmergeable(v)
	}
	b, v = v.law.shrink(b, v)
	if guessed && b.mostBodies <= fewBodies {
		return unmergeable(v)
	}
	v.footer = fmt.Sprintf("The large block was merged from %d generated bodies.", b.mostBodies)
	if guessed {
		v.footer += guessedMerge
	}
	return v.reported(test, c.replayFlags())
}

func unmergeable[B any](v *violation[B]) error {
	return skipped("joining bodies' lists gave a block that may not be valid, so see Suite.Merge to test large ones: " + v.failure.Summary())
}
