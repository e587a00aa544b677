package laws

import (
	"errors"
	"math/rand/v2"

	"github.com/chainfollow/chainfollow/follower"
)

// A composer writes the moves of recipes, by chance.
type composer struct {
	*rand.Rand
	moves []move
}

func newComposer(seed uint64) *composer { return &composer{Rand: rand.New(rand.NewPCG(seed, 0))} }

func (c *composer) do(m move) {
	m.seed = int(c.Int32())
	c.moves = append(c.moves, m)
}

// repeat makes a move n times. As a check reads the whole state, only one in so many commits.
func (c *composer) repeat(m move, n, commitEvery int) {
	for range n {
		m.staged = c.IntN(commitEvery) > 0
		c.do(m)
	}
}

// fork rolls back, and then follows n blocks: new ones, or first those that it took back.
// What a rollback leaves stale is soon overwritten, so each of the first few commits.
func (c *composer) fork(depth, n, commitEvery int) {
	const watched = 4
	c.do(move{kind: takeBack, depth: depth})
	again := c.IntN(2) * min(depth, n)
	for i := range n {
		m := move{kind: addBlock, staged: i >= watched && c.IntN(commitEvery) > 0}
		if i < again {
			m.kind = addAgain
		}
		c.do(m)
	}
}

// finish gives r the moves so far, and starts on the next recipe.
func (c *composer) finish(r recipe) recipe {
	r.moves, c.moves = c.moves, nil
	return r
}

// Lengths and depths are each a little above a round number, such as 50, 64, 128, 256
// or 1,000, at which a backend may flush, evict or start an epoch.
var forkDepths = []int{5, 9, 11, 17, 21, 33, 65}

func (c *composer) deepForks() recipe {
	c.repeat(move{kind: addBlock}, 70, 8)
	for _, depth := range forkDepths {
		depth += c.IntN(3)
		c.fork(depth, depth+c.IntN(6), 12)
	}
	return c.finish(recipe{first: c.Uint64N(2), window: 70})
}

// quietForks takes back a few busy blocks below many that hold little. Otherwise, with few
// keys, undoing the newest blocks touches all rows, and hides a mistake with the older ones.
func (c *composer) quietForks() recipe {
	const busy = 3
	for _, depth := range forkDepths {
		c.repeat(move{kind: addBlock, prefer: largestNumber}, 2*busy, 2)
		c.repeat(move{kind: addBlock, prefer: fewestItems}, depth, 12)
		c.fork(depth+busy, 2*busy, 1)
	}
	c.repeat(move{kind: addBlock, prefer: largestNumber}, 60, 12)
	return c.finish(recipe{first: c.Uint64N(2), window: 70})
}

func (c *composer) forkAtEveryHeight() recipe {
	for range 130 {
		c.do(move{kind: addBlock, staged: true})
		c.do(move{kind: takeBack, depth: 1})
		c.repeat(move{kind: addAgain}, 1, 4)
	}
	return c.finish(recipe{first: c.Uint64N(2), dense: true, window: 2})
}

func (c *composer) rareRestarts() recipe {
	c.repeat(move{kind: addBlock, restored: true}, 10+c.IntN(20), 8)
	c.do(move{kind: restartCleanly})
	c.repeat(move{kind: addBlock}, 130+c.IntN(10), 12)
	c.do(move{kind: crashAndCatchUp})
	c.repeat(move{kind: addBlock}, 135, 12)
	c.fork(130, 135, 12)
	c.fork(260, 20, 4)
	return c.finish(recipe{first: c.Uint64N(2), window: 270})
}

func (c *composer) wholeWindow() recipe {
	c.repeat(move{kind: addBlock}, 30+c.IntN(20), 20)
	c.do(move{kind: restartCleanly})
	c.repeat(move{kind: addBlock}, 1050, 100)
	c.repeat(move{kind: addBlock}, 1, 1)
	c.fork(follower.DefaultWindow, 20, 4)
	return c.finish(recipe{dense: true, window: follower.DefaultWindow, noInvariants: true})
}

// longChains checks what takes more blocks, or a deeper rollback, than rapid's cases have.
func (c *checker[B]) longChains(s Suite[B], test string) error {
	l := law[B]{name: "long_chain", claim: "each state is that of its chain, also after hundreds of blocks and a deep rollback", eachState: true}
	var recipes []recipe
	compose := newComposer(c.seed)
	for range rounds() {
		recipes = append(recipes, compose.deepForks(), compose.quietForks(), compose.forkAtEveryHeight(), compose.rareRestarts())
		if s.thorough() {
			recipes = append(recipes, compose.wholeWindow())
		}
	}
	for _, r := range s.limit(recipes) {
		b := build(&s, r)
		if b.stopped != nil {
			c.note("the generator gave no body after %d blocks, so longer chains are untested: %v", len(b.Chain), b.stopped)
		}
		for _, step := range b.plan.steps {
			c.bits = max(c.bits, measure(step.Body).bits)
		}
		err := l.checkBuilt(b, &c.total)
		if v, ok := errors.AsType[*violation[B]](err); ok {
			_, v = l.shrink(b, v)
			return v.reported(test, c.replayFlags())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
