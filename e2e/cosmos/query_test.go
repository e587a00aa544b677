package cosmos

import (
	"context"
	"errors"
	"testing"

	pruning "cosmossdk.io/store/pruning/types"
	"github.com/cosmos/cosmos-sdk/baseapp"
	banktypes "github.com/cosmos/cosmos-sdk/x/bank/types"
	stakingtypes "github.com/cosmos/cosmos-sdk/x/staking/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/e2e/cosmos/app"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store/memory"
)

var pruneAllButTwo = baseapp.SetPruning(pruning.NewPruningOptions(pruning.PruningEverything))

// The supply of stake, which grows with each block, by the two kinds of path.
var (
	supplyByService = cometbft.Request{
		Path: "/cosmos.bank.v1beta1.Query/SupplyOf", Data: app.Codec.MustMarshal(&banktypes.QuerySupplyOfRequest{Denom: "stake"}),
	}
	supplyByKey = cometbft.Request{Path: "/store/bank/key", Data: append(banktypes.SupplyKey.Bytes(), "stake"...)}
)

// askEachBlock returns the answers by height, from a height to the tip or to an error.
func askEachBlock(c *client, from uint64, q cometbft.Request) (map[int64][]byte, error) {
	blocks, err := cometbft.New(cometbft.Config{RPC: chain.RPC{URLs: []string{c.url}}, Start: from})
	require.NoError(c.t, err)
	source := chain.Map(blocks, func(ctx context.Context, b chain.Block[cometbft.Block]) ([]byte, error) {
		return cometbft.Query(ctx, b.Point(), q.Path, q.Data)
	})
	answers := map[int64][]byte{}
	collect := backend.New(backend.Schema{Name: "answers"}, func(_ *backend.Tx, b chain.Block[[]byte]) error {
		answers[int64(b.Slot)] = b.Body
		return nil
	})
	return answers, follower.Follow(c.t.Context(), memory.New(), collect, source, follower.Options{Until: chain.UntilSlot(uint64(c.height()))})
}

func TestQueryAnswersFromEachBlocksOwnState(t *testing.T) {
	t.Parallel()
	n := newTestnet(t)
	net, c := n.inProcess(nil)
	require.NoError(t, net.Advance(t.Context(), 9))
	byService, err := askEachBlock(c, 0, supplyByService)
	require.NoError(t, err)
	byKey, err := askEachBlock(c, 0, supplyByKey)
	require.NoError(t, err)
	require.Len(t, byService, 10)
	for height, answer := range byService {
		var reply banktypes.QuerySupplyOfResponse
		app.Codec.MustUnmarshal(answer, &reply)
		want := c.ledgerAt(height)[" stake"]
		assert.Equal(t, want, reply.Amount.Amount.String())
		assert.Equal(t, want, string(byKey[height]))
		assert.NotEqual(t, byKey[height-1], byKey[height])
	}

	nobody := &stakingtypes.QueryDelegationRequest{DelegatorAddr: n.operators[0].String(), ValidatorAddr: n.operators[1].operator()}
	for says, q := range map[string]cometbft.Request{
		"not found":          {Path: "/cosmos.staking.v1beta1.Query/Delegation", Data: app.Codec.MustMarshal(nobody)},
		"unknown query path": {Path: "/no.such.Query/Path"},
	} {
		_, err := askEachBlock(c, 0, q)
		assert.ErrorAs(t, err, new(*cometbft.QueryError))
		assert.ErrorContains(t, err, says)
	}
}

func TestQueryAtAPrunedHeight(t *testing.T) {
	t.Parallel()
	net, c := newTestnet(t).inProcess(nil, pruneAllButTwo, baseapp.SetIAVLSyncPruning(true))
	require.NoError(t, net.Advance(t.Context(), 19))
	for _, q := range []cometbft.Request{supplyByService, supplyByKey} {
		answers, err := askEachBlock(c, 5, q)
		pruned, ok := errors.AsType[*chain.PrunedError](err)
		require.True(t, ok, "%s: %v", q.Path, err)
		assert.EqualValues(t, 5, pruned.Slot)
		assert.Empty(t, answers)

		answers, err = askEachBlock(c, 19, q)
		require.NoError(t, err)
		assert.NotEmpty(t, answers[19])
	}
}
