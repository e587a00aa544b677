package evm

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

// A node is one endpoint, which may be a balancer in front of many.
type node struct {
	cfg      Config
	query    logQuery
	rpc      *jsonrpc.Client
	patience time.Duration

	head atomic.Uint64 // as last claimed

	mu         sync.Mutex
	doubtUntil time.Time // see doubt
	quietUntil time.Time // see hush
	gap        gap
}

func (n *node) String() string { return n.rpc.String() }

// Identity implements [chain.Node].
func (n *node) Identity(ctx context.Context) (chain.Identity, error) {
	var (
		id      amount
		genesis struct {
			Hash Hash `json:"hash"`
		}
	)
	calls := []jsonrpc.Call{{Method: "eth_chainId", Result: &id}, blockCall(quantity(0), &genesis)}
	if err := n.rpc.Batch(ctx, calls); err != nil {
		return chain.Identity{}, err
	}
	switch err := calls[0].Err; {
	case code(err) == codeNoMethod:
		return chain.Identity{}, chain.Fatal(fmt.Errorf("this is not an EVM node, or its eth API is off: eth_chainId: %w", err))
	case err != nil:
		return chain.Identity{}, fmt.Errorf("eth_chainId: %w", err)
	case busy(calls[1].Err):
		return chain.Identity{}, calls[1].Err
	}
	identity := chain.Identity{Kind: Kind, ID: id.orZero().String(), Start: n.cfg.Start, Filter: n.cfg.contents()}
	// Nodes have many ways to say that they lack block 0.
	if calls[1].Err == nil && genesis.Hash != (Hash{}) {
		identity.Genesis = chain.Hash(genesis.Hash[:])
	}
	return identity, nil
}

// Status implements [chain.Node].
func (n *node) Status(ctx context.Context) (chain.Status, error) {
	if err := n.hushed(); err != nil {
		return chain.Status{}, err
	}
	var wire wireHeader
	call := blockCall("latest", &wire)
	if err := n.rpc.Call(ctx, call.Method, call.Params, call.Result); err != nil {
		return chain.Status{}, fmt.Errorf("the latest block: %w", err)
	}
	head, err := wire.header()
	if err != nil {
		return chain.Status{}, err
	}
	n.head.Store(head.Number)
	return chain.Status{Head: head.place().Point()}, nil
}

// Header implements [chain.HeaderNode].
func (n *node) Header(ctx context.Context, slot uint64) (chain.Header, error) {
	f := fetch{node: n}
	blocks, err := f.headers(ctx, []uint64{slot})
	if err != nil {
		return chain.Header{}, n.explain(ctx, slot, err)
	}
	n.served(slot)
	return blocks[0].place(), nil
}

// Fetch implements [chain.Node].
func (n *node) Fetch(ctx context.Context, span chain.Span) (chain.Run[Block], error) {
	if err := n.hushed(); err != nil {
		return chain.Run[Block]{}, err
	}
	f := fetch{node: n, maxBytes: span.MaxBytes}
	blocks, err := f.span(ctx, span)
	if len(blocks) == 0 {
		return chain.Run[Block]{}, n.explain(ctx, span.From, err)
	}
	n.served(span.From)
	run := chain.Run[Block]{Blocks: make([]chain.Fetched[Block], len(blocks)), Bytes: f.bytes}
	for i, b := range blocks {
		run.Blocks[i] = chain.Fetched[Block]{Header: b.place(), Body: b}
	}
	return run, nil
}

// Subscribe implements [chain.Subscriber].
func (n *node) Subscribe(ctx context.Context, wake func()) error {
	return n.rpc.Subscribe(ctx, jsonrpc.Subscription{Method: "eth_subscribe", Params: []string{"newHeads"}}, wake)
}

func (h *Header) place() chain.Header {
	return chain.Header{Slot: h.Number, Height: h.Number, Hash: chain.Hash(h.Hash[:]), Parent: chain.Hash(h.Parent[:])}
}

// blockCall asks for a canonical block without its transactions.
func blockCall[N quantity | string](number N, result any) jsonrpc.Call {
	return jsonrpc.Call{Method: "eth_getBlockByNumber", Params: []any{number, false}, Result: result}
}

func (n *node) rangeCall(from, to uint64) jsonrpc.Call {
	query := n.query
	query.From, query.To = (*quantity)(&from), (*quantity)(&to)
	return jsonrpc.Call{Method: "eth_getLogs", Params: []logQuery{query}, Result: new(logList)}
}

func (n *node) logsCall(block Hash) jsonrpc.Call {
	query := n.query
	query.Block = &block
	return jsonrpc.Call{Method: "eth_getLogs", Params: []logQuery{query}, Result: new(logList)}
}

// headerOf returns the answer to a [blockCall] for the given number.
func headerOf(call jsonrpc.Call, number uint64) (Header, error) {
	if call.Err != nil {
		return Header{}, fmt.Errorf("block %d: %w", number, call.Err)
	}
	h, err := call.Result.(*wireHeader).header()
	if err == nil && h.Number != number {
		err = fmt.Errorf("the node sent block %d for block %d", h.Number, number)
	}
	return h, err
}

// errChanged is two answers that cannot both be of one chain.
var errChanged = fmt.Errorf("%w: the node's answers are of different branches", chain.ErrNotReady)

// lags reports whether err shows a node that lacks a block, or has another.
func lags(err error) bool { return errors.Is(err, chain.ErrNotReady) || says(err, unknownText) }
