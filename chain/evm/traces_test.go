package evm

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
)

// traced fetches block 1, which has two transactions, from a node with this answer for traces.
func traced(t *testing.T, answer any) ([]Trace, error) {
	p := newProvider(2, every(1, 4))
	p.override = func(q question) (any, bool) { return answer, q.Method == "debug_traceBlockByHash" }
	cfg := p.config(t, pings)
	cfg.Traces = true
	run, err := newNode(t, cfg).Fetch(t.Context(), chain.Span{From: 1, To: 1})
	if err != nil {
		return nil, err
	}
	return run.Blocks[0].Body.Traces, nil
}

func TestTraces(t *testing.T) {
	frame := func(kind, failure string, calls ...object) object {
		return object{"type": kind, "from": token, "to": stranger, "value": "0x5", "input": "0x", "error": failure, "calls": calls}
	}
	plain := object{"result": frame("CALL", "")}
	traces, err := traced(t, []object{{"result": frame("CALL", "", frame("CALL", "out of gas", frame("CALL", "")), frame("DELEGATECALL", ""))}, plain})
	require.NoError(t, err)
	var transfers []bool
	var depths []int
	for _, trace := range traces {
		transfers, depths = append(transfers, trace.Transfers()), append(depths, trace.Depth)
		assert.NotZero(t, trace.TxHash)
	}
	assert.Equal(t, []bool{true, false, false, false, true}, transfers)
	assert.Equal(t, []int{0, 1, 2, 1, 0}, depths)

	for want, answer := range map[string]any{
		"traced 1 of its 2":     []object{plain},
		"execution timeout":     []object{plain, {"error": "execution timeout"}},
		"in place of":           []object{plain, {"txHash": ping, "result": frame("CALL", "")}},
		"does not offer":        refusal{Code: -32601, Message: "the method does not exist"},
		"needs an archive node": refusal{Code: -32000, Message: "required historical state unavailable (reexec=128)"},
	} {
		_, err := traced(t, answer)
		assert.ErrorContains(t, err, want)
	}
}
