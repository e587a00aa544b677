package laws

import (
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/gen"
	"github.com/chainfollow/chainfollow/internal/harness/casefile"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
	"github.com/chainfollow/chainfollow/internal/project/testsize"
	"github.com/chainfollow/chainfollow/sim/scenario"
)

func setFlag(t *testing.T, name string, value any) {
	was := flag.Lookup(name).Value.String()
	require.NoError(t, flag.Set(name, fmt.Sprint(value)))
	t.Cleanup(func() { require.NoError(t, flag.Set(name, was)) })
}

// hunt searches as Check does, in a folder of its own.
func hunt[B any](t *testing.T, s Suite[B], name string, seed int) error {
	t.Chdir(t.TempDir())
	setFlag(t, "rapid.nofailfile", true)
	setFlag(t, "test.short", false)          // what is caught is promised of the default number of cases
	setFlag(t, "rapid.seed", seed*1_000_003) // far apart, since rapid counts up from it
	i := slices.IndexFunc(all[B](), func(l law[B]) bool { return l.name == name })
	return all[B]()[i].search(s, "TestX/"+name, new(tally), map[steps.Cause]string{})
}

var saved = filepath.Join("testdata", "laws", "*.yaml")

func TestBrokenBackendsAreCaught(t *testing.T) {
	for _, c := range []struct {
		name  string
		suite Suite[body]
		law   string
		cause steps.Cause
	}{
		{"inverse in the wrong order", For(inverter{spoil: inWrongOrder}, bodies), "swap", steps.WrongInverse},
		{"forgotten delete", For(inverter{spoil: withoutDeletes}, bodies), "swap", steps.WrongInverse},
		{"absent taken for empty", For(inverter{spoil: withAbsentAsEmpty}, bodies), "swap", steps.WrongInverse},
		{"stale cache", ForNew(newStaleCache, bodies), "dfs_equals_canonical", steps.HiddenState},
		{"stale cache in any history", ForNew(newStaleCache, bodies), "state_machine", steps.HiddenState},
		{"block ignored when it comes back", ForNew(func() *onlyOnce { return new(onlyOnce) }, bodies), "events_equal_canonical", steps.HiddenState},
		{"only the last inverse kept", ForNew(func() *undoInMemory { return &undoInMemory{keep: 1} }, bodies), "rollback_within_window", steps.WrongInverse},
		{"genesis that runs once", ForNew(func() *drainedGenesis { return new(drainedGenesis) }, bodies), "armageddon_resync", steps.HiddenState},
		{"counter in memory", ForNew(func() *counter { return new(counter) }, bodies), "stop_and_restart", steps.HiddenState},
		{"table kept in one phase", ForNew(func() *lateIndex { return new(lateIndex) }, bodies), "fresh_start", steps.PhasesDiffer},
		{"Restore differs", For(hastyRestore{}, bodies), "phase_equivalence", steps.PhasesDiffer},
		{"inverses in memory", ForNew(func() *undoInMemory { return &undoInMemory{keep: 1000} }, bodies), "persistence", steps.WrongInverse},
		{"cursor outside the database", For(new(ownCursor), bodies), "crash_atomicity", steps.HiddenState},
		{"map order", For(after(inMapOrder), bodies), "determinism", steps.Nondeterminism},
		{"clock", For(after(withClock), bodies), "determinism", steps.Nondeterminism},
		{"random metadata", For(after(withRandomMeta), bodies), "determinism", steps.Nondeterminism},
		{"counter shared by databases", For(new(counter), bodies), "determinism", steps.Nondeterminism},
		{"metadata from memory", ForNew(newParentInMeta, bodies), "dfs_equals_canonical", steps.HiddenState},
		{"empty block that writes", For(after(withHeight), bodies), "sparse", steps.FalseSparse},
		{"panic", For(after(withNilDereference), bodies), "dfs_equals_canonical", steps.RefusedBlock},
		{"wrong logic", For(after(withLostWrite), bodies).Invariant("last write wins", lastWriteWins), "dfs_equals_canonical", steps.FalseInvariant},
	} {
		t.Run(c.name, func(t *testing.T) {
			var sizes []int
			for seed := range testsize.Pick(1, 20) {
				err := hunt(t, c.suite, c.law, seed+1)
				v, ok := errors.AsType[*violation[body]](err)
				require.True(t, ok, "seed %d: %v", seed, err)
				report := err.Error()
				assert.Contains(t, report, "Likely culprit: "+string(c.cause))
				assert.NotRegexp(t, "backup|something else has written", report)
				sizes = append(sizes, strings.Count(drawTree(v.run.Steps, casefile.BodiesOf(v.run.Backend)), "\n"))
				assert.LessOrEqual(t, sizes[seed], 5, report)

				files, _ := filepath.Glob(saved)
				require.Len(t, files, 1, report)
				subject := scenario.ForNew(c.suite.setup.New)
				for _, i := range c.suite.setup.Invariants {
					subject = subject.Invariant(i.Name, i.Check)
				}
				err = nil
				for i := 0; err == nil && (i == 0 || c.cause == steps.Nondeterminism && i < 500); i++ {
					err = scenario.Run(t.Context(), files[0], subject)
				}
				require.ErrorContains(t, err, "Likely culprit: "+string(c.cause), "the file does not reproduce:\n%s", report)
				require.NoError(t, scenario.Run(t.Context(), files[0], scenario.For(kv{})), "the file fails a sound backend")
			}
			t.Logf("blocks after shrinking: %v", sizes)
		})
	}
}

// A value that is shared by all cases carries its cache from one to the next.
func TestHiddenStateIsNamedWithoutAConstructor(t *testing.T) {
	for seed := range testsize.Pick(1, 20) {
		require.ErrorContains(t, hunt(t, For(newStaleCache(), bodies), "dfs_equals_canonical", seed+1), "hidden state")
	}
}

func TestExitsAreReported(t *testing.T) {
	invariant := func(exit func()) Suite[body] {
		return For(kv{}, bodies).Invariant("", func(_ *backend.View, blocks []block) error {
			if len(blocks) > 0 {
				exit()
			}
			return nil
		})
	}
	for name, c := range map[string]struct {
		suite Suite[body]
		want  string
	}{
		"Goexit in a block":      {For(after(func(*backend.Tx, block) { runtime.Goexit() }), bodies), `At step 1, runtime.Goexit.* at search_test.go:\d+`},
		"Goexit in an invariant": {invariant(runtime.Goexit), `At step 1, runtime.Goexit.* at search_test.go:\d+`},
		"panic in an invariant":  {invariant(func() { panic("oops") }), `At step 1, panic at search_test.go:\d+: oops`},
		"panic of many lines":    {invariant(func() { panic("a\n\tb\x1b") }), "a\n    b\ufffd"},
		"panic in a constructor": {ForNew(func() kv { panic("oops") }, bodies), `At the start, panic at search_test.go:\d+: oops`},
		"panic in a generator":   {For(kv{}, func(*rapid.T) body { panic("oops") }), `(?s)the generator failed: .*oops.*search_test.go:\d+`},
		"Goexit in a generator":  {For(kv{}, func(*rapid.T) body { runtime.Goexit(); return nil }), `the generator failed: runtime.Goexit`},
		"Fatal in a generator":   {For(kv{}, func(t *rapid.T) body { t.Fatal("oops"); return nil }), `the generator failed: .*oops`},
		"Skip in a generator":    {For(kv{}, func(t *rapid.T) body { t.Skip(); return nil }).Cases(1), `the generator failed: .*only generated 0 valid`},
	} {
		t.Run(name, func(t *testing.T) {
			err := hunt(t, c.suite, "swap", 1)
			require.Error(t, err)
			require.Regexp(t, c.want, err.Error())
		})
	}
}

func TestReportSaysWhyNoFileWasWritten(t *testing.T) {
	type secretive struct{ n int }
	b := backend.New(kv{}.Schema(), func(*backend.Tx, chain.Block[secretive]) error { return errors.New("no") })
	err := hunt(t, For(b, rapid.Just(secretive{7})), "swap", 1)
	require.ErrorContains(t, err, "{n:7}")
	require.Regexp(t, `Scenario: +none was written: the body of block .*: field n of laws.secretive is unexported`, err.Error())
}

func TestVacuousGeneratorsAreRefused(t *testing.T) {
	constant := body{{"a", new("x")}}
	byHeight := func(_ *rapid.T, at gen.Place[body]) body { return body{{"a", new(fmt.Sprint(len(at.Ancestors)))}} }
	rare := func(t *rapid.T) body {
		if rapid.IntRange(0, 40).Draw(t, "") == 17 {
			return constant
		}
		return nil
	}
	require.ErrorContains(t, notVacuous(For(kv{}, rapid.Just(body{}))), "no generated block changed the state")
	require.ErrorContains(t, notVacuous(For(kv{}, rapid.Just(constant))), "competing blocks always gave the same state")
	require.ErrorContains(t, notVacuous(For(kv{}, byHeight)), "competing blocks always gave the same state")
	require.NoError(t, notVacuous(For(kv{}, rare)))
	require.NoError(t, notVacuous(For(kv{}, bodies)))
}

func TestEachKindOfEventIsExercised(t *testing.T) {
	setFlag(t, "rapid.seed", 1)
	var total tally
	require.NoError(t, machine[body]().search(For(kv{}, bodies), t.Name(), &total, nil))
	require.NotRegexp(t, `\b0 `, total.String())
	require.Equal(t, []string{"rows"}, total.Tables, "kv never writes its other table")
}

func BenchmarkLaws(b *testing.B) {
	var total tally
	for b.Loop() {
		for _, l := range all[transfers]() {
			require.NoError(b, l.search(tutorialSuite, b.Name(), &total, nil))
		}
	}
	b.ReportMetric(float64(total.cases)/b.Elapsed().Seconds(), "cases/s")
	b.ReportMetric(float64(total.Blocks)/b.Elapsed().Seconds(), "blocks/s")
}

func TestAChangedBodyIsNamed(t *testing.T) {
	for name, spoil := range map[string]func(*backend.Tx, block){
		"used up":          func(_ *backend.Tx, b block) { clear(b.Body) },
		"behind a pointer": func(_ *backend.Tx, b block) { *b.Body[0].Value += "!" },
	} {
		fresh := rapid.Custom(func(t *rapid.T) body { return body{{"a", new(rapid.StringN(1, 1, 1).Draw(t, "value"))}} })
		err := hunt(t, For(after(spoil), fresh), "swap", 1)
		require.ErrorContains(t, err, "Likely culprit: "+string(steps.ChangedBody), name)
		require.ErrorContains(t, err, "none was written", name)
	}
}

func TestAClockThatTicksOnceIsNotTakenForHiddenState(t *testing.T) {
	calls := 0
	b := after(func(tx *backend.Tx, _ block) {
		calls++
		extra.Put(tx, "late", fmt.Sprint(calls > 1))
	})
	require.ErrorContains(t, Swap(For(b, bodies), gen.Tree(gen.Node(1, body{}))), "Likely culprit: nondeterminism")
}

func TestAGeneratorThatIgnoresItsSeedIsNamed(t *testing.T) {
	calls := 0
	once := func(*rapid.T) body {
		if calls++; calls == 1 {
			return body{{Key: "a"}}
		}
		return nil
	}
	require.ErrorContains(t, hunt(t, For(after(withNilDereference), once), "state_machine", 1), unsteadyGenerator)
	require.NotContains(t, hunt(t, For(after(inMapOrder), bodies), "determinism", 1).Error(), unsteadyGenerator)
}

func TestAClockOfWholeSecondsIsCaught(t *testing.T) {
	now := func() string { return fmt.Sprint(time.Now().Unix()) }
	inRows := watchClock(t.Context(), For(after(func(tx *backend.Tx, _ block) { extra.Put(tx, "seen", now()) }), bodies))
	inMeta := watchClock(t.Context(), For(after(func(tx *backend.Tx, _ block) { tx.SetMeta("seen", now()) }), bodies))
	require.Regexp(t, `(?s)^a second later.*extra +"seen".*Likely culprit: nondeterminism`, inRows())
	require.ErrorContains(t, inMeta(), "a second later")
}

func TestOneCauseHasOneReportWhetherRowsOrMetadataShowIt(t *testing.T) {
	t.Chdir(t.TempDir())
	inMeta := func() backend.Backend[body] {
		n := 0
		return after(func(tx *backend.Tx, _ block) {
			n++
			tx.SetMeta("blocks", fmt.Sprint(n))
		})
	}
	reported := map[steps.Cause]string{}
	require.ErrorContains(t, swap[body]().search(ForNew(inMeta, bodies), "a", new(tally), reported), "Likely culprit: hidden state.")
	require.ErrorContains(t, swap[body]().search(ForNew(newStaleCache, bodies), "b", new(tally), reported), "is broken too")
}

// This failure takes so many writes that rapid would go on shrinking it until its own time limit.
func TestShrinkingEndsWithItsBudget(t *testing.T) {
	drawn := 0
	large := func(t *rapid.T) (all body) {
		drawn++
		return slices.Concat(rapid.SliceOfN(bodies, 20, 40).Draw(t, "writes")...)
	}
	err := hunt(t, ForNew(func() *counter { return new(counter) }, large).Invariant("few writes", func(v *backend.View, _ []block) error {
		if extra.Has(v, "200") {
			return errors.New("too many")
		}
		return nil
	}), "determinism", 1)
	require.Regexp(t, `Replay: .* -rapid.seed=\d+`, err)
	require.NotContains(t, err.Error(), unsteadyGenerator)
	require.Less(t, drawn, 10_000)
}
