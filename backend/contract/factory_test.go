package contract_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/contract"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/internal/project/testsize"
	"github.com/chainfollow/chainfollow/store/memory"
)

var (
	ofKids   = indexer(contract.On(kids, pinged, record[uint8]("kid")))
	ofFamily = indexer(contract.On(kids, pinged, record[uint8]("kid")), contract.On(grandkids, pinged, record[uint8]("grandkid")))
)

func TestChildrenAreAskedForByAddress(t *testing.T) {
	w, db := newWorld(t), memory.New()
	url := w.serve(needsAnAddress, func(q question) any {
		if q.Method == "eth_getLogs" {
			assert.NotContains(t, param[logQuery](q, 0).Address, kid(999))
		}
		return nil
	})
	for n := range 40 {
		w.grow(emit(kid(n), pinged, 1), emit(root, created, kid(n)), emit(kid(n), pinged, 2))
		w.skip(25)
		w.grow(emit(kid(n/2), pinged, 3), emit(stranger, created, kid(999)), emit(kid(999), pinged, 4))
	}
	require.NoError(t, w.follow(db, ofKids, url))
	assert.Len(t, rowsOf(t, db, ofKids), 3*40)

	w.grow(emit(root, created, kid(50)))
	w.grow(emit(kid(0), pinged, 5), emit(kid(50), pinged, 6))
	require.NoError(t, w.follow(db, ofKids, url))
	assert.Len(t, rowsOf(t, db, ofKids), 3*40+2, "after a restart")

	w.blocks = w.blocks[:len(w.blocks)-2]
	w.skip(2)
	w.grow(emit(kid(0), pinged, 5), emit(kid(50), pinged, 6))
	require.NoError(t, w.follow(db, ofKids, url))
	assert.Len(t, rowsOf(t, db, ofKids), 3*40+1, "after a reorg")
	w.requireCanonical(db, ofKids)
}

// The chain forks between any two calls, ranges are limited, and calls fail.
func TestNoLogOfAChildIsLost(t *testing.T) {
	for seed := range testsize.Pick[uint64](12, 200) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			w, db, random := newWorld(t), memory.New(), rand.New(rand.NewPCG(seed, 0))
			grow := func(blocks, quiet int) {
				for range blocks {
					someone := func() evm.Address { return kid(w.made/8 + random.IntN(6)) }
					if random.IntN(quiet) > 0 {
						w.grow()
						continue
					}
					announcer := []evm.Address{root, someone(), stranger}[random.IntN(3)]
					w.grow(emit(someone(), pinged, 1), emit(announcer, created, someone()), emit(someone(), pinged, 2))
				}
			}
			grow(300, 3)
			forks, longest := 0, uint64(20+random.IntN(100))
			url := w.serve(needsAnAddress, func(q question) any {
				switch dice := random.IntN(300); {
				case dice < 4 && forks > 0:
					forks--
					depth := 1 + random.IntN(12)
					w.blocks = w.blocks[:len(w.blocks)-depth]
					grow(depth+1, 1)
				case dice == 5:
					return refusal{429, "too many requests"}
				case q.Method == "eth_getLogs" && number(param[logQuery](q, 0).ToBlock)-number(param[logQuery](q, 0).FromBlock) > longest:
					return refusal{-32005, "the range is too long"}
				}
				return nil
			})
			for range 3 {
				grow(15, 1)
				forks = 4
				require.NoError(t, w.follow(db, ofFamily, url))
				forks = 0
				require.NoError(t, w.follow(db, ofFamily, url))
				w.requireCanonical(db, ofFamily)
			}
		})
	}
}

// A grandchild's announcement is found only once its parent is known.
func TestChildrenOfChildren(t *testing.T) {
	w, db := newWorld(t), memory.New()
	x := indexer(contract.On(factory, pinged, record[uint8]("")), contract.On(grandkids, pinged, record[uint8]("")))
	for n := range 150 {
		w.grow(emit(root, created, kid(n)), emit(kid(max(n-9, 0)), created, kid(1000+n)), emit(kid(1000+max(n-9, 0)), pinged, 1))
	}
	require.NoError(t, w.follow(db, x, w.serve()))
	assert.Len(t, rowsOf(t, db, x), 150)
}

func TestTheCostOfABlockWithManyChildren(t *testing.T) {
	children := testsize.Pick(10_000, 100_000)
	for name, hooks := range map[string][]hook{"any query": nil, "only by address": {needsAnAddress}} {
		t.Run(name, func(t *testing.T) {
			w, db := newWorld(t), memory.New()
			url := w.serve(hooks...)
			for n := 0; n < children; {
				var logs []evm.Log
				for ; len(logs) < 1000; n++ {
					logs = append(logs, emit(root, created, kid(n)))
				}
				w.grow(append(logs, emit(kid(n-1), pinged, 1))...)
			}
			w.skip(25)
			require.NoError(t, w.follow(db, ofKids, url))

			t.Logf("%d children, the first sync: %d queries with %d addresses", children, w.asked["eth_getLogs"], w.named)

			const blocks = 5
			for n := range blocks {
				w.grow(emit(kid(n*children/blocks), pinged, 2), emit(stranger, pinged, 3))
			}
			w.named, w.asked = 0, map[string]int{}
			require.NoError(t, w.follow(db, ofKids, url))
			assert.Len(t, rowsOf(t, db, ofKids), children/1000+blocks)
			t.Logf("%d children, %d blocks: %d queries with %d addresses", children, blocks, w.asked["eth_getLogs"], w.named)
			if hooks == nil {
				assert.Less(t, w.named, 10*blocks)
			} else {
				assert.LessOrEqual(t, w.named, (children+10)*blocks)
			}
		})
	}
}

func TestRangesNameManyChildrenOnlyIfThatIsCheaper(t *testing.T) {
	const children, blocks = 3000, 150
	noReceipts := func(q question) any {
		if q.Method == "eth_getBlockReceipts" {
			return refusal{Code: -32601, Message: "method not found"}
		}
		return nil
	}
	for name, c := range map[string]struct {
		strangers int // logs in each block
		hooks     []hook
		named     bool
	}{
		"few strangers":   {strangers: 2},
		"no receipts":     {strangers: 2, hooks: []hook{noReceipts}},
		"many strangers":  {strangers: 40, named: true},
		"only by address": {hooks: []hook{needsAnAddress}, named: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, db := newWorld(t), memory.New()
			var announcements []evm.Log
			for n := range children {
				announcements = append(announcements, emit(root, created, kid(n)))
			}
			w.grow(announcements...)
			for n := range blocks {
				w.grow(append(slices.Repeat([]evm.Log{emit(stranger, pinged, 3)}, c.strangers), emit(kid(n*children/blocks), pinged, 1))...)
			}
			require.NoError(t, w.follow(db, ofKids, w.serve(c.hooks...)))
			w.requireCanonical(db, ofKids)
			assert.Len(t, rowsOf(t, db, ofKids), blocks)
			assert.Equal(t, c.named, w.named >= children, "%d addresses were named", w.named)
		})
	}
}

// The look ahead for announcements is not checked, so it must not be what finds the children.
func TestAChildThatTheLookAheadMissesIsFollowed(t *testing.T) {
	w, db := newWorld(t), memory.New()
	for n := range 200 {
		w.grow(emit(root, created, kid(n)), emit(kid(n/2), pinged, 1))
	}
	seen, hidden := map[string]bool{}, 0
	require.NoError(t, w.follow(db, ofKids, w.serve(func(q question) any {
		if q.Method != "eth_getLogs" {
			return nil
		}
		query := param[logQuery](q, 0)
		if seen[query.FromBlock] || query.FromBlock == query.ToBlock || !slices.Contains(query.Address, root) {
			return nil
		}
		seen[query.FromBlock] = true
		hidden++
		return []object{}
	})))
	require.Positive(t, hidden)
	w.requireCanonical(db, ofKids)
	assert.Len(t, rowsOf(t, db, ofKids), 200)
}

func TestASourceThatCannotReadTheChildrenIsRefused(t *testing.T) {
	w, db := newWorld(t), memory.New()
	w.grow(emit(root, created, kid(1)))
	url := w.serve()
	require.NoError(t, w.follow(db, ofKids, url))
	w.grow(emit(kid(1), pinged, 1))

	runner, err := follower.Open(t.Context(), db, ofKids, follower.Config{})
	require.NoError(t, err)
	source := w.source(ofKids, url)
	defer w.serving()()
	request := chain.Request{Points: runner.Points(), Window: runner.Window(), Until: chain.UntilHead()}
	request.Chain, err = source.Identity(t.Context())
	require.NoError(t, err)
	stream := func(ctx context.Context) error { return source.Stream(ctx, request, runner.Apply) }
	require.ErrorContains(t, stream(t.Context()), "backend.WithCommitted")
	require.NoError(t, stream(backend.WithCommitted(t.Context(), runner.View)))
	assert.Len(t, rowsOf(t, db, ofKids), 1)
}

// Each time that the blocks fetched ahead are dropped, the node is asked for its chain again.
func TestNewChildrenCostNoBlocksThatWereFetchedAhead(t *testing.T) {
	chainChecks := func(creations bool) int {
		w := newWorld(t)
		w.skip(20)
		for n := range 600 {
			if !creations {
				n = 0
			}
			w.grow(emit(root, created, kid(n)), emit(kid(n/2), pinged, 1))
		}
		require.NoError(t, w.follow(memory.New(), ofKids, w.serve(func(q question) any {
			if q.Method == "eth_getLogs" && number(param[logQuery](q, 0).ToBlock)-number(param[logQuery](q, 0).FromBlock) > 16 {
				return refusal{-32005, "the range is too long"}
			}
			return nil
		})))
		return w.asked["eth_chainId"]
	}
	without, with := chainChecks(false), chainChecks(true)
	assert.LessOrEqual(t, with, without+2)
}
