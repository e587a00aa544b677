package laws

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/gen"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
)

// A tally counts what was run.
type tally struct {
	steps.Stats
	cases, databases int
	drawn, rowsRead  int // blocks and items that were generated, and rows that checks have read
}

// work is a rough cost, in blocks applied.
func (t tally) work() int { return t.Blocks + t.drawn/2 + t.rowsRead/30 }

func (l law[B]) script(s *Suite[B], events []chain.Event[B], pick func(int) int) *script[B] {
	script := newScript(s, windowFor(events)+pick(3), pick)
	l.write(script, events)
	return script
}

// check returns a [*violation] if the plan breaks the law.
func (l law[B]) check(s Suite[B], p plan[B], t *tally) error {
	s.setup.Config = p.Config
	s.setup.Spend = func(rows int) error {
		t.rowsRead += rows
		return nil
	}
	t.cases++
	var writes []int // of each step
	bodies := p.bodies()
	play := func(all []steps.Step[B]) error {
		r, err := steps.Play(s.ctx, s.setup, func(r *steps.Run[B]) error {
			err := r.Check()
			for i := 0; i < len(all) && err == nil; i++ {
				before := r.Writes()
				if err = r.Do(all[i]); err == nil && len(writes) < len(all) {
					writes = append(writes, r.Writes()-before)
				}
			}
			if err == nil {
				err = r.Finish()
			}
			if err == nil && l.eachState {
				err = r.Audit()
			}
			return err
		})
		t.databases++
		t.Add(r.Stats)
		if failure, ok := errors.AsType[*steps.Failure](err); ok {
			return &violation[B]{law: l, setup: s.setup, run: r, failure: failure, changed: p.bodies() != bodies}
		}
		return err
	}
	err := play(p.steps)
	if !l.eachCommit {
		return err
	}
	for i, n := range writes {
		for k := 0; k < 2*n && err == nil; k++ {
			faulty := slices.Clone(p.steps)
			faulty[i].Fail = steps.Fault{Write: 1 + k/2, Landed: k%2 == 1}
			err = play(faulty)
		}
	}
	return err
}

func (l law[B]) onTree(s Suite[B], t gen.BlockTree[B]) error {
	if !t.WellFormed(math.MaxInt) {
		return errors.New("the tree is malformed: slots must rise, and each block needs a hash of its own, which gen.Tree gives it")
	}
	return l.onEvents(s, t.DFS())
}

// variations is how many times a law is tried on given events.
const variations = 8

// onEvents tries the law with its plainest choices, and then with seeded ones.
func (l law[B]) onEvents(s Suite[B], events []chain.Event[B]) error {
	if len(events) == 0 {
		return errors.New("there is no block to check the law on")
	}
	if err := checkEvents(events); err != nil {
		return err
	}
	err := l.check(s, l.script(&s, events, plainest).plan, new(tally))
	for seed := uint64(1); seed < variations && err == nil; seed++ {
		err = l.check(s, l.script(&s, events, seeded(seed)).plan, new(tally))
	}
	return blamed[B](err)
}

// checkEvents keeps a mistake in the events from being blamed on the backend.
func checkEvents[B any](events []chain.Event[B]) error {
	var m steps.Model[B]
	for i, e := range events {
		switch tip := m.Tip(); {
		case e.IsRollBack && m.Height(e.Point()) < 0:
			return fmt.Errorf("event %d rolls back to %s, which is not on the chain", i+1, steps.Name(e.Point()))
		case !e.IsRollBack && (e.Hash == "" || !tip.IsOrigin() && e.Slot <= tip.Slot):
			return fmt.Errorf("event %d cannot follow %s: a block needs a hash and a higher slot", i+1, steps.Name(tip))
		}
		m.Do(stepOf(e))
	}
	return nil
}

func plainest(int) int { return 0 }

func seeded(seed uint64) func(int) int {
	random := rand.New(rand.NewPCG(seed, 0))
	return func(n int) int { return random.IntN(max(n, 1)) }
}
