package evm

import (
	"context"
	"errors"
	"fmt"
	"regexp"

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

var (
	revertText = regexp.MustCompile(`(?i)revert|out of gas|invalid opcode|invalid jump|stack (underflow|overflow|limit)|` +
		`return data out of bounds|gas uint64 overflow|write protection|EVM error|VM execution error`)
	noStateText = regexp.MustCompile(`(?i)missing trie node|state.*(not available|unavailable)|no state available`)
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

func (n *node) call(ctx context.Context, at chain.Point, contract Address, input Data) (Result, error) {
	// Every client reads "data", and only newer ones its successor "input".
	params := []map[string]Data{{"to": contract[:], "data": input}, {"blockHash": Data(at.Hash)}}
	var result Result
	err := n.rpc.Call(ctx, "eth_call", params, &result.Data)
	if err == nil {
		return result, nil
	}
	failure, refused := errors.AsType[*jsonrpc.Error](err)
	switch {
	// This comes first: a contract chooses the words of its revert, and could
	// make them look like any of the other cases.
	case refused && (failure.Code == codeReverted || failure.Code == codeVMError || revertText.MatchString(failure.Text())):
		result = Result{Reverted: true}
		if result.Data.UnmarshalText([]byte(failure.Data())) != nil {
			result.Data = nil
		}
		return result, nil
	case pruned(err) || says(err, noStateText):
		err = fmt.Errorf("it needs an archive node: the state of %w", &chain.PrunedError{Slot: at.Slot})
	case says(err, unknownText):
		err = fmt.Errorf("%w: %w", chain.ErrNotReady, err)
	case refused && !busy(err) && failure.Code != codeNoMethod && failure.Code != codeBadParams:
		err = chain.Retry(err, 0)
	}
	return Result{}, fmt.Errorf("eth_call to %s: %w", contract, err)
}
