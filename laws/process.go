package laws

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chainfollow/chainfollow/internal/harness/steps"
	"github.com/chainfollow/chainfollow/store"
)

// The law fresh_process compares children with each other, and never with this process,
// in which other tests may have changed what the backend is set up with.

const freshProcess = "fresh_process"

// The zones are more than a day apart, and the clocks differ in every field.
const westZone, eastZone = -(11*time.Hour + 30*time.Minute), 13*time.Hour + 45*time.Minute

var (
	earlyClock = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC) // where package synctest starts
	lateClock  = time.Date(2101, 8, 17, 13, 37, 41, 123456789, time.UTC)
)

const (
	// children is so many because a hash seed may only decide the order of two keys.
	children = 8
	// childrenTime is when to stop at fewer, as with a TestMain that is slow.
	childrenTime = 10 * time.Second
)

// A replayed is a request with its answer.
type replayed struct {
	request
	answer
}

// freshProcesses checks that what the backend writes does not depend on the process.
func (c *checker[B]) freshProcesses(t *testing.T) error {
	switch {
	case c.suite.oneProcess:
		return skipped("the suite keeps to one process")
	case c.suite.setup.Place.URL != "":
		return skipped("another process would set up the test's server again: check the backend in memory too")
	}
	start := time.Now()
	first := replayed{request: request{Seed: c.seed, Zone: westZone, Clock: earlyClock, Keep: true}}
	for n := range replayedChains {
		first.Chains = append(first.Chains, n)
	}
	var err error
	if first.answer, err = ask(t, first.request); errors.Is(err, errDied) {
		c.note("the backend does not run under the fake clock of package synctest, so a clock that is cut to minutes or days goes unseen")
		first.Clock = time.Time{}
		first.answer, err = ask(t, first.request)
	}
	for i := 1; i < children && err == nil && (i == 1 || time.Since(start) < childrenTime); i++ {
		other := replayed{request: first.varied(i)}
		if other.answer, err = ask(t, other.request); err != nil {
			break
		}
		if !slices.ContainsFunc(other.Chains, func(n int) bool { return other.answer[n].Input == first.answer[n].Input }) {
			return skipped("the test makes other bodies or other Settings in each process, so there is nothing to compare")
		}
		if report := compareChildren(t, first, other); report != "" {
			return fmt.Errorf("The law %s is broken: the same blocks give the same state in any process.\n\n%s\n\nReplay:    %s", //nolint:staticcheck // a report
				freshProcess, report, command(t.Name(), c.replayFlags()))
		}
	}
	if err != nil {
		return skipped("the test could not be run in another process: " + err.Error())
	}
	return nil
}

// varied returns the request for the ith other child. The first of those applies all chains
// in reverse. The rest apply two, as it is a process's first blocks that set it up.
func (first replayed) varied(i int) request {
	r := request{Seed: first.Seed, Chains: []int{i, i + 1}, Zone: eastZone}
	if !first.Clock.IsZero() {
		r.Clock = lateClock.AddDate(0, 0, i-1).Add(time.Duration(i-1) * (time.Hour + time.Minute))
	}
	if i == 1 {
		r.Chains, r.TakeBack = slices.Clone(first.Chains), map[int]store.Batch{}
		slices.Reverse(r.Chains)
		for n, t := range first.answer {
			if t.Image != nil {
				r.TakeBack[n] = *t.Image
			}
		}
	}
	return r
}

// firstDifference returns the chain on which two answers differ after the fewest blocks.
func (a answer) firstDifference(b answer) (chain, blocks int, found bool) {
	for n := range replayedChains {
		x, y := a[n], b[n]
		for i := 0; x.Input == y.Input && i < min(len(x.Sights), len(y.Sights)) && (!found || i < blocks); i++ {
			if !x.Sights[i].same(y.Sights[i]) {
				chain, blocks, found = n, i, true
			}
		}
	}
	return chain, blocks, found
}

// compareChildren returns the body of a report, or nothing if the two agree.
func compareChildren(t *testing.T, first, other replayed) string {
	if n, blocks, found := first.firstDifference(other.answer); found {
		what := "the genesis"
		if blocks > 0 {
			what = fmt.Sprintf("block %d", blocks)
		}
		parts := []string{
			fmt.Sprintf("After %s, two processes differ. They had other zones and clocks, and other chains before.", what),
			contrast(first.answer[n].Sights[blocks], other.answer[n].Sights[blocks]),
			steps.Culprit{Cause: blameProcess(t, first, other.request)}.String(),
		}
		if all := first.answer[n].Blocks; blocks > 0 {
			parts = append(parts, drawChain(all[:min(blocks, len(all))]))
		}
		return strings.Join(parts, "\n\n")
	}
	for _, n := range other.Chains {
		if t := other.answer[n]; t.NotTakenBack != "" && t.Input == first.answer[n].Input {
			return fmt.Sprintf("One process followed these blocks, and another cannot take them back: %s.\n\n%s\n\n%s",
				t.NotTakenBack, steps.Culprit{Cause: steps.ProcessState}, drawChain(t.Blocks))
		}
	}
	return ""
}

// contrast shows how two processes differ that agreed until this block.
func contrast(a, b sight) string {
	switch {
	case a.Failure != "" || b.Failure != "":
		return "It fails in only one of them: " + cmp.Or(a.Failure, b.Failure)
	case a.Digest == b.Digest:
		return steps.Printable(fmt.Sprintf("The metadata is %s in one, and %s in the other.", a.Meta, b.Meta))
	}
	type row struct{ table, key string }
	rows := map[row]steps.Difference{}
	for _, d := range a.Changes {
		d.Want, d.Got = d.Got, d.Want // unless the other changed it too
		rows[row{d.Table, d.Key}] = d
	}
	for _, d := range b.Changes {
		if inFirst, ok := rows[row{d.Table, d.Key}]; ok {
			d.Want = inFirst.Want
		}
		rows[row{d.Table, d.Key}] = d
	}
	var differing steps.Differences
	for _, d := range rows {
		if d.Want != d.Got {
			differing = append(differing, d)
		}
	}
	slices.SortFunc(differing, func(x, y steps.Difference) int {
		return cmp.Or(cmp.Compare(x.Table, y.Table), cmp.Compare(x.Key, y.Key))
	})
	return steps.Indent(differing.String())
}

// blameProcess repeats the first request with only the other's zone, and with only its
// clock. Either is the cause if it makes a difference every time, and nothing else does.
func blameProcess(t *testing.T, first replayed, other request) steps.Cause {
	always := func(r request, wantDifferent bool) bool {
		for range children / 2 {
			a, err := ask(t, r)
			if _, _, different := first.firstDifference(a); err != nil || different != wantDifferent {
				return false
			}
		}
		return true
	}
	zoned, timed := first.request, first.request
	zoned.Zone, timed.Clock = other.Zone, other.Clock
	switch {
	case !always(first.request, false):
		return steps.ProcessState
	case always(timed, true):
		return steps.Clock
	case always(zoned, true):
		return steps.LocalZone
	}
	return steps.ProcessState
}
