package devnet_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	dbm "github.com/cometbft/cometbft-db"
	"github.com/cometbft/cometbft/abci/example/kvstore"
	abci "github.com/cometbft/cometbft/abci/types"
	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	"github.com/cometbft/cometbft/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/chainfollow/chainfollow/sim/devnet"
)

// forgetful ignores its database, so a fork has to give it every block again.
func forgetful(dbm.DB) abci.Application { return kvstore.NewInMemoryApplication() }

func TestForkTakesBackAllThatTheDroppedBlocksDid(t *testing.T) {
	t.Parallel()
	for name, cfg := range map[string]devnet.Config{
		"state in the database": {},
		"state replayed":        {App: forgetful},
		"a late first block":    {App: forgetful, Genesis: &types.GenesisDoc{ChainID: "devnet", InitialHeight: 1000}},
	} {
		t.Run(name, func(t *testing.T) {
			ctx := t.Context()
			net, client := start(t, cfg)
			require.NoError(t, net.Commit(ctx, tx("a", 1)))
			kept := net.Status()
			require.NoError(t, net.Commit(ctx, tx("a", 2), tx("dropped", 1)))
			require.NoError(t, net.SetPower(ctx, address(net, 0), 0))
			orphan := blockAt(t, client, kept.Height+1)
			_, err := client.BroadcastTxSync(ctx, tx("waiting", 1))
			require.NoError(t, err)

			require.NoError(t, net.Fork(ctx, 3, 2, tx("b", 1)))
			assert.Equal(t, kept.Height+2, net.Status().Height)
			assert.Equal(t, kept.Validators, net.Status().Validators)
			replacement := blockAt(t, client, kept.Height+1)
			assert.Equal(t, kept.Hash, replacement.LastBlockID.Hash)
			assert.Equal(t, orphan.Version, replacement.Version)
			assert.Equal(t, []string{"1", "1", ""}, []string{query(t, client, "a"), query(t, client, "b"), query(t, client, "dropped")})

			byHash, err := client.BlockByHash(ctx, orphan.Hash())
			require.NoError(t, err)
			assert.Nil(t, byHash.Block)
			txs, err := client.TxSearch(ctx, "app.key='dropped'", false, nil, nil, "")
			require.NoError(t, err)
			assert.Zero(t, txs.TotalCount)
			blocks, err := client.BlockSearch(ctx, "block.height>0", nil, nil, "")
			require.NoError(t, err)
			assert.Equal(t, 4, blocks.TotalCount)

			_, err = client.BroadcastTxSync(ctx, tx("dropped", 1))
			require.NoError(t, err)
			require.NoError(t, net.Advance(ctx, 1))
			assert.Equal(t, types.Txs{tx("waiting", 1), tx("dropped", 1)}, blockAt(t, client, kept.Height+3).Txs)
			verifyChain(t, net, client)
		})
	}
}

func TestNoTwoBranchesShareABlock(t *testing.T) {
	t.Parallel()
	for _, seed := range []uint64{0, 1} {
		net, _ := start(t, devnet.Config{Seed: seed, Powers: []int64{1}})
		require.NoError(t, net.Advance(t.Context(), 2))
		seen := map[string]bool{net.Status().Hash.String(): true}
		for range 25 {
			require.NoError(t, net.Fork(t.Context(), 1, 1))
			seen[net.Status().Hash.String()] = true
			require.NoError(t, net.Fork(t.Context(), 1, 0))
			require.NoError(t, net.Advance(t.Context(), 1))
			seen[net.Status().Hash.String()] = true
		}
		assert.Len(t, seen, 51)
	}
}

func TestRandomForksOfAPrunedChainKeepItValid(t *testing.T) {
	t.Parallel()
	ctx, random := t.Context(), rand.New(rand.NewPCG(1, 2))
	net, client := start(t, devnet.Config{Seed: 1, Retain: 12, App: func(db dbm.DB) abci.Application {
		app := newSpy(db)
		app.finalize = func(block *abci.RequestFinalizeBlock, reply *abci.ResponseFinalizeBlock) {
			if block.Hash[0]%16 == 0 {
				reply.ConsensusParamUpdates = &cmtproto.ConsensusParams{Block: &cmtproto.BlockParams{MaxBytes: 2_000_000 + block.Height, MaxGas: -1}}
			}
		}
		return app
	}})
	counter := map[int64]string{} // the key's value at each height
	for step := range 300 {
		before := net.Status()
		from, value := before.Height, counter[before.Height]
		switch depth := int(before.Height - before.Base); {
		case step%5 == 4 && depth > 0:
			drop := 1 + random.IntN(depth)
			require.NoError(t, net.Fork(ctx, drop, random.IntN(drop+2)))
			from -= int64(drop)
			value = counter[from]
		case step%5 == 2:
			require.NoError(t, net.SetPower(ctx, address(net, 1+random.IntN(3)), random.Int64N(3)))
		default:
			require.NoError(t, net.Commit(ctx, tx("counter", step)))
			value = fmt.Sprint(step)
		}
		for height := from + 1; height <= net.Status().Height; height++ {
			counter[height] = value
		}
		require.Equal(t, value, query(t, client, "counter"), "step %d", step)
		if step%20 == 19 {
			verifyChain(t, net, client)
			for height := net.Status().Base; height <= net.Status().Height; height++ {
				params := must(client.ConsensusParams(ctx, &height))(t).ConsensusParams
				require.EqualValues(t, blockAt(t, client, height).ConsensusHash, params.Hash())
			}
		}
	}
}

func TestARefusedForkChangesNothing(t *testing.T) {
	t.Parallel()
	shared := kvstore.NewInMemoryApplication()
	for _, c := range []struct {
		want       string
		cfg        devnet.Config
		drop, grow int
		txs        [][]byte
	}{
		{want: "keeps the first", drop: 6, grow: 1},
		{want: "drops at least one", drop: 0, grow: 1},
		{want: "the chain has 4 to 6", cfg: devnet.Config{Retain: 3}, drop: 3, grow: 1},
		{want: "from 0 to 100000", drop: 1, grow: 100_001},
		{want: "grow at least one", drop: 1, txs: [][]byte{tx("a", 1)}},
		{want: "CheckTx refuses", drop: 1, grow: 1, txs: [][]byte{[]byte("bad")}},
		{want: "they are pruned", cfg: devnet.Config{App: forgetful, Retain: 3}, drop: 1, grow: 1},
		{
			want: "already at height 6", drop: 1, grow: 1,
			cfg: devnet.Config{Powers: []int64{1}, App: func(dbm.DB) abci.Application { return shared }},
		},
	} {
		net, client := start(t, c.cfg)
		require.NoError(t, net.Advance(t.Context(), 5))
		before := net.Status()
		assert.ErrorContains(t, net.Fork(t.Context(), c.drop, c.grow, c.txs...), c.want)
		assert.Equal(t, before, net.Status())
		require.NoError(t, net.Advance(t.Context(), 1))
		verifyChain(t, net, client)
	}
}

func TestAStalledChainCanShrinkButNotGrowABranch(t *testing.T) {
	t.Parallel()
	net, _ := start(t, devnet.Config{Powers: []int64{1}})
	require.NoError(t, net.Advance(t.Context(), 5))
	require.NoError(t, net.SetSigning(t.Context(), address(net, 0), false))
	require.ErrorIs(t, net.Fork(t.Context(), 2, 3), devnet.ErrStalled)
	require.NoError(t, net.Fork(t.Context(), 2, 0))
	assert.EqualValues(t, 4, net.Status().Height)
}

func TestReadersSeeWholeBranchesAndLoseNoTransactions(t *testing.T) {
	t.Parallel()
	net, client := start(t, devnet.Config{Powers: []int64{1}})
	require.NoError(t, net.Advance(t.Context(), 9))

	forking, done := context.WithCancel(t.Context())
	var group errgroup.Group
	group.Go(func() error {
		for forking.Err() == nil {
			if err := net.Fork(t.Context(), 5, 5); err != nil {
				return err
			}
		}
		return nil
	})
	for i := range 30 {
		chain, err := client.BlockchainInfo(t.Context(), 0, 0)
		require.NoError(t, err)
		require.Len(t, chain.BlockMetas, 10)
		for i, parent := range chain.BlockMetas[1:] {
			require.Equal(t, parent.BlockID, chain.BlockMetas[i].Header.LastBlockID)
		}
		_, err = client.BroadcastTxSync(t.Context(), tx("a", i))
		require.NoError(t, err)
	}
	done()
	require.NoError(t, group.Wait())
	require.NoError(t, net.Advance(t.Context(), 1))
	assert.Len(t, blockAt(t, client, 11).Txs, 30)
}
