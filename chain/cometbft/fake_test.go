package cometbft

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cometbft/cometbft/crypto/tmhash"
	"github.com/cometbft/cometbft/libs/bytes"
	cmtjson "github.com/cometbft/cometbft/libs/json"
	"github.com/cometbft/cometbft/proto/tendermint/version"
	coretypes "github.com/cometbft/cometbft/rpc/core/types"
	"github.com/cometbft/cometbft/types"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

// A fake stands in for old and faulty nodes. CometBFT's own code hashes and
// encodes its blocks. The module e2e tests against a real node.
type fake struct {
	*httptest.Server

	mu       sync.Mutex
	version  string
	maxBatch int
	lowest   int64
	blocks   []*types.Block // from height 1
	requests [][]string     // the methods of each
	// before, if set, runs before each call, and may fail the whole request.
	before func() error
	// tamper, if set, may replace the "result" or "error" member of a response.
	tamper func(method string, height int64, member string) string
}

func newFake(t testing.TB, blocks int) *fake {
	f := &fake{version: "0.38.27", maxBatch: 10, lowest: 1}
	f.grow(blocks, "a")
	f.Server = httptest.NewServer(f)
	t.Cleanup(f.Close)
	return f
}

func (f *fake) node(t testing.TB) *node {
	clients, err := jsonrpc.New(chain.RPC{URLs: []string{f.URL}})
	require.NoError(t, err)
	return &node{rpc: clients[0]}
}

// grow adds blocks with one transaction each, which names the branch.
func (f *fake) grow(n int, branch string) {
	for range n {
		f.add(types.Tx(fmt.Sprint(branch, len(f.blocks)+1)))
	}
}

func (f *fake) add(txs ...types.Tx) {
	var parent chain.Point
	if len(f.blocks) > 0 {
		parent = f.point(uint64(len(f.blocks)))
	}
	f.blocks = append(f.blocks, makeBlock(parent, 123, txs...))
}

func makeBlock(parent chain.Point, nonce uint64, txs ...types.Tx) *types.Block {
	block := types.MakeBlock(int64(parent.Slot+1), txs, new(types.Commit), nil)
	block.Version, block.ChainID = version.Consensus{Block: 11, App: 2}, "fake-1"
	block.Time = time.Unix(1_700_000_000+block.Height, int64(nonce)).UTC()
	for i, field := range []*bytes.HexBytes{
		&block.ValidatorsHash, &block.NextValidatorsHash, &block.ConsensusHash,
		&block.AppHash, &block.LastResultsHash, &block.ProposerAddress,
	} {
		*field = tmhash.Sum([]byte{byte(i)})
	}
	if !parent.IsOrigin() {
		block.LastBlockID = blockID([]byte(parent.Hash))
	}
	return block
}

// fork replaces the blocks from a height on.
func (f *fake) fork(height int, branch string) {
	n := len(f.blocks) - height + 1
	f.blocks = f.blocks[:height-1]
	f.grow(n, branch)
}

func blockID(hash []byte) types.BlockID {
	return types.BlockID{Hash: hash, PartSetHeader: types.PartSetHeader{Total: 1, Hash: tmhash.Sum(hash)}}
}

func (f *fake) point(height uint64) chain.Point {
	return chain.Point{Slot: height, Hash: chain.Hash(f.blocks[height-1].Hash())}
}

func (f *fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	if !strings.HasPrefix(string(body), "[") {
		body = fmt.Appendf(nil, "[%s]", body)
	}
	var calls []struct {
		ID     int
		Method string
		Params map[string]string
	}
	if json.Unmarshal(body, &calls) != nil || len(calls) == 0 {
		http.NotFound(w, r)
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(calls) > f.maxBatch {
		_, _ = io.WriteString(w, `{"jsonrpc":"2.0","error":{"code":-32600,"message":"Invalid Request"}}`)
		return
	}
	var methods, responses []string
	for _, call := range calls {
		if f.before != nil && f.before() != nil {
			http.Error(w, "try later", http.StatusServiceUnavailable)
			return
		}
		height, _ := strconv.ParseInt(call.Params["height"]+call.Params["minHeight"], 10, 64)
		last, _ := strconv.ParseInt(call.Params["maxHeight"], 10, 64)
		member := f.answer(call.Method, height, last)
		if f.tamper != nil {
			member = f.tamper(call.Method, height, member)
		}
		methods = append(methods, call.Method)
		responses = append(responses, fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,%s}`, call.ID, member))
	}
	f.requests = append(f.requests, methods)
	if len(responses) == 1 {
		_, _ = io.WriteString(w, responses[0])
		return
	}
	_, _ = io.WriteString(w, "["+strings.Join(responses, ",")+"]")
}

func failure(format string, args ...any) string {
	return fmt.Sprintf(`"error":{"code":-32603,"message":"Internal error","data":%q}`, fmt.Sprintf(format, args...))
}

func result(v any) string {
	encoded, err := cmtjson.Marshal(v)
	if err != nil {
		panic(err)
	}
	return `"result":` + string(encoded)
}

func (f *fake) answer(method string, height, last int64) string {
	head := int64(len(f.blocks))
	switch {
	case method == "status":
		var status coretypes.ResultStatus
		status.NodeInfo.Network, status.NodeInfo.Version = "fake-1", f.version
		if head > 0 {
			status.SyncInfo = coretypes.SyncInfo{
				LatestBlockHeight: head, LatestBlockHash: f.blocks[head-1].Hash(),
				EarliestBlockHeight: f.lowest, EarliestBlockHash: f.blocks[f.lowest-1].Hash(),
			}
		}
		return result(status)
	case method == "abci_info":
		return fmt.Sprintf(`"result":{"response":{"last_block_height":"%d"}}`, head)
	case method == "abci_query":
		return fmt.Sprintf(`"result":{"response":{"code":0,"value":"b2s=","height":"%d"}}`, height)
	case method == "blockchain":
		height, last = max(height, f.lowest), min(last, head)
		if height > last {
			return failure("min height %d can't be greater than max height %d", height, last)
		}
		var info coretypes.ResultBlockchainInfo
		for _, block := range slices.Backward(f.blocks[max(height-1, last-20):last]) {
			info.BlockMetas = append(info.BlockMetas, &types.BlockMeta{BlockID: blockID(block.Hash()), Header: block.Header})
		}
		return result(info)
	case height > head:
		return failure("height %d must be less than or equal to the current blockchain height %d", height, head)
	case height < f.lowest:
		return failure("height %d is not available, lowest height is %d", height, f.lowest)
	case method == "block":
		return result(coretypes.ResultBlock{BlockID: blockID(f.blocks[height-1].Hash()), Block: f.blocks[height-1]})
	}
	// Each result's data is its transaction, which shows whose result it is.
	var results []map[string]any
	for _, tx := range f.blocks[height-1].Txs {
		results = append(results, map[string]any{"code": 0, "data": []byte(tx), "gas_used": "7"})
	}
	encoded, _ := json.Marshal(results)
	return fmt.Sprintf(`"result":{"height":"%d","txs_results":%s,"finalize_block_events":null}`, height, encoded)
}

// replace makes the fake change its answers to one method.
func (f *fake) replace(method string, change func(member string) string) {
	f.tamper = func(m string, _ int64, member string) string {
		if m == method {
			return change(member)
		}
		return member
	}
}

func with(member string) func(string) string { return func(string) string { return member } }

func swap(old, replacement string) func(string) string {
	return func(member string) string { return strings.Replace(member, old, replacement, 1) }
}
