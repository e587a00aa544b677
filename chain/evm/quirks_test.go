package evm

import (
	"context"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
)

// editHeaders passes each header that p sends for a number through edit.
func (p *provider) editHeaders(edit func(n uint64, header object) any) {
	p.override = func(q question) (any, bool) {
		n, ok := q.number()
		if !ok || n >= uint64(len(p.chain)) {
			return nil, false
		}
		return edit(n, p.header(p.chain[n])), true
	}
}

func TestABlockThatContradictsItselfIsDescribed(t *testing.T) {
	p := newProvider(20, every(1, 1))
	fetch := func(number uint64) error {
		_, err := newNode(t, p.config(t, pings)).Fetch(t.Context(), chain.Span{From: number, To: 12})
		return err
	}
	p.editHeaders(func(n uint64, h object) any {
		if n == 5 {
			h["parentHash"] = Hash{}
		}
		return h
	})
	p.cut = func(_, _ uint64, logs []object) []object {
		for _, log := range logs {
			if numberOf(log) == 8 {
				log["blockHash"] = Hash{8}
			}
		}
		return logs
	}
	assert.ErrorContains(t, fetch(5), "block 5 has a parent hash of zero")
	assert.ErrorContains(t, fetch(8), "a log of block 8 names the block hash "+Hash{8}.String()+", but the header has "+p.chain[8].Hash.String())
}

func TestDifferentLogsThatShareAnIndexAreAllKept(t *testing.T) {
	inEachMode(t, func(t *testing.T, window int, sparse bool) {
		p := newProvider(200, every(3, 30))
		for _, b := range p.chain {
			for i := range b.Logs {
				b.Logs[i].Index = 0
			}
		}
		p.requireLogs(t, pings, window, sparse)
	})
}

func TestAChainWithAMadeUpBlockZeroStartsAtOne(t *testing.T) {
	p := newProvider(30, every(1, 1))
	unrelated := p.header(p.chain[0])
	unrelated["hash"] = Hash{7}
	for name, zero := range map[string]object{"block 1": p.header(p.chain[1]), "not the parent of block 1": unrelated} {
		t.Run(name, func(t *testing.T) {
			p.editHeaders(func(n uint64, h object) any {
				if n == 0 {
					return zero
				}
				return h
			})
			src := source(t, p.config(t, pings))
			got, err := stream(t, src, chain.Request{Window: 4})
			require.NoError(t, err)
			assert.Equal(t, []Block(p.chain[1:]), got)

			id, err := src.Identity(t.Context())
			require.NoError(t, err)
			recorded := zero["hash"].(Hash)
			assert.Equal(t, chain.Identity{Kind: Kind, ID: "1337", Genesis: chain.Hash(recorded[:]), Filter: id.Filter}, id, "databases hold this")
		})
	}
}

func TestNumbersWithoutABlockAreSkipped(t *testing.T) {
	skipped := func(n int) bool { return n < 600 && (n%4 == 1 || n > 300 && n < 340 || n%16 == 0 && n > 0) }
	inEachMode(t, func(t *testing.T, window int, sparse bool) {
		p := newProvider(600, func(n int) (int, int) {
			if skipped(n) || n%7 > 0 {
				return 0, 0
			}
			return 1, 0
		})
		for n, parent := 1, p.chain[0].Hash; n < len(p.chain); n++ {
			if p.chain[n].Parent = parent; !skipped(n) {
				parent = p.chain[n].Hash
			}
		}
		p.refuse(refusal{Code: 12, Message: "requested epoch was a null round"}, func(q question) bool {
			n, ok := q.number()
			return ok && skipped(int(n))
		})
		p.requireLogs(t, pings, window, sparse)
	})
}

func TestListsAreSplitToWhatTheProviderTakes(t *testing.T) {
	filter := Filter{Addresses: append(addresses(40), token, stranger), Topics: [][]Word{{ping, {1}, {2}, {3}, {4}, {5}, {6}}}}
	inEachMode(t, func(t *testing.T, window int, sparse bool) {
		p := newProvider(200, func(n int) (int, int) { return n % 5 / 4, n % 11 / 10 })
		p.refuse(refusal{Code: -32000, Message: "exceed max addresses or topics per search position"}, func(q question) bool {
			query, _ := param[logsQuestion](q)
			return len(query.Address) > 6 || len(query.Topics) > 0 && len(query.Topics[0]) > 6
		})
		p.refuse(refusal{Code: -32601, Message: "no"}, calls("eth_getBlockReceipts", "eth_getTransactionReceipt"))
		p.requireLogs(t, filter, window, sparse)
	})
}

func TestReceiptsAreFetchedOneByOneWhateverTheRefusal(t *testing.T) {
	b := newBranch(20, 3)
	for _, no := range []refusal{
		{Code: -32004, Message: "Method eth_getBlockReceipts is not supported"},
		{Code: -32600, Message: "Unsupported method"},
		{Code: -32000, Message: "method is not whitelisted"},
	} {
		honest := withDeposits(b, true)
		cfg := serve(t, func(q question) any {
			if q.Method == "eth_getBlockReceipts" {
				return no
			}
			return honest(q)
		}).config()
		cfg.Receipts = true
		got, err := stream(t, source(t, cfg), chain.Request{Window: 4})
		require.NoError(t, err)
		require.Len(t, got, len(b))
		assert.Equal(t, b[18].Logs, got[18].Transactions[0].Receipt.Logs)
	}
}

func TestLogsAreAskedForInAWayThatTheProviderAllows(t *testing.T) {
	byHash := func(q question) bool { query, _ := param[logsQuestion](q); return query.BlockHash != nil }
	noAddress := func(q question) bool { query, _ := param[logsQuestion](q); return asksLogs(q) && query.Address == nil }
	anyAddress := Filter{Topics: pings.Topics}
	for name, refused := range map[string]func(question) bool{"a block hash": byHash, "no address": noAddress} {
		t.Run(name, func(t *testing.T) {
			inEachMode(t, func(t *testing.T, window int, sparse bool) {
				p := newProvider(300, every(7, 2))
				p.refuse(refusal{Code: -32701, Message: "not on this plan"}, refused)
				p.requireLogs(t, anyAddress, window, sparse)
			})
		})
	}

	t.Run("a gateway that forbids a block hash", func(t *testing.T) {
		p := newProvider(100, every(7, 2))
		f := serve(t, p.answer)
		f.send = func(w http.ResponseWriter, asked []question, reply []byte) {
			if slices.ContainsFunc(asked, byHash) {
				w.WriteHeader(http.StatusForbidden)
				return
			}
			_, _ = w.Write(reply)
		}
		requireSync(t, f.config(), p.chain, 20, true)
	})

	t.Run("no way at all", func(t *testing.T) {
		p := newProvider(20, every(1, 2))
		p.refuse(refusal{Code: -32701, Message: "specify an address"}, noAddress)
		p.refuse(refusal{Code: -32601, Message: "no such method"}, calls("eth_getBlockReceipts", "eth_getTransactionReceipt"))
		_, err := newNode(t, p.config(t, anyAddress)).Fetch(t.Context(), chain.Span{From: 3, To: 3})
		assert.ErrorContains(t, err, "eth_getLogs is refused by hash and by number (RPC error -32701: specify an address)")
	})
}

func TestACallThatNeedsAnArchiveGoesToTheNextEndpoint(t *testing.T) {
	b := newBranch(3, 1)
	answering := func(call any) string {
		return serve(t, func(q question) any {
			if q.Method == "eth_call" {
				return call
			}
			return b.answer(q)
		}).URL
	}
	for _, no := range []refusal{
		{Code: -32602, Message: "BlockOutOfRangeError: block height is 90 but requested was 1"},
		{Code: -32602, Message: "Archive requests require a personal token"},
	} {
		src := source(t, Config{RPC: chain.RPC{URLs: []string{answering(no), answering("0x01")}}})
		got, err := stream(t, chain.Map(src, func(ctx context.Context, b chain.Block[Block]) (Result, error) {
			return Call(ctx, b.Point(), token, nil)
		}), chain.Request{Window: 4})
		require.NoError(t, err)
		assert.Equal(t, slices.Repeat([]Result{{Data: Data{1}}}, 4), got)
	}
}

func TestTheFinalizedBlockCostsNoRequestAndAnIdleChainNoCall(t *testing.T) {
	b, head, requests, asked := newBranch(50, 1), 40, 0, 0
	f := serve(t, func(q question) any {
		if tag, _ := param[string](q); tag == "finalized" {
			asked++
			return headerJSON(b[head-10].Header)
		}
		return b[:head+1].answer(q)
	})
	f.send = func(w http.ResponseWriter, _ []question, reply []byte) {
		requests++
		_, _ = w.Write(reply)
	}
	nodes, err := Nodes(f.config())
	require.NoError(t, err)
	n, looks := nodes[0].(*node), 0
	finalBelow := func() uint64 {
		looks++
		n.finality.next = time.Time{}
		status, err := n.Status(t.Context())
		require.NoError(t, err)
		return status.FinalBelow
	}
	for range 5 {
		assert.EqualValues(t, 31, finalBelow())
	}
	f.locked(func() { head = 50 })
	finalBelow()
	for range 5 {
		assert.EqualValues(t, 41, finalBelow())
	}
	f.locked(func() { assert.Equal(t, []int{looks, 2}, []int{requests, asked}) })

	status, err := newNode(t, serve(t, b.answer).config()).Status(t.Context())
	require.NoError(t, err)
	assert.Zero(t, status.FinalBelow, "this node lacks the tag")
}
