package devnet_test

import (
	"fmt"
	"testing"

	abci "github.com/cometbft/cometbft/abci/types"
	rpchttp "github.com/cometbft/cometbft/rpc/client/http"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/sim/devnet"
)

// start runs a devnet for the length of the test, with CometBFT's stock client.
func start(t testing.TB, cfg devnet.Config) (*devnet.Net, *rpchttp.HTTP) {
	t.Helper()
	net, err := devnet.Start(t.Context(), cfg)
	require.NoError(t, err)
	t.Cleanup(net.Close)
	client, err := rpchttp.New(net.URL(), "/websocket")
	require.NoError(t, err)
	return net, client
}

func address(net *devnet.Net, i int) string { return net.Status().Validators[i].Address }

func tx(key string, value int) []byte { return fmt.Appendf(nil, "%s=%d", key, value) }

func query(t *testing.T, client *rpchttp.HTTP, key string) string {
	t.Helper()
	reply, err := client.ABCIQuery(t.Context(), "", []byte(key))
	require.NoError(t, err)
	require.Equal(t, abci.CodeTypeOK, reply.Response.Code)
	return string(reply.Response.Value)
}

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
