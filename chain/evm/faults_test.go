package evm

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
)

func asksLogs(q question) bool { return q.Method == "eth_getLogs" }

func TestUntidyLogsArePutRight(t *testing.T) {
	want := newBranch(150, 3)
	inEachMode(t, func(t *testing.T, window int, sparse bool) {
		f := serve(t, func(q question) any {
			logs, ok := want.answer(q).([]object)
			if !ok {
				return want.answer(q)
			}
			for field, other := range map[string]any{"address": Address{0xbb}, "topics": []Word{}} {
				for _, stray := range want.answer(q).([]object) {
					stray[field] = other
					logs = append(logs, stray)
				}
			}
			logs = append(logs, want.answer(q).([]object)...)
			slices.Reverse(logs)
			return logs
		})
		cfg := f.config()
		cfg.Filter = Filter{Addresses: []Address{token}, Topics: [][]Word{{ping}}}
		requireSync(t, cfg, want, window, sparse)
	})
}

func TestDamagedLogsAreFetchedAgain(t *testing.T) {
	want := newBranch(100, 3)
	for name, damage := range map[string]func(log object){
		"removed":       func(l object) { l["removed"], l["data"] = true, "0x" },
		"no data":       func(l object) { delete(l, "data") },
		"null topics":   func(l object) { l["topics"] = nil },
		"null topic":    func(l object) { l["topics"] = []any{nil} },
		"short address": func(l object) { l["address"] = "0xaa" },
		"pending":       func(l object) { l["blockHash"] = nil },
		"other number":  func(l object) { l["blockNumber"] = quantity(99_999) },
	} {
		t.Run(name, func(t *testing.T) {
			inEachMode(t, func(t *testing.T, window int, sparse bool) {
				damaged := 0
				f := serve(t, func(q question) any {
					answer := want.answer(q)
					logs, _ := answer.([]object)
					if i := slices.IndexFunc(logs, func(l object) bool { return l["blockNumber"] == quantity(30) }); i >= 0 && damaged < 2 {
						damaged++
						damage(logs[i])
					}
					return answer
				})
				requireSync(t, f.config(), want, window, sparse)
				f.locked(func() { assert.Equal(t, 2, damaged) })
			})
		})
	}
}

func TestBrokenRepliesAreRetried(t *testing.T) {
	want := newBranch(150, 3)
	for name, send := range map[string]func(w http.ResponseWriter, reply []byte){
		"truncated JSON": func(w http.ResponseWriter, reply []byte) { _, _ = w.Write(reply[:len(reply)*2/3]) },
		"dropped connection": func(w http.ResponseWriter, reply []byte) {
			w.Header().Set("Content-Length", "99999999")
			_, _ = w.Write(reply[:len(reply)*2/3])
		},
		"web page": func(w http.ResponseWriter, _ []byte) { _, _ = io.WriteString(w, "<html>Checking your browser") },
		"nothing":  func(http.ResponseWriter, []byte) {},
		"HTTP 502": func(w http.ResponseWriter, _ []byte) { w.WriteHeader(http.StatusBadGateway) },
		"HTTP 429": func(w http.ResponseWriter, _ []byte) { w.WriteHeader(http.StatusTooManyRequests) },
		"null results": func(w http.ResponseWriter, reply []byte) {
			_, _ = w.Write(bytes.ReplaceAll(reply, []byte(`"result":`), []byte(`"result":null,"was":`)))
		},
		"results of the wrong type": func(w http.ResponseWriter, reply []byte) {
			_, _ = w.Write(bytes.ReplaceAll(reply, []byte(`"result":`), []byte(`"result":{},"was":`)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inEachMode(t, func(t *testing.T, window int, sparse bool) {
				f, seen := serve(t, want.answer), 0
				f.send = func(w http.ResponseWriter, asked []question, reply []byte) {
					if slices.ContainsFunc(asked, asksLogs) {
						if seen++; seen == 1 || seen == 3 || seen == 4 {
							send(w, reply)
							return
						}
					}
					_, _ = w.Write(reply)
				}
				requireSync(t, f.config(), want, window, sparse)
			})
		})
	}
}

func TestWorksWithoutBatches(t *testing.T) {
	want := newBranch(150, 3)
	inEachMode(t, func(t *testing.T, window int, sparse bool) {
		f := serve(t, want.answer)
		f.send = func(w http.ResponseWriter, asked []question, reply []byte) {
			if len(asked) > 1 {
				reply = []byte(`{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"batches are not supported"}}`)
			}
			_, _ = w.Write(reply)
		}
		requireSync(t, f.config(), want, window, sparse)
	})
}

func TestAFetchKeepsItsProgressUnderARateLimitOnCalls(t *testing.T) {
	want, allowance := newBranch(1000, 3), 5
	f := serve(t, func(q question) any {
		if allowance--; allowance < 0 {
			return refusal{Code: -32005, Message: "project ID request rate exceeded"}
		}
		return want.answer(q)
	})
	f.send = func(w http.ResponseWriter, _ []question, reply []byte) {
		allowance = 5
		_, _ = w.Write(reply)
	}
	span := chain.Span{From: 1, To: 20, Deep: true, Sparse: true}
	run, err := newNode(t, f.config()).Fetch(t.Context(), span)
	require.NoError(t, err)
	requireTrue(t, want, span, run)
	assert.Equal(t, span.To, run.Blocks[len(run.Blocks)-1].Slot)
}

func TestRetryAfterIsKeptWhenAFetchReturnsSomeBlocks(t *testing.T) {
	want, requests := newBranch(100, 1), 0
	f := serve(t, func(q question) any {
		if p, _ := param[logParams](q); p.BlockHash != nil && *p.BlockHash == want[5].Hash {
			return refusal{Code: 429, Message: "slow down"}
		}
		return want.answer(q)
	})
	f.send = func(w http.ResponseWriter, _ []question, reply []byte) {
		requests++
		w.Header().Set("Retry-After", "120")
		_, _ = w.Write(reply)
	}
	cfg := f.config()
	cfg.LogsByHash = true
	n := newNode(t, cfg)
	run, err := n.Fetch(t.Context(), chain.Span{From: 1, To: 9})
	require.NoError(t, err)
	require.Len(t, run.Blocks, 4)

	f.locked(func() { requests = 0 })
	_, err = n.Fetch(t.Context(), chain.Span{From: 5, To: 9})
	var retry *chain.RetryError
	require.ErrorAs(t, err, &retry)
	assert.Greater(t, retry.After, time.Minute)
	f.locked(func() { assert.Zero(t, requests) })
}

func TestAnotherEndpointTakesOverFromOneThatDies(t *testing.T) {
	want := newBranch(600, 3)
	inEachMode(t, func(t *testing.T, window int, sparse bool) {
		first, second, served := serve(t, want.answer), serve(t, want.answer), 0
		first.send = func(w http.ResponseWriter, asked []question, reply []byte) {
			if served >= 2 {
				_ = first.Listener.Close()
				panic(http.ErrAbortHandler)
			}
			if slices.ContainsFunc(asked, asksLogs) {
				served++
			}
			_, _ = w.Write(reply)
		}
		cfg := first.config()
		cfg.RPC.URLs = append(cfg.RPC.URLs, second.URL)
		requireSync(t, cfg, want, window, sparse)
		first.locked(func() { assert.Equal(t, 2, served) })
	})
}

func TestASilentConnectionIsUnhealthyUntilItIsReplaced(t *testing.T) {
	want := newBranch(20, 3)
	f := serve(t, want[:11].answer)
	var silent atomic.Bool
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if silent.Load() {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
			return
		}
		f.ServeHTTP(w, r)
	}))
	defer front.Close()
	cfg := f.config()
	cfg.RPC.URLs, cfg.RPC.Timeout = []string{front.URL}, 500*time.Millisecond
	src := source(t, cfg)

	var (
		tip     atomic.Uint64
		healthy atomic.Bool
	)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	defer func() { cancel(); assert.ErrorIs(t, <-done, context.Canceled) }()
	go func() {
		req := chain.Request{
			Chain: chain.Identity{Kind: Kind, ID: "1337"}, Points: []chain.Point{{}}, Window: 100,
			Report: func(h chain.Health) { healthy.Store(h.Err == nil) },
		}
		done <- src.Stream(ctx, req, func(events ...chain.Event[Block]) error {
			tip.Store(events[len(events)-1].Slot)
			return nil
		})
	}()
	await := func(wantTip uint64, wantHealthy bool) {
		t.Helper()
		require.Eventually(t, func() bool { return tip.Load() == wantTip && healthy.Load() == wantHealthy }, time.Minute, time.Millisecond)
	}
	await(10, true)
	silent.Store(true)
	await(10, false)
	f.locked(func() { f.answer = want.answer })
	silent.Store(false)
	await(20, true)
}

// prune returns the answers of a node that has dropped blocks 1 to 49.
func prune(b branch, header, logs any) func(question) any {
	return func(q question) any {
		if n, ok := q.number(); ok && n > 0 && n < 50 {
			return header
		}
		if from, _, ok := q.span(); ok && from < 50 {
			return logs
		}
		return b.answer(q)
	}
}

func TestPrunedHistory(t *testing.T) {
	want := newBranch(200, 3)
	gone := refusal{Code: 4444, Message: "pruned history unavailable"}
	erigon := refusal{Code: -32000, Message: "old data not available due to pruning"}
	cosmos := refusal{Code: -32000, Message: "height 11 is not available, lowest height is 50"}
	for name, answer := range map[string]func(question) any{
		"code 4444":     prune(want, gone, gone),
		"lowest height": prune(want, cosmos, cosmos),
		"Erigon":        prune(want, erigon, erigon),
		"null":          prune(want, nil, []object{}),
	} {
		t.Run(name, func(t *testing.T) {
			inEachMode(t, func(t *testing.T, window int, sparse bool) {
				cfg := serve(t, answer).config()
				cfg.Start = 11
				n := newNode(t, cfg)
				n.patience = 20 * time.Millisecond
				blocks, err := stream(t, chain.Poll(cfg.Poll, chain.Node[Block](n)), chain.Request{Window: window, Sparse: sparse})
				var pruned *chain.PrunedError
				require.ErrorAs(t, err, &pruned)
				assert.Equal(t, chain.PrunedError{Slot: 11, Lowest: 50}, *pruned)
				assert.Empty(t, blocks)

				cfg.RPC.URLs = append(cfg.RPC.URLs, serve(t, want.answer).URL)
				requireSync(t, cfg, want, window, sparse)
			})
		})
	}
}

func TestOneAnswerFromAPrunedNodeBehindABalancerStopsNothing(t *testing.T) {
	want := newBranch(100, 3)
	inEachMode(t, func(t *testing.T, window int, sparse bool) {
		asked := 0
		requireSync(t, serve(t, func(q question) any {
			if asksLogs(q) {
				if asked++; asked == 1 {
					return refusal{Code: 4444, Message: "pruned history unavailable"}
				}
			}
			return want.answer(q)
		}).config(), want, window, sparse)
	})
}

func TestABlockThatIsBrieflyMissingIsNotPruned(t *testing.T) {
	n := newNode(t, serve(t, prune(newBranch(200, 3), nil, []object{})).config())
	for range 3 {
		_, err := n.Header(t.Context(), 10)
		require.ErrorIs(t, err, chain.ErrNotReady)
	}
}
