package cometbft

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/cometbft/cometbft/state"
	"github.com/cometbft/cometbft/types"
	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
)

func span(from, to uint64, deep bool) chain.Span {
	return chain.Span{From: from, To: to, Deep: deep, MaxBytes: math.MaxInt}
}

func TestFetchWithinAnyBatchLimit(t *testing.T) {
	for _, maxBatch := range []int{1, 2, 3, 4, 10, 1000} {
		for _, deep := range []bool{true, false} {
			f := newFake(t, 70)
			f.maxBatch = maxBatch
			run, err := f.node(t).Fetch(t.Context(), span(3, 70, deep))
			require.NoError(t, err)
			require.Len(t, run.Blocks, 68)
			for i, b := range run.Blocks {
				own := f.blocks[i+2]
				assert.Equal(t, f.point(b.Slot), b.Point())
				assert.Equal(t, own.Header, b.Body.Header.Comet())
				assert.Equal(t, []Tx{{Hash: chain.Hash(own.Txs[0].Hash()), Bytes: own.Txs[0], Result: Result{Data: own.Txs[0], GasUsed: 7}}}, b.Body.Txs)
			}
			for _, methods := range f.requests {
				if !deep && maxBatch >= 4 {
					assert.Equal(t, "blockchain", methods[len(methods)-1], "near the tip, each request checks its blocks again")
				}
			}
			if maxBatch >= 10 {
				assert.Less(t, len(f.requests), 25)
			}
		}
	}
}

func TestFetchStopsAtItsWeightOrAtAFailure(t *testing.T) {
	f := newFake(t, 30)
	run, err := f.node(t).Fetch(t.Context(), chain.Span{From: 1, To: 30, Deep: true, MaxBytes: 1})
	require.NoError(t, err)
	assert.Len(t, run.Blocks, 1)
	assert.Greater(t, run.Bytes, 1000)

	run, err = f.node(t).Fetch(t.Context(), span(28, 40, false))
	require.NoError(t, err)
	assert.Len(t, run.Blocks, 3)
}

func TestRepliesThatMakeNoBlock(t *testing.T) {
	for name, tc := range map[string]struct {
		method    string
		change    func(string) string
		want      string
		ownHashes bool // a chain with its own hashes would look the same
	}{
		"other header":      {"block", swap(`"app":"2"`, `"app":"3"`), "does not match its hash", true},
		"other transaction": {"block", swap(`"YTI="`, `"YjI="`), "do not match its header", true},
		"other height":      {"block", swap(`"height":"2"`, `"height":"1"`), "the node sent block 1", false},
		"null block":        {"block", with(`"result":{"block_id":{"hash":""},"block":null}`), "not ready", false},
		"null results":      {"block_results", with(`"result":null`), "answered null", false},
		"empty results":     {"block_results", with(`"result":{}`), "other results", false},
		"too few results":   {"block_results", with(`"result":{"height":"2","txs_results":null}`), "other results", false},
		"null result":       {"block_results", with(`"result":{"height":"2","txs_results":[null]}`), "other results", false},
		"results of 1":      {"block_results", swap(`"height":"2"`, `"height":"1"`), "for block 1", false},
		"bad gas":           {"block_results", swap(`"7"`, `"seven"`), "malformed", false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t, 3)
			f.replace(tc.method, tc.change)
			n := f.node(t)
			_, err := n.Fetch(t.Context(), span(2, 2, true))
			require.ErrorContains(t, err, tc.want)

			n.skipHashChecks = true
			_, err = n.Fetch(t.Context(), span(2, 2, true))
			assert.Equal(t, tc.ownHashes, err == nil, err)
		})
	}
}

func TestMissingResults(t *testing.T) {
	f := newFake(t, 3)
	n := f.node(t)
	f.replace("block_results", with(failure("could not find results for height #3")))
	_, err := n.Fetch(t.Context(), span(3, 3, false))
	require.ErrorIs(t, err, chain.ErrNotReady, "those of the newest block are about to come")
	_, err = n.Fetch(t.Context(), span(2, 3, false))
	require.ErrorAs(t, err, new(*chain.PrunedError), "those of an older block never will")

	for version, appHash := range map[string][]byte{"0.37.4": nil, "0.38.27": {1}} {
		f.version = version
		f.add()
		f.add()
		height := uint64(len(f.blocks) - 1)
		f.blocks[height].AppHash = appHash
		_, err = n.Status(t.Context())
		require.NoError(t, err)
		_, err = n.Fetch(t.Context(), span(height, height, true))
		require.ErrorAs(t, err, new(*chain.PrunedError), "those of a block without transactions may have held events")
	}

	for _, what := range []string{"abci", "finalize block"} {
		f.replace("block_results", with(failure("node is not persisting %s responses", what)))
		_, err = n.Fetch(t.Context(), span(1, 3, true))
		require.ErrorAs(t, err, new(*chain.FatalError))
		require.ErrorContains(t, err, "discard_abci_responses = false")
	}
}

func TestResultsLeftOverFromARollbackAreNotTaken(t *testing.T) {
	f := newFake(t, 3)
	n := f.node(t)
	f.replace("abci_info", swap(`"3"`, `"2"`))
	run, err := n.Fetch(t.Context(), span(2, 3, false))
	require.NoError(t, err)
	assert.Len(t, run.Blocks, 1)
	_, err = n.Fetch(t.Context(), span(3, 3, false))
	require.ErrorIs(t, err, chain.ErrNotReady)

	f.replace("abci_info", with(`"error":{"code":-32601,"message":"Method not found"}`))
	_, err = n.Fetch(t.Context(), span(3, 3, false))
	require.NoError(t, err, "an endpoint need not offer abci_info")
}

func TestEventsOfEachVersion(t *testing.T) {
	const (
		text   = `[{"type":"t","attributes":[{"key":"receiver","value":"abcd","index":true},{"key":"none","value":""}]}]`
		base64 = `[{"type":"t","attributes":[{"key":"cmVjZWl2ZXI=","value":"YWJjZA==","index":true},{"key":"bm9uZQ==","value":null}]}]`
	)
	event := func(more ...Attribute) Event {
		return Event{Type: "t", Attributes: append([]Attribute{{Key: "receiver", Value: "abcd", Index: true}, {Key: "none"}}, more...)}
	}
	old := []Event{event(Attribute{Key: "mode", Value: "BeginBlock"}), event(Attribute{Key: "mode", Value: "EndBlock"})}
	for _, tc := range []struct {
		version, events, blockEvents string
		want                         []Event
	}{
		{"0.34.29", base64, `"begin_block_events":%[1]s,"end_block_events":%[1]s`, old},
		{"v0.34.14-custom.2", base64, `"begin_block_events":%[1]s,"end_block_events":%[1]s`, old},
		{"", base64, `"begin_block_events":%[1]s,"end_block_events":%[1]s`, old},
		{"0.37.2", text, `"begin_block_events":%[1]s,"end_block_events":%[1]s`, old},
		{"0.38.27", text, `"finalize_block_events":%s`, []Event{event()}},
		{"0.37.2", base64, `"begin_block_events":%[1]s,"end_block_events":%[1]s`, old},
		{"0.38.27", base64, `"finalize_block_events":%s`, []Event{event()}},
		{"1.0.1", text, `"finalize_block_events":%s`, []Event{event()}},
	} {
		body := fetchWithResults(t, tc.version, tc.events, fmt.Sprintf(tc.blockEvents, tc.events))
		assert.Equal(t, tc.want, body.Events, tc.version)
		assert.Equal(t, []Event{event()}, body.Txs[0].Result.Events, tc.version)
	}
}

func fetchWithResults(t *testing.T, version, txEvents, rest string) Block {
	t.Helper()
	f := newFake(t, 1)
	f.version = version
	f.replace("block_results", with(fmt.Sprintf(`"result":{"height":"1","txs_results":[{"events":%s}],%s}`, txEvents, rest)))
	n := f.node(t)
	_, err := n.Identity(t.Context())
	require.NoError(t, err)
	run, err := n.Fetch(t.Context(), span(1, 1, false))
	require.NoError(t, err)
	return run.Blocks[0].Body
}

func TestBinaryAttributeKeepsItsBytes(t *testing.T) {
	body := fetchWithResults(t, "0.34.29", `[{"type":"t","attributes":[{"key":"aw==","value":"/wCA"}]}]`, `"end_block_events":null`)
	event := body.Txs[0].Result.Events[0]
	value, _ := event.Get("k")
	assert.Equal(t, "\xff\x00\x80", value)
	assert.Equal(t, value, body.TxResults()[0].Result.Events[0].Attributes[0].Value)
}

func TestTextAttributesUnderAnOldVersionStayText(t *testing.T) {
	body := fetchWithResults(t, "0.34.35", `[{"type":"t","attributes":[{"key":"receiver","value":"1utia"}]}]`, `"end_block_events":null`)
	assert.Equal(t, []Attribute{{Key: "receiver", Value: "1utia"}}, body.Txs[0].Result.Events[0].Attributes)
}

func TestBase64BesideTheNodesOwnMode(t *testing.T) {
	for _, mode := range []string{"BeginBlock", "EndBlock"} {
		body := fetchWithResults(t, "0.38.27", "null",
			`"finalize_block_events":[{"attributes":[{"key":"YW1vdW50","value":"NQ=="},{"key":"mode","value":"`+mode+`"}]}]`)
		assert.Equal(t, []Attribute{{Key: "amount", Value: "5"}, {Key: "mode", Value: mode}}, body.Events[0].Attributes)
	}
}

func TestTextThatIsAlsoBase64StaysText(t *testing.T) {
	for _, key := range []string{"", "receiver", "code", "name", "type", "data", "algo", "contract", "proposer", "mode"} {
		body := fetchWithResults(t, "0.38.27", `[{"attributes":[{"key":"`+key+`","value":"c2VuZA=="}]}]`, `"finalize_block_events":null`)
		assert.Equal(t, []Attribute{{Key: key, Value: "c2VuZA=="}}, body.Txs[0].Result.Events[0].Attributes)
	}
}

func TestHashOfATransactionInAnEnvelope(t *testing.T) {
	const (
		blobTx       = "\x0a\x05inner" + "\x12\x03\x12\x01b" + "\x1a\x04BLOB"
		indexWrapper = "\x0a\x05inner" + "\x12\x01\x07" + "\x1a\x04INDX"
		noBlobs      = "\x0a\x05inner" + "\x1a\x04BLOB"
		plain        = "\x0a\x04body" + "\x12\x04auth" + "\x1a\x03sig"
	)
	for tx, hashed := range map[string]string{
		blobTx: "inner", indexWrapper: "inner", noBlobs: noBlobs, plain: plain, blobTx + "\xff": blobTx + "\xff",
	} {
		f := newFake(t, 0)
		f.add(types.Tx(tx))
		for switches, want := range map[string]string{"skip-hash-checks": hashed, "": tx} {
			cfg := at(f.URL)
			cfg.RPC.Switches = []string{switches}
			events, err := follow(t, cfg, chain.Point{})
			require.NoError(t, err)
			assert.EqualValues(t, types.Tx(want).Hash(), events[0].Body.Txs[0].Hash, "%q", tx)
			assert.EqualValues(t, tx, events[0].Body.Txs[0].Bytes)
		}
	}
}

func TestLastingFaultsAreNamed(t *testing.T) {
	f := newFake(t, 9)
	fetch := func(words string) error {
		f.replace("block_results", with(failure("%s", words)))
		_, err := f.node(t).Fetch(t.Context(), span(2, 2, true))
		return err
	}
	pruned := &chain.PrunedError{Slot: 2, Lowest: 5}
	assert.Equal(t, pruned, fetch("height 2 is not available, blocks pruned at height 5"))
	assert.Equal(t, pruned, fetch("height is not available (requested height: 2, base height: 5)"))
	require.ErrorAs(t, fetch(state.ErrABCIResponseResponseUnmarshalForHeight{Height: 2}.Error()), new(*chain.FatalError))
	require.ErrorAs(t, fetch(state.ErrABCIResponseCorruptedOrSpecChangeForHeight{Height: 2}.Error()), new(*chain.FatalError))
}

func TestPrunedNode(t *testing.T) {
	f := newFake(t, 60)
	n := f.node(t)
	id, err := n.Identity(t.Context())
	require.NoError(t, err)
	assert.Equal(t, chain.Identity{Kind: "cometbft", ID: "fake-1", Genesis: f.point(1).Hash}, id)

	f.lowest = 50
	id, err = n.Identity(t.Context())
	require.NoError(t, err)
	assert.Empty(t, id.Genesis)
	status, err := n.Status(t.Context())
	require.NoError(t, err)
	assert.Equal(t, chain.Status{Head: f.point(60), First: 1, Earliest: 50, FinalBelow: 61}, status)

	_, err = n.Header(t.Context(), 11)
	assert.Equal(t, &chain.PrunedError{Slot: 11, Lowest: 50}, err)
	_, err = n.Fetch(t.Context(), span(11, 55, false))
	assert.Equal(t, &chain.PrunedError{Slot: 11, Lowest: 50}, err)
	_, err = n.Header(t.Context(), 61)
	require.ErrorIs(t, err, chain.ErrNotReady)
}

func TestEndpointOfAnotherKind(t *testing.T) {
	f := newFake(t, 0)
	f.replace("status", with(`"error":{"code":-32601,"message":"the method status does not exist"}`))
	_, err := f.node(t).Identity(t.Context())
	require.ErrorContains(t, err, "does not serve CometBFT's RPC")
	f.replace("status", with(`"result":{}`))
	_, err = f.node(t).Identity(t.Context())
	require.ErrorContains(t, err, "not a CometBFT node's")
}

func TestQueryAnswersOnlyForItsBlock(t *testing.T) {
	f := newFake(t, 3)
	n, at := f.node(t), f.point(2)
	query := func(method string, change func(string) string) error {
		f.replace(method, change)
		_, err := n.query(t.Context(), at, Request{Path: "/path"})
		return err
	}
	values, err := n.query(t.Context(), at, Request{Path: "/path"}, Request{Path: "/other"})
	require.NoError(t, err)
	assert.Equal(t, [][]byte{[]byte("ok"), []byte("ok")}, values)

	require.ErrorIs(t, query("abci_info", swap(`"3"`, `"1"`)), chain.ErrNotReady)
	require.ErrorContains(t, query("abci_query", swap(`"2"`, `"3"`)), "keeps no past states")
	require.ErrorContains(t, query("abci_query", with(`"result":{"response":{"code":22,"height":"3"}}`)), "keeps no past states")
	require.ErrorIs(t, query("abci_query", with(`"error":{"code":-32603,"message":"rate limit"}`)), chain.ErrBusy)
	for _, mayLast := range []string{
		failure("connection to the app lost"), `"result":{}`, `"result":{"response":{"value":5}}`,
		`"result":{"response":{"code":26,"log":"cannot query with height in the future; please provide a valid height"}}`,
	} {
		err := query("abci_query", with(mayLast))
		require.ErrorIs(t, err, chain.ErrNotReady, mayLast)
		require.NotErrorAs(t, err, new(*chain.RetryError), "which would be retried for ever")
	}
	require.ErrorAs(t, query("abci_query", swap(`"code":0`, `"code":18,"log":"failed to load state at height 2; version does not exist"`)), new(*chain.PrunedError))
	assert.Equal(t, &QueryError{Code: 22, Codespace: "sdk", Log: "not found"}, query("abci_query", swap(`"code":0`, `"code":22,"codespace":"sdk","log":"not\nfound"`)))
	f.fork(2, "b")
	require.ErrorIs(t, query("", nil), chain.ErrNotReady)

	_, err = Query(t.Context(), at, "/path", nil)
	require.ErrorContains(t, err, "chain.Map")
}

func TestQueryOfAPrunedStoreIsNoAbsentKey(t *testing.T) {
	f := newFake(t, 3)
	f.replace("abci_query", swap(`"value":"b2s="`, `"log":"version does not exist","value":null`))
	_, err := f.node(t).query(t.Context(), f.point(2), Request{"/store/bank/key", []byte{1}})
	require.ErrorAs(t, err, new(*chain.PrunedError))

	f.replace("abci_query", swap(`"value":"b2s="`, `"log":"does not exist","value":null`))
	values, err := f.node(t).query(t.Context(), f.point(2), Request{"/store/bank/key", []byte{1}})
	require.NoError(t, err)
	assert.Empty(t, values[0])
}

func TestAnswerFromTheNewestStateCountsOnlyThere(t *testing.T) {
	for path, height := range map[string]string{"/path": `"unsaid":"`, "/store/bank/subspace": `"height":"`} {
		f := newFake(t, 3)
		f.replace("abci_query", swap(`"height":"`, height))
		_, err := f.node(t).query(t.Context(), f.point(2), Request{Path: path})
		require.ErrorContains(t, err, "it is at height 3, not 2")
		_, err = f.node(t).query(t.Context(), f.point(3), Request{Path: path})
		require.NoError(t, err)
	}
}

func resultOf(f *fake, method string) []byte {
	return []byte(strings.TrimPrefix(f.answer(method, 2, 2), `"result":`))
}

// Whatever is done to the replies, a block with the true hash is the true block.
func FuzzBlock(f *testing.F) {
	fake := newFake(f, 2)
	own := fake.blocks[1]
	f.Add(resultOf(fake, "block"), resultOf(fake, "block_results"))
	f.Add(resultOf(fake, "block"), []byte(`{"height":"2","txs_results":[{}],"end_block_events":[{"attributes":[{"key":"aw==","value":null}]}]}`))
	f.Fuzz(func(t *testing.T, blockJSON, resultsJSON []byte) {
		var block wireBlock
		var results wireResults
		if json.Unmarshal(blockJSON, &block) != nil || json.Unmarshal(resultsJSON, &results) != nil {
			return
		}
		got, err := new(node).assemble(2, &block, &results)
		if err != nil || string(got.Hash) != string(own.Hash()) {
			return
		}
		require.True(t, own.Time.Equal(got.Body.Header.Time))
		require.EqualValues(t, own.LastBlockID.Hash, got.Parent)
		require.Len(t, got.Body.Txs, 1)
		require.EqualValues(t, own.Txs[0], got.Body.Txs[0].Bytes)
	})
}

func FuzzStatusAndHeaders(f *testing.F) {
	fake := newFake(f, 2)
	f.Add(resultOf(fake, "status"))
	f.Add(resultOf(fake, "blockchain"))
	f.Fuzz(func(t *testing.T, reply []byte) {
		var status wireStatus
		if json.Unmarshal(reply, &status) == nil && status.check() == nil {
			require.NotNil(t, status.Sync)
			isAtLeast(status.Node.Version, 37)
		}
		var metas wireMetas
		if json.Unmarshal(reply, &metas) != nil || metas.at(2) == nil {
			return
		}
		if header, err := place(metas.at(2).ID.Hash, metas.at(2).Header, 2, false); err == nil {
			require.True(t, metas.has(header.Point()))
		}
	})
}

func TestResultsThatTheNodeHasMisreadAreRefused(t *testing.T) {
	const misread = `"result":{"height":"2","txs_results":[{"code":0,"data":"ChAI"}],
		"finalize_block_events":[{"attributes":[{"key":"","value":"\n0/bank.MsgSendResponse"}]}],"app_hash":null}`
	f := newFake(t, 3)
	f.replace("block_results", with(misread))
	_, err := f.node(t).Fetch(t.Context(), span(2, 2, true))
	require.ErrorAs(t, err, new(*chain.FatalError))
	require.ErrorContains(t, err, "garbles the results of block 2")

	f.replace("block_results", with(strings.Replace(misread, "null", `"AQ=="`, 1)))
	_, err = f.node(t).Fetch(t.Context(), span(2, 2, true))
	assert.NoError(t, err, "an application may emit an event without a type")
}
