package evm

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"strings"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

// A Trace is one call: a transaction's own, or one that a contract made within it.
type Trace struct {
	TxHash  Hash
	TxIndex uint64
	// Depth is 0 for the transaction's own call, and one more for each call within.
	Depth int
	// Type is CALL, STATICCALL, DELEGATECALL, CALLCODE, CREATE, CREATE2 or SELFDESTRUCT.
	Type     string
	From, To Address
	// Value is never nil.
	Value         *big.Int
	Input, Output Data
	// Failed says that the call or one around it failed, so that it had no effect.
	Failed bool
}

// Transfers reports whether the call moved the chain's own coin from From to To. A
// DELEGATECALL only repeats the value of the call around it, and a CALLCODE pays itself.
func (t *Trace) Transfers() bool {
	return !t.Failed && t.Value.Sign() > 0 && t.Type != "DELEGATECALL" && t.Type != "CALLCODE"
}

// A wireTrace is what the callTracer says of one transaction.
type wireTrace struct {
	Tx     Hash       `json:"txHash"`
	Result *wireFrame `json:"result"`
	Error  string     `json:"error"`
}

type wireFrame struct {
	Type   string      `json:"type"`
	From   Address     `json:"from"`
	To     Address     `json:"to"`
	Value  amount      `json:"value"`
	Input  Data        `json:"input"`
	Output Data        `json:"output"`
	Error  string      `json:"error"`
	Calls  []wireFrame `json:"calls"`
}

// traces fetches the calls of each block by its hash.
func (f *fetch) traces(ctx context.Context, blocks []*draft) (int, error) {
	calls, wires := make([]jsonrpc.Call, len(blocks)), make([][]wireTrace, len(blocks))
	var needed []*jsonrpc.Call
	for i, b := range blocks {
		if b.Number > 0 && (b.txs == nil || len(b.txs) > 0) {
			calls[i] = jsonrpc.Call{Method: "debug_traceBlockByHash", Params: []any{b.Hash, map[string]string{"tracer": "callTracer"}}, Result: &wires[i]}
			needed = append(needed, &calls[i])
		}
	}
	f.ask(ctx, needed...)
	for i, b := range blocks {
		err := calls[i].Err
		switch {
		case calls[i].Method == "":
		case means(err, badRequest) && !means(err, prunedState) && !means(err, noSuchBlock):
			err = chain.Fatal(errors.New("the node does not offer debug_traceBlockByHash with the callTracer: " + err.Error()))
		case err != nil:
			err = stateError(b.Number, err)
		default:
			f.bytes += calls[i].Size
			err = b.takeTraces(wires[i])
		}
		if err != nil {
			return i, fmt.Errorf("the traces of block %d: %w", b.Number, err)
		}
	}
	return len(blocks), nil
}

// takeTraces insists on a trace of each transaction that the header lists.
func (b *draft) takeTraces(wires []wireTrace) error {
	if b.txs != nil && len(wires) != len(b.txs) {
		return mismatch("the node traced %d of its %d transactions", len(wires), len(b.txs))
	}
	for i, w := range wires {
		switch {
		case w.Result == nil || w.Result.Type == "":
			return mismatch("the node could not trace transaction %d: %.200q", i, w.Error)
		case b.txs == nil:
		case w.Tx != Hash{} && w.Tx != b.txs[i]:
			return mismatch("the node traced transaction %s in place of %s", w.Tx, b.txs[i])
		default:
			w.Tx = b.txs[i] // which older nodes leave out
		}
		b.Traces = w.Result.appendTo(b.Traces, Trace{TxHash: w.Tx, TxIndex: uint64(i), Depth: -1})
	}
	return nil
}

// appendTo appends the call and all calls within it.
func (w *wireFrame) appendTo(traces []Trace, outer Trace) []Trace {
	t := Trace{
		TxHash: outer.TxHash, TxIndex: outer.TxIndex, Depth: outer.Depth + 1, Type: strings.ToUpper(w.Type),
		From: w.From, To: w.To, Value: w.Value.orZero(), Input: w.Input, Output: w.Output, Failed: outer.Failed || w.Error != "",
	}
	traces = append(traces, t)
	for i := range w.Calls {
		traces = w.Calls[i].appendTo(traces, t)
	}
	return traces
}
