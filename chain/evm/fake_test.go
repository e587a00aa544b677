package evm

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/project/rpctest"
)

var (
	token = Address{0xaa}
	ping  = Topic("Ping(uint256)")
)

// A branch is a chain from block 0.
type branch []Block

// grow returns b with n more blocks, of which those at multiples of every have
// two logs. Salt tells branches apart.
func (b branch) grow(n int, salt string, every uint64) branch {
	b = slices.Clone(b)
	for range n {
		h := Header{Number: uint64(len(b)), Time: 12 * uint64(len(b))}
		if h.Number > 0 {
			h.Parent = b[len(b)-1].Hash
		}
		h.Hash = keccak(fmt.Append(h.Parent[:], salt))
		block := Block{Header: h}
		for i := uint64(0); i < 2 && h.Number%every == 0; i++ {
			block.Logs = append(block.Logs, Log{Address: token, Topics: []Word{ping}, Data: h.Hash[:], TxHash: keccak(h.Hash[:]), Index: i})
		}
		b = append(b, block)
	}
	return b
}

func newBranch(head int, every uint64) branch { return branch{}.grow(head+1, "", every) }

type (
	object   = map[string]any
	question rpctest.Call
)

// A refusal is a JSON-RPC error.
type refusal struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    string `json:"data,omitempty"`
}

func (r refusal) Error() string { return r.Message }

// param returns the first parameter if it is a T.
func param[T any](q question) (T, bool) { return rpctest.Param[T](rpctest.Call(q), 0) }

type logParams struct {
	BlockHash          *Hash
	FromBlock, ToBlock quantity
}

// span returns the range of a query for logs by range.
func (q question) span() (from, to uint64, ok bool) {
	p, _ := param[logParams](q)
	return uint64(p.FromBlock), uint64(p.ToBlock), q.Method == "eth_getLogs" && p.BlockHash == nil
}

// number returns the number of the block whose header is asked for.
func (q question) number() (uint64, bool) {
	var n quantity
	ok := q.Method == "eth_getBlockByNumber" && json.Unmarshal(q.Params[0], &n) == nil
	return uint64(n), ok
}

// answer is the worst that an honest node does: it ignores filters, leaves its
// blooms at zero, and answers for as much of a range as it has.
func (b branch) answer(q question) any {
	if from, to, ok := q.span(); ok {
		return logsJSON(b[min(from, uint64(len(b))):min(to+1, uint64(len(b)))]...)
	}
	switch q.Method {
	case "eth_chainId":
		return "0x539"
	case "eth_getBlockByNumber":
		n, ok := q.number()
		if tag, _ := param[string](q); tag == "finalized" {
			return refusal{Code: -32602, Message: "invalid block number"}
		} else if !ok {
			n = uint64(len(b) - 1)
		}
		if n >= uint64(len(b)) {
			return nil
		}
		return headerJSON(b[n].Header)
	case "eth_getLogs":
		p, _ := param[logParams](q)
		if block, ok := b.find(*p.BlockHash); ok {
			return logsJSON(block)
		}
		return refusal{Code: -32000, Message: "unknown block"}
	}
	return refusal{Code: -32601, Message: "the method does not exist"}
}

func (b branch) find(hash Hash) (Block, bool) {
	for i := len(b) - 1; i >= 0; i-- {
		if b[i].Hash == hash {
			return b[i], true
		}
	}
	return Block{}, false
}

func headerJSON(h Header) object {
	return object{
		"number": quantity(h.Number), "hash": h.Hash, "parentHash": h.Parent, "timestamp": quantity(h.Time),
		"logsBloom": make(Data, 256), "l1BlockNumber": "0x1",
	}
}

func logsJSON(blocks ...Block) []object {
	logs := []object{}
	for _, b := range blocks {
		for _, l := range b.Logs {
			logs = append(logs, object{
				"address": l.Address, "topics": l.Topics, "data": l.Data, "logIndex": quantity(l.Index),
				"transactionHash": l.TxHash, "transactionIndex": quantity(l.TxIndex),
				"blockNumber": quantity(b.Number), "blockHash": b.Hash, "removed": false,
			})
		}
	}
	return logs
}

// A fake is an endpoint. Its hooks run one at a time.
type fake struct {
	*httptest.Server
	mu     sync.Mutex
	answer func(question) any
	// send, if set, sends the reply to a request, or something else.
	send func(w http.ResponseWriter, asked []question, reply []byte)
}

func serve(t *testing.T, answer func(question) any) *fake {
	f := &fake{answer: answer}
	f.Server = httptest.NewServer(f)
	t.Cleanup(f.Close)
	return f
}

// locked runs fn while no hook does.
func (f *fake) locked(fn func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	fn()
}

func (f *fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request, ok := rpctest.Read(w, r)
	if !ok {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	var asked []question
	reply := request.Reply(func(c rpctest.Call) any {
		asked = append(asked, question(c))
		return f.answer(question(c))
	})
	if f.send != nil {
		f.send(w, asked, reply)
		return
	}
	_, _ = w.Write(reply)
}

func (f *fake) config() Config {
	return Config{RPC: chain.RPC{URLs: []string{f.URL}}, Poll: chain.PollOptions{Interval: 5 * time.Millisecond}}
}

func newNode(t *testing.T, cfg Config) *node {
	nodes, err := Nodes(cfg)
	require.NoError(t, err)
	n := nodes[0].(*node)
	_, err = n.Status(t.Context())
	require.NoError(t, err)
	return n
}

// stream returns the chain to which the events of src resolve.
func stream[B any](t *testing.T, src chain.Source[B], req chain.Request) (blocks []B, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if req.Chain, err = src.Identity(ctx); err != nil {
		return nil, err
	}
	if req.Points == nil {
		req.Points = []chain.Point{{}}
	}
	if req.Until == (chain.Until{}) {
		req.Until = chain.UntilHead()
	}
	points := req.Points[:1:1]
	err = src.Stream(ctx, req, func(events ...chain.Event[B]) error {
		for _, e := range events {
			if e.IsRollBack {
				i := slices.Index(points, e.Point())
				points, blocks = points[:i+1], blocks[:i]
				continue
			}
			assert.Equal(t, points[len(points)-1].Hash, e.Parent)
			points, blocks = append(points, e.Point()), append(blocks, e.Body)
		}
		return nil
	})
	return blocks, err
}

func source(t *testing.T, cfg Config) chain.Source[Block] {
	src, err := New(cfg)
	require.NoError(t, err)
	return src
}

// requireSync syncs from cfg to the end of want, and checks that each block
// delivered is that of want, and that only empty ones are left out, if sparse.
func requireSync(t *testing.T, cfg Config, want branch, window int, sparse bool) {
	t.Helper()
	got, err := stream(t, source(t, cfg), chain.Request{Window: window, Sparse: sparse, Until: chain.UntilSlot(uint64(len(want) - 1))})
	require.NoError(t, err)
	for _, b := range want[cfg.Start:] {
		if sparse && len(b.Logs) == 0 && len(got) > 0 && got[0].Number > b.Number {
			continue
		}
		require.NotEmpty(t, got, "block %d is missing", b.Number)
		require.Equal(t, b, got[0])
		got = got[1:]
	}
	require.Empty(t, got)
}

// inEachMode runs test for each way in which logs are fetched.
func inEachMode(t *testing.T, test func(t *testing.T, window int, sparse bool)) {
	t.Run("in the window", func(t *testing.T) { t.Parallel(); test(t, 10_000, false) })
	t.Run("by range", func(t *testing.T) { t.Parallel(); test(t, 4, false) })
	t.Run("sparse", func(t *testing.T) { t.Parallel(); test(t, 4, true) })
}
