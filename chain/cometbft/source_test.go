package cometbft

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cometbft/cometbft/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/laws/sourcetest"
)

// follow streams from a point up to the head, and returns the events.
func follow(t *testing.T, cfg Config, from chain.Point) (events []chain.Event[Block], _ error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	source, err := New(cfg)
	require.NoError(t, err)
	id, err := source.Identity(ctx)
	require.NoError(t, err)
	req := chain.Request{Chain: id, Points: []chain.Point{from}, Window: 5, Until: chain.UntilHead()}
	err = source.Stream(ctx, req, func(more ...chain.Event[Block]) error {
		events = append(events, more...)
		return nil
	})
	return events, err
}

func at(urls ...string) Config { return Config{RPC: chain.RPC{URLs: urls}} }

// requireChain checks that the events are the fake's blocks from a height on,
// once each and with their own results.
func requireChain(t *testing.T, f *fake, from uint64, events []chain.Event[Block]) {
	t.Helper()
	require.Len(t, events, len(f.blocks)-int(from)+1)
	for i, event := range events {
		require.Equal(t, f.point(from+uint64(i)), event.Point())
		tx := event.Body.Txs[0]
		require.Equal(t, tx.Bytes, tx.Result.Data)
	}
}

func TestStartBlock(t *testing.T) {
	f := newFake(t, 40)
	cfg := at(strings.Replace(f.URL, "http", "tcp", 1))
	cfg.Start = 17
	events, err := follow(t, cfg, chain.Point{})
	require.NoError(t, err)
	requireChain(t, f, 17, events)
}

func TestResultsOfAnotherBranchAreDiscarded(t *testing.T) {
	f := newFake(t, 10)
	orphan := f.point(10)
	f.tamper = func(method string, height int64, member string) string {
		if method == "block" && height == 10 && f.point(10) == orphan {
			f.fork(10, "b") // between the block and its results
		}
		return member
	}
	events, err := follow(t, at(f.URL), f.point(9))
	require.NoError(t, err)
	assert.NotEqual(t, orphan, f.point(10))
	requireChain(t, f, 10, events)
}

func TestResultsThatAreNotReadyAreRetried(t *testing.T) {
	f := newFake(t, 10)
	refusals := 5
	f.tamper = func(method string, height int64, member string) string {
		if method == "block_results" && height == 10 && refusals > 0 {
			refusals--
			return failure("could not find results for height #10")
		}
		return member
	}
	events, err := follow(t, at(f.URL), chain.Point{})
	require.NoError(t, err)
	assert.Zero(t, refusals)
	requireChain(t, f, 1, events)
}

func TestGatewayThatForbidsABCIInfo(t *testing.T) {
	f := newFake(t, 10)
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if bytes.Contains(body, []byte("abci_info")) {
			http.Error(w, "method not allowed", http.StatusForbidden)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		f.ServeHTTP(w, r)
	}))
	defer gateway.Close()
	events, err := follow(t, at(gateway.URL), chain.Point{})
	require.NoError(t, err)
	requireChain(t, f, 1, events)
}

func TestCursorBelowTheEarliestBlock(t *testing.T) {
	pruned, archive := newFake(t, 60), newFake(t, 60)
	pruned.lowest = 50
	events, err := follow(t, at(pruned.URL), archive.point(10))
	require.ErrorAs(t, err, new(*chain.PrunedError))
	assert.Regexp(t, `\b1[01]\b.*\b50\b`, err.Error())
	assert.Empty(t, events)

	events, err = follow(t, at(pruned.URL, archive.URL), archive.point(10))
	require.NoError(t, err)
	requireChain(t, archive, 11, events)
}

func TestHugeSlowReplyThatIsCutShortOnce(t *testing.T) {
	const huge, pieces = 4 << 20, 16
	f := newFake(t, 2)
	f.add(types.Tx(strings.Repeat("x", huge)))
	f.grow(2, "a")
	var attempts atomic.Int32
	slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		whole := httptest.NewRecorder()
		f.ServeHTTP(whole, r)
		if size := whole.Body.Len(); size > huge {
			cut := attempts.Add(1) == 1
			for i := range pieces {
				if cut && i == pieces/2 {
					panic(http.ErrAbortHandler)
				}
				time.Sleep(10 * time.Millisecond)
				_, _ = w.Write(whole.Body.Next(size / pieces))
			}
		}
		_, _ = whole.Body.WriteTo(w)
	}))
	defer slow.Close()
	events, err := follow(t, at(slow.URL), chain.Point{})
	require.NoError(t, err)
	assert.GreaterOrEqual(t, int(attempts.Load()), 2)
	requireChain(t, f, 1, events)

	cfg := at(f.URL)
	cfg.RPC.MaxReply = huge
	_, err = follow(t, cfg, chain.Point{})
	require.ErrorContains(t, err, "over the size limit")
}

func TestDrippingEndpointIsLeftForASpare(t *testing.T) {
	f := newFake(t, 10)
	dripping := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		whole := httptest.NewRecorder()
		f.ServeHTTP(whole, r)
		for strings.Contains(whole.Body.String(), "txs_results") && r.Context().Err() == nil {
			_, _ = io.WriteString(w, " ")
			w.(http.Flusher).Flush()
			time.Sleep(20 * time.Millisecond)
		}
		_, _ = whole.Body.WriteTo(w)
	}))
	defer dripping.Close()
	cfg := at(dripping.URL, f.URL)
	cfg.RPC.Timeout = time.Second
	events, err := follow(t, cfg, chain.Point{})
	require.NoError(t, err)
	requireChain(t, f, 1, events)
}

func TestConformance(t *testing.T) {
	var made sync.Map // hash to *types.Block
	hash := func(b sourcetest.Block) chain.Hash {
		var txs []types.Tx
		if b.Data != "" {
			txs = append(txs, types.Tx(b.Data))
		}
		block := makeBlock(chain.Point{Slot: b.Slot - 1, Hash: b.Parent}, b.Nonce, txs...)
		made.Store(chain.Hash(block.Hash()), block)
		return chain.Hash(block.Hash())
	}
	require.NoError(t, sourcetest.Check(t.Context(), sourcetest.Subject[Block]{
		Shape:  sourcetest.Shape{First: 1, Hash: hash},
		Prunes: true,
		Open: func(_ context.Context, model *sourcetest.Node) (chain.Source[Block], error) {
			f := newFake(t, 0)
			f.before = func() error {
				now, err := model.Answer()
				f.blocks, f.lowest = f.blocks[:0], int64(now.Earliest())
				for height := range uint64(now.Len()) {
					b, _ := now.At(height + 1)
					block, _ := made.Load(b.Hash)
					f.blocks = append(f.blocks, block.(*types.Block))
				}
				return err
			}
			cfg := at(f.URL)
			cfg.Poll.Interval = 10 * time.Millisecond
			return New(cfg)
		},
		// The result's copy of the transaction shows that the two belong together.
		Data: func(b Block) string {
			if len(b.Txs) == 0 {
				return ""
			}
			return string(b.Txs[0].Result.Data)
		},
	}))
}
