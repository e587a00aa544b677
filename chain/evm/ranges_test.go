package evm

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
)

// requireTrue checks that a run holds blocks of want only, and that it leaves
// out none with logs.
func requireTrue(t *testing.T, want branch, span chain.Span, run chain.Run[Block]) {
	t.Helper()
	next := span.From
	for _, b := range run.Blocks {
		for ; next < b.Slot; next++ {
			require.True(t, span.Sparse && next > span.From && len(want[next].Logs) == 0, "block %d was left out", next)
		}
		require.Equal(t, want[next], b.Body)
		next++
	}
}

func TestSparseSyncFetchesNoHeaderForEmptyBlocks(t *testing.T) {
	want := newBranch(20_000, 100)
	headers := map[uint64]bool{}
	f := serve(t, func(q question) any {
		if n, ok := q.number(); ok && len(want[n].Logs) == 0 {
			headers[n] = true
		}
		return want.answer(q)
	})
	requireSync(t, f.config(), want, 100, true)
	f.locked(func() { assert.Less(t, len(headers), 300, "only the window and the ends of ranges need headers") })
}

func TestStartsAtAnyBlock(t *testing.T) {
	want := newBranch(300, 7)
	inEachMode(t, func(t *testing.T, window int, sparse bool) {
		cfg := serve(t, want.answer).config()
		cfg.Start = 123
		requireSync(t, cfg, want, window, sparse)
	})
}

func TestRangesAreNotUsedAtTheHeadOrIfForbidden(t *testing.T) {
	want := newBranch(300, 7)
	for _, byHash := range []bool{false, true} {
		f := serve(t, func(q question) any {
			if from, _, ok := q.span(); ok {
				assert.False(t, byHash || from > 300-fresh, "a range from %d", from)
			}
			return want.answer(q)
		})
		cfg := f.config()
		cfg.LogsByHash = byHash
		requireSync(t, cfg, want, 100, true)
	}
}

func TestBlocksThatALaggingNodeLacksAreNeverTakenForEmpty(t *testing.T) {
	// Each balancer splits batches, and says which calls go to the lagging node.
	balancers := map[string]func(q question, ranges int) bool{
		"every range":     func(q question, _ int) bool { _, _, ok := q.span(); return ok },
		"all logs":        func(q question, _ int) bool { return q.Method == "eth_getLogs" },
		"the first range": func(q question, ranges int) bool { _, _, ok := q.span(); return ok && ranges == 0 },
	}
	for _, c := range []struct {
		name, balancer string
		head, lagsAt   int
		span           chain.Span
	}{
		{"within the window", "all logs", 100, 98, chain.Span{From: 95, To: 100}},
		{"dense", "every range", 1000, 98, chain.Span{From: 90, To: 110, Deep: true}},
		{"dense", "all logs", 1000, 98, chain.Span{From: 90, To: 110, Deep: true}},
		{"sparse near the head", "every range", 111, 98, chain.Span{From: 90, To: 110, Deep: true, Sparse: true}},
		{"sparse up to near the head", "every range", 111, 98, chain.Span{From: 10, To: 110, Deep: true, Sparse: true}},
		{"sparse", "all logs", 1000, 98, chain.Span{From: 90, To: 110, Deep: true, Sparse: true}},
		{"sparse", "the first range", 1000, 98, chain.Span{From: 90, To: 110, Deep: true, Sparse: true}},
		{"sparse with logs in its last block", "every range", 1000, 98, chain.Span{From: 90, To: 108, Deep: true, Sparse: true}},
	} {
		t.Run(c.name+", "+c.balancer, func(t *testing.T) {
			want, ranges := newBranch(c.head, 3), 0
			n := newNode(t, serve(t, func(q question) any {
				node := want
				if balancers[c.balancer](q, ranges) {
					node = want[:c.lagsAt+1]
				}
				if _, _, ok := q.span(); ok {
					ranges++
				}
				return node.answer(q)
			}).config())
			run, err := n.Fetch(t.Context(), c.span)
			if err != nil { // it has been caught, and is now asked in another way
				run, err = n.Fetch(t.Context(), c.span)
			}
			require.NoError(t, err)
			requireTrue(t, want, c.span, run)
		})
	}
}

func TestAnEndpointThatHasShownALaggingNodeMustProveItsRanges(t *testing.T) {
	want, lagging := newBranch(1000, 3), true
	f := serve(t, func(q question) any {
		_, _, isRange := q.span()
		if n, ok := q.number(); isRange || lagging && ok && n > 0 {
			return want[:99].answer(q)
		}
		return want.answer(q)
	})
	n, span := newNode(t, f.config()), chain.Span{From: 90, To: 110, Deep: true, Sparse: true}
	_, err := n.Fetch(t.Context(), span)
	require.ErrorIs(t, err, chain.ErrNotReady)

	f.locked(func() { lagging = false })
	run, err := n.Fetch(t.Context(), span)
	require.NoError(t, err)
	requireTrue(t, want, span, run)
	assert.Equal(t, span.To, run.Blocks[len(run.Blocks)-1].Slot)
}

func TestSyncsThroughABalancerThatSplitsBatchesAtRandom(t *testing.T) {
	want := newBranch(300, 7)
	inEachMode(t, func(t *testing.T, window int, sparse bool) {
		random := rand.New(rand.NewPCG(1, 2))
		f := serve(t, func(q question) any {
			if random.IntN(5) == 0 {
				return want[:260].answer(q)
			}
			return want.answer(q)
		})
		requireSync(t, f.config(), want, window, sparse)
	})
}

func TestAnEmptyAnswerForAnUnknownHashIsNotBelieved(t *testing.T) {
	want := newBranch(100, 1)
	f := serve(t, want.answer)
	n := newNode(t, f.config())
	f.locked(func() {
		f.send = func(w http.ResponseWriter, _ []question, reply []byte) {
			// The headers came from one node. The rest comes from another.
			f.answer = func(q question) any {
				if _, refused := want[:99].answer(q).(refusal); refused {
					return []object{}
				}
				return want[:99].answer(q)
			}
			_, _ = w.Write(reply)
		}
	})
	span := chain.Span{From: 95, To: 100}
	run, err := n.Fetch(t.Context(), span)
	require.NoError(t, err)
	requireTrue(t, want, span, run)
	assert.Len(t, run.Blocks, 4)
}

func TestLogsOfAnotherBranchAreFetchedAgain(t *testing.T) {
	want := newBranch(300, 5)
	for name, orphaned := range map[string]branch{
		"other logs": want[:10].grow(291, "orphan", 5),
		"no logs":    want[:10].grow(291, "orphan", 1000),
	} {
		t.Run(name, func(t *testing.T) {
			inEachMode(t, func(t *testing.T, window int, sparse bool) {
				// The first answer that holds block 10 is of the other branch.
				byRange, byHash := false, false
				f := serve(t, func(q question) any {
					if from, to, ok := q.span(); ok && from <= 10 && to >= 10 && !byRange {
						byRange = true
						return orphaned.answer(q)
					}
					if p, _ := param[logParams](q); p.BlockHash != nil && *p.BlockHash == want[10].Hash && !byHash && name == "other logs" {
						byHash = true
						return logsJSON(orphaned[10])
					}
					return want.answer(q)
				})
				requireSync(t, f.config(), want, window, sparse)
				f.locked(func() { assert.True(t, byRange || byHash || name == "no logs") })
			})
		})
	}
}

func TestARangeThatIsSilentlyCutShortIsNoticed(t *testing.T) {
	want := newBranch(400, 2)
	inEachMode(t, func(t *testing.T, window int, sparse bool) {
		f := serve(t, func(q question) any {
			answer := want.answer(q)
			if logs, ok := answer.([]object); ok {
				return logs[:min(len(logs), 9)] // in the middle of a block
			}
			return answer
		})
		requireSync(t, f.config(), want, window, sparse)
	})
}

func TestARangeShrinksUntilItFitsAndGrowsAgain(t *testing.T) {
	// The first part of the chain has far more logs than the second.
	want := newBranch(500, 1).grow(6000, "", 200)
	for name, refuse := range map[string]any{
		"results":  refusal{Code: -32005, Message: "query returned more than 10000 results"},
		"size":     refusal{Code: -32602, Message: "Log response size exceeded."},
		"width":    refusal{Code: -32600, Message: "block range is too wide"},
		"own text": refusal{Code: -32047, Message: "no"},
		"HTTP 413": http.StatusRequestEntityTooLarge,
		"HTTP 504": http.StatusGatewayTimeout,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var refused, widest uint64
			tooMany := func(q question) bool {
				_, _, ok := q.span()
				return ok && len(want.answer(q).([]object)) > 20
			}
			f := serve(t, func(q question) any {
				if tooMany(q) {
					refused++
					return refuse
				}
				if from, to, ok := q.span(); ok && from > 500 {
					widest = max(widest, to-from+1)
				}
				return want.answer(q)
			})
			if status, ok := refuse.(int); ok {
				f.send = func(w http.ResponseWriter, asked []question, reply []byte) {
					if slices.ContainsFunc(asked, tooMany) {
						w.WriteHeader(status)
						return
					}
					_, _ = w.Write(reply)
				}
			}
			requireSync(t, f.config(), want, 4, true)
			f.locked(func() {
				assert.NotZero(t, refused)
				assert.Greater(t, widest, uint64(40), "no more than 10 blocks fitted at first")
			})
		})
	}
}

func TestABlockWithMoreLogsThanAQueryReturnsIsReadFromItsReceipts(t *testing.T) {
	want := newBranch(200, 50)
	inEachMode(t, func(t *testing.T, window int, sparse bool) {
		f := serve(t, func(q question) any {
			if q.Method == "eth_getBlockReceipts" {
				hash, _ := param[Hash](q)
				b, _ := want.find(hash)
				return []object{{"logs": logsJSON(b)}}
			}
			answer := want.answer(q)
			if logs, _ := answer.([]object); slices.ContainsFunc(logs, func(l object) bool { return l["blockNumber"] == quantity(50) }) {
				return refusal{Code: -32005, Message: "query returned more than 10000 results"}
			}
			return answer
		})
		requireSync(t, f.config(), want, window, sparse)
	})
}

func TestAFetchStopsAtItsWeight(t *testing.T) {
	want := newBranch(1000, 1)
	span := chain.Span{From: 1, To: 1000, MaxBytes: 1000}
	cfg := serve(t, want.answer).config()
	cfg.LogsByHash = true
	run, err := newNode(t, cfg).Fetch(t.Context(), span)
	require.NoError(t, err)
	requireTrue(t, want, span, run)
	assert.Len(t, run.Blocks, logsAtOnce)
	assert.Greater(t, run.Bytes, 2*logsAtOnce*len(Word{}))
}

func TestASparseRunIsOfOneBranchThoughTheChainForksMeanwhile(t *testing.T) {
	before := newBranch(1000, 5000)
	after := before[:50].grow(1000, "after", 5000)
	f := serve(t, before.answer)
	n := newNode(t, f.config())
	f.locked(func() {
		f.answer = func(q question) any {
			if number, ok := q.number(); ok && number == 90 {
				f.answer = after.answer
			}
			return before.answer(q)
		}
	})
	span := chain.Span{From: 90, To: 110, Deep: true, Sparse: true}
	run, _ := n.Fetch(t.Context(), span)
	requireTrue(t, before, span, run)
}

func TestASpanOfFarMoreLogsThanExpectedIsNotHeldWhole(t *testing.T) {
	want, data := newBranch(40, 1), make(Data, 1<<19)
	for i := range want {
		want[i].Logs[0].Data = data // 1 MiB as hexadecimal
	}
	n := newNode(t, serve(t, want.answer).config())
	_, err := n.Fetch(t.Context(), chain.Span{From: 1, To: 40, Deep: true})
	require.ErrorIs(t, err, chain.ErrTooLarge)

	n.cfg.LogsByHash = true
	span := chain.Span{From: 1, To: 40}
	run, err := n.Fetch(t.Context(), span)
	require.NoError(t, err)
	requireTrue(t, want, span, run)
	assert.Len(t, run.Blocks, maxLogBytes>>20)
}
