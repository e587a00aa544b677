package devnet_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	dbm "github.com/cometbft/cometbft-db"
	"github.com/cometbft/cometbft/abci/example/kvstore"
	abci "github.com/cometbft/cometbft/abci/types"
	coretypes "github.com/cometbft/cometbft/rpc/core/types"
	"github.com/cometbft/cometbft/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/sim/devnet"
)

// must unwraps a reply: must(client.Status(ctx))(t).
func must[Reply any](reply Reply, err error) func(*testing.T) Reply {
	return func(t *testing.T) Reply {
		t.Helper()
		require.NoError(t, err)
		return reply
	}
}

func TestTheStockClientReadsEverything(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	net, client := start(t, devnet.Config{AutoTx: true, ChainID: "mine", App: func(db dbm.DB) abci.Application {
		app := kvstore.NewApplication(db)
		app.SetGenBlockEvents()
		return app
	}})
	sent := must(client.BroadcastTxCommit(ctx, tx("a", 1)))(t)
	require.EqualValues(t, 2, sent.Height)
	tip := net.Status()

	status := must(client.Status(ctx))(t)
	assert.Equal(t, "mine", status.NodeInfo.Network)
	assert.Equal(t, tip.Hash, status.SyncInfo.LatestBlockHash)
	assert.EqualValues(t, 10, status.ValidatorInfo.VotingPower)
	assert.Equal(t, tip.Hash, must(client.Block(ctx, nil))(t).Block.Hash())
	assert.Equal(t, tip.Hash, must(client.BlockByHash(ctx, tip.Hash))(t).Block.Hash())
	assert.Equal(t, tip.Hash, must(client.Header(ctx, nil))(t).Header.Hash())
	assert.Equal(t, tip.Hash, must(client.HeaderByHash(ctx, tip.Hash))(t).Header.Hash())
	assert.Equal(t, tip.Hash, must(client.Commit(ctx, nil))(t).Commit.BlockID.Hash)
	assert.Len(t, must(client.BlockResults(ctx, nil))(t).TxsResults, 1)
	assert.Equal(t, 4, must(client.Validators(ctx, nil, nil, nil))(t).Total)
	assert.Len(t, must(client.Genesis(ctx))(t).Genesis.Validators, 4)
	assert.Equal(t, 1, must(client.GenesisChunked(ctx, 0))(t).TotalChunks)
	assert.EqualValues(t, 1, must(client.ConsensusParams(ctx, nil))(t).ConsensusParams.ABCI.VoteExtensionsEnableHeight)
	assert.EqualValues(t, 2, must(client.ABCIInfo(ctx))(t).Response.LastBlockHeight)
	assert.Equal(t, "1", query(t, client, "a"))
	assert.NoError(t, must(client.Tx(ctx, sent.Hash, true))(t).Proof.Validate(blockAt(t, client, 2).DataHash))
	assert.Equal(t, 1, must(client.TxSearch(ctx, "app.key='a'", false, nil, nil, ""))(t).TotalCount)
	assert.Equal(t, tip.Hash, must(client.BlockSearch(ctx, "begin_event.foo=100", nil, nil, ""))(t).Blocks[0].BlockID.Hash)
	assert.Equal(t, kvstore.CodeTypeInvalidTxFormat, must(client.CheckTx(ctx, []byte("bad")))(t).Code)
	assert.Zero(t, must(client.NetInfo(ctx))(t).NPeers)
	assert.Contains(t, string(must(client.ConsensusState(ctx))(t).RoundState), `"3/0/1"`)
	assert.Contains(t, string(must(client.DumpConsensusState(ctx))(t).RoundState), address(net, 3))
}

func TestSubscribersGetEveryEventOnceItsBlockCanBeRead(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	net, client := start(t, devnet.Config{Powers: []int64{1}})
	require.NoError(t, client.Start())
	t.Cleanup(func() { _ = client.Stop() })
	headers := must(client.Subscribe(ctx, "test", "tm.event='NewBlockHeader'", 2000))(t)
	txs := must(client.Subscribe(ctx, "test", "tm.event='Tx' AND app.key='a'", 2000))(t)
	next := func(events <-chan coretypes.ResultEvent) types.TMEventData {
		select {
		case event := <-events:
			return event.Data
		case <-time.After(patience):
			require.FailNow(t, "no event")
			return nil
		}
	}

	// The stock client does not wait for its subscriptions to be in place.
	require.Eventually(t, func() bool { return net.Commit(ctx, tx("a", 1)) == nil && len(txs) > 0 }, patience, poll)
	assert.Equal(t, tx("a", 1), next(txs).(types.EventDataTx).Tx)

	require.NoError(t, net.Advance(ctx, 500))
	for height := next(headers).(types.EventDataNewBlockHeader).Header.Height; height < net.Status().Height; height++ {
		require.Equal(t, height+1, next(headers).(types.EventDataNewBlockHeader).Header.Height)
	}
}

func TestAForkClosesWebsockets(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	net, _ := start(t, devnet.Config{})
	require.NoError(t, net.Advance(ctx, 1))
	for range 2 {
		socket, _, err := websocket.Dial(ctx, net.URL()+"/websocket", nil) //nolint:bodyclose // Dial takes care of it
		require.NoError(t, err)
		require.NoError(t, socket.Write(ctx, websocket.MessageText, []byte(`{"id":1,"method":"status"}`)))
		_, reply, err := socket.Read(ctx)
		require.NoError(t, err)
		assert.Contains(t, string(reply), net.Status().Hash.String())

		require.NoError(t, net.Fork(ctx, 1, 1))
		_, _, err = socket.Read(ctx)
		assert.ErrorIs(t, err, io.EOF)
	}
}

func TestTheRPCListensOnLoopbackOrAUnixSocket(t *testing.T) {
	t.Parallel()
	for listen, want := range map[string]string{
		"":                  "http://127.0.0.1:",
		"tcp://:0":          "http://127.0.0.1:",
		"tcp://127.0.0.1:0": "http://127.0.0.1:",
		"unix://" + filepath.Join(t.TempDir(), "s"): "unix://",
	} {
		net, client := start(t, devnet.Config{Listen: listen})
		assert.Contains(t, net.URL(), want)
		must(client.Health(t.Context()))(t)
	}
}

// post sends a call as CometMock's scripts do, and returns the body of the reply.
func post(t *testing.T, url, method, params string) string {
	t.Helper()
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{%s}}`, method, params)
	reply, err := http.Post(url, "application/json", strings.NewReader(body))
	require.NoError(t, err)
	defer reply.Body.Close()
	return string(must(io.ReadAll(reply.Body))(t))
}

func TestCometMocksMethodsHaveItsReplies(t *testing.T) {
	t.Parallel()
	net, _ := start(t, devnet.Config{Seed: 1, Powers: []int64{10, 100}})
	small := `"private_key_address":"` + strings.ToLower(address(net, 0)) + `"`
	for _, c := range []struct{ method, params, result string }{
		{"advance_blocks", `"num_blocks":"20"`, `{}`},
		{"advance_time", `"duration_in_seconds":"3600"`, `{"new_time":"2025-01-01T01:00:21Z"}`},
		{"set_signing_status", small + `,"status":"down"`, fmt.Sprintf(`{"new_signing_status_map":{%q:false,%q:true}}`, address(net, 0), address(net, 1))},
		{"cause_double_sign", small, `{}`},
		{"cause_light_client_attack", small + `,"misbehaviour_type":"Amnesia"`, `{}`},
	} {
		assert.JSONEq(t, `{"jsonrpc":"2.0","id":1,"result":`+c.result+`}`, post(t, net.URL(), c.method, c.params))
	}
	assert.EqualValues(t, 23, net.Status().Height)
}

func TestForkPruneAndPowersOverRPC(t *testing.T) {
	t.Parallel()
	net, client := start(t, devnet.Config{})
	require.NoError(t, net.Advance(t.Context(), 9))
	assert.Contains(t, post(t, net.URL(), "fork", `"num_blocks":"3"`), `"height":"11"`)
	assert.Contains(t, post(t, net.URL(), "fork", `"num_blocks":"3","grow":"0"`), `"height":"8"`)
	assert.Contains(t, post(t, net.URL(), "fork", `"num_blocks":"1","grow":"1","txs":["YT0x"]`), `"height":"8"`)
	assert.Equal(t, "1", query(t, client, "a"))
	assert.Contains(t, post(t, net.URL(), "prune", `"height":"5"`), `"base":"5"`)
	assert.Contains(t, post(t, net.URL(), "set_voting_power", `"private_key_address":"`+address(net, 0)+`","power":"3"`), `"power":"3"`)
	assert.Contains(t, post(t, net.URL(), "devnet_status", ``), net.Status().Hash.String())
}

func TestBadCallsAreRefusedAndChangeNothing(t *testing.T) {
	t.Parallel()
	net, _ := start(t, devnet.Config{})
	before, validator := net.Status(), `"private_key_address":"`+address(net, 0)+`"`
	for _, c := range []struct{ method, params, want string }{
		{"advance_blocks", `"num_blocks":"100001"`, "from 1 to 100000"},
		{"advance_blocks", `"num_blocks":"-1"`, "from 1 to 100000"},
		{"advance_blocks", `"blocks":"1"`, "from 1 to 100000"},
		{"advance_blocks", `"num_blocks":"many"`, "Invalid params"},
		{"advance_time", ``, "duration_in_seconds is missing"},
		{"advance_time", `"duration_in_seconds":"-1"`, "only move forward"},
		{"advance_time", `"duration_in_seconds":"9000000000"`, "not past the year 2250"},
		{"advance_time", `"duration_in_seconds":"18446744074"`, "not past the year 2250"},
		{"set_signing_status", validator + `,"status":"off"`, "use up or down"},
		{"set_signing_status", `"private_key_address":"AB","status":"up"`, "no validator here has the address"},
		{"cause_double_sign", ``, "no validator here has the address"},
		{"cause_light_client_attack", validator + `,"misbehaviour_type":"Rude"`, "use Equivocation, Lunatic or Amnesia"},
		{"set_voting_power", validator, "power is missing"},
		{"fork", `"num_blocks":"9223372036854775807"`, "cannot drop"},
		{"prune", `"height":"2"`, "from 1 to the tip, 1"},
		{"broadcast_tx_sync", `"tx":"` + strings.Repeat("A", 1_000_000) + `"`, "request body too large"},
	} {
		assert.Contains(t, post(t, net.URL(), c.method, c.params), c.want)
	}
	assert.Equal(t, before, net.Status())
}
