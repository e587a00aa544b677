package devnet_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	dbm "github.com/cometbft/cometbft-db"
	"github.com/cometbft/cometbft/abci/example/kvstore"
	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/crypto"
	"github.com/cometbft/cometbft/crypto/ed25519"
	"github.com/cometbft/cometbft/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/chainfollow/chainfollow/internal/project/testsize"
	"github.com/chainfollow/chainfollow/sim/devnet"
)

func TestOneSeedGivesOneChain(t *testing.T) {
	t.Parallel()
	run := func(seed uint64) devnet.Status {
		ctx := t.Context()
		net, client := start(t, devnet.Config{Seed: seed, AutoTx: true})
		for i := range 5 {
			_, err := client.BroadcastTxAsync(ctx, tx("a", i))
			require.NoError(t, err)
		}
		require.NoError(t, net.SetPower(ctx, address(net, 3), 0))
		require.NoError(t, net.DoubleSign(ctx, address(net, 1)))
		require.NoError(t, net.Prune(ctx, 3))
		require.NoError(t, net.Fork(ctx, 2, 3, tx("b", 1)))
		require.NoError(t, net.SetPower(ctx, address(net, 3), 7))
		assert.Equal(t, "1", query(t, client, "b"))
		return net.Status()
	}
	first := run(1)
	assert.Equal(t, first, run(1))
	assert.NotEqual(t, first.Hash, run(2).Hash)
}

func TestBlocksComeOnAnInterval(t *testing.T) {
	t.Parallel()
	net, client := start(t, devnet.Config{Interval: 10 * time.Millisecond})
	require.Eventually(t, func() bool { return net.Status().Height > 5 }, patience, poll)

	reply, err := client.BroadcastTxCommit(t.Context(), tx("a", 1))
	require.NoError(t, err)
	assert.Equal(t, types.Txs{tx("a", 1)}, blockAt(t, client, reply.Height).Txs)
}

func TestAutoTxMakesABlockBeforeTheBroadcastReturns(t *testing.T) {
	t.Parallel()
	net, client := start(t, devnet.Config{AutoTx: true})
	for i := range 20 {
		_, err := client.BroadcastTxSync(t.Context(), tx("a", i))
		require.NoError(t, err)
		require.Equal(t, types.Txs{tx("a", i)}, blockAt(t, client, int64(i+2)).Txs)
	}

	refused, err := client.BroadcastTxSync(t.Context(), []byte("no separator"))
	require.NoError(t, err)
	assert.Equal(t, kvstore.CodeTypeInvalidTxFormat, refused.Code)
	assert.EqualValues(t, 21, net.Status().Height)
}

func TestTransactionsWaitForABlockOnDemand(t *testing.T) {
	t.Parallel()
	net, client := start(t, devnet.Config{})
	_, err := client.BroadcastTxSync(t.Context(), tx("waiting", 1))
	require.NoError(t, err)
	assert.EqualValues(t, 1, net.Status().Height)

	require.NoError(t, net.Commit(t.Context(), tx("a", 1), tx("b", 2)))
	require.NoError(t, net.Advance(t.Context(), 2))
	assert.Equal(t, types.Txs{tx("a", 1), tx("b", 2)}, blockAt(t, client, 2).Txs)
	assert.Equal(t, types.Txs{tx("waiting", 1)}, blockAt(t, client, 3).Txs)
	assert.Empty(t, blockAt(t, client, 4).Txs)
}

func TestCommitRefusesBadTransactionsAndGoesOn(t *testing.T) {
	t.Parallel()
	params := types.DefaultConsensusParams()
	params.Block.MaxBytes, params.Evidence.MaxBytes = 20_000, 0
	net, _ := start(t, devnet.Config{Genesis: &types.GenesisDoc{ChainID: "small", ConsensusParams: params}})

	assert.ErrorContains(t, net.Commit(t.Context(), tx("a", 1), []byte("bad")), "CheckTx refuses transaction 2 of 2")
	assert.ErrorContains(t, net.Commit(t.Context(), tx(strings.Repeat("a", 20_000), 1)), "do not fit in one block")
	assert.ErrorContains(t, net.DoubleSign(t.Context(), address(net, 0)), "evidence.max_bytes")
	require.NoError(t, net.Advance(t.Context(), 1))
	assert.EqualValues(t, 2, net.Status().Height)
}

func TestTheNextBlockShowsATimeJump(t *testing.T) {
	t.Parallel()
	begin := time.Date(2020, time.March, 1, 0, 0, 0, 0, time.UTC)
	for name, step := range map[string]time.Duration{"system clock": 0, "fixed step": 5 * time.Second} {
		t.Run(name, func(t *testing.T) {
			net, client, spies := startSpies(t, devnet.Config{Start: begin, BlockTime: step})
			require.Equal(t, begin, spies[0].lastBlock().Time)

			promised, err := net.AdvanceTime(t.Context(), year)
			require.NoError(t, err)
			require.NoError(t, net.Advance(t.Context(), 1))
			seen := spies[0].lastBlock().Time
			assert.WithinRange(t, seen, promised, begin.Add(year+time.Hour))
			assert.False(t, promised.Before(begin.Add(year)))
			if step > 0 {
				assert.Equal(t, begin.Add(year+step), seen)
			}
			require.NoError(t, net.Advance(t.Context(), 2))
			verifyChain(t, net, client)
		})
	}
}

func TestPruningDropsBlocksAndTheirIndexEntries(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	net, client := start(t, devnet.Config{})
	require.NoError(t, net.Commit(ctx, tx("old", 1), tx("twice", 1)))
	require.NoError(t, net.Advance(ctx, 5))
	require.NoError(t, net.Commit(ctx, tx("twice", 1)))
	require.NoError(t, net.Prune(ctx, 5))
	require.NoError(t, net.Prune(ctx, 3), "pruning what is gone does nothing")

	_, err := client.Block(ctx, new(int64(4)))
	assert.ErrorContains(t, err, "height 4 is not available, lowest height is 5")
	found, err := client.TxSearch(ctx, "app.creator='Cosmoshi'", true, nil, nil, "")
	require.NoError(t, err)
	require.Len(t, found.Txs, 1)
	assert.EqualValues(t, 8, found.Txs[0].Height)
	assert.Equal(t, "1", query(t, client, "old"), "the application keeps its state")
	verifyChain(t, net, client)
}

func TestTheApplicationCanAskForPruning(t *testing.T) {
	t.Parallel()
	net, _ := start(t, devnet.Config{App: func(db dbm.DB) abci.Application {
		app := kvstore.NewApplication(db)
		app.RetainBlocks = 3
		return app
	}})
	require.NoError(t, net.Advance(t.Context(), 9))
	assert.EqualValues(t, 8, net.Status().Base)
}

// It is not parallel, since it measures the heap.
func TestMemoryStaysFlatWithPruning(t *testing.T) {
	net, _ := start(t, devnet.Config{Powers: []int64{10}, Retain: 50})
	heapAfter := func(blocks int) int64 {
		for i := range blocks {
			// These repeat, so that the mempool's cache and the application's state are bounded.
			require.NoError(t, net.Commit(t.Context(), tx("a", i%200)))
			if i%500 == 499 {
				require.NoError(t, net.Fork(t.Context(), 5, 5))
			}
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heapAfter(1000)
	after := heapAfter(testsize.Pick(5000, 500_000))
	t.Logf("the heap went from %d to %d KiB", before>>10, after>>10)
	assert.Less(t, after-before, int64(300<<10))
}

func TestDivergenceHaltsTheChain(t *testing.T) {
	t.Parallel()
	for want, alter := range map[string]func(*abci.ResponseFinalizeBlock){
		"their app hashes are 0200000000000000 and BEEF": func(r *abci.ResponseFinalizeBlock) { r.AppHash = []byte{0xbe, 0xef} },
		"transaction results differ":                     func(r *abci.ResponseFinalizeBlock) { r.TxResults[0].GasUsed++ },
		"validator updates differ":                       func(r *abci.ResponseFinalizeBlock) { r.ValidatorUpdates = kvstore.RandVals(1) },
		"parameter updates differ": func(r *abci.ResponseFinalizeBlock) {
			r.ConsensusParamUpdates = new(types.DefaultConsensusParams().ToProto())
		},
	} {
		net, client, spies := startSpies(t, devnet.Config{})
		spies[2].finalize = func(_ *abci.RequestFinalizeBlock, reply *abci.ResponseFinalizeBlock) { alter(reply) }

		err := net.Commit(t.Context(), tx("a", 1))
		require.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, fmt.Sprintf("halted at block 2: the applications of validators %s and %s diverged", address(net, 0), address(net, 2)))
		assert.Equal(t, err, net.Wait(t.Context()))
		assert.Equal(t, err, net.Advance(t.Context(), 1))
		assert.Equal(t, err.Error(), net.Status().Stalled)
		status, err := client.Status(t.Context())
		require.NoError(t, err)
		assert.EqualValues(t, 1, status.SyncInfo.LatestBlockHeight)
	}
}

type genesisHash struct {
	abci.BaseApplication
	hash byte
}

func (g genesisHash) InitChain(context.Context, *abci.RequestInitChain) (*abci.ResponseInitChain, error) {
	return &abci.ResponseInitChain{AppHash: []byte{g.hash}}, nil
}

func TestDivergenceAtGenesisIsRefused(t *testing.T) {
	t.Parallel()
	var made byte
	_, err := devnet.Start(t.Context(), devnet.Config{App: func(dbm.DB) abci.Application {
		made++
		return genesisHash{hash: made}
	}})
	assert.ErrorContains(t, err, "answer InitChain differently, with app hashes 01 and 02")
}

// A staker names the first validators itself, as a Cosmos SDK application does.
type staker struct {
	abci.BaseApplication
	key crypto.PubKey
}

func (s staker) InitChain(context.Context, *abci.RequestInitChain) (*abci.ResponseInitChain, error) {
	return &abci.ResponseInitChain{Validators: []abci.ValidatorUpdate{abci.Ed25519ValidatorUpdate(s.key.Bytes(), 7)}}, nil
}

func TestTheApplicationCanNameTheFirstValidators(t *testing.T) {
	t.Parallel()
	keys := []crypto.PrivKey{ed25519.GenPrivKey(), ed25519.GenPrivKey()}
	net, client := start(t, devnet.Config{
		Keys: keys, Genesis: &types.GenesisDoc{ChainID: "devnet"},
		App: func(dbm.DB) abci.Application { return staker{key: keys[1].PubKey()} },
	})
	require.NoError(t, net.Advance(t.Context(), 3))
	validators := net.Status().Validators
	assert.Equal(t, []int64{0, 7}, []int64{validators[0].Power, validators[1].Power})
	verifyChain(t, net, client)
}

func TestAPanicInTheApplicationHaltsTheChain(t *testing.T) {
	t.Parallel()
	net, _, spies := startSpies(t, devnet.Config{})
	spies[1].finalize = func(*abci.RequestFinalizeBlock, *abci.ResponseFinalizeBlock) { panic("out of gas\ntrace") }
	assert.EqualError(t, net.Advance(t.Context(), 1), "the chain has halted at block 2: panic: out of gas")
}

func TestBadConfigsAreRefused(t *testing.T) {
	t.Parallel()
	key := ed25519.GenPrivKey()
	busy, _ := start(t, devnet.Config{})
	for want, cfg := range map[string]devnet.Config{
		"every validator has power 0": {Powers: []int64{0, 0}},
		"the power -1 is out of":      {Powers: []int64{1, -1}},
		"add up to at most":           {Powers: []int64{types.MaxTotalVotingPower, 1}},
		"the limit is 300":            {Powers: make([]int64, 301)},
		"one for each validator":      {Powers: []int64{1, 1}, Keys: []crypto.PrivKey{key}},
		"have the same key":           {Keys: []crypto.PrivKey{key, key}},
		"is given twice":              {Remote: []string{"a", "a"}},
		"unknown transport":           {Transport: "http"},
		"cannot be negative":          {Retain: -1},
		"from 1970 to 2250":           {Start: time.Date(3000, 1, 1, 0, 0, 0, 0, time.UTC)},
		"non-empty chain_id":          {Genesis: &types.GenesisDoc{}},
		"address already in use":      {Listen: busy.URL()},
		"missing port":                {Remote: []string{"127.0.0.1"}},
		"without a key here": {Genesis: &types.GenesisDoc{
			ChainID: "c", Validators: []types.GenesisValidator{{PubKey: key.PubKey(), Power: 1}},
		}},
	} {
		_, err := devnet.Start(t.Context(), cfg)
		assert.ErrorContains(t, err, want)
	}
}

// It is not parallel, since it counts goroutines.
func TestCloseLeavesNothingRunning(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	net, client := start(t, devnet.Config{Interval: time.Millisecond})
	require.NoError(t, net.Advance(t.Context(), 3))
	require.NoError(t, net.Fork(t.Context(), 1, 1))
	_, err := client.Status(t.Context())
	require.NoError(t, err)

	net.Close()
	require.NoError(t, net.Wait(t.Context()))
	assert.ErrorContains(t, net.Advance(t.Context(), 1), "closed")
	_, err = client.Status(t.Context())
	assert.Error(t, err)
}
