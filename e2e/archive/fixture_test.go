package archive

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/cli"
	"github.com/chainfollow/chainfollow/e2e/internal/gethnode"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/pebble"
)

const window = 10

// A spec is one version of an indexer, which stores all that its source delivers.
type spec struct {
	Version                  int
	Filter                   evm.Filter
	Dense, Calls             bool
	Senders, Bodies, Receipt bool
}

var rows = backend.NewTable("rows", backend.Uint64, backend.String)

func (s spec) program() cli.Program {
	schema := backend.Schema{Name: "all", Version: s.Version, Settings: fmt.Sprint(s.Dense, s.Calls), Tables: backend.Tables(rows), Sparse: !s.Dense}
	return programOf(cli.Index[string]{
		Backend: backend.New(schema, func(tx *backend.Tx, b chain.Block[string]) error {
			if b.Body != "" {
				rows.Put(tx, b.Slot, b.Body)
			}
			return nil
		}),
		Source: func(setup cli.Setup) (chain.Source[string], error) {
			blocks, err := evm.New(evm.Config{
				RPC: setup.RPC, Start: setup.From, Filter: s.Filter, LogTransactions: s.Senders, Transactions: s.Bodies, Receipts: s.Receipt,
			})
			return chain.Map(blocks, s.describe), err
		},
	})
}

func programOf(index cli.Indexer) cli.Program {
	return cli.Program{Name: "indexer", Engines: []store.Engine{pebble.Engine()}, Indexers: []cli.Indexer{index}}
}

func (s spec) describe(ctx context.Context, b chain.Block[evm.Block]) (_ string, err error) {
	if len(b.Body.Logs) == 0 && !s.Dense {
		return "", nil
	}
	var results []evm.Result
	if s.Calls && len(b.Body.Logs) > 0 {
		to := b.Body.Logs[0].Address
		if results, err = evm.CallMany(ctx, b.Point(), []evm.Request{{To: to}, {To: to, Input: evm.Data{7}}}); err != nil {
			return "", err
		}
	}
	text, err := json.Marshal([]any{b.Body, results})
	return string(text), err
}

// TestMain makes the test binary an indexer, if it is given a spec.
func TestMain(m *testing.M) {
	var s spec
	if json.Unmarshal([]byte(os.Getenv("SPEC")), &s) == nil {
		cli.Main(s.program())
	}
	m.Run()
}

// command returns a process that follows.
func (s spec) command(ctx context.Context, args ...string) *exec.Cmd {
	text, _ := json.Marshal(s)
	cmd := exec.CommandContext(ctx, os.Args[0], append([]string{"follow", "--window", strconv.Itoa(window)}, args...)...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "SPEC="+string(text)), new(strings.Builder)
	return cmd
}

func run(t require.TestingT, p cli.Program, args ...string) string {
	var out, log strings.Builder
	require.Zero(t, p.Run(context.Background(), args, &out, &log), "%v\n%s", args, &log)
	return out.String()
}

// follow syncs to the head, and returns the digest.
func follow(t require.TestingT, p cli.Program, url, db string, more ...string) string {
	run(t, p, append([]string{"follow", "--rpc", url, "--db", db, "--until", "head", "--window", strconv.Itoa(window)}, more...)...)
	return run(t, p, "digest", "--db", db)
}

var topics = []evm.Word{evm.Topic("A()"), evm.Topic("B()"), evm.Topic("C()")}

// someBlocks has logs of any contract and topic in about one block of two.
func someBlocks(seed uint64, n int) [][]gethnode.Tx {
	r, blocks := rand.New(rand.NewPCG(seed, 0)), make([][]gethnode.Tx, n)
	for i := range blocks {
		for range r.IntN(2) * (1 + r.IntN(3)) {
			logs := make([]gethnode.Log, r.IntN(3))
			for j := range logs {
				logs[j] = gethnode.Log{Topics: []evm.Word{topics[r.IntN(3)], topics[r.IntN(3)]}[:r.IntN(3)], Data: make([]byte, 16*r.IntN(3))}
			}
			blocks[i] = append(blocks[i], gethnode.Emit(gethnode.Contract(r.IntN(3)), logs...))
		}
	}
	return blocks
}

func startGeth(t *testing.T, further ...evm.Address) *gethnode.Node {
	node, err := gethnode.Start(further...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = node.Close() })
	return node
}

type call struct {
	Method string
	Params []json.RawMessage
}

// A spy stands before a node, and records the calls.
type spy struct {
	*httptest.Server
	mu    sync.Mutex
	calls []call
}

// spyOn calls before, if it is set, ahead of each request.
func spyOn(node string, before func()) *spy {
	s := new(spy)
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		calls := make([]call, 1)
		if json.Unmarshal(body, &calls[0]) != nil && json.Unmarshal(body, &calls) != nil {
			http.NotFound(w, r) // the websocket
			return
		}
		s.mu.Lock()
		s.calls = append(s.calls, calls...)
		if before != nil {
			before()
		}
		s.mu.Unlock()
		reply, err := http.Post(node, "application/json", bytes.NewReader(body))
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		defer reply.Body.Close()
		_, _ = io.Copy(w, reply.Body)
	}))
	return s
}

// A subject is what a call's parameters say that it is about.
type subject struct {
	BlockHash string
	FromBlock string
	Address   []evm.Address
}

// about takes the calls so far, and returns those about blocks from one number to another, by method.
func (s *spy) about(node *gethnode.Node, from, to uint64) map[string][]subject {
	numbers := map[string]string{}
	for n := from; n <= to; n++ {
		b, _ := node.Block(n)
		numbers[b.Hash().Hex()] = fmt.Sprint(n)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	found := map[string][]subject{}
	for _, c := range s.calls {
		var on subject
		for _, param := range c.Params { // each is an object, a number, a hash or a flag
			_, _ = json.Unmarshal(param, &on), json.Unmarshal(param, &on.FromBlock)
		}
		block := cmp.Or(on.BlockHash, on.FromBlock)
		if n, err := strconv.ParseUint(cmp.Or(numbers[block], block), 0, 64); err == nil && from <= n && n <= to {
			found[c.Method] = append(found[c.Method], on)
		}
	}
	s.calls = nil
	return found
}

func refusal(t *testing.T, p cli.Program, args ...string) string {
	var log strings.Builder
	require.Equal(t, 1, p.Run(t.Context(), args, io.Discard, &log))
	return log.String()
}
