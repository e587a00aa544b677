package laws_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/gen"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
	"github.com/chainfollow/chainfollow/internal/project/testsize"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/pebble"
)

// A load is the size of the value that a block writes.
type load = int

// bulk is large enough for a commit to be ingested as a sorted file.
const bulk load = 4<<20 + 1

var (
	loads  = backend.NewTable("loads", backend.Uint64, backend.String)
	trail  = backend.NewTable("trail", backend.Empty, backend.String)
	loader = backend.New(backend.Schema{Name: "loader", Tables: backend.Tables(loads, trail)},
		func(tx *backend.Tx, b chain.Block[load]) error {
			loads.Put(tx, b.Slot%3, strings.Repeat(string(b.Hash[:1]), b.Body))
			loads.Delete(tx, (b.Slot+1)%3)
			trail.Update(tx, struct{}{}, func(hashes string) string { return hashes + b.Hash.String() })
			return nil
		})
)

const powerWindow = 3

// forkingChain returns events with a bulk sync, and then rounds of a fork.
func forkingChain(rounds int, large load) []chain.Event[load] {
	var tail []gen.BlockTree[load]
	for slot := uint64(3 + 2*rounds); slot > 3; slot -= 2 {
		lost := gen.Node(slot-1, large, gen.Node(slot, 1, gen.Node(slot+1, 2)))
		tail = []gen.BlockTree[load]{lost, gen.Node(slot-1, 3, gen.Node(slot, 4, tail...))}
	}
	events := gen.Tree(gen.Node(1, 5, gen.Node(2, large, gen.Node(3, 6, tail...)))).DFS()
	events[0].Ahead, events[1].Ahead = powerWindow, powerWindow
	return events
}

// tips returns the tip before the events and after each, with the points that a
// rollback passes on its way, at which it may commit too.
func tips(events []chain.Event[load]) (chains [][]chain.Block[load]) {
	chains = append(chains, nil)
	for i, e := range events {
		from, to := gen.ResolveCanonical(events[:i]), gen.ResolveCanonical(events[:i+1])
		for n := len(from) - 1; e.IsRollBack && n > len(to); n-- {
			chains = append(chains, from[:n])
		}
		chains = append(chains, to)
	}
	return chains
}

func indexOf(chains [][]chain.Block[load], from int, tip chain.Point) int {
	i := slices.IndexFunc(chains[from:], func(c []chain.Block[load]) bool { return (&steps.Model[load]{Chain: c}).Tip() == tip })
	if i < 0 {
		return -1
	}
	return from + i
}

// A replay is a source of fixed events.
type replay []chain.Event[load]

func (replay) Identity(context.Context) (chain.Identity, error) {
	return chain.Identity{Kind: "replay"}, nil
}

func (r replay) Stream(_ context.Context, _ chain.Request, emit func(...chain.Event[load]) error) error {
	return emit(r...)
}

// A feeder applies events to a store, and reports each commit that is on disk.
type feeder func(context.Context, store.Store, []chain.Event[load], func(chain.Point)) error

func byRunner(ctx context.Context, s store.Store, events []chain.Event[load], report func(chain.Point)) error {
	r, err := follower.Open(ctx, s, loader, follower.Config{Window: powerWindow})
	for i := 0; i < len(events) && err == nil; i++ {
		if err = r.Apply(events[i]); err == nil {
			report(r.Tip())
		}
	}
	return err
}

// byFollow has so little memory that each block runs beside the last one's commit.
func byFollow(ctx context.Context, s store.Store, events []chain.Event[load], report func(chain.Point)) error {
	onCommit := func(c follower.Commit) { report(c.Tip) }
	return follower.Follow(ctx, s, loader, replay(events), follower.Options{Window: powerWindow, Memory: 1, OnCommit: onCommit})
}

func TestPowerLossKeepsEveryReportedCommit(t *testing.T) {
	for name, feed := range map[string]feeder{"Runner": byRunner, "Follow": byFollow} {
		t.Run(name+"/logged", func(t *testing.T) { losePower(t, feed, forkingChain(testsize.Pick(2, 20), 7), 1, false) })
		t.Run(name+"/ingested", func(t *testing.T) {
			losePower(t, feed, forkingChain(testsize.Pick(1, 2), bulk), testsize.Pick(4, 1), true)
		})
	}
}

// losePower takes what a power loss would leave of the disk before every so many
// writes, with none, half or all of the data that was not synced.
func losePower(t *testing.T, feed feeder, events []chain.Event[load], every int, wantIngest bool) {
	type crash struct {
		disk     vfs.FS
		reported int
	}
	var (
		mu       sync.Mutex
		writes   int
		ingested bool
		reported atomic.Int64
		crashes  = make(chan crash)
	)
	chains, disk, random := tips(events), vfs.NewCrashableMem(), rand.New(rand.NewPCG(1, 2))
	watched := errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
			if writes++; writes%every == 0 {
				n := int(reported.Load())
				crashes <- crash{disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * random.IntN(3), RNG: random}), n}
			}
			ingested = ingested || op.Kind == errorfs.OpCreate && strings.Contains(op.Path, "ingest")
		}
		return nil
	}))
	var failed error
	go func() {
		defer close(crashes)
		s, err := pebble.OpenFS(watched, "db", store.Create)
		if failed = err; err == nil {
			defer s.Close()
			failed = feed(t.Context(), s, events, func(tip chain.Point) { reported.Store(int64(indexOf(chains, int(reported.Load()), tip))) })
		}
	}()
	defer func() {
		for range crashes { //nolint:revive // lets the follower end after a failure
		}
	}()
	count, states := 0, map[int]steps.State{}
	for c := range crashes {
		count++
		requireWhole(t, c.disk, chains, c.reported, states)
	}
	require.NoError(t, failed)
	require.EqualValues(t, len(chains)-1, reported.Load())
	require.Equal(t, wantIngest, ingested)
	requireWhole(t, disk.CrashClone(vfs.CrashCloneCfg{}), chains, len(chains)-1, states)
	t.Logf("%d power losses", count)
}

// requireWhole checks that the database opens at the reported commit or a later
// one, with that block's state, and that its rollback points all work.
func requireWhole(t *testing.T, disk vfs.FS, chains [][]chain.Block[load], reported int, states map[int]steps.State) {
	s, err := pebble.OpenFS(disk, "db", store.Create)
	require.NoError(t, err)
	defer s.Close()
	r, err := follower.Open(t.Context(), s, loader, follower.Config{})
	require.NoError(t, err)
	require.GreaterOrEqual(t, indexOf(chains, reported, r.Tip()), 0, "it opens at %s, before tip %d, which was reported", r.Tip(), reported)
	for _, p := range []chain.Point{r.Tip(), r.Points()[len(r.Points())-1]} {
		require.NoError(t, r.RollBack(p))
		i := indexOf(chains, 0, p)
		if _, ok := states[i]; !ok {
			states[i], err = steps.Restore(t.Context(), func() backend.Backend[load] { return loader }, chains[i])
			require.NoError(t, err)
		}
		require.NoError(t, r.View(func(v *backend.View) error {
			require.Empty(t, steps.Diff(states[i], steps.Snapshot(v, loader.Schema().Tables)))
			return nil
		}))
	}
}
