package contract_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend/contract"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/solidity"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/internal/project/rpctest"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
)

type (
	object   = map[string]any
	question = rpctest.Call
)

type refusal struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (r refusal) Error() string { return r.Message }

type logQuery struct {
	BlockHash          *evm.Hash
	FromBlock, ToBlock string
	Address            []evm.Address
	Topics             [][]evm.Word
}

func param[T any](q question, i int) T {
	v, _ := rpctest.Param[T](q, i)
	return v
}

func hex(n uint64) string { return fmt.Sprintf("%#x", n) }

func number(text string) uint64 {
	n, _ := strconv.ParseUint(text, 0, 64)
	return n
}

// A world is a chain, and the nodes that serve it. Hooks run under its lock. The test holds
// that except within [world.serving], as a request may outlive its follower.
type world struct {
	t *testing.T

	mu      sync.Mutex
	blocks  []contract.Block
	made    int
	asked   map[string]int // calls by method
	named   int            // addresses in queries for logs
	sent    int            // logs in answers to them
	batches []int          // how many eth_calls each request had, if any
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, asked: map[string]int{}}
	w.mu.Lock()
	w.grow()
	return w
}

// grow adds a block with the logs, each from a sender of its own.
func (w *world) grow(logs ...evm.Log) {
	var b contract.Block
	w.made++
	b.Number, b.Time, b.Hash = uint64(len(w.blocks)), uint64(w.made), solidity.Keccak(fmt.Append(nil, w.made))
	if b.Number > 0 {
		b.Parent = w.blocks[b.Number-1].Hash
	}
	for i, log := range logs {
		b.AddLog(evm.Address{byte(w.made), byte(i)}, log)
	}
	w.blocks = append(w.blocks, b)
}

func (w *world) skip(n int) {
	for range n {
		w.grow()
	}
}

func (w *world) find(hash evm.Hash) (b contract.Block, ok bool) {
	i := slices.IndexFunc(w.blocks, func(b contract.Block) bool { return b.Hash == hash })
	if i < 0 {
		return b, false
	}
	return w.blocks[i], true
}

func logJSON(b *contract.Block, l evm.Log) object {
	return object{
		"address": l.Address, "topics": l.Topics, "data": l.Data, "logIndex": hex(l.Index), "transactionHash": l.TxHash,
		"transactionIndex": hex(l.TxIndex), "blockNumber": hex(b.Number), "blockHash": b.Hash,
	}
}

var errUnknownBlock = refusal{Code: -32000, Message: "unknown block"}

func (w *world) logs(q logQuery) any {
	end := uint64(len(w.blocks))
	blocks := w.blocks[min(number(q.FromBlock), end):min(number(q.ToBlock)+1, end)]
	if q.BlockHash != nil {
		b, ok := w.find(*q.BlockHash)
		if !ok {
			return errUnknownBlock
		}
		blocks = []contract.Block{b}
	}
	if len(q.Address) > 1000 {
		return refusal{Code: -32602, Message: "exceed max addresses"}
	}
	listed, logs := map[evm.Address]bool{}, []object{}
	for _, a := range q.Address {
		listed[a] = true
	}
	for i := range blocks {
		for _, l := range blocks[i].Logs {
			if (len(q.Topics) == 0 || slices.Contains(q.Topics[0], l.Topics[0])) && (len(listed) == 0 || listed[l.Address]) {
				logs = append(logs, logJSON(&blocks[i], l))
			}
		}
	}
	w.named, w.sent = w.named+len(q.Address), w.sent+len(logs)
	return logs
}

func (w *world) header(q question) any {
	n := number(param[string](q, 0))
	if param[string](q, 0) == "latest" {
		n = uint64(len(w.blocks) - 1)
	}
	if n >= uint64(len(w.blocks)) {
		return nil
	}
	b, txs := w.blocks[n], []any{}
	for _, tx := range b.Transactions {
		if txs = append(txs, tx.Hash); param[bool](q, 1) {
			txs[len(txs)-1] = object{"hash": tx.Hash, "from": tx.From}
		}
	}
	return object{"number": hex(n), "hash": b.Hash, "parentHash": b.Parent, "timestamp": hex(b.Time), "transactions": txs}
}

// answerAt is what any contract returns at a block, whatever the input.
func answerAt(b *contract.Block) evm.Data { return b.Hash[:] }

func (w *world) answer(q question) any {
	switch q.Method {
	case "eth_chainId":
		return "0x1"
	case "eth_getBlockByNumber":
		return w.header(q)
	case "eth_getLogs":
		return w.logs(param[logQuery](q, 0))
	case "eth_getBlockReceipts":
		b, ok := w.find(param[evm.Hash](q, 0))
		if !ok {
			return nil
		}
		receipts := []object{}
		for _, l := range b.Logs {
			receipts = append(receipts, object{"blockHash": b.Hash, "transactionHash": l.TxHash, "logs": []object{logJSON(&b, l)}})
		}
		return receipts
	case "eth_call":
		if b, ok := w.find(*param[logQuery](q, 1).BlockHash); ok {
			return answerAt(&b)
		}
		return errUnknownBlock
	}
	return refusal{Code: -32601, Message: "method not found"}
}

// A hook may answer in a node's place, with anything but nil.
type hook func(question) any

// serve starts a node, and returns its URL.
func (w *world) serve(hooks ...hook) string {
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if request, ok := rpctest.Read(out, r); ok {
			_, _ = out.Write(w.reply(request, hooks))
		}
	}))
	w.t.Cleanup(func() {
		defer w.serving()()
		server.Close()
	})
	return server.URL
}

func (w *world) reply(request rpctest.Request, hooks []hook) []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	if request.Calls[0].Method == "eth_call" {
		w.batches = append(w.batches, len(request.Calls))
	}
	return request.Reply(func(q question) any {
		w.asked[q.Method]++
		for _, hook := range hooks {
			if answer := hook(q); answer != nil {
				return answer
			}
		}
		return w.answer(q)
	})
}

func needsAnAddress(q question) any {
	if q.Method == "eth_getLogs" && len(param[logQuery](q, 0).Address) == 0 {
		return refusal{Code: -32701, Message: "please specify an address"}
	}
	return nil
}

// serving lets the nodes answer until its result is called.
func (w *world) serving() (stop func()) {
	w.mu.Unlock()
	return w.mu.Lock
}

func (w *world) source(x *contract.Backend, urls ...string) chain.Source[contract.Block] {
	source, err := x.Source(evm.Config{RPC: chain.RPC{URLs: urls}, Poll: chain.PollOptions{Interval: 5 * time.Millisecond}})
	require.NoError(w.t, err)
	return source
}

// follow syncs db to the head, with a small window.
func (w *world) follow(db store.Store, x *contract.Backend, urls ...string) error {
	return w.followWith(db, x, w.source(x, urls...), nil)
}

func (w *world) followWith(db store.Store, x *contract.Backend, source chain.Source[contract.Block], onHealth func(chain.Health)) error {
	defer w.serving()()
	return follower.Follow(w.t.Context(), db, x, source, follower.Options{Window: 20, Until: chain.UntilHead(), OnHealth: onHealth})
}

// requireCanonical compares db with a database that is given every log of the chain.
func (w *world) requireCanonical(db store.Store, x *contract.Backend) {
	w.t.Helper()
	clean := memory.New()
	runner, err := follower.Open(w.t.Context(), clean, x, follower.Config{Window: 1})
	require.NoError(w.t, err)
	for _, b := range w.blocks {
		input, _ := stamp.Input()
		for _, log := range b.Logs {
			b.Answers = append(b.Answers, contract.Answer{Request: evm.Request{To: log.Address, Input: input}, Result: evm.Result{Data: answerAt(&b)}})
		}
		block := chain.Block[contract.Block]{Slot: b.Number, Hash: chain.Hash(b.Hash[:]), Body: b}
		require.NoError(w.t, runner.Stage(chain.Forward(block, runner.Tip().Hash, 1)))
	}
	require.NoError(w.t, runner.Commit())
	want, _, err := follower.Digest(w.t.Context(), clean)
	require.NoError(w.t, err)
	got, _, err := follower.Digest(w.t.Context(), db)
	require.NoError(w.t, err)
	require.Equal(w.t, want, got)
}
