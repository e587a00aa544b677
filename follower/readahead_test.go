package follower_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
)

const (
	coldRows     = 4000
	keysPerBlock = 20
)

// byKey returns a backend that calls visit for each word of a block.
func byKey(visit func(tx *backend.Tx, key string) error) backend.Backend[string] {
	return backend.New(kvSchema, func(tx *backend.Tx, b chain.Block[string]) error {
		for key := range strings.FieldsSeq(b.Body) {
			if err := visit(tx, key); err != nil {
				return err
			}
		}
		return nil
	})
}

// coldStore returns a database whose rows are in no cache, and blocks that name each row
// once. Row n holds the key of another row, which holds a number.
func coldStore(t testing.TB) (*spy, []event) {
	s := &spy{Store: memory.New()}
	var rows, keys, bodies []string
	for n := range coldRows {
		rows, keys = append(rows, fmt.Sprintf("%d=to%[1]d to%[1]d=%[1]d", n)), append(keys, strconv.Itoa(n))
	}
	for some := range slices.Chunk(keys, keysPerBlock) {
		bodies = append(bodies, strings.Join(some, " "))
	}
	tip := extend(t, open(t, s, 0), deep, strings.Join(rows, " "))
	return s, grow(tip, deep, bodies...)
}

// applyCold returns the state after those blocks, and how many reads the last 150 took.
func applyCold(t *testing.T, b backend.Backend[string]) (all rows, trips int, err error) {
	s, events := coldStore(t)
	r, err := follower.Open(t.Context(), s, b, follower.Config{})
	require.NoError(t, err)
	if err = r.Apply(events[:50]...); err == nil {
		s.trips.Store(0)
		err = r.Apply(events[50:]...)
	}
	return stateOf(t, r), int(s.trips.Load()), err
}

// unrehearsed is a backend with an Init, whose blocks run once each.
type unrehearsed struct{ backend.Backend[string] }

func (unrehearsed) Init(*backend.View, backend.Phase) error { return nil }

// spend fails on any wrong guess of whether a row is there.
func spend(tx *backend.Tx, key string) error {
	value, ok := kv.Get(tx, key)
	if !ok {
		return fmt.Errorf("%s is not there to spend", key)
	}
	if kv.Has(tx, "new"+key) {
		return fmt.Errorf("new%s is there already", key)
	}
	kv.Delete(tx, key)
	kv.Put(tx, "new"+key, value)
	return nil
}

func TestColdRowsAreReadInBulk(t *testing.T) {
	for name, visit := range map[string]func(*backend.Tx, string) error{
		"rows that must be there, and rows that must not": spend,
		"updates": func(tx *backend.Tx, key string) error {
			kv.Update(tx, key, func(old string) string { return old + "!" })
			return nil
		},
		"rows whose keys are in other rows": func(tx *backend.Tx, key string) error {
			next, _ := kv.Get(tx, key)
			kv.Update(tx, next, func(old string) string { return old + "!" })
			return nil
		},
		"rows that are never written, and a scan": func(tx *backend.Tx, key string) error {
			value, _ := kv.Get(tx, key)
			_, last, _ := kv.Scan(tx).Prefix("z").Reverse().First()
			kv.Put(tx, "z"+key, value+last[:min(len(last), 6)])
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			want, oneByOne, err := applyCold(t, unrehearsed{byKey(visit)})
			require.NoError(t, err)
			require.GreaterOrEqual(t, oneByOne, 150*keysPerBlock)

			got, trips, err := applyCold(t, byKey(visit))
			require.NoError(t, err)
			require.Equal(t, want, got)
			require.Less(t, trips, 20)
		})
	}
}

func TestFollowReadsAheadOnlyWhereThatSavesTime(t *testing.T) {
	for _, c := range []struct {
		read, work time.Duration
		saves      bool
	}{{time.Millisecond, time.Microsecond, true}, {5 * time.Microsecond, time.Millisecond, false}} {
		synctest.Test(t, func(t *testing.T) {
			s, events := coldStore(t)
			s.delay = c.read
			visits := 0
			b := byKey(func(tx *backend.Tx, key string) error {
				visits++
				time.Sleep(c.work)
				return spend(tx, key)
			})
			oneByOne := playedSource(func(emit emitter) (err error) {
				for i := 0; i < len(events) && err == nil; i++ {
					err = emit(events[i])
				}
				return err
			})
			start := time.Now() // on the test's own clock
			require.NoError(t, follower.Follow(t.Context(), s, b, oneByOne, follower.Options{}))
			plain := coldRows * (2*c.read + c.work)
			if c.saves {
				require.Less(t, time.Since(start), plain/10)
			} else {
				require.Less(t, visits, coldRows*21/20)
			}
		})
	}
}

func TestABackendWithAnInitSeesEachBlockOnce(t *testing.T) {
	visits := 0
	counting := unrehearsed{backend.New(backend.Schema{Name: "count"}, func(*backend.Tx, chain.Block[string]) error {
		visits++
		return nil
	})}
	r, err := follower.Open(t.Context(), memory.New(), backend.Compose(scripted, counting), follower.Config{Memory: 1})
	require.NoError(t, err)
	bodies := slices.Repeat([]string{"a+1 b+1 c+1", "d+1 e+1 f+1", "g+1 h+1 i+1"}, 100)
	extend(t, r, deep, bodies...)
	require.Equal(t, len(bodies), visits)
}

func TestAGuessNeverReachesWhatABackendRemembers(t *testing.T) {
	// It remembers rows that never change, so it needs no Init. It starts to read them
	// only once its other reads are being guessed.
	remembering := func() backend.Backend[string] {
		memo := map[string]string{}
		return byKey(func(tx *backend.Tx, key string) error {
			if n, _ := strconv.Atoi(key); n > coldRows/2 {
				if _, ok := memo[key]; !ok {
					memo[key], _ = kv.Get(tx, "to"+key)
				}
				kv.Put(tx, "copy"+key, memo[key])
			}
			return spend(tx, key)
		})
	}
	want, _, err := applyCold(t, unrehearsed{remembering()})
	require.NoError(t, err)
	got, _, err := applyCold(t, remembering())
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestMemoryThatOnlyRareBlocksUseIsFoundOut(t *testing.T) {
	rare, count := backend.NewTable("rare", backend.String, backend.Int64), int64(0)
	both := backend.Schema{Name: "both", Tables: backend.Tables(kv, rare)}
	s, b := memory.New(), backend.New(both, func(tx *backend.Tx, b chain.Block[string]) error {
		if b.Slot == 100 {
			count++
			rare.Put(tx, "count", count)
		}
		return scripted.Apply(tx, b)
	})
	r, err := follower.Open(t.Context(), s, b, follower.Config{Memory: 1})
	require.NoError(t, err)
	err = r.Apply(grow(r.Tip(), deep, slices.Repeat([]string{"a+1 b+1 c+1", "d+1 e+1 f+1", "g+1 h+1 i+1"}, 50)...)...)
	require.ErrorContains(t, err, "wrote other rows")
	require.Less(t, statusOf(t, s).Tip.Slot, uint64(100))
}

func TestABackendWhoseRowsDependOnItsMemoryIsStopped(t *testing.T) {
	count := 0
	got, _, err := applyCold(t, byKey(func(tx *backend.Tx, key string) error {
		count++
		kv.Update(tx, key, func(string) string { return "#" + strconv.Itoa(count) })
		return nil
	}))
	require.ErrorContains(t, err, "wrote other rows when it was run again on the same block and tables: keep what it remembers in a table")
	require.ErrorAs(t, err, new(*follower.BackendError))
	for key, value := range got {
		if n, err := strconv.Atoi(key); err == nil && value[0] == '#' {
			require.Equal(t, "#"+strconv.Itoa(n+1), value, "what was committed is right")
		}
	}
}

func TestErrTellsARehearsalFromTheRealThing(t *testing.T) {
	var applied, rehearsed int
	_, _, err := applyCold(t, byKey(func(tx *backend.Tx, key string) error {
		if tx.Err() == nil {
			applied++
		} else {
			rehearsed++
		}
		return spend(tx, key)
	}))
	require.NoError(t, err)
	require.Equal(t, coldRows, applied)
	require.Positive(t, rehearsed)
}

func TestWhatAGuessCausesDoesNotStopABlock(t *testing.T) {
	for name, onWrongValue := range map[string]func(*backend.Tx) error{
		"an error": func(*backend.Tx) error { return errBackend },
		"a panic":  func(*backend.Tx) error { panic("boom") },
		"an endless loop": func(tx *backend.Tx) error {
			for {
				kv.Has(tx, "nothing")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			misled := 0
			got, _, err := applyCold(t, byKey(func(tx *backend.Tx, key string) error {
				if value, _ := kv.Get(tx, key); value != "to"+key {
					misled++
					return onWrongValue(tx)
				}
				kv.Delete(tx, key)
				return nil
			}))
			require.NoError(t, err)
			require.Len(t, got, coldRows)
			require.Positive(t, misled)
			if name == "an endless loop" {
				require.Less(t, misled, 10, "rehearsals that cost more than they save are given up")
			}
		})
	}
}

func TestAReadThatFailsDuringARehearsalFailsItsBlock(t *testing.T) {
	s, events := coldStore(t)
	r, err := follower.Open(t.Context(), s, byKey(spend), follower.Config{})
	require.NoError(t, err)
	require.NoError(t, r.Apply(events[:100]...))
	s.readFail = errDisk
	err = r.Apply(events[100:]...)
	require.ErrorIs(t, err, errDisk)
	require.False(t, errors.As(err, new(*follower.BackendError)))
	require.Equal(t, events[99].Point(), r.Tip())

	s.readFail = nil
	require.NoError(t, r.Apply(events[100:]...))
	require.Equal(t, "to3999", stateOf(t, r)["new3999"])
}

func TestReadingAheadChangesNoResult(t *testing.T) {
	// Each key's row names another, which is changed, deleted or scanned from.
	tangled := byKey(func(tx *backend.Tx, key string) error {
		next, ok := kv.Get(tx, key)
		other, _ := kv.Get(tx, next)
		switch {
		case key == "0" && other == "1":
			return errBackend
		case !ok:
			after, _, _ := kv.Scan(tx).After(key).First()
			kv.Put(tx, key, after)
		case len(other) == 2:
			kv.Delete(tx, next)
		default:
			kv.Put(tx, next, key)
		}
		return nil
	})
	rapid.Check(t, func(rt *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(rt, "seed"), 0))
		config := follower.Config{Window: 5, Memory: rapid.SampledFrom([]int{1, 20_000, 200_000}).Draw(rt, "memory")}
		stores := [2]store.Store{memory.New(), memory.New()}
		for range 4 {
			var runners [2]*runner
			for i, b := range []backend.Backend[string]{tangled, unrehearsed{tangled}} {
				var err error
				runners[i], err = follower.Open(t.Context(), stores[i], b, config)
				require.NoError(rt, err)
			}
			for range 5 {
				bodies := make([]string, 1+random.IntN(8))
				for i := range bodies {
					for range 12 {
						bodies[i] += fmt.Sprint(random.IntN(900), " ")
					}
				}
				points := runners[0].Points()
				fork := points[random.IntN(len(points))]
				events := append([]event{chain.RollBack[string](fork)}, grow(fork, deep*random.Uint64N(2), bodies...)...)
				require.Equal(rt, runners[1].Apply(events...), runners[0].Apply(events...))
			}
			require.Equal(rt, stateOf(t, runners[1]), stateOf(t, runners[0]))
		}
	})
}
