package laws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
)

// Check runs each law as a subtest, on generated cases. If those pass, it goes on to
// long chains, large blocks and a replay in fresh processes, and fails if the generator
// gives the laws nothing to find. Under -v it prints what was exercised.
//
// The first failure of each likely cause is shrunk, reported in full, and saved
// as a scenario file in testdata/laws.
//
// A fresh process is the test binary, which runs TestMain and the calling test up to
// this call, and then exits. [Suite.OneProcess] does without.
func Check[B any](t *testing.T, s Suite[B]) {
	t.Helper()
	if ownFolder != "" {
		t.Run(freshProcess, func(t *testing.T) { serve(t, s) })
		return
	}
	c := &checker[B]{t: t, suite: s, seed: cmp.Or(rapidFlag("seed"), rand.Uint64())}
	if err := c.watch(t, c.prepare); err != nil {
		t.Fatal(err)
	}
	reported := map[steps.Cause]string{}
	for _, l := range all[B]() {
		if l.name != sparseName || c.schema.Sparse {
			c.run(l.name, func(s Suite[B], test string) error { return l.search(s, test, &c.total, reported) })
		}
	}
	if c.failed {
		return
	}
	c.run("not_vacuous", func(s Suite[B], _ string) error { return notVacuous(s) })
	c.runUnlessFailed("long_chain", c.longChains)
	c.runUnlessFailed("large_block", c.largeBlocks)
	if !c.failed {
		t.Run(freshProcess, func(t *testing.T) { c.conclude(t, c.freshProcesses(t)) })
	}
	c.runUnlessFailed("no_clock", func(Suite[B], string) error { return c.checkClock() })
	if !c.hung {
		c.logExercised()
	}
}

// A checker is one call of [Check].
type checker[B any] struct {
	t     *testing.T
	suite Suite[B]
	seed  uint64 // of the cases that rapid does not draw

	schema       backend.Schema
	checkClock   func() error
	failed, hung bool
	total        tally
	bits         int // of the largest integer in the bodies of the long chains
	notes        []string
}

// replayFlags make another run draw the same recipes.
func (c *checker[B]) replayFlags() string {
	if checks() == defaultChecks {
		return fmt.Sprint("-rapid.seed=", c.seed)
	}
	return fmt.Sprintf("-rapid.checks=%d -rapid.seed=%d", checks(), c.seed)
}

func (c *checker[B]) note(format string, args ...any) {
	c.notes = append(c.notes, fmt.Sprintf(format, args...))
}

func (c *checker[B]) prepare(s Suite[B], _ string) error {
	if _, err := steps.Play(s.ctx, s.setup, func(r *steps.Run[B]) error {
		c.schema = r.Schema()
		return nil
	}); err != nil {
		return fmt.Errorf("the laws cannot open a database for the backend: %w", err)
	}
	if s.blocks.First == nil && growsWithSlot(s) {
		c.suite.blocks.Low, s.blocks.Low = true, true
		c.note("the backend's work grows with the slot, so no chain started above 254")
	}
	c.checkClock = watchClock(context.WithoutCancel(s.ctx), s)
	return nil
}

const hangAdvice = `Look for a loop that does not end, or a lock that is not released. If the slot is high, look for a
loop over all slots or epochs before it: From(0) has every chain start at slot 0.`

// watch calls check, and gives up on it if that hangs.
func (c *checker[B]) watch(t *testing.T, check func(s Suite[B], test string) error) error {
	s := c.suite
	err := steps.Watch(t.Context(), func(ctx context.Context) error {
		s.ctx = ctx
		return check(s, t.Name())
	})
	if _, c.hung = errors.AsType[*steps.HangError](err); c.hung {
		return fmt.Errorf("%w.\n%s", err, hangAdvice)
	}
	return err
}

// run makes a check as a subtest. After a hang the backend is still in use, and none runs.
func (c *checker[B]) run(name string, check func(s Suite[B], test string) error) {
	if !c.hung {
		c.t.Run(name, func(t *testing.T) { c.conclude(t, c.watch(t, check)) })
	}
}

func (c *checker[B]) runUnlessFailed(name string, check func(s Suite[B], test string) error) {
	if !c.failed {
		c.run(name, check)
	}
}

// A skipped is why a check could not be made.
type skipped string

func (s skipped) Error() string { return string(s) }

func (c *checker[B]) conclude(t *testing.T, err error) {
	t.Helper()
	if reason, ok := errors.AsType[skipped](err); ok {
		t.Skip(reason)
	}
	if err != nil {
		fmt.Fprintln(t.Output(), err)
		t.Fail()
		c.failed = true
	}
}

// floatBits is how many bits of an integer a float64 keeps.
const floatBits = 53

func (c *checker[B]) logExercised() {
	c.t.Helper()
	if 0 < c.bits && c.bits <= floatBits {
		c.note("no integer in the long chains' bodies had more than %d bits, so an overflow or a loss in a float64 would go unseen", c.bits)
	}
	for _, table := range c.schema.Tables {
		if !slices.Contains(c.total.Tables, table.Name()) {
			c.note("no generated block changed the table %s, so the code that writes it is untested", table.Name())
		}
	}
	c.t.Logf("the laws took %d cases through %d databases:\n%s", c.total.cases, c.total.databases, c.total.Stats)
	for _, note := range c.notes {
		c.t.Log(note)
	}
}

// vacuityTrees is how many trees a generator gets to show that it is of use.
const vacuityTrees = 300

// notVacuous has fixed seeds, and so the same verdict in every run.
func notVacuous[B any](s Suite[B]) error {
	s.setup.Place = steps.Place{}
	var t tally
	changed := func() bool { return t.Inserts+t.Overwrites+t.Deletes > 0 }
	trees, l := s.blocks.WellFormed(s.deepestFork()), dfs[B]()
	err := steps.Guard(func() (err error) {
		for seed := 0; seed < vacuityTrees && err == nil && (!changed() || t.DifferingForks == 0); seed++ {
			err = l.check(s, l.script(&s, trees.Example(seed).DFS(), plainest).plan, &t)
		}
		return err
	})
	switch {
	case err != nil:
		return blamed[B](err)
	case !changed():
		return errors.New(`the laws prove nothing: no generated block changed the state.
Have the generator make bodies that the backend acts on: with the addresses, topics or
event types that it looks for, and not empty`)
	case t.DifferingForks == 0:
		return errors.New(`the laws prove nothing: competing blocks always gave the same state, so a fork that was not
taken back would go unseen. Have the generator draw each body with rapid, rather than return
a constant or compute it from the ancestors alone`)
	}
	return nil
}
