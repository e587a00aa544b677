package contract_test

import (
	"context"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/contract"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store/memory"
)

// reader records each contract's stamp, which differs from block to block.
var reader = contract.On(contract.Any(), pinged, func(tx *backend.Tx, e contract.Event[uint8]) error {
	word, ok := contract.Read(e, e.Address, stamp)
	if !ok && e.Args == 0 {
		panic("it has to answer")
	}
	rows.Put(tx, e.ID, map[bool]string{true: word.String(), false: "none"}[ok])
	return nil
})

func onCalls(answer func() any) hook {
	return func(q question) any {
		if q.Method == "eth_call" {
			return answer()
		}
		return nil
	}
}

func busyWorld(t *testing.T, blocks int) *world {
	w := newWorld(t)
	for n := range blocks {
		w.grow(emit(kid(0), pinged, uint8(n%2)), emit(kid(1), pinged, 1), emit(kid(0), pinged, 1), emit(kid(2), pinged, 1))
	}
	return w
}

func TestANodesFailureNeverBecomesState(t *testing.T) {
	w, db, x, calls := busyWorld(t, 30), memory.New(), indexer(reader), 0
	require.NoError(t, w.follow(db, x, w.serve(onCalls(func() any {
		switch calls++; calls % 20 {
		case 1:
			return refusal{429, "too many requests"}
		case 6:
			return refusal{-32000, "header not found"}
		}
		return nil
	}))))
	w.requireCanonical(db, x)
}

func TestACallFailsOver(t *testing.T) {
	w, db, x := busyWorld(t, 30), memory.New(), indexer(reader)
	pruned := w.serve(onCalls(func() any { return refusal{-32000, "missing trie node"} }))
	err := w.follow(db, x, pruned)
	require.ErrorContains(t, err, "needs an archive node")
	require.NotErrorAs(t, err, new(*follower.BackendError))
	assert.Empty(t, rowsOf(t, db, x))

	require.NoError(t, w.follow(db, x, pruned, w.serve()))
	w.requireCanonical(db, x)
}

func TestACallThatKeepsFailingIsReported(t *testing.T) {
	t.Parallel()
	w, db, x := busyWorld(t, 3), memory.New(), indexer(reader)
	var reported atomic.Bool
	url := w.serve(onCalls(func() any {
		if reported.Load() {
			return nil
		}
		return refusal{429, "too many requests"}
	}))
	require.NoError(t, w.followWith(db, x, w.source(x, url), func(h chain.Health) {
		if h.Err != nil && strings.Contains(h.Err.Error(), "eth_call to") {
			reported.Store(true)
		}
	}))
	w.requireCanonical(db, x)
}

func TestACallAtAnOrphanedBlockIsForgottenWithIt(t *testing.T) {
	t.Parallel()
	w, db, x, forked := busyWorld(t, 1), memory.New(), indexer(reader), false
	url := w.serve(onCalls(func() any {
		if !forked {
			forked, w.blocks = true, w.blocks[:1]
			w.grow(emit(kid(7), pinged, 1))
		}
		return nil
	}))
	// A Map around the source changes nothing.
	source := chain.Map(w.source(x, url), func(_ context.Context, b chain.Block[contract.Block]) (contract.Block, error) { return b.Body, nil })
	require.NoError(t, w.followWith(db, x, source, nil))
	assert.Len(t, rowsOf(t, db, x), 1)
	w.requireCanonical(db, x)
}

func TestAContractsFailureIsAResult(t *testing.T) {
	for _, answer := range []any{refusal{3, "execution reverted"}, "0x", "0x01"} {
		w, db, x := newWorld(t), memory.New(), indexer(reader)
		w.grow(emit(root, pinged, 1))
		require.NoError(t, w.follow(db, x, w.serve(onCalls(func() any { return answer }))))
		assert.Equal(t, []string{"none"}, rowsOf(t, db, x))
	}
}

func TestPrefetchedCallsGoInBatches(t *testing.T) {
	w, db := busyWorld(t, 30), memory.New()
	x := indexer(reader.Prefetch(func(e contract.Event[uint8]) []evm.Request { return []evm.Request{contract.Ask(e.Address, stamp)} }))
	require.NoError(t, w.follow(db, x, w.serve()))
	w.requireCanonical(db, x)
	assert.Equal(t, 3*30, w.asked["eth_call"])
	assert.Len(t, w.batches, 30)
}

// With little memory, the follower rehearses blocks with guesses for the children and sums.
func TestRehearsedBlocksLeaveNoTrace(t *testing.T) {
	const blocks, inBlock = 200, 20
	sums := backend.NewTable("sums", backend.Ordered[evm.Address](), backend.Uint64)
	rehearsed := 0
	x := contract.Indexer(backend.Schema{Name: "test", Tables: backend.Tables(rows, sums)},
		contract.On(kids, pinged, func(tx *backend.Tx, e contract.Event[uint8]) error {
			if tx.Err() != nil {
				rehearsed++
			}
			sum, _ := sums.Get(tx, e.Address)
			sums.Put(tx, e.Address, sum+uint64(e.Args))
			if sum%8 == 7 {
				word, _ := contract.Read(e, e.Address, stamp)
				rows.Put(tx, e.ID, word.String())
			}
			return nil
		}))
	w, db, random := newWorld(t), memory.New(), rand.New(rand.NewPCG(1, 2))
	for n := range blocks {
		var logs []evm.Log
		for i := range inBlock {
			// Some of those that ping are announced later, or never.
			logs = append(logs, emit(root, created, kid(n*inBlock+i)), emit(kid(random.IntN(n*inBlock+100)), pinged, uint8(i)))
		}
		w.grow(logs...)
	}
	runner, err := follower.Open(t.Context(), db, x, follower.Config{Window: 5, Memory: 32 << 10})
	require.NoError(t, err)
	source, stop := w.source(x, w.serve()), w.serving()
	err = source.Stream(t.Context(), chain.Request{Points: runner.Points(), Window: runner.Window(), Until: chain.UntilHead()}, runner.Apply)
	stop()
	require.NoError(t, err)
	require.Positive(t, rehearsed, "no block was rehearsed")
	require.NotEmpty(t, rowsOf(t, db, x))
	w.requireCanonical(db, x)
}
