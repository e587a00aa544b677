package devnet_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	stdnet "net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	dbm "github.com/cometbft/cometbft-db"
	abciserver "github.com/cometbft/cometbft/abci/server"
	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/crypto/ed25519"
	cmtjson "github.com/cometbft/cometbft/libs/json"
	"github.com/cometbft/cometbft/libs/service"
	rpchttp "github.com/cometbft/cometbft/rpc/client/http"
	"github.com/cometbft/cometbft/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/sim/devnet"
)

func execute(ctx context.Context, stdout io.Writer, args ...string) error {
	cmd := devnet.Command()
	cmd.SetArgs(args)
	cmd.SetOut(stdout)
	cmd.SetErr(io.Discard)
	cmd.SilenceUsage = true
	return cmd.ExecuteContext(ctx)
}

// launch runs the command until ctx ends, and returns the URL that it printed.
func launch(ctx context.Context, t *testing.T, args ...string) (url string, client *rpchttp.HTTP, exit <-chan error) {
	t.Helper()
	output, stdout := io.Pipe()
	done := make(chan error, 1)
	go func() {
		err := execute(ctx, stdout, args...)
		stdout.CloseWithError(err)
		done <- err
	}()
	url = strings.TrimSpace(must(bufio.NewReader(output).ReadString('\n'))(t))
	return url, must(rpchttp.New(url, "/websocket"))(t), done
}

// serveApp serves an application on a Unix socket until the test ends.
func serveApp(t *testing.T, transport string, app abci.Application) (string, service.Service) {
	t.Helper()
	dir := must(os.MkdirTemp("", "app"))(t) //nolint:usetesting // a socket's path must be short
	address := "unix://" + filepath.Join(dir, "socket")
	server := must(abciserver.NewServer(address, transport, app))(t)
	require.NoError(t, server.Start())
	t.Cleanup(func() {
		_ = server.Stop()
		_ = os.RemoveAll(dir)
	})
	return address, server
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// nodeHome makes a home with a new key, and returns the validator's entry for a genesis.
func nodeHome(t *testing.T) (home, validator string) {
	t.Helper()
	home, key := t.TempDir(), ed25519.GenPrivKey()
	write(t, filepath.Join(home, "config", "priv_validator_key.json"), fmt.Sprintf(`{"priv_key":%s}`, must(cmtjson.Marshal(key))(t)))
	return home, string(must(cmtjson.Marshal(types.GenesisValidator{PubKey: key.PubKey(), Power: 5}))(t))
}

func TestWithNoArgumentsTheCommandRunsFourValidators(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	url, client, exit := launch(ctx, t, "--listen=127.0.0.1:0", "--block-production-interval=10")
	assert.Equal(t, 4, must(client.Validators(ctx, nil, nil, nil))(t).Total)
	require.Eventually(t, func() bool { return !strings.Contains(post(t, url, "block", `"height":"3"`), "error") }, patience, poll)
	must(client.BroadcastTxCommit(ctx, tx("a", 1)))(t)
	interrupt()
	require.NoError(t, <-exit)
}

const (
	cometGenesis = `{"genesis_time":"2021-01-01T00:00:00Z","chain_id":"mine","initial_height":"7","app_hash":"","app_state":{"a":1},
		"validators":[%s]}`
	sdkGenesis = `{"app_name":"simd","genesis_time":"2021-01-01T00:00:00Z","chain_id":"mine","initial_height":7,"app_hash":null,"app_state":{"a":1},
		"consensus":{"validators":[%s],"params":{"block":{"max_bytes":"22020096","max_gas":"-1"},
		"evidence":{"max_age_num_blocks":"100000","max_age_duration":"172800000000000","max_bytes":"1048576"},
		"validator":{"pub_key_types":["ed25519"]},"version":{"app":"0"},"abci":{"vote_extensions_enable_height":"8"}}}}`
)

// fiveArguments serves each spy, gives it a home, and lists them as for CometMock.
func fiveArguments(t *testing.T, transport, genesis string, spies []*spy) []string {
	t.Helper()
	var addresses, homes, validators []string
	for _, spy := range spies {
		address, _ := serveApp(t, transport, spy)
		home, validator := nodeHome(t)
		addresses, homes, validators = append(addresses, address), append(homes, home), append(validators, validator)
	}
	file := write(t, filepath.Join(t.TempDir(), "genesis.json"), fmt.Sprintf(genesis, strings.Join(validators, ",")))
	return []string{strings.Join(addresses, ","), file, "tcp://127.0.0.1:0", strings.Join(homes, ",") + ",", transport}
}

func TestTheCommandTakesCometMocksArguments(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		transport, genesis, flag string
		first                    time.Time
	}{
		{"socket", "\ufeff" + strings.ReplaceAll(cometGenesis, "\n", "\r\n"), "--starting-timestamp=86400000", time.Unix(86400, 0)},
		{"grpc", sdkGenesis, "--starting-timestamp-from-genesis=true", time.Date(2021, 1, 1, 0, 0, 0, 0, time.UTC)},
	} {
		t.Run(c.transport, func(t *testing.T) {
			ctx, interrupt := context.WithCancel(t.Context())
			spies := []*spy{newSpy(dbm.NewMemDB()), newSpy(dbm.NewMemDB())}
			args := append([]string{"--block-time=2000", "--auto-tx=false", "--block-production-interval=-1", c.flag},
				fiveArguments(t, c.transport, c.genesis, spies)...)
			url, client, exit := launch(ctx, t, args...)

			must(client.BroadcastTxSync(ctx, tx("a", 1)))(t)
			assert.Empty(t, query(t, client, "a"))
			post(t, url, "advance_blocks", `"num_blocks":"3"`)
			assert.Equal(t, "1", query(t, client, "a"))
			for _, spy := range spies {
				assert.EqualValues(t, 10, spy.lastBlock().Height)
				assert.Equal(t, c.first.Add(6*time.Second).UTC(), spy.lastBlock().Time)
			}
			assert.JSONEq(t, `{"a":1}`, string(must(client.Genesis(ctx))(t).Genesis.AppState))
			assert.Contains(t, post(t, url, "fork", `"num_blocks":"1"`), "application in another process")
			interrupt()
			require.NoError(t, <-exit)

			assert.ErrorContains(t, execute(t.Context(), io.Discard, args...), "already at height 10")
		})
	}
}

func TestTheCommandFailsWhenApplicationsDiverge(t *testing.T) {
	t.Parallel()
	spies := []*spy{newSpy(dbm.NewMemDB()), newSpy(dbm.NewMemDB())}
	spies[1].finalize = func(block *abci.RequestFinalizeBlock, reply *abci.ResponseFinalizeBlock) {
		if block.Height == 9 {
			reply.AppHash = []byte{1}
		}
	}
	url, _, exit := launch(t.Context(), t, append(fiveArguments(t, "socket", cometGenesis, spies), "--block-production-interval=0")...)
	const want = "halted at block 9: the applications of validators"
	assert.Contains(t, post(t, url, "advance_blocks", `"num_blocks":"5"`), want)
	assert.ErrorContains(t, <-exit, want)
}

func TestALostApplicationHaltsTheChain(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"socket", "grpc"} {
		address, server := serveApp(t, transport, newSpy(dbm.NewMemDB()))
		net, _ := start(t, devnet.Config{Remote: []string{address}, Transport: transport})
		require.NoError(t, server.Stop())
		assert.ErrorContains(t, net.Advance(t.Context(), 100), "calling "+address)
		assert.ErrorContains(t, net.Wait(t.Context()), "halted")
	}
}

func TestTheWrongTransportIsNamed(t *testing.T) {
	t.Parallel()
	address, _ := serveApp(t, "grpc", abci.BaseApplication{})
	_, err := devnet.Start(t.Context(), devnet.Config{Remote: []string{address}})
	assert.ErrorContains(t, err, "check that it runs, and speaks socket")
}

func TestCloseDoesNotWaitForAnApplicationThatHangs(t *testing.T) {
	t.Parallel()
	app, hanging := newSpy(dbm.NewMemDB()), make(chan struct{})
	app.finalize = func(req *abci.RequestFinalizeBlock, _ *abci.ResponseFinalizeBlock) {
		if req.Height == 2 {
			close(hanging)
			<-t.Context().Done()
		}
	}
	address, _ := serveApp(t, "socket", app)
	net, _ := start(t, devnet.Config{Remote: []string{address}, Interval: time.Millisecond})
	<-hanging
	net.Close()
	assert.NoError(t, net.Wait(t.Context()))
}

func TestAnInterruptEndsTheWaitForAnApplication(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	silent := must(stdnet.Listen("tcp", "127.0.0.1:0"))(t)
	defer silent.Close()
	go func() {
		_, _ = silent.Accept()
		interrupt()
	}()
	_, err := devnet.Start(ctx, devnet.Config{Remote: []string{silent.Addr().String()}})
	assert.ErrorIs(t, err, context.Canceled)
}

func TestTheCommandRefusesBadInputInOneLine(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	home, validator := nodeHome(t)
	genesis := write(t, filepath.Join(dir, "genesis.json"), fmt.Sprintf(cometGenesis, validator))
	write(t, filepath.Join(dir, "short", "config", "priv_validator_key.json"), `{"priv_key":{"type":"tendermint/PrivKeyEd25519","value":"AAAA"}}`)
	app := "unix://" + filepath.Join(dir, "app")
	five := func(genesis, home string) []string { return []string{app, genesis, ":0", home, "socket"} }
	for want, args := range map[string][]string{
		"no arguments, or five":          {"one"},
		"give from 1 to 300":             {"--validators=0"},
		"--powers lists 1":               {"--validators=2", "--powers=1"},
		"at most 292 years":              {"--block-time=9223372036854775807"},
		"from 1970 to 2250":              {"--starting-timestamp=9223372036854775"},
		"--listen repeats":               append(five(genesis, home), "--listen=:0"),
		"use socket or grpc":             {app, genesis, ":0", home, "http"},
		"1 application addresses and 2":  five(genesis, home+","+home),
		"cannot read the key":            five(genesis, dir),
		"has no valid priv_key":          five(genesis, filepath.Join(dir, "short")),
		"cannot read the genesis":        five(dir, home),
		"is not a genesis file":          five(write(t, filepath.Join(dir, "empty"), ""), home),
		"non-empty chain_id":             five(write(t, filepath.Join(dir, "bare"), "{}"), home),
		"of the genesis has no pub_key":  five(write(t, filepath.Join(dir, "keyless"), fmt.Sprintf(sdkGenesis, `{"power":"1"}`)), home),
		"is listed twice in the genesis": five(write(t, filepath.Join(dir, "twice"), fmt.Sprintf(sdkGenesis, validator+","+validator)), home),
	} {
		err := execute(t.Context(), io.Discard, args...)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "\n")
	}
}
