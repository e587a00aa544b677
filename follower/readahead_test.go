package follower_test

import (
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

var (
	copies     = backend.NewTable("copies", backend.String, backend.String)
	coldSchema = backend.Schema{Name: "cold", Tables: backend.Tables(kv, copies)}
)

// byKey returns a backend that calls visit for each word of a block.
func byKey(visit func(tx *backend.Tx, key string) error) backend.Backend[string] {
	return backend.New(coldSchema, func(tx *backend.Tx, b chain.Block[string]) error {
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
	r, err := follower.Open(t.Context(), s, backend.New(coldSchema, scripted.Apply), follower.Config{})
	require.NoError(t, err)
	tip := extend(t, r, deep, strings.Join(rows, " "))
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
	trips, all = int(s.trips.Load()), stateOf(t, r)
	require.NoError(t, r.View(func(v *backend.View) error {
		for key, value := range copies.Scan(v).All() {
			all["copy of "+key] = value
		}
		return nil
	}))
	return all, trips, err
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
			_, last, _ := copies.Scan(tx).Reverse().First()
			copies.Put(tx, key, value+last[:min(len(last), 6)])
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			want, singly, err := applyCold(t, unrehearsed{byKey(visit)})
			require.NoError(t, err)
			require.GreaterOrEqual(t, singly, 150*keysPerBlock)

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
			start := time.Now() // on the test's own clock
			require.NoError(t, follower.Follow(t.Context(), s, b, oneByOne(events), follower.Options{}))
			plain := coldRows * (2*c.read + c.work)
			if c.saves {
				require.Less(t, time.Since(start), plain/10)
			} else {
				require.Less(t, visits, coldRows*11/10)
			}
		})
	}
}

func TestARehearsalThatHasToReadRowsOneByOneIsShort(t *testing.T) {
	var inARow, longest int
	_, _, err := applyCold(t, byKey(func(tx *backend.Tx, key string) error {
		if inARow++; tx.Err() == nil {
			inARow = 0
		}
		longest = max(longest, inARow)
		if !kv.Has(tx, "to"+key) { // which it needs, and leaves as it is
			return errBackend
		}
		return spend(tx, key)
	}))
	require.NoError(t, err)
	require.Positive(t, longest)
	require.Less(t, longest, 1200, "two runs of about 256 reads, in up to two passes")
}

func TestOneSlowRehearsalDoesNotEndThemForGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, events := coldStore(t)
		s.delay = time.Millisecond
		paused, rehearsedLast := false, false
		b := byKey(func(tx *backend.Tx, key string) error {
			if tx.Err() != nil && !paused {
				paused = true
				time.Sleep(250 * time.Millisecond)
			}
			rehearsedLast = rehearsedLast || tx.Err() != nil && key == strconv.Itoa(coldRows-1)
			return spend(tx, key)
		})
		require.NoError(t, follower.Follow(t.Context(), s, b, oneByOne(events), follower.Options{}))
		require.True(t, rehearsedLast)
	})
}

// oneByOne is a source that emits each event by itself.
func oneByOne(events []event) playedSource {
	return func(emit emitter) (err error) {
		for i := 0; i < len(events) && err == nil; i++ {
			err = emit(events[i])
		}
		return err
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

// A backend without an Init may still keep memory. Either its rows come out right, or it is stopped.
func TestWhatABackendRemembersNeverGivesAWrongRow(t *testing.T) {
	// memoizing copies rows that never change, and remembers those whose number it likes.
	memoizing := func(likes func(n int) bool) func() backend.Backend[string] {
		return func() backend.Backend[string] {
			memo := map[string]string{}
			return byKey(func(tx *backend.Tx, key string) error {
				value, ok := memo[key]
				if !ok {
					value, _ = kv.Get(tx, key)
				}
				if n, _ := strconv.Atoi(key); likes(n) {
					memo[key] = value
				}
				copies.Put(tx, key, value)
				return nil
			})
		}
	}
	counting := func(likes func(key string) bool) func() backend.Backend[string] {
		return func() backend.Backend[string] {
			count := 0
			return byKey(func(tx *backend.Tx, key string) error {
				if likes(key) {
					count++
					copies.Put(tx, key, strconv.Itoa(count))
				}
				return spend(tx, key)
			})
		}
	}
	seenOnce := func() backend.Backend[string] {
		seen := false
		return byKey(func(tx *backend.Tx, key string) error {
			if key == "777" && !seen {
				seen = true
				copies.Put(tx, key, "first")
			}
			return spend(tx, key)
		})
	}
	// Neither of these does less in its second run.
	parsing := func() backend.Backend[string] {
		parsed := map[string]string{}
		return byKey(func(tx *backend.Tx, key string) error {
			value, ok := kv.Get(tx, key)
			if !ok {
				return errBackend
			}
			if parsed[key] == "" {
				parsed[key] = strings.ToUpper(value)
			}
			copies.Put(tx, key, parsed[key])
			return nil
		})
	}
	admitting := func() backend.Backend[string] {
		memo, uses := map[string]string{}, map[string]int{}
		return byKey(func(tx *backend.Tx, key string) error {
			value, ok := memo[key]
			if !ok {
				value, ok = kv.Get(tx, key)
			}
			if uses[key]++; ok && uses[key] == 2 {
				memo[key] = value
			}
			copies.Put(tx, key, value)
			return nil
		})
	}
	for name, c := range map[string]struct {
		backend func() backend.Backend[string]
		stopped bool
	}{
		"every row":                {memoizing(func(int) bool { return true }), false},
		"a row that was guessed":   {memoizing(func(n int) bool { return n == 777 }), true},
		"what it has parsed":       {parsing, false},
		"rows that are used twice": {admitting, false},
		"a counter":                {counting(func(string) bool { return true }), true},
		"a rare counter":           {counting(func(key string) bool { return key == "777" }), true},
		"what it has seen":         {seenOnce, true},
	} {
		t.Run(name, func(t *testing.T) {
			want, _, err := applyCold(t, unrehearsed{c.backend()})
			require.NoError(t, err)
			got, _, err := applyCold(t, c.backend())
			if !c.stopped {
				require.NoError(t, err)
				require.Equal(t, want, got)
				return
			}
			require.ErrorContains(t, err, "needs an Init method if it keeps anything in memory")
			require.ErrorAs(t, err, new(*follower.BackendError))
			for key, value := range got {
				if strings.HasPrefix(key, "copy of ") {
					require.Equal(t, want[key], value)
				}
			}
		})
	}
}

func TestTheOrderOfAMapIsNotTakenForMemory(t *testing.T) {
	// It stops at the first row that it finds, or at the first guess.
	anyOf := backend.New(coldSchema, func(tx *backend.Tx, b chain.Block[string]) error {
		keys := strings.Fields(b.Body)
		for _, key := range keys {
			for candidate := range map[string]bool{key: true, "no" + key: true} {
				if kv.Has(tx, candidate) {
					break
				}
			}
		}
		for key := range map[string]bool{keys[0]: true, keys[1]: true} {
			if value, _ := kv.Get(tx, "to"+key); value != key && key == keys[0] {
				return errBackend
			}
			copies.Put(tx, key, "")
		}
		return nil
	})
	_, trips, err := applyCold(t, anyOf)
	require.NoError(t, err)
	require.Less(t, trips, 150*keysPerBlock, "it is rehearsed")
}

func TestGuessesThatCollideAreNotTakenForMemory(t *testing.T) {
	reversing := backend.New(coldSchema, func(tx *backend.Tx, b chain.Block[string]) error {
		keys := map[string]bool{}
		for key := range strings.FieldsSeq(b.Body) {
			keys[key] = true
		}
		for key := range keys {
			unique, _ := kv.Get(tx, key)
			kv.Delete(tx, key)
			copies.Put(tx, unique, key)
		}
		return nil
	})
	got, trips, err := applyCold(t, reversing)
	require.NoError(t, err)
	require.Equal(t, "777", got["copy of to777"])
	require.Less(t, trips, 20)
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
	require.NotErrorAs(t, err, new(*follower.BackendError))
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
			copies.Update(tx, key, func(old string) string { return old + "!" })
			after, _, _ := copies.Scan(tx).After(key).First()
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
