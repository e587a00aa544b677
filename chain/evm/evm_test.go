package evm

import (
	"context"
	"encoding/json"
	"math/big"
	"strings"
	"testing"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
)

func TestSignatures(t *testing.T) {
	const transfer = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"
	assert.Equal(t, transfer, Topic("Transfer(address,address,uint256)").String())
	assert.Equal(t, transfer, Topic("Transfer(address, address, uint256)").String())
	assert.Equal(t, "0x70a08231"+strings.Repeat("0", 24)+"aa"+strings.Repeat("0", 38), Input("balanceOf(address)", token.Word()).String())
}

func TestParseAddress(t *testing.T) {
	const lower = "0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48"
	for _, text := range []string{lower, strings.ToUpper(lower), lower[2:], "0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48"} {
		assert.Equal(t, lower, MustAddress(text).String())
		assert.Equal(t, MustAddress(lower), MustAddress(text).Word().Address())
	}
	for _, text := range []string{"", "0x", lower[:41], lower + "00", lower[:41] + "g", "vitalik.eth"} {
		_, err := ParseAddress(text)
		assert.ErrorContains(t, err, "is not an address: want 0x and 40 hexadecimal digits")
	}
}

func TestWordsOfData(t *testing.T) {
	data := Data{31: 7, 32: 1}
	w, ok := data.Word(0)
	assert.True(t, ok)
	assert.Equal(t, big.NewInt(7), w.Big())
	for _, i := range []int{-1, 1} {
		_, ok = data.Word(i)
		assert.False(t, ok)
	}
	_, ok = Result{Data: data, Reverted: true}.Word(0)
	assert.False(t, ok)
}

func TestIdentity(t *testing.T) {
	b := newBranch(3, 1)
	identify := func(cfg Config) chain.Identity {
		cfg.RPC = serve(t, b.answer).config().RPC
		id, err := source(t, cfg).Identity(t.Context())
		require.NoError(t, err)
		return id
	}
	assert.Equal(t, chain.Identity{Kind: "evm", ID: "1337", Genesis: chain.Hash(b[0].Hash[:]), Start: 2}, identify(Config{Start: 2}))

	other := Address{1}
	want := "address=" + other.String() + "," + token.String() + " topic1=" + ping.String()
	assert.Equal(t, want, identify(Config{Filter: Filter{[]Address{other, token}, [][]Word{nil, {ping}}}}).Filter)
	assert.Equal(t, want, identify(Config{Filter: Filter{[]Address{token, other, token}, [][]Word{{}, {ping, ping}, nil}}, LogsByHash: true}).Filter)
	assert.Equal(t, "transactions", identify(Config{Transactions: true}).Filter)
	assert.Equal(t, "receipts", identify(Config{Receipts: true}).Filter)
	assert.Regexp(t, `^address=(0x[0-9a-f]{40},)+0x[0-9a-f]{40}$`, identify(Config{Filter: Filter{Addresses: addresses(1000)}}).Filter)
	assert.Equal(t, "address=1001:0x1a1618099f8e14c574ae47f00aa4c03df0c04ce2970c39182013f3f171817f29", identify(Config{Filter: Filter{Addresses: addresses(1001)}}).Filter)
}

func addresses(n int) (all []Address) {
	for i := range n {
		all = append(all, Address{byte(i), byte(i >> 8)})
	}
	return all
}

func TestIdentityOfANodeWithoutBlockZero(t *testing.T) {
	b := newBranch(3, 1)
	id, err := newNode(t, serve(t, func(q question) any {
		if n, ok := q.number(); ok && n == 0 {
			return refusal{Code: -32000, Message: "height must be greater than 0"}
		}
		return b.answer(q)
	}).config()).Identity(t.Context())
	require.NoError(t, err)
	assert.Equal(t, chain.Identity{Kind: "evm", ID: "1337"}, id)
}

func TestRefusesWhatCannotWork(t *testing.T) {
	f := serve(t, func(question) any { return refusal{Code: -32601, Message: "Method not found"} })
	_, err := source(t, f.config()).Identity(t.Context())
	assert.ErrorContains(t, err, "not an EVM node")

	_, err = New(Config{RPC: f.config().RPC, Filter: Filter{Topics: [][]Word{{ping}, {ping}, {ping}, {ping}, {ping}}}})
	assert.ErrorContains(t, err, "5 positions")
}

func TestQueries(t *testing.T) {
	encode := func(f Filter) string {
		text, err := jsonv2.Marshal(f.canonical().queries(0)[0])
		require.NoError(t, err)
		return string(text)
	}
	assert.JSONEq(t, `{}`, encode(Filter{Addresses: []Address{}, Topics: [][]Word{{}}}))
	assert.JSONEq(t, `{"address":["`+token.String()+`"],"topics":[null,null,["`+ping.String()+`"]]}`,
		encode(Filter{[]Address{token}, [][]Word{nil, {}, {ping}, nil}}))

	long := Filter{Addresses: addresses(maxAlternatives + 1)}.canonical()
	assert.JSONEq(t, `{}`, encode(long))
	assert.True(t, long.matches(&Log{Address: Address{7}}))
	assert.False(t, long.matches(&Log{Address: Address{7, 7}}))
}

func TestLogsAreOrderedWhereIndexesRestartWithEachTransaction(t *testing.T) {
	logs, err := logsOf(&Header{}, []wireLog{{Log: Log{TxIndex: 1}}, {Log: Log{Index: 1}}, {Log: Log{}}}, Filter{}.matches)
	require.NoError(t, err)
	assert.Equal(t, []Log{{}, {Index: 1}, {TxIndex: 1}}, logs)
}

// withDeposits answers as an L2 whose blocks each hold one deposit, a type of
// transaction that has no signature, nonce or price.
func withDeposits(b branch, blockReceipts bool) func(question) any {
	receipt := func(block Block) object {
		return object{
			"blockHash": block.Hash, "transactionHash": keccak(block.Hash[:]), "status": "0x0", "gasUsed": "0x5208",
			"contractAddress": nil, "logs": logsJSON(block), "l1Fee": "0x1",
		}
	}
	return func(q question) any {
		hash, _ := param[Hash](q)
		for _, block := range b {
			switch tx := keccak(block.Hash[:]); {
			case q.Method == "eth_getBlockByHash" && hash == block.Hash:
				body := headerJSON(block.Header)
				body["transactions"] = []object{{"hash": tx, "type": "0x7e", "from": token, "to": nil, "mint": "0x1", "value": "0x10000000000000000", "input": "0x01"}}
				return body
			case q.Method == "eth_getBlockReceipts" && hash == block.Hash && blockReceipts:
				return []object{{"transactionHash": Hash{}}, receipt(block)}
			case q.Method == "eth_getTransactionReceipt" && hash == tx:
				return receipt(block)
			}
		}
		return b.answer(q)
	}
}

func TestTransactionsAndReceiptsOfAnL2(t *testing.T) {
	b := newBranch(40, 3)
	want := newBranch(40, 3)
	for i := range want {
		want[i].Transactions = []Transaction{{
			Hash: keccak(b[i].Hash[:]), Type: 0x7e, From: token, Input: Data{1},
			Nonce: new(big.Int), GasPrice: new(big.Int), Value: new(big.Int).Lsh(big.NewInt(1), 64),
			Receipt: &Receipt{Failed: true, GasUsed: 21000, Logs: b[i].Logs},
		}}
	}
	for _, blockReceipts := range []bool{true, false} {
		// The first receipts for block 9 are those of another branch.
		honest, stale := withDeposits(b, blockReceipts), 0
		cfg := serve(t, func(q question) any {
			answer := honest(q)
			receipt, _ := answer.(object)
			if list, ok := answer.([]object); ok && q.Method == "eth_getBlockReceipts" {
				receipt = list[1]
			}
			if receipt["blockHash"] == b[9].Hash && stale == 0 {
				stale++
				receipt["blockHash"], receipt["status"], receipt["logs"] = Hash{9}, "0x1", []object{}
			}
			return answer
		}).config()
		cfg.Receipts = true
		requireSync(t, cfg, want, 4, false)
	}
}

func TestCall(t *testing.T) {
	b := newBranch(0, 1)
	unknown := refusal{Code: -32000, Message: "header for hash not found"}
	timeout := refusal{Code: -32000, Message: "execution aborted (timeout = 5s)"}
	for name, c := range map[string]struct {
		answers []any
		want    Result
		err     string
	}{
		"a result":                   {answers: []any{"0x01"}, want: Result{Data: Data{1}}},
		"a revert":                   {answers: []any{refusal{3, "execution reverted", "0x02"}}, want: Result{Data{2}, true}},
		"a revert without data":      {answers: []any{refusal{-32000, "execution reverted", ""}}, want: Result{Reverted: true}},
		"a revert in a node's guise": {answers: []any{refusal{3, "execution reverted: rate limit, missing trie node", "0x02"}}, want: Result{Data{2}, true}},
		"an endless loop":            {answers: []any{refusal{-32000, "out of gas", ""}}, want: Result{Reverted: true}},
		"a revert in an object":      {answers: []any{refusal{-32603, "VM Exception while processing transaction", `{"data":"0x02"}`}}, want: Result{Data{2}, true}},
		"a bad jump on Besu": {
			answers: []any{refusal{-32000, "Transaction processing could not be completed due to an exception (Bad jump destination)", ""}},
			want:    Result{Reverted: true},
		},
		"a bad opcode on Nethermind": {answers: []any{refusal{-32003, "invalid instruction", ""}}, want: Result{Reverted: true}},
		"a lasting timeout":          {answers: []any{timeout, timeout, timeout}, want: Result{Reverted: true}},
		"no state on Cosmos":         {answers: []any{refusal{-32000, "failed to load state at height 3", ""}}, err: "pruned"},
		"passing failures": {
			answers: []any{unknown, nil, refusal{429, "slow down", ""}, timeout, timeout, refusal{-32003, "response too large", ""}, "0x01"},
			want:    Result{Data: Data{1}},
		},
		"a crash of Nethermind": {
			answers: []any{refusal{-32603, "Internal error", "System.InvalidOperationException: Operation is not valid\n   at Nethermind.Evm.Run()"}, "0x01"},
			want:    Result{Data: Data{1}},
		},
		"no state":  {answers: []any{refusal{-32000, "historical state 0a1b is not available", ""}}, err: "pruned"},
		"no hashes": {answers: []any{refusal{-32602, "invalid argument 1", ""}}, err: "invalid argument 1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			asked := 0
			f := serve(t, func(q question) any {
				if q.Method != "eth_call" {
					return b.answer(q)
				}
				params, _ := json.Marshal(q.Params)
				assert.JSONEq(t, `[{"to":"`+token.String()+`","data":"0x313ce567","gas":"0x1000000"},{"blockHash":"`+b[0].Hash.String()+`"}]`, string(params))
				asked++
				return c.answers[min(asked, len(c.answers))-1]
			})
			got, err := stream(t, chain.Map(source(t, f.config()), func(ctx context.Context, b chain.Block[Block]) (Result, error) {
				return Call(ctx, b.Point(), token, Input("decimals()"))
			}), chain.Request{Window: 4})
			if c.err != "" {
				require.ErrorContains(t, err, c.err)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, []Result{c.want}, got)
			f.locked(func() { assert.Len(t, c.answers, asked) })
		})
	}
}

func TestCallOutsideMapSaysSo(t *testing.T) {
	_, err := Call(t.Context(), chain.Point{}, token, nil)
	assert.ErrorContains(t, err, "chain.Map")
}
