package laws

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
)

// Check runs each law as a subtest, on generated cases, and then two more: one
// fails if the generator gives the laws nothing to find, and one if the backend
// reads the time of day. Under -v it prints what was exercised.
//
// The first failure of each likely cause is shrunk, reported in full, and saved
// as a scenario file in testdata/laws.
func Check[B any](t *testing.T, s Suite[B]) {
	t.Helper()
	var schema backend.Schema
	if _, err := steps.Play(t.Context(), s.setup, func(r *steps.Run[B]) error {
		schema = r.Schema()
		return nil
	}); err != nil {
		t.Fatalf("the laws cannot open a database for the backend: %v", err)
	}
	run := func(name string, check func(test string) error) {
		t.Run(name, func(t *testing.T) {
			if err := check(t.Name()); err != nil {
				fmt.Fprintln(t.Output(), err)
				t.Fail()
			}
		})
	}
	var total tally
	reported, checkClock := map[steps.Cause]string{}, watchClock(t.Context(), s)
	for _, l := range all[B]() {
		if l.name != sparseName || schema.Sparse {
			run(l.name, func(test string) error { return l.search(s, test, &total, reported) })
		}
	}
	if t.Failed() {
		return
	}
	run("not_vacuous", func(string) error { return notVacuous(s) })
	run("no_clock", func(string) error { return checkClock() })
	t.Logf("the laws took %d cases through %d databases:\n%s", total.cases, total.databases, total.Stats)
	for _, table := range schema.Tables {
		if !slices.Contains(total.Tables, table.Name()) {
			t.Logf("no generated block changed the table %s, so the code that writes it is untested", table.Name())
		}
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
