package devnet_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	dbm "github.com/cometbft/cometbft-db"
	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/config"
	"github.com/cometbft/cometbft/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/e2e/internal/cometnode"
	"github.com/chainfollow/chainfollow/sim/devnet"
)

const (
	patience = time.Minute
	poll     = 5 * time.Millisecond
)

// A side is the real node or the devnet.
type side struct {
	url  string
	mine func(txs ...[]byte) error
	tip  func() []byte
}

// bothSides starts a real node and a devnet with one validator and the same
// application, which keeps five blocks.
func bothSides(t *testing.T) (genuine, standIn side) {
	t.Helper()
	app := func(home string) abci.Application {
		app := cometnode.NewApp(home)
		app.Retain = 5
		return app
	}
	node, err := cometnode.Start(cometnode.Options{App: app, Configure: func(c *config.Config) {
		c.TxIndex.Indexer = "kv"
		c.RPC.TimeoutBroadcastTxCommit = patience
	}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, node.Close()) })
	net, err := devnet.Start(t.Context(), devnet.Config{
		Powers: []int64{10}, Genesis: &types.GenesisDoc{ChainID: cometnode.ChainID},
		App: func(dbm.DB) abci.Application { return app(t.TempDir()) },
	})
	require.NoError(t, err)
	t.Cleanup(net.Close)
	require.NoError(t, node.Mine()) // a devnet starts with one block

	return side{node.URL, node.Mine, func() []byte { return node.Hash(node.Height()) }},
		side{net.URL(), func(txs ...[]byte) error { return net.Commit(t.Context(), txs...) }, func() []byte { return net.Status().Hash }}
}

// A reply is what a client sees of an HTTP response.
type reply struct {
	Status             int
	ContentType, Cache string
	Body               string
}

// send makes a GET request for a path, and POSTs anything else. TIP stands for
// the hash of the side's newest block.
func (s side) send(t assert.TestingT, request string) reply {
	var (
		response *http.Response
		err      error
	)
	if strings.HasPrefix(request, "/") {
		response, err = http.Get(s.url + strings.ReplaceAll(request, "TIP", fmt.Sprintf("0x%X", s.tip())))
	} else {
		response, err = http.Post(s.url, "application/json", strings.NewReader(request))
	}
	if !assert.NoError(t, err) {
		return reply{}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	assert.NoError(t, err)
	return reply{response.StatusCode, response.Header.Get("Content-Type"), response.Header.Get("Cache-Control"), string(body)}
}

func (r reply) shape() reply {
	var value any
	if json.Unmarshal([]byte(r.Body), &value) == nil {
		text, _ := json.MarshalIndent(shapeOf(value), "", " ")
		r.Body = string(text)
	}
	return r
}

var formats = []struct {
	name    string
	pattern *regexp.Regexp
}{
	{"time", regexp.MustCompile(`^\d{4}-\d\d-\d\dT[\d:.]+Z$`)},
	{"hash", regexp.MustCompile(`^[0-9A-F]{64}$`)},
	{"address", regexp.MustCompile(`^[0-9A-F]{40}$`)},
	{"node id", regexp.MustCompile(`^[0-9a-f]{40}$`)},
	{"key", regexp.MustCompile(`^[\w+/]{43}=$`)},
	{"signature", regexp.MustCompile(`^[\w+/]{86}==$`)},
}

// ownFields describe the node itself, or depend on the length of a time's encoding.
var ownFields = []string{"moniker", "listen_addr", "rpc_address", "channels", "listening", "listeners", "block_size"}

// shapeOf replaces what depends on keys and clocks with the name of its format.
// All else, the text of errors included, has to be equal.
func shapeOf(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for key, field := range v {
			if slices.Contains(ownFields, key) {
				v[key] = fmt.Sprintf("%T", field)
			} else {
				v[key] = shapeOf(field)
			}
		}
	case []any:
		for i := range v {
			v[i] = shapeOf(v[i])
		}
	case string:
		for _, format := range formats {
			if format.pattern.MatchString(v) {
				return format.name
			}
		}
	}
	return value
}

func call(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{%s}}`, method, params)
}

func txParam(tx string) string { return `"tx":"` + base64.StdEncoding.EncodeToString([]byte(tx)) + `"` }

func batch(calls int) string {
	return "[" + strings.Join(slices.Repeat([]string{call("header", `"height":"6"`)}, calls), ",") + "]"
}

func TestRepliesHaveTheShapeOfARealNodes(t *testing.T) {
	genuine, standIn := bothSides(t)
	for _, s := range []side{genuine, standIn} {
		for range 5 {
			require.NoError(t, s.mine())
		}
		require.NoError(t, s.mine([]byte("sender=alice"), []byte("sender=bob fail")))
		require.NoError(t, s.mine())
		// The real node indexes in the background.
		require.Eventually(t, func() bool {
			return strings.Contains(s.send(t, `/block_search?query="block.height=8"`).Body, `"total_count":"1"`)
		}, patience, poll)
	}
	alice := fmt.Sprintf("0x%X", types.Tx("sender=alice").Hash())

	answered := []string{
		"/health", "/status", "/net_info", "/genesis", "/abci_info", "/abci_query?height=7",
		"/block", "/block?height=7", "/block_by_hash?hash=TIP", "/block_by_hash?hash=" + alice,
		"/header", "/header?height=4", "/header_by_hash?hash=TIP", "/header_by_hash?hash=" + alice,
		"/blockchain", "/blockchain?minHeight=5&maxHeight=6", "/block_results", "/block_results?height=7",
		"/commit", "/commit?height=7", "/validators", "/validators?height=9", "/consensus_params", "/consensus_params?height=5",
		"/tx?hash=" + alice, "/tx?prove=true&hash=" + alice,
		`/tx_search?query="transfer.sender='bob'"`, `/tx_search?query="tx.height=7"&prove=true&order_by="desc"`, `/tx_search?query="tx.height=6"`,
		`/block_search?query="block.txs=2"`, `/block_search?query="block.txs=3"`,
		call("block", `"height":"7"`), call("status", ""), batch(1), batch(10),
		call("check_tx", txParam("a=1")), call("broadcast_tx_sync", txParam("a=1")), call("broadcast_tx_async", txParam("a=2")),
		"/unconfirmed_txs", "/num_unconfirmed_txs",
	}
	refused := []string{
		"/block?height=9", "/block?height=3", "/block?height=0", "/block?height=x", "/block_results?height=9", "/block_results?height=3",
		"/header?height=-1", "/commit?height=9", "/commit?height=1", "/blockchain?minHeight=7&maxHeight=5", "/genesis_chunked?chunk=5",
		"/validators?height=10", "/validators?height=2", "/validators?page=2", "/consensus_params?height=10",
		"/tx?hash=0xAB", "/tx", `/tx_search?query="=="`, `/tx_search?query="tx.height=7"&order_by="up"`, `/block_search?query="block.txs=2"&page=4`,
		"/subscribe", "/broadcast_evidence", "/unsafe_flush_mempool", "/no_such_route",
		call("block", `"height":"9"`), call("block", `"height":"3"`), call("block", `"height":7`), call("no_such_method", ""), call("subscribe", ""),
		call("broadcast_tx_sync", txParam("a=1")), call("broadcast_tx_commit", txParam("a=1")), call("broadcast_tx_sync", `"tx":"?"`),
		call("broadcast_tx_sync", txParam(strings.Repeat("a", 1<<20))),
		`{"jsonrpc":"2.0","id":1,"method":"block"}`, `{"jsonrpc":`, batch(11),
	}
	for i, request := range slices.Concat(answered, refused) {
		want := genuine.send(t, request)
		failed := want.Status != http.StatusOK || strings.Contains(want.Body, `"error":`)
		assert.Equal(t, i >= len(answered), failed, "%.100s: %s", request, want.Body)
		assert.Equal(t, want.shape(), standIn.send(t, request).shape(), "%.100s", request)
	}
}

// whileMining sends a request that only a new block lets the real node answer.
func (s side) whileMining(t *testing.T, request string) reply {
	t.Helper()
	answer := make(chan reply, 1)
	go func() { answer <- s.send(t, request) }()
	require.Eventually(t, func() bool { return len(answer) > 0 || s.mine() != nil }, patience, poll)
	return <-answer
}

func TestRepliesThatWaitForABlockHaveTheShapeOfARealNodes(t *testing.T) {
	var commits, events []reply
	var fields [][]string
	genuine, standIn := bothSides(t)
	for _, s := range []side{genuine, standIn} {
		socket, _, err := websocket.Dial(t.Context(), s.url+"/websocket", nil) //nolint:bodyclose // Dial takes care of it
		require.NoError(t, err)
		var stream []string
		read := func() {
			_, message, err := socket.Read(t.Context())
			require.NoError(t, err)
			stream = append(stream, reply{Body: string(message)}.shape().Body)
		}
		for _, query := range []string{"tm.event='NewBlock'", "tm.event='NewBlock'", "tm.event='Tx'", "=="} {
			require.NoError(t, socket.Write(t.Context(), websocket.MessageText, []byte(call("subscribe", `"query":"`+query+`"`))))
			read()
		}

		committed := make(chan reply, 1)
		go func() { committed <- s.send(t, call("broadcast_tx_commit", txParam("sender=alice"))) }()
		require.Eventually(t, func() bool { return strings.Contains(s.send(t, "/num_unconfirmed_txs").Body, `"total":"1"`) }, patience, poll)
		require.NoError(t, s.mine([]byte("sender=alice")))
		commits = append(commits, (<-committed).shape())
		read()
		read()
		slices.Sort(stream) // two subscriptions have no order between them
		events = append(events, reply{Body: strings.Join(stream, "\n")})
		require.NoError(t, socket.CloseNow())

		// What the engine's state holds depends on the moment, but its fields do not.
		var names []string
		for _, route := range []string{"/consensus_state", "/dump_consensus_state"} {
			var state struct {
				Result struct {
					RoundState map[string]json.RawMessage `json:"round_state"`
				}
			}
			require.NoError(t, json.Unmarshal([]byte(s.whileMining(t, route).Body), &state))
			require.NotEmpty(t, state.Result.RoundState)
			names = append(names, slices.Sorted(maps.Keys(state.Result.RoundState))...)
		}
		fields = append(fields, names)
	}
	assert.Contains(t, commits[0].Body, `"height": "2"`)
	assert.Equal(t, commits[0], commits[1])
	assert.Contains(t, events[0].Body, "tendermint/event/Tx")
	assert.Equal(t, events[0], events[1])
	assert.Equal(t, fields[0], fields[1])
}
