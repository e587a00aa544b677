package evm

import (
	stdjson "encoding/json"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func encode(tb testing.TB, v any) []byte {
	text, err := stdjson.Marshal(v)
	require.NoError(tb, err)
	return text
}

func TestNumbersMustBeHexadecimalAndFit(t *testing.T) {
	for _, text := range []string{"", "0x", "10", "0x-1", "0x+1", "0x1_0", "0xg", "0x1" + Word{}.String()[2:]} {
		assert.Error(t, new(quantity).UnmarshalText([]byte(text)), text)
		assert.Error(t, new(amount).UnmarshalText([]byte(text)), text)
	}
}

// FuzzLogs checks the hand-written decoder against the standard one.
func FuzzLogs(f *testing.F) {
	f.Add(encode(f, logsJSON(newBranch(0, 1)...)))
	f.Add([]byte(`[{"topics":[null],"removed":1},null,{}]`))
	f.Fuzz(func(t *testing.T, reply []byte) {
		var list logList
		if json.Unmarshal(reply, &list) != nil || len(list.logs) == 0 {
			return
		}
		wires := list.logs
		var plain []struct {
			Address Address  `json:"address"`
			Topics  []Word   `json:"topics"`
			Data    Data     `json:"data"`
			Index   quantity `json:"logIndex"`
			Block   Hash     `json:"blockHash"`
		}
		require.NoError(t, json.Unmarshal(reply, &plain))
		require.Len(t, wires, len(plain))
		for i, p := range plain {
			w := wires[i]
			require.Equal(t, []any{p.Address, p.Topics, p.Data, uint64(p.Index), p.Block}, []any{w.Address, w.Topics, w.Data, w.Index, w.block})
		}

		logs, err := logsOf(&Header{Number: wires[0].number, Hash: wires[0].block}, wires, Filter{}.matches)
		for i := 1; err == nil && i < len(logs); i++ {
			require.LessOrEqual(t, logs[i-1].TxIndex, logs[i].TxIndex)
			require.NotEqual(t, logs[i-1], logs[i])
		}
	})
}

func FuzzHeader(f *testing.F) {
	f.Add(encode(f, headerJSON(newBranch(1, 1)[1].Header)))
	f.Add([]byte(`{"number":null,"baseFeePerGas":"0xff"}`))
	f.Fuzz(func(t *testing.T, reply []byte) {
		var wire, again wireHeader
		if json.Unmarshal(reply, &wire) != nil {
			return
		}
		h, err := wire.header()
		if err != nil {
			return
		}
		require.False(t, h.place().Point().IsOrigin())
		require.NoError(t, json.Unmarshal(encode(t, headerJSON(h)), &again))
		back, err := again.header()
		require.NoError(t, err)
		require.Equal(t, h.place(), back.place())
	})
}

func FuzzTransactionsAndReceipts(f *testing.F) {
	b := newBranch(0, 1)
	ask := func(method string) []byte {
		return encode(f, withDeposits(b, true)(question{Method: method, Params: []stdjson.RawMessage{encode(f, b[0].Hash)}}))
	}
	f.Add(ask("eth_getBlockByHash"), ask("eth_getBlockReceipts"))
	f.Fuzz(func(t *testing.T, bodyReply, receiptsReply []byte) {
		var (
			body     wireBody
			receipts []wireReceipt
			err      error
		)
		if json.Unmarshal(bodyReply, &body) != nil || json.Unmarshal(receiptsReply, &receipts) != nil {
			return
		}
		block := Block{Header: b[0].Header}
		if block.Transactions, err = body.transactions(block.Hash); err != nil || attach(&block, receipts) != nil {
			return
		}
		for _, tx := range block.Transactions {
			require.NotNil(t, tx.Receipt)
			require.GreaterOrEqual(t, min(tx.Nonce.Sign(), tx.Value.Sign(), tx.GasPrice.Sign()), 0)
			require.LessOrEqual(t, tx.Value.BitLen(), 256)
		}
	})
}

func BenchmarkDecodeLogs(b *testing.B) {
	reply := encode(b, logsJSON(newBranch(500, 1)...))
	b.SetBytes(int64(len(reply)))
	b.ReportAllocs()
	for b.Loop() {
		var logs logList
		require.NoError(b, json.Unmarshal(reply, &logs))
	}
}
