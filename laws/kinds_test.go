package laws_test

import (
	"flag"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/gen"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
	"github.com/chainfollow/chainfollow/internal/project/testsize"
	"github.com/chainfollow/chainfollow/laws"
)

var asUser = flag.Bool("as-user", false, "have a test call Check, rather than watch itself do so in another process")

// runAsUser runs the test again with -as-user, and returns its output and CPU time.
func runAsUser(t *testing.T, dir string, args ...string) (string, time.Duration) {
	self, err := os.Executable()
	require.NoError(t, err)
	only := "-test.run=^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	cmd := exec.CommandContext(t.Context(), self, append([]string{only, "-as-user", "-test.v"}, args...)...)
	cmd.Dir = dir
	out, _ := cmd.CombinedOutput()
	return string(out), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
}

func checking[B any](s laws.Suite[B]) func(*testing.T) {
	return func(t *testing.T) { laws.Check(t, s) }
}

func bankSuite(more func(*backend.Tx, depositBlock)) laws.Suite[deposits] {
	return laws.For(bankWith(more), fewDeposits)
}

func flushing(every int) laws.Suite[deposits] {
	return laws.ForNew(func() *flusher { return &flusher{every: every} }, fewDeposits)
}

func TestEachKindOfBugIsCaught(t *testing.T) {
	t.Parallel()
	concat := func(first, second deposits) deposits { return slices.Concat(first, second) }
	for _, c := range []struct {
		name  string
		check func(*testing.T)
		law   string // that finds it
		cause steps.Cause
	}{
		{"cache that is stale after a deep rollback", checking(laws.ForNew(newRingCache, fewDeposits)), "long_chain", steps.HiddenState},
		{"flush every 50 blocks", checking(flushing(50)), "long_chain", steps.HiddenState},
		{"flush every 1000 blocks", checking(flushing(1000)), "long_chain", steps.HiddenState},
		{"stale cache beside a correct inverse", checking(laws.ForNew(newLRU, manyAccounts)), "long_chain", steps.HiddenState},
		{"stale cache that short chains show", checking(laws.ForNew(newLRU, busyBlocks)), "rollback_within_window", steps.HiddenState},
		{"count in one byte", checking(laws.For(counted{}, fewDeposits)), "large_block", steps.WrongInverse},
		{"count in one byte with a Merge", checking(laws.For(counted{}, fewDeposits).Merge(concat)), "large_block", steps.WrongInverse},
		{"inverse that is cut short", checking(laws.For(coins{most: 255}, genPayments)), "large_block", steps.WrongInverse},
		{"amount in a float64", checking(laws.For(floating{}, rareWhales)), "long_chain", steps.WrongInverse},
		{"interner", checking(bankSuite(withInterner)), "fresh_process", steps.ProcessState},
		{"sync.Once", checking(bankSuite(withOnce)), "fresh_process", steps.ProcessState},
		{"hash seed", checking(bankSuite(withShards)), "fresh_process", steps.ProcessState},
		{"inverses in a package variable", checking(laws.For(journaled{}, fewDeposits)), "fresh_process", steps.ProcessState},
		{"local day", checking(bankSuite(withLocalDay)), "fresh_process", steps.LocalZone},
		{"clock cut to the hour", checking(bankSuite(withHour)), "fresh_process", steps.Clock},
		{"metadata that is always wrong", checking(bankSuite(withTotal).MetaInvariant("total", totalIsRight)), "swap", steps.FalseInvariant},
		{"slot taken as signed", checking(bankSuite(withSignedSlot)), "swap", steps.RefusedBlock},
	} {
		t.Run(c.name, func(t *testing.T) {
			if *asUser {
				c.check(t)
				return
			}
			t.Parallel()
			var slowest time.Duration
			for seed := range testsize.Pick(1, 20) {
				args := []string{fmt.Sprint("-rapid.seed=", (seed+1)*1_000_003)}
				if seed >= testsize.Pick(0, 2) { // to save the time of the laws that have nothing to find
					args = append(args, "-test.run=^"+t.Name()+"$/^"+c.law+"$")
				}
				out, cpu := runAsUser(t, t.TempDir(), args...)
				slowest = max(slowest, cpu)
				culprits := regexp.MustCompile(`Likely culprit: .*`).FindAllString(out, -1)
				require.NotEmpty(t, culprits, "seed %d:\n%s", seed, out)
				for _, culprit := range culprits {
					require.Contains(t, culprit, c.cause, "seed %d:\n%s", seed, out)
				}
				require.Regexp(t, `Replay: .* -rapid.seed=\d+`, out)
				require.NotRegexp(t, `(?m)^ {40}`, out, "the blocks are drawn as a staircase")
				require.Less(t, strings.Count(out, "\n"), 200, out)
			}
			t.Logf("the slowest seed took %s of CPU time", slowest)
		})
	}
}

func TestCorrectBackendsAreNotAccused(t *testing.T) {
	t.Parallel()
	distinct := rapid.Custom(func(t *rapid.T) (all deposits) {
		for _, account := range rapid.SliceOfNDistinct(threeAccounts, 0, 3, rapid.ID).Draw(t, "accounts") {
			all = append(all, deposit{account, 1})
		}
		return all
	})
	rightTotal := backend.Compose(backend.Backend[deposits](bank{}), backend.New(backend.Schema{Name: "total"}, func(tx *backend.Tx, b depositBlock) error {
		withTotal(tx, b)
		return nil
	}))
	shortLived := func(t *rapid.T, at gen.Place[deposits]) deposits {
		return deposits{{"alice", uint64(rapid.IntRange(1, 100-len(at.Ancestors)).Draw(t, "amount"))}}
	}
	cases := testsize.Pick(5, 100)
	for name, check := range map[string]func(*testing.T){
		"a loop over all epochs":            checking(bankSuite(withEpochs).Cases(max(cases, 30))),
		"a limit on a block's size":         checking(laws.For(counted{most: 255}, fewDeposits).Cases(cases)),
		"a generator that runs dry":         checking(laws.For(bank{}, shortLived).Cases(cases)),
		"no merging":                        checking(laws.For(counted{}, fewDeposits).Merge(nil).Cases(cases)),
		"bodies that are invalid if joined": checking(laws.For(oldFunds{}, distinct).Cases(cases)),
		"bodies that need their ancestors":  checking(laws.For(coins{most: math.MaxInt}, genPayments).Cases(cases)),
		"metadata":                          checking(laws.For(rightTotal, fewDeposits).MetaInvariant("total", totalIsRight).Cases(cases)),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(t)
		})
	}
}

// bonus is set by one test for those after it.
var bonus string

func TestFreshProcessesAreSafe(t *testing.T) {
	if !*asUser {
		t.Parallel() // most of its time is no_clock's wait for the next second
		dir := t.TempDir()
		out, _ := runAsUser(t, dir, "-test.count", "2", "-test.shuffle=on", "-test.cpuprofile=cpu.out", "-rapid.checks=1")
		require.NotContains(t, out, "FAIL", out)
		require.Len(t, regexp.MustCompile(`PASS: .*odd.*/fresh_process`).FindAllString(out, -1), 4, out)
		require.Len(t, regexp.MustCompile(`PASS: .*worker/fresh_process`).FindAllString(out, -1), 2, out)
		require.Contains(t, out, "does not run under the fake clock")
		require.Contains(t, out, "it did not come to this call of Check")
		require.Contains(t, out, "other bodies or other Settings in each process")
		require.Contains(t, out, "the suite keeps to one process")
		log, err := os.ReadFile(filepath.Join(dir, "log"))
		require.NoError(t, err)
		require.Equal(t, strings.Repeat("other test\nafter Check\ncleanup\nset up once\n", 2), string(log), "a child has done more than its part")
		return
	}
	record := func(line string) {
		f, err := os.OpenFile("log", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
		require.NoError(t, err)
		defer f.Close()
		fmt.Fprintln(f, line)
	}
	t.Run("other", func(*testing.T) {
		record("other test")
		bonus = "some"
	})
	t.Run("odd (name) [a|b]+ 'é'\t/*", func(t *testing.T) {
		t.Cleanup(func() { record("cleanup") })
		t.Chdir(".")
		laws.Check(t, bankSuite(func(tx *backend.Tx, _ depositBlock) { notes.Put(tx, "bonus", bonus) }))
		laws.Check(t, laws.For(bank{}, fewDeposits))
		record("after Check")
	})
	t.Run("only after the other", func(t *testing.T) {
		require.NotEmpty(t, bonus)
		laws.Check(t, laws.For(bank{}, fewDeposits))
	})
	t.Run("random accounts", func(t *testing.T) {
		laws.Check(t, laws.For(bank{}, depositsOf(rapid.Just(fmt.Sprint(os.Getpid())), rapid.Uint64Range(1, 9))))
	})
	t.Run("one process", func(t *testing.T) {
		record("set up once")
		laws.Check(t, laws.For(bank{}, fewDeposits).OneProcess())
	})
	t.Run("worker", func(t *testing.T) {
		jobs := make(chan chan string)
		defer close(jobs)
		go func() {
			for reply := range jobs {
				reply <- "done"
			}
		}()
		laws.Check(t, bankSuite(func(tx *backend.Tx, _ depositBlock) {
			reply := make(chan string)
			jobs <- reply
			notes.Put(tx, "work", <-reply)
		}))
	})
}
