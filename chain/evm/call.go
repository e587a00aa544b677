package evm

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

// A Result is a contract's answer to a [Call].
type Result struct {
	// Data is what the contract returned, or what it reverted with if the node
	// says. An address without code returns nothing.
	Data Data
	// Reverted says that the call reverted, ran out of gas or was otherwise
	// stopped by the EVM.
	Reverted bool
}

// Word returns the i-th word that a call returned, and false if it reverted or
// returned less.
func (r Result) Word(i int) (Word, bool) {
	if r.Reverted {
		return Word{}, false
	}
	return r.Data.Word(i)
}

const (
	// defaultCallGas is stated with each call, because nodes' own limits differ, and
	// with them whether a costly call succeeds.
	defaultCallGas = 1 << 24
	// triesToHalt is how often in a row a call must run out of the node's time, or fail in a
	// precompile, to count as halted. Once may be a busy node or a cold cache.
	triesToHalt = 3
)

// Call runs eth_call on the state after the block at the given point, which it
// names by hash. It works only with the context that [chain.Map] gives to its
// function, over a source from [New], and asks the node that served the block.
//
// A contract's failure is a [Result]. Return any error from the Map function,
// wrapped or not: the source then retries, turns to another endpoint or stops,
// as it would for a block. Blocks far below the head need an archive node.
func Call(ctx context.Context, at chain.Point, contract Address, input Data) (Result, error) {
	results, err := CallMany(ctx, at, []Request{{contract, input}})
	if err != nil {
		return Result{}, err
	}
	return results[0], nil
}

// A Request is the contract and the input of one call.
type Request struct {
	To    Address
	Input Data
}

// CallMany is [Call] for several calls, which it sends in batches. With an error it
// returns the results of the calls before the one that failed.
func CallMany(ctx context.Context, at chain.Point, requests []Request) ([]Result, error) {
	n, ok := chain.NodeOf[caller](ctx)
	if !ok {
		return nil, errors.New("evm.Call needs the context that chain.Map passes to its function, over a source from evm.New")
	}
	return n.calls(ctx, at, requests)
}

// A caller is a [node], wrapped or not.
type caller interface {
	calls(context.Context, chain.Point, []Request) ([]Result, error)
}

// callParams name the input "data", which every client reads. Only newer ones read
// its successor "input".
type callParams struct {
	To   Address  `json:"to"`
	Data Data     `json:"data"`
	Gas  quantity `json:"gas,omitzero"`
}

// A callOutcome that has timed out is this node's alone: a faster one may give another.
// A precompile's failure counts as such, since it is only inferred.
type callOutcome struct {
	Result
	timedOut bool
}

func (n *node) askForCalls(ctx context.Context, at chain.Point, requests []Request) ([]callOutcome, error) {
	params, outputs := make([]callParams, len(requests)), make([]Data, len(requests))
	batch, block := make([]jsonrpc.Call, len(requests)), map[string]Data{"blockHash": Data(at.Hash)}
	for i, r := range requests {
		params[i] = callParams{To: r.To, Data: r.Input, Gas: quantity(n.cfg.CallGas)}
		batch[i] = jsonrpc.Call{Method: "eth_call", Params: []any{&params[i], block}, Result: &outputs[i]}
	}
	n.send(ctx, pointers(batch))
	results := make([]callOutcome, 0, len(requests))
	for i := range batch {
		reverted, err := n.settle(ctx, at, &batch[i], &params[i])
		switch {
		case err != nil:
			return results, fmt.Errorf("eth_call to %s: %w", params[i].To, err)
		case reverted:
			outputs[i] = revertData(batch[i].Err)
		}
		results = append(results, callOutcome{Result{Data: outputs[i], Reverted: reverted}, reverted && !halts(batch[i].Err)})
	}
	return results, nil
}

// settle judges a call that has been sent, and sends it again where that may help.
func (n *node) settle(ctx context.Context, at chain.Point, call *jsonrpc.Call, params *callParams) (reverted bool, err error) {
	ask := func() error {
		n.send(ctx, []*jsonrpc.Call{call})
		return call.Err
	}
	err = call.Err
	if means(err, tooMuchGas) && !halts(err) { // the chain's own limit is lower
		params.Gas = 0
		err = ask()
	}
	mayHaveHalted := func() bool { return means(err, callTimeout) || isPrecompile(params.To) && isUnexplained(err) }
	for tries := 1; tries < triesToHalt && mayHaveHalted() && !halts(err); tries++ {
		err = ask()
	}
	switch {
	case err == nil:
		return false, nil
	// This comes first: a contract chooses the words of its revert, and could
	// make them look like any of the other cases.
	case halts(err) || mayHaveHalted():
		return true, nil
	}
	return false, stateError(at.Slot, err)
}

// isPrecompile reports whether a is among the addresses of Ethereum's built-in contracts.
// Each refuses a bad input in words of its own, which also differ between clients.
func isPrecompile(a Address) bool {
	last := Address{18: 0x01}
	return a != Address{} && bytes.Compare(a[:], last[:]) <= 0
}

// isUnexplained reports whether err is a node's error that has none of the known meanings.
func isUnexplained(err error) bool {
	_, fromNode := errors.AsType[*jsonrpc.Error](err)
	return fromNode && refused(err) && !means(err, prunedState) && !means(err, badRequest) && !crashed.in(err)
}

// stateError marks for the poller why a node has not run code on the state of a block.
func stateError(slot uint64, err error) error {
	switch {
	case means(err, prunedData) || means(err, prunedState):
		return fmt.Errorf("it needs an archive node: the state of %w", &chain.PrunedError{Slot: slot})
	case means(err, noSuchBlock) || errors.Is(err, jsonrpc.ErrMalformed) || refused(err) && !means(err, badRequest):
		// It may pass, but is no outage. So any mark for endless retries is dropped.
		return fmt.Errorf("%w: %s", chain.ErrNotReady, err.Error())
	}
	return err
}

// revertData returns what a contract reverted with, if the error holds it. Hardhat
// puts it in an object.
func revertData(err error) Data {
	failure, _ := errors.AsType[*jsonrpc.Error](err)
	var nested struct {
		Data Data `json:"data"`
	}
	if nested.Data.UnmarshalText([]byte(failure.Data())) != nil && json.Unmarshal([]byte(failure.Data()), &nested) != nil {
		return nil
	}
	return nested.Data
}
