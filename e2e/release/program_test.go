package release

import (
	"io"
	"math/big"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/e2e/internal/gethnode"
	"github.com/chainfollow/chainfollow/e2e/internal/program"
	"github.com/chainfollow/chainfollow/sim/devnet"
)

func TestProgram(t *testing.T) {
	chainfollow := program.Build(t)
	t.Run("remembers its tokens", func(t *testing.T) { testTokens(t, chainfollow) })
	t.Run("starts where it is told", func(t *testing.T) { testStart(t, chainfollow) })
	t.Run("follows a node behind a gateway", func(t *testing.T) { testGateway(t, chainfollow) })
}

func get(t *testing.T, url string) string {
	reply, err := http.Get(url)
	require.NoError(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	return string(body)
}

func testTokens(t *testing.T, chainfollow program.Program) {
	geth, err := gethnode.Start()
	require.NoError(t, err)
	defer geth.Close()
	wanted, other, holder := gethnode.Contract(0), gethnode.Contract(1), evm.Address{2}
	pay := func(amount int64) []gethnode.Tx {
		log := gethnode.Transfer(evm.Address{}, holder, big.NewInt(amount))
		return []gethnode.Tx{gethnode.Emit(wanted, log), gethnode.Emit(other, log)}
	}
	require.NoError(t, geth.Grow(pay(1), pay(20), pay(300)))
	tokens := []string{strings.ToUpper(wanted.String())}
	for i := range 20 {
		tokens = append(tokens, evm.Address{0xee, byte(i)}.String())
	}
	db := filepath.Join(t.TempDir(), "db")
	follow := func(more ...string) []string {
		return append([]string{"follow", "--db", db, "--rpc", geth.URL(), "--until", "head"}, more...)
	}

	assert.Contains(t, chainfollow.Refuse(t, follow()...), "needs --chain, which is cometbft or evm")
	assert.Contains(t, chainfollow.Refuse(t, follow("--chain", "evm", "--token", "0x12")...), "--token number 1 must be an address")
	assert.Contains(t, chainfollow.Refuse(t, follow("--chain", "evm", "--token", "")...), "--token is empty")
	assert.Contains(t, chainfollow.Refuse(t, follow("--chain", "cometbft", "--token", tokens[0])...), "--token is for chains of kind evm")
	assert.Contains(t, chainfollow.Refuse(t, follow("--chain", "cometbft")...), "CometBFT")
	require.NoDirExists(t, db)

	chainfollow.Run(t, follow("--chain", "evm", "--from", "2", "--token", strings.Join(tokens, ","))...)
	require.NoError(t, geth.Reorg(1, pay(4000), pay(50_000)))
	chainfollow.Run(t, follow()...)
	chainfollow.Run(t, follow("--token", strings.Join(tokens[1:], ","), "--token", wanted.String())...)
	assert.Contains(t, chainfollow.Refuse(t, follow("--token", strings.Join(tokens, ","), "--token", other.String())...),
		"--token contradicts the database, as the filter adds token "+other.String()+":")
	assert.Contains(t, chainfollow.Refuse(t, follow("--chain", "cometbft")...), "--chain contradicts the database")
	assert.Contains(t, chainfollow.Refuse(t, follow("--skip-hash-checks")...), "is for chains of kind cometbft, not evm")

	balances := chainfollow.Run(t, "dump", "--db", db, "balances")
	assert.Contains(t, balances, `"holder":"`+holder.String()+`"},"value":"54020"}`)
	assert.NotContains(t, balances, other.String())
	assert.Contains(t, chainfollow.Run(t, "verify", "--db", db, "--rpc", geth.URL()), "equals the chain at 4 ")
	assert.Contains(t, get(t, chainfollow.Serve(t, "serve", "--db", db).URL+"/holders/"+holder.String()+"/balances"), `"54020"`)
}

func testStart(t *testing.T, chainfollow program.Program) {
	net, err := devnet.Start(t.Context(), devnet.Config{Powers: []int64{1}})
	require.NoError(t, err)
	defer net.Close()
	require.NoError(t, net.Advance(t.Context(), 9))
	dir := t.TempDir()
	follow := func(name string, flags ...string) (status string) {
		db := filepath.Join(dir, name)
		chainfollow.Run(t, append([]string{"follow", "--db", db, "--chain", "cometbft", "--rpc", net.URL(), "--until", "head"}, flags...)...)
		return chainfollow.Run(t, "status", "--db", db)
	}

	follow("all")
	assert.Contains(t, follow("all", "--from", "1"), "tip      10 ")
	require.NoError(t, net.Prune(t.Context(), 5))
	assert.Contains(t, follow("all", "--from", "1"), "tip      10 ")

	assert.Contains(t, follow("late", "--from", "head"), "from     10\n")
	require.NoError(t, net.Advance(t.Context(), 5))
	assert.Regexp(t, `(?s)tip +15 .*from +10\n`, follow("late", "--from", "head"))
}

func TestAProgramOfOnesOwnHasItsSourcesSwitches(t *testing.T) {
	comet := program.BuildMain(t, "./examples/cometevents").Run(t, "follow", "--help")
	assert.Contains(t, comet, "--skip-hash-checks")
	assert.NotContains(t, comet, "--logs-by-hash")
	assert.Contains(t, program.BuildMain(t, "./examples/evmweth").Run(t, "follow", "--help"), "--logs-by-hash")
}

func testGateway(t *testing.T, chainfollow program.Program) {
	net, err := devnet.Start(t.Context(), devnet.Config{Powers: []int64{1}})
	require.NoError(t, err)
	defer net.Close()
	require.NoError(t, net.Commit(t.Context(), []byte("name=alice")))
	node, err := url.Parse(net.URL())
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(node)
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Key") != "SECRET1" {
			http.Error(w, "no entry for "+r.URL.String()+" with "+r.Header.Get("X-Key"), http.StatusUnauthorized)
			return
		}
		r.URL.Path, r.URL.RawQuery = "/", ""
		proxy.ServeHTTP(w, r)
	}))
	defer gateway.Close()

	db := filepath.Join(t.TempDir(), "db")
	follow := func(key string) []string {
		return []string{"follow", "--db", db, "--chain", "cometbft", "--until", "head", "--rpc", gateway.URL + "/v2/SECRET2?k=SECRET3", "--header", "X-Key: " + key}
	}
	line := chainfollow.Refuse(t, follow("SECRET4")...)
	assert.Contains(t, line, "401")
	assert.NotContains(t, line, "SECRET")
	require.NoDirExists(t, db)

	chainfollow.Run(t, follow("SECRET1")...)
	assert.NotContains(t, chainfollow.Run(t, "status", "--json", "--db", db), "SECRET")
	assert.Contains(t, get(t, chainfollow.Serve(t, "serve", "--db", db).URL+"/txs?type=app&key=key&value=name"), `"height":2`)
}
