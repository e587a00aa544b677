package cosmos

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cometbft/cometbft/config"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// realNode starts the first validator with CometBFT itself. The others never come.
func (n *testnet) realNode() (*client, process) {
	cfg := config.DefaultConfig()
	cfg.Consensus.TimeoutCommit, cfg.Consensus.TimeoutPropose, cfg.Consensus.TimeoutPrecommit = 100*time.Millisecond, 100*time.Millisecond, time.Millisecond
	cfg.RPC.ListenAddress, cfg.P2P.ListenAddress, cfg.P2P.PexReactor = freeAddress(n.t), "tcp://127.0.0.1:0", false
	config.WriteConfigFile(filepath.Join(n.dir, home(0), "config", "config.toml"), cfg)
	node := n.start("appd", "start", "--home", home(0), "--grpc.enable=false", "--log_level=error")
	c := newClient(n.t, cfg.RPC.ListenAddress, nil)
	c.nextBlock = func() {
		before := c.height()
		require.Eventually(n.t, func() bool { return c.height() > before }, patience, poll)
	}
	c.nextBlock()
	return c, node
}

// dump returns a database's height and all that it holds.
func (n *testnet) dump(db string) (height int64, l ledger) {
	var status struct{ Tip struct{ Slot json.Number } }
	require.NoError(n.t, json.Unmarshal([]byte(n.run("chainfollow", "status", "--json", "--db", db)), &status))
	height, err := status.Tip.Slot.Int64()
	require.NoError(n.t, err)

	l = ledger{}
	for line := range strings.Lines(n.run("chainfollow", "dump", "balances", "--db", db)) {
		var row struct {
			Key   struct{ Address, Denom string }
			Value string
		}
		require.NoError(n.t, json.Unmarshal([]byte(line), &row))
		l.set(row.Key.Address, row.Key.Denom, row.Value)
	}
	for line := range strings.Lines(n.run("chainfollow", "dump", "supply", "--db", db)) {
		var row struct{ Key, Value string }
		require.NoError(n.t, json.Unmarshal([]byte(line), &row))
		l.set("", row.Key, row.Value)
	}
	return height, l
}

func (n *testnet) refuse(says string, args ...string) {
	n.t.Helper()
	_, err := n.try("chainfollow", args...)
	assert.ErrorContains(n.t, err, says)
}

func get(t *testing.T, url string) string {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	reply, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	return string(body)
}

func TestBankCommandOnARealNode(t *testing.T) {
	t.Parallel()
	n := newTestnet(t)
	n.build("chainfollow")
	c, node := n.realNode()
	follow := func(db string, more ...string) []string {
		return append([]string{"follow", "--db", db, "--rpc", c.url, "--until", fmt.Sprint(c.height())}, more...)
	}
	requireRight := func(db string) ledger {
		height, stored := n.dump(db)
		require.Equal(t, c.ledgerAt(height), stored)
		return stored
	}

	n.refuse("needs the chain's genesis file", follow("db", "--chain", "cometbft", "--backend", "bank")...)
	n.refuse("has to start there", "follow", "--db", "db", "--rpc", c.url, "--genesis", n.genesis, "--from", "head")
	assert.NoDirExists(t, filepath.Join(n.dir, "db"))

	tr := newTraffic(c, n, 1)
	tr.play(4)
	n.run("chainfollow", follow("db", "--chain", "cometbft", "--backend", "bank", "--genesis", n.genesis)...)
	requireRight("db")
	exportAt := c.height()
	tr.play(4)
	tr.requireEveryMove()
	c.until("a validator that never came is slashed", func() bool { return c.validator(n.operators[1]).Jailed })
	n.run("chainfollow", follow("db")...)
	stored := requireRight("db")

	n.refuse("name it with --genesis", follow("db", "--resync")...)
	n.refuse("name it with --genesis", "verify", "--db", "db", "--rpc", c.url)
	assert.Contains(t, n.run("chainfollow", "verify", "--db", "db", "--rpc", c.url, "--genesis", n.genesis), "equals the chain")

	api, holder := n.start("chainfollow", "serve", "--db", "db", "--listen", "0").url(t), n.operators[0].String()
	row := fmt.Sprintf(`{"address":%q,"denom":%q,"amount":%q}`, holder, voucher, stored[holder+" "+voucher])
	assert.Contains(t, get(t, api+"/balances/"+holder), row)
	assert.Contains(t, get(t, api+"/holders?denom="+url.QueryEscape(voucher)), row)
	assert.Contains(t, get(t, api+"/supply?denom=stake"), fmt.Sprintf(`{"denom":"stake","amount":%q}`, stored[" stake"]))

	// A state that the node exports is a genesis for the blocks after it.
	node.stop()
	exported := filepath.Join(n.dir, "exported.json")
	n.run("appd", "export", "--home", home(0), "--height", fmt.Sprint(exportAt), "--output-document", exported)
	c, _ = n.realNode()
	n.run("chainfollow", follow("later", "--genesis", exported)...)
	requireRight("later")
	n.run("chainfollow", follow("other", "--genesis", n.genesis, "--trust-events")...)
	n.refuse("--genesis contradicts the database", follow("other", "--genesis", exported)...)
	requireRight("other")
	n.restartFrom(exported, exportAt)
}

// restartFrom shows that such a state also starts a devnet.
func (n *testnet) restartFrom(exported string, height int64) {
	fresh := newTestnet(n.t)
	require.NoError(n.t, os.Rename(exported, fresh.genesis))
	s := fresh.outOfProcess("socket")
	require.Equal(n.t, height+1, s.height())
	s.call("advance_time", "duration_in_seconds", fmt.Sprint(int((22 * 24 * time.Hour).Seconds())))
	newTraffic(s.client, fresh, 2).play(1)
	x := newIndex(s.client, fresh.genesis, true)
	require.NoError(n.t, x.follow())
	x.requireRight(1)
}
