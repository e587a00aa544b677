package contract

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
	"github.com/chainfollow/chainfollow/internal/core/sample"
)

// Read calls a contract on the state at the end of the event's block. It reports false if
// the call reverts, the address has no code, or the output does not fit the signature.
//
// If no node answers, Read reports false too, but nothing that the block writes is kept:
// it is applied again later. Blocks far below the head need an archive node.
func Read[T, R any](e Event[T], to evm.Address, call abi.Call[R]) (results R, ok bool) {
	a := e.in
	if a.failure() != nil {
		return results, false
	}
	result, err := answer(a.body, to, call)
	if err != nil {
		a.fail(fmt.Errorf("%s of %s: %w", call.Signature().Name, to, err))
	}
	if err != nil || result.Reverted {
		return results, false
	}
	results, err = call.Decode(result.Data)
	return results, err == nil
}

// Ask names a call for [Handler.Prefetch].
func Ask[R any](to evm.Address, call abi.Call[R]) evm.Request {
	input, _ := call.Input() // Read reports the error
	return evm.Request{To: to, Input: input}
}

func answer[R any](b *Block, to evm.Address, call abi.Call[R]) (evm.Result, error) {
	input, err := call.Input()
	if err != nil {
		return evm.Result{}, err
	}
	request := evm.Request{To: to, Input: input}
	if b.node != nil {
		return b.node.call(request)
	}
	if i := slices.IndexFunc(b.Answers, func(a Answer) bool { return keyOf(a.Request) == keyOf(request) }); i >= 0 {
		return b.Answers[i].Result, nil
	}
	if b.FakeCalls == 0 {
		return evm.Result{}, fmt.Errorf("the block has no node to ask, and no answer for the input %s: list it among the block's calls", input)
	}
	return sample.Result(b.FakeCalls, request, call.Signature())
}

// A node makes the calls of one block. It keeps their results, so that a block which is
// applied again asks only for the rest.
type node struct {
	at  chain.Point
	ask chain.Asker

	mu      sync.Mutex
	results map[callKey]evm.Result
}

type callKey struct {
	to    evm.Address
	input string
}

func keyOf(r evm.Request) callKey { return callKey{r.To, string(r.Input)} }

func (n *node) result(r evm.Request) (evm.Result, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	result, ok := n.results[keyOf(r)]
	return result, ok
}

func (n *node) call(r evm.Request) (evm.Result, error) {
	if result, ok := n.result(r); ok {
		return result, nil
	}
	err := n.ask(func(ctx context.Context) error { return n.fetch(ctx, []evm.Request{r}) })
	result, _ := n.result(r)
	return result, err
}

// fetch keeps the results that it gets, also if it fails.
func (n *node) fetch(ctx context.Context, requests []evm.Request) error {
	results, err := evm.CallMany(ctx, n.at, requests)
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.results == nil {
		n.results = map[callKey]evm.Result{}
	}
	for i, result := range results {
		n.results[keyOf(requests[i])] = result
	}
	return err
}
