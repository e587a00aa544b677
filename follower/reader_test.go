package follower_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/rollback"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
)

func TestAViewStaysAtItsPointAndBlocksNoWriter(t *testing.T) {
	onEngines(t, func(t *testing.T, reopen disk) {
		r := open(t, reopen(), 5)
		for _, ahead := range []uint64{deep, 0} {
			tip := extend(t, r, ahead, "a=1 -b")
			require.NoError(t, r.Stage(grow(tip, ahead, "a=staged")...))
			require.NoError(t, r.View(func(v *backend.View) error {
				extend(t, r, ahead, "a=2 b=2")
				require.Equal(t, tip, v.Point())
				require.Equal(t, rows{"a": "1"}, rowsOf(v))
				return nil
			}))
		}
		require.ErrorIs(t, r.View(func(*backend.View) error { return errBackend }), errBackend)
	})
}

func TestViewsAreConsistentThroughForks(t *testing.T) {
	onEngines(t, func(t *testing.T, reopen disk) {
		r := open(t, reopen(), 5)
		extend(t, r, 0, "a=0 b=0", "a=1 b=1")
		ctx, stop := context.WithCancel(t.Context())
		var readers sync.WaitGroup
		defer readers.Wait()
		defer stop()
		for depth := range 2 {
			readers.Go(func() {
				for ctx.Err() == nil {
					assert.NoError(t, r.Reader().ViewAt(follower.AtDepth(depth), func(v *backend.View) error {
						all := rowsOf(v)
						assert.Equal(t, fmt.Sprintf("%d:a=%s b=%s", v.Point().Slot, all["a"], all["b"]), string(v.Point().Hash))
						return nil
					}))
				}
			})
		}
		for i := range 30 {
			fork := extend(t, r, 0, fmt.Sprintf("a=%d b=%d", i, i))
			extend(t, r, 0, "a=x b=x", "a=y b=y")
			require.NoError(t, r.RollBack(fork))
		}
	})
}

func TestViewAt(t *testing.T) {
	r := open(t, memory.New(), 3)
	read := func(at follower.At) (state string, err error) {
		err = r.Reader().ViewAt(at, func(v *backend.View) error {
			state = fmt.Sprint(v.Point().Slot, rowsOf(v))
			return nil
		})
		return state, err
	}
	expect := func(at follower.At, want string, wantErr error) {
		t.Helper()
		got, err := read(at)
		require.ErrorIs(t, err, wantErr, at)
		require.Equal(t, want, got, at)
	}
	add := func(slot uint64, body string) {
		require.NoError(t, r.Apply(chain.Forward(chain.Block[string]{Slot: slot, Hash: "h", Body: body}, r.Tip().Hash, 0)))
	}
	expect(follower.AtSlot(0), "", rollback.ErrNotHeld)
	add(0, "a=1")
	add(10, "a=2 b=1")
	expect(follower.AtPoint(chain.Point{}), "0 map[]", nil)
	expect(follower.AtSlot(0), "0 map[a:1]", nil)
	add(20, "-a")
	add(30, "c=1")
	add(40, "b=2")

	expect(follower.At{}, "40 map[b:2 c:1]", nil)
	expect(follower.AtDepth(2), "20 map[b:1]", nil)
	expect(follower.AtDepth(3), "10 map[a:2 b:1]", nil)
	expect(follower.AtDepth(4), "", rollback.ErrTooDeep)
	expect(follower.AtDepth(-1), "", rollback.ErrNotHeld)
	expect(follower.AtSlot(40), "40 map[b:2 c:1]", nil)
	expect(follower.AtSlot(39), "30 map[b:1 c:1]", nil)
	expect(follower.AtSlot(10), "10 map[a:2 b:1]", nil)
	expect(follower.AtSlot(9), "", rollback.ErrTooDeep)
	expect(follower.AtSlot(41), "", rollback.ErrNotHeld)
	expect(follower.AtPoint(chain.Point{Slot: 20, Hash: "h"}), "20 map[b:1]", nil)
	expect(follower.AtPoint(chain.Point{Slot: 20, Hash: "other"}), "", rollback.ErrNotHeld)
	expect(follower.AtPoint(chain.Point{Slot: 25, Hash: "h"}), "", rollback.ErrNotHeld)
	expect(follower.AtPoint(chain.Point{}), "", rollback.ErrTooDeep)
}

// Every block has the same hash here, as if a mended backend applied it again.
func TestAViewOfThePastEqualsTheStateThen(t *testing.T) {
	keys := []string{"a", "b", "c", "d"}
	key := rapid.SampledFrom(keys)
	body := rapid.SliceOf(rapid.SampledFrom([]string{"a=1", "a=", "-a", "b=1", "b+2", "-b", "c=1", "-c", "d=1", "-d"}))
	rapid.Check(t, func(rt *rapid.T) {
		r := open(t, memory.New(), 10)
		states := []rows{{}}
		read := func(rt *rapid.T, v *backend.View, want rows) {
			from, before, limit := key.Draw(rt, "from"), key.Draw(rt, "before")+"x", rapid.IntRange(1, 4).Draw(rt, "limit")
			scan, order := kv.Scan(v).From(from).Before(before), slices.Sorted(maps.Keys(want))
			if rapid.Bool().Draw(rt, "reverse") {
				scan = scan.Reverse()
				slices.Reverse(order)
			}
			order = slices.DeleteFunc(order, func(k string) bool { return k < from || k >= before })
			var got []string
			for k, value := range scan.All() {
				require.Equal(rt, want[k], value)
				if got = append(got, k); len(got) == limit {
					break
				}
			}
			require.Equal(rt, strings.Join(order[:min(limit, len(order))], " "), strings.Join(got, " "))
			values, found := kv.GetMany(v, keys)
			for i, k := range keys {
				value, ok := want[k]
				require.Equal(rt, fmt.Sprint(value, ok, ok), fmt.Sprint(values[i], found[i], kv.Has(v, k)))
			}
		}
		rt.Repeat(map[string]func(*rapid.T){
			"forward": func(rt *rapid.T) {
				b := chain.Block[string]{Slot: uint64(len(states)), Hash: "h", Body: strings.Join(body.Draw(rt, "body"), " ")}
				require.NoError(rt, r.Apply(chain.Forward(b, r.Tip().Hash, 0)))
				states = append(states, stateOf(t, r))
			},
			"back": func(rt *rapid.T) {
				depth := min(1, len(r.Points())-1)
				require.NoError(rt, r.RollBack(r.Points()[depth]))
				states = states[:len(states)-depth]
			},
			"": func(rt *rapid.T) {
				depth := rapid.IntRange(0, len(r.Points())-1).Draw(rt, "depth")
				require.NoError(rt, r.Reader().ViewAt(follower.AtDepth(depth), func(v *backend.View) error {
					read(rt, v, states[len(states)-1-depth])
					return nil
				}))
			},
		})
	})
}

func TestAViewOfThePastHasAMemoryLimit(t *testing.T) {
	r := open(t, memory.New(), 10)
	big := strings.Repeat("v", 33<<20)
	extend(t, r, 0, "a=1"+big, "a=2"+big, "a=3"+big, "a=4"+big, "a=5")
	nothing := func(*backend.View) error { return nil }
	require.NoError(t, r.Reader().ViewAt(follower.AtDepth(1), nothing))
	require.ErrorIs(t, r.Reader().ViewAt(follower.AtDepth(5), nothing), follower.ErrTooFarBack)
}

// watch returns a function that gives what the watcher has seen since its last call.
func watch(t *testing.T, r *follower.Reader, points ...chain.Point) func() string {
	var seen []string
	go func() {
		var tip chain.Hash
		err := r.Watch(t.Context(), points, func(c follower.Change) error {
			kind := "R"
			if !c.IsRollBack {
				kind = "F"
				assert.Equal(t, tip, c.Parent)
			}
			tip, seen = c.Hash, append(seen, fmt.Sprint(kind, c.Slot, c.Body["note"]))
			return nil
		})
		seen = append(seen, err.Error())
	}()
	return func() string {
		synctest.Wait()
		defer func() { seen = nil }()
		return strings.Join(seen, " ")
	}
}

func TestWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := memory.New()
		early, err := follower.NewReader(s, scripted)
		require.NoError(t, err)
		waiting := watch(t, early)
		require.Empty(t, waiting())
		r := open(t, s, 4)
		early.Notify()
		require.Equal(t, "R0", waiting())
		stranger := chain.Point{Slot: 1, Hash: "other"}
		live := watch(t, r.Reader())
		require.Equal(t, "R0", live())
		one := extend(t, r, 0, "@a")
		require.Equal(t, "F1a", live())
		require.Equal(t, "R0 F1a", watch(t, r.Reader(), stranger)(), "the origin is below every chain")
		two, orphan := extend(t, r, 0, "@b"), extend(t, r, 0, "@c")
		require.Equal(t, "F2b F3c", live())
		require.NoError(t, r.Stage(grow(orphan, 0, "@staged")...))
		require.Empty(t, live())
		require.NoError(t, r.Commit())
		require.Equal(t, "F4staged", live())
		require.NoError(t, r.RollBack(two))
		require.Equal(t, "R2", live())
		extend(t, r, 0, "@d", "@e", "@f")
		require.Equal(t, "F3d F4e F5f", live())

		require.Equal(t, "R2 F3d F4e F5f", watch(t, r.Reader(), chain.Point{Slot: 9, Hash: "x"}, orphan, two, one)())
		require.Equal(t, "R1 F2b F3d F4e F5f", watch(t, r.Reader(), one)())
		require.Equal(t, "R5", watch(t, r.Reader(), r.Tip())())
		require.Contains(t, watch(t, r.Reader(), orphan)(), "deeper than the rollback window")
		require.Contains(t, watch(t, r.Reader(), stranger, chain.Point{})(), "deeper than the rollback window")

		apart, err := follower.NewReader(s, scripted)
		require.NoError(t, err)
		untold := watch(t, apart)
		require.Equal(t, "R5", untold())
		require.NoError(t, r.RollBack(one))
		require.Equal(t, "R1", live(), "it keeps as many points as the window")
		time.Sleep(time.Second) // virtual
		require.Equal(t, "R1", untold())

		extend(t, r, deep, "@g")
		require.Contains(t, live(), "deeper than the rollback window")
	})
}

func TestAWatcherGoesOnAfterACommitOfMoreThanAWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := memory.New()
		r := open(t, s, 2)
		apart, err := follower.NewReader(s, scripted)
		require.NoError(t, err)
		live, untold := watch(t, r.Reader()), watch(t, apart)
		require.Equal(t, "R0 R0", live()+" "+untold())
		extend(t, r, 0, "@a", "@b", "@c", "@d", "@e")
		require.Equal(t, "F1a F2b F3c F4d F5e", live())
		six := extend(t, r, 0, "@f")
		require.Equal(t, "F6f", live())
		time.Sleep(time.Second) // virtual
		require.Equal(t, "F1a F2b F3c F4d F5e F6f", untold(), "even if another commit comes before it looks")

		extend(t, r, 0, "@orphan")
		time.Sleep(time.Second)
		require.Equal(t, "F7orphan F7orphan", live()+" "+untold())
		require.NoError(t, r.RollBack(six))
		extend(t, r, 0, "@g", "@h", "@i")
		time.Sleep(time.Second)
		require.Equal(t, "R6 F7g F8h F9i", untold())
		require.Equal(t, "R6 F7g F8h F9i", live())

		require.NoError(t, r.Stage(grow(r.Tip(), 0, "@j")...))
		require.NoError(t, r.Stage(grow(r.Tip(), deep, "@restored")...))
		extend(t, r, 0, "@k", "@l", "@m")
		require.Contains(t, live(), "deeper than the rollback window", "a restored block is never skipped silently")
		require.NoError(t, follower.Reset(t.Context(), s))
		require.Empty(t, bytesOf(t, s))
	})
}

func TestASlowWatcherHoldsNothingUp(t *testing.T) {
	r := open(t, memory.New(), 2)
	err := r.Reader().Watch(t.Context(), nil, func(follower.Change) error {
		extend(t, r, 0, "", "")
		extend(t, r, 0, "")
		return nil
	})
	require.ErrorIs(t, err, rollback.ErrTooDeep)
	require.ErrorIs(t, r.Reader().Watch(t.Context(), nil, func(follower.Change) error { return errBackend }), errBackend)
}

func TestPointsAreThoseOfTheLastCommit(t *testing.T) {
	r := open(t, memory.New(), 2)
	for range 4 {
		want := r.Points()
		require.NoError(t, r.Stage(grow(r.Tip(), 0, "")...))
		points, err := r.Reader().Points()
		require.NoError(t, err)
		require.Equal(t, want, points)
		require.NoError(t, r.Commit())
	}
}

func TestAViewAtTheFinalizedBlock(t *testing.T) {
	s := memory.New()
	r := open(t, s, 3)
	add := func(slot, finalBelow uint64) chain.Point {
		e := chain.Forward(chain.Block[string]{Slot: slot, Hash: "h", Body: fmt.Sprint("n=", slot)}, r.Tip().Hash, 0)
		e.FinalBelow = finalBelow
		require.NoError(t, r.Apply(e))
		return r.Tip()
	}
	expect := func(finalBelow uint64, want string, wantErr error) {
		t.Helper()
		r = open(t, s, 0)
		require.Equal(t, finalBelow, statusOf(t, s).FinalBelow)
		require.ErrorIs(t, r.Reader().ViewAt(follower.AtFinalized(), func(v *backend.View) error {
			require.Equal(t, want, rowsOf(v)["n"])
			return nil
		}), wantErr)
	}
	add(0, 0)
	expect(0, "", follower.ErrNoFinality)
	add(10, 1)
	expect(1, "0", nil)
	require.NoError(t, r.RollBack(chain.Point{}))
	expect(0, "", follower.ErrNoFinality)

	add(10, 0)
	twenty := add(20, 20)
	expect(20, "10", nil)
	add(30, 5)
	expect(20, "10", nil)
	require.NoError(t, r.RollBack(twenty))
	expect(20, "10", nil)
	add(30, 99)
	expect(99, "30", nil)
	require.NoError(t, r.RollBack(twenty))
	expect(21, "20", nil)
	for slot := range uint64(4) {
		add(31+slot, 0)
	}
	expect(21, "", rollback.ErrTooDeep)
}

func TestViewsOfOneEarlierBlockShareTheirWork(t *testing.T) {
	inverses := 0
	r, err := follower.Open(t.Context(), memory.New(), hooked{scripted, func(method string) error {
		if method == "ApplyInverse" {
			inverses++
		}
		return nil
	}}, follower.Config{})
	require.NoError(t, err)
	extend(t, r, deep, "a=0 b=0")
	extend(t, r, 0, slices.Repeat([]string{"a+1"}, 9)...)
	cost := func(depth int) int {
		inverses = 0
		require.NoError(t, r.Reader().ViewAt(follower.AtDepth(depth), func(v *backend.View) error {
			require.Equal(t, rows{"a": "0" + strings.Repeat("1", 9-depth), "b": "0"}, rowsOf(v))
			return nil
		}))
		return inverses
	}
	for depth := 1; depth <= 9; depth++ {
		require.Equal(t, depth, cost(depth))
	}
	require.Zero(t, cost(2)+cost(9))
	require.Equal(t, 1, cost(1), "only the latest eight are kept")
}

func TestAWatcherWaitsThroughAWipe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &spy{Store: memory.New()}
		r := open(t, s, 5)
		extend(t, r, 0, "")
		live := watch(t, r.Reader())
		require.Equal(t, "R1", live())
		s.afterEachWrite(func() { time.Sleep(time.Second) }) // virtual
		require.NoError(t, r.Armageddon(t.Context()))
		require.Equal(t, "R0", live())
	})
}

func TestAWatcherStopsAtItsFirstErrorAndResumesOnlyInTheWindow(t *testing.T) {
	r := open(t, memory.New(), 2)
	first := extend(t, r, 0, "")
	extend(t, r, 0, "", "", "")
	calls := 0
	fail := func(follower.Change) error {
		calls++
		return errBackend
	}
	require.ErrorIs(t, r.Reader().Watch(t.Context(), []chain.Point{first}, fail), rollback.ErrTooDeep)
	require.ErrorIs(t, r.Reader().Watch(t.Context(), r.Points()[2:], fail), errBackend)
	require.Equal(t, 1, calls)

	ctx, cancel := context.WithCancel(t.Context())
	require.ErrorIs(t, r.Reader().Watch(ctx, r.Points()[2:], func(follower.Change) error {
		calls++
		cancel()
		return nil
	}), context.Canceled)
	require.Equal(t, 2, calls)
}

func TestAWatcherOrViewThatMeetsADamagedPointSaysSo(t *testing.T) {
	s := &spy{Store: memory.New()}
	r := open(t, s, 2)
	extend(t, r, deep, "")
	require.ErrorContains(t, r.Reader().Watch(t.Context(), nil, func(c follower.Change) error {
		require.True(t, c.IsRollBack)
		extend(t, r, 0, "", "", "")
		change(t, s.writer, store.Inverse, "p\x00\x00\x00\x00\x00\x00\x00\x01", flipByte(0))
		return nil
	}), "the record is damaged")
	require.ErrorContains(t, r.Reader().ViewAt(follower.AtPoint(r.Points()[2]), nil), "the record is damaged")
}
