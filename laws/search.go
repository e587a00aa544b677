package laws

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/internal/harness/steps"
)

func picks(t *rapid.T) func(int) int {
	return func(n int) int { return rapid.IntRange(0, max(n-1, 0)).Draw(t, "choice") }
}

func (s *Suite[B]) deepestFork() int { return cmp.Or(s.setup.Window, maxWindow) }

func (l law[B]) drawPlan(t *rapid.T, s *Suite[B]) plan[B] {
	if l.draw != nil {
		return l.draw(t, s).plan
	}
	return l.script(s, s.blocks.WellFormed(s.deepestFork()).Draw(t, "tree").DFS(), picks(t)).plan
}

// enough reports whether a law that has not failed can stop before rapid would.
// A real engine's budget is in databases, of which a case may need dozens.
func (s *Suite[B]) enough(t tally) bool {
	if s.setup.Place.InMemory() {
		return s.cases > 0 && t.cases >= s.cases
	}
	return t.databases >= cmp.Or(s.cases, max(checks()/10, 1))
}

// defaultChecks is rapid's number of cases.
const defaultChecks = 100

func rapidFlag(name string) uint64 {
	n, _ := strconv.ParseUint(flag.Lookup("rapid."+name).Value.String(), 10, 64)
	return n
}

func checks() int { return int(rapidFlag("checks")) }

// rounds is how often the laws that have recipes go through them.
func rounds() int { return max(checks()/defaultChecks, 1) }

// thorough reports whether the run is to have the largest cases too.
func (s *Suite[B]) thorough() bool {
	return !testing.Short() && min(cmp.Or(s.cases, defaultChecks), checks()) >= defaultChecks
}

func (s *Suite[B]) limit(all []recipe) []recipe {
	if s.cases > 0 {
		return all[:min(s.cases, len(all))]
	}
	return all
}

// shrinkBudget is the [tally.work] that shrinking may take. Unlike a time, it gives the
// same case on any machine.
const shrinkBudget = 60_000

// flakyTries is how often a smaller case is tried, if the failure comes and goes.
const flakyTries = 20

// A search looks for a plan that breaks a law, and has rapid shrink it.
type search[B any] struct {
	law      law[B]
	suite    Suite[B]
	reported map[steps.Cause]string // the law that each was reported for

	tally    tally
	tries    int
	verdicts []verdict[B]
	found    *violation[B]
	budget   int   // the tally's work at which shrinking ends
	failed   bool  // whether the last plan did
	cutShort bool  // whether the budget has ended shrinking
	ended    error // what makes going on pointless
}

// A verdict has no violation if the plan keeps the law.
type verdict[B any] struct {
	plan[B]
	violation *violation[B]
}

func (s *search[B]) property(t *rapid.T) {
	s.failed = s.fails(t)
	if s.failed { // rapid shrinks only to failures at the same line
		t.Fatalf("the law %s is broken", s.law.name)
	}
}

func (s *search[B]) fails(t *rapid.T) bool {
	repeated := s.failed // rapid runs a case that has failed once more
	s.failed = false     // also if the drawing is abandoned
	switch {
	case s.ended != nil, s.cutShort, s.found == nil && s.suite.enough(s.tally):
		return false
	case s.found != nil && !repeated && s.tally.work() > s.budget:
		// The one way to end rapid's shrinking is a failure that does not repeat.
		s.cutShort = true
		return true
	case s.found != nil:
		for _, step := range s.found.run.Steps { // an attempt draws about as much
			s.tally.drawn += 1 + measure(step.Body).items
		}
	}
	return s.judge(s.law.drawPlan(t, &s.suite))
}

// judge remembers its verdicts from the first failure on. Rapid gives up on a
// failure that does not repeat at once, and most of its attempts to shrink one
// lead to a plan that has been tried.
func (s *search[B]) judge(p plan[B]) bool {
	for _, v := range slices.Backward(s.verdicts) {
		if v.Config == p.Config && len(v.steps) == len(p.steps) && reflect.DeepEqual(v.steps, p.steps) {
			if v.violation != nil {
				s.found = v.violation
			}
			return v.violation != nil
		}
	}
	v := s.try(p)
	if v != nil {
		s.found = v
	}
	if s.found != nil {
		s.verdicts = append(s.verdicts, verdict[B]{p, v})
	}
	return v != nil
}

func (s *search[B]) try(p plan[B]) *violation[B] {
	var err error
	for i := 0; i < s.tries && err == nil; i++ {
		err = s.law.check(s.suite, p, &s.tally)
	}
	v, ok := errors.AsType[*violation[B]](err)
	switch {
	case !ok:
		s.ended = err
		return nil
	case s.found == nil:
		s.budget = s.tally.work() + shrinkBudget
		culprit, _ := v.blame()
		if first, ok := s.reported[culprit.Cause]; ok {
			s.ended = fmt.Errorf("The law %s is broken too, likely by the same culprit as %s.", s.law.name, first) //nolint:revive,staticcheck // a report, not to be wrapped
			return nil
		}
		if s.reported[culprit.Cause] = s.law.name; culprit.Cause == steps.Nondeterminism {
			s.tries = flakyTries
		}
	case !v.like(s.found):
		return nil // another bug, which must not hide this one
	}
	return v
}

const unsteadyGenerator = `The generator made other bodies from the same seed, so this case is not fully shrunk and may
not replay. Have it draw only with rapid, and sort the keys of a map before it draws one.`

// search returns the report of a failure, for the test of the given name.
func (l law[B]) search(suite Suite[B], test string, total *tally, reported map[steps.Cause]string) error {
	s, log := &search[B]{law: l, suite: suite, reported: reported, tries: 1}, &rapidLog{name: test}
	err := steps.Guard(func() error {
		rapid.Check(log, s.property)
		return nil
	})
	total.Add(s.tally.Stats)
	total.cases, total.databases = total.cases+s.tally.cases, total.databases+s.tally.databases
	switch {
	case s.found != nil:
		report := s.found.reported(test, log.flag())
		if strings.Contains(log.failure, "flaky test") && !s.cutShort { // verdicts are remembered, so the plan differed
			s.found.footer += "\n\n" + unsteadyGenerator
		}
		return report
	case err != nil:
		return fmt.Errorf("the generator failed: %w", err)
	case log.failure != "":
		message, _, _ := strings.Cut(log.failure, "Failed test output:")
		return fmt.Errorf("the generator failed: %s", steps.PrintableLines(message))
	}
	return s.ended
}

// A rapidLog keeps rapid's verdict, and drops its list of every value drawn.
type rapidLog struct {
	rapid.TB // for what only a generator would call, which then panics
	name     string
	failure  string
}

func (l *rapidLog) Name() string                      { return l.name }
func (l *rapidLog) Failed() bool                      { return l.failure != "" }
func (l *rapidLog) Errorf(format string, args ...any) { l.failure = fmt.Sprintf(format, args...) }
func (*rapidLog) Helper()                             {}
func (*rapidLog) FailNow()                            {}
func (*rapidLog) Log(...any)                          {}
func (*rapidLog) Logf(string, ...any)                 {}

// replayFlag finds the seed if rapid gives one, and otherwise its fail file.
var replayFlag = regexp.MustCompile(`To (?:try to )?reproduce.*(-rapid\.(?:seed=\d+|failfile=".*"))`)

// flag returns the flag that runs the failed case again, if rapid gave one.
func (l *rapidLog) flag() string {
	if found := replayFlag.FindStringSubmatch(l.failure); found != nil {
		return found[1]
	}
	return ""
}
