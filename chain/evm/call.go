package evm

import (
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
	// timeoutsToHalt is how often in a row a call must run out of the node's time to
	// count as halted. Once may be a busy node or a cold cache.
	timeoutsToHalt = 3
)

// Call runs eth_call on the state after the block at the given point, which it
// names by hash. It works only with the context that [chain.Map] gives to its
// function, over a source from [New], and asks the node that served the block.
//
// A contract's failure is a [Result]. Return any error from the Map function,
// wrapped or not: the source then retries, turns to another endpoint or stops,
// as it would for a block. Blocks far below the head need an archive node.
func Call(ctx context.Context, at chain.Point, contract Address, input Data) (Result, error) {
	n, ok := chain.NodeOf[*node](ctx)
	if !ok {
		return Result{}, errors.New("evm.Call needs the context that chain.Map passes to its function, over a source from evm.New")
	}
	return n.call(ctx, at, contract, input)
}

// callParams name the input "data", which every client reads. Only newer ones read
// its successor "input".
type callParams struct {
	To   Address  `json:"to"`
	Data Data     `json:"data"`
	Gas  quantity `json:"gas,omitzero"`
}

func (n *node) call(ctx context.Context, at chain.Point, contract Address, input Data) (result Result, err error) {
	params := callParams{To: contract, Data: input, Gas: quantity(n.cfg.CallGas)}
	ask := func() error {
		return n.rpc.Call(ctx, "eth_call", []any{params, map[string]Data{"blockHash": Data(at.Hash)}}, &result.Data)
	}
	err = ask()
	if means(err, tooMuchGas) && !halted.in(err) { // the chain's own limit is lower
		params.Gas = 0
		err = ask()
	}
	for tries := 1; tries < timeoutsToHalt && means(err, callTimeout) && !halted.in(err); tries++ {
		err = ask()
	}
	switch {
	case err == nil:
		return result, nil
	// This comes first: a contract chooses the words of its revert, and could
	// make them look like any of the other cases.
	case halted.in(err) || means(err, callTimeout):
		return Result{Data: revertData(err), Reverted: true}, nil
	case means(err, prunedData) || means(err, prunedState):
		err = fmt.Errorf("it needs an archive node: the state of %w", &chain.PrunedError{Slot: at.Slot})
	case means(err, noSuchBlock) || errors.Is(err, jsonrpc.ErrMalformed) || refused(err) && !means(err, badRequest):
		// It may pass, but is no outage. So any mark for endless retries is dropped.
		err = fmt.Errorf("%w: %s", chain.ErrNotReady, err.Error())
	}
	return Result{}, fmt.Errorf("eth_call to %s: %w", contract, err)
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
