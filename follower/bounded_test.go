package follower_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/internal/project/testsize"
	"github.com/chainfollow/chainfollow/store/memory"
)

func liveHeap() int {
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

func TestMemoryStaysWithinItsBudget(t *testing.T) {
	const budget, blocks = 2 << 20, 4000
	value := strings.Repeat("v", 10_000) // 40 MB of state
	for _, ahead := range []uint64{deep, 0} {
		s := diskOf(t, bestEngine())()
		r, err := follower.Open(t.Context(), s, scripted, follower.Config{Window: blocks, Memory: budget})
		require.NoError(t, err)
		for i := range blocks {
			require.NoError(t, r.Stage(grow(r.Tip(), ahead, fmt.Sprintf("n+. k%d=%s", i, value))...))
		}
		require.NoError(t, r.Commit())
		with := liveHeap()
		require.NoError(t, r.View(func(v *backend.View) error {
			n, _ := kv.Get(v, "n")
			require.Len(t, n, blocks)
			return nil
		}))
		require.Less(t, with-liveHeap(), 2*budget, "what goes when the Runner does")
	}
}

// Neither of these adds a row, which is what the budget sees most readily.
func TestRewritingOneRowStaysWithinTheBudget(t *testing.T) {
	s := &spy{Store: memory.New()}
	r, err := follower.Open(t.Context(), s, scripted, follower.Config{Memory: 1 << 20})
	require.NoError(t, err)
	rewrites := strings.Repeat("k= ", 1000)
	require.NoError(t, r.Stage(grow(r.Tip(), deep, slices.Repeat([]string{rewrites}, 500)...)...))
	with := liveHeap()
	require.NoError(t, r.Commit())

	s.failAt(1, false)
	err = r.Stage(grow(r.Tip(), 0, slices.Repeat([]string{"k=1", "k=2"}, 450)...)...)
	require.ErrorIs(t, err, errDisk, "rollback points fill the budget too, and Stage waits for the commit")
	require.Less(t, with-liveHeap(), 1<<20, "what goes when the Runner does")
}

// readAll reads many rows whenever it is told to rebuild its memory.
type readAll struct{ backend.Backend[string] }

func (readAll) Init(v *backend.View, _ backend.Phase) error {
	for i := range 500 {
		kv.Get(v, strings.Repeat("k", 1000)+fmt.Sprint(i))
	}
	return nil
}

func TestInitAndRefusedBlocksStayWithinTheBudget(t *testing.T) {
	r, err := follower.Open(t.Context(), memory.New(), readAll{scripted}, follower.Config{Memory: 100_000})
	require.NoError(t, err)
	with := liveHeap()
	require.NoError(t, r.Commit())
	require.Less(t, with-liveHeap(), 200_000, "what goes when the Runner does")

	r, err = follower.Open(t.Context(), memory.New(), scripted, follower.Config{Memory: 100_000})
	require.NoError(t, err)
	for range 200 {
		require.ErrorIs(t, r.Apply(grow(r.Tip(), 0, "k="+strings.Repeat("v", 10_000)+" fail")...), errBackend)
	}
	with = liveHeap()
	require.Empty(t, stateOf(t, r))
	require.Less(t, with-liveHeap(), 400_000)
}

// A usage is what a follower holds at one moment.
type usage struct{ heap, goroutines, files, inverseRows int }

// cacheOnHeap returns how much of Go's heap an engine may fill with its cache and
// memtables. Pebble keeps them outside, unless built without cgo or with -race.
func cacheOnHeap(engine string) int {
	build, _ := debug.ReadBuildInfo()
	has := func(key, value string) bool {
		return slices.Contains(build.Settings, debug.BuildSetting{Key: key, Value: value})
	}
	if engine == "pebble" && (has("CGO_ENABLED", "0") || has("-race", "true")) {
		return 192 << 20
	}
	return 0
}

func TestASoakWithForksIsFlat(t *testing.T) { onEngines(t, soak) }

func soak(t *testing.T, reopen disk) {
	const window, keys = 100, 5000
	blocks := testsize.Pick(20_000, 1_000_000)
	s := reopen()
	random := rand.New(rand.NewPCG(1, 2))
	var samples []usage
	canonical := make([]int32, 0, blocks+window) // the key that each block sets
	source := stream(func(_ context.Context, _ chain.Request, emit emitter) error {
		recent := []chain.Point{{}}
		for forks := 0; len(canonical) < blocks; forks++ {
			for range 100 {
				key := random.Int32N(keys)
				e := grow(recent[len(recent)-1], 0, fmt.Sprintf("k%d=%d", key, len(canonical)))[0]
				require.NoError(t, emit(e))
				canonical, recent = append(canonical, key), append(recent[max(0, len(recent)-window):], e.Point())
			}
			depth := 1 + random.IntN(10)
			canonical, recent = canonical[:len(canonical)-depth], recent[:len(recent)-depth]
			require.NoError(t, emit(chain.RollBack[string](recent[len(recent)-1])))
			if forks%(blocks/1000) == 0 {
				files, _ := os.ReadDir("/dev/fd") // none where the system has no such folder
				samples = append(samples, usage{liveHeap(), runtime.NumGoroutine(), len(files), inverseRows(t, s)})
			}
		}
		return nil
	})
	require.NoError(t, follow(t, s, follower.Options{Window: window}, source))

	early := samples[2]
	for _, u := range samples[2:] {
		t.Logf("%+v", u)
		require.Less(t, u.heap, early.heap+2<<20+cacheOnHeap(s.Engine()))
		require.LessOrEqual(t, u.goroutines, early.goroutines+10)
		require.LessOrEqual(t, u.files, early.files+20)
		require.LessOrEqual(t, u.inverseRows, 2*window)
	}
	want := rows{}
	for height, key := range canonical {
		want[fmt.Sprint("k", key)] = fmt.Sprint(height)
	}
	require.Equal(t, want, stateOf(t, open(t, s, 0)))
}
