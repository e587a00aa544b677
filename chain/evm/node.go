package evm

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/archive"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

// A node is one endpoint, which may be a balancer in front of many.
type node struct {
	cfg      Config
	fixed    wanted // a part for each selection, without any children
	rpc      *jsonrpc.Client
	archive  *archive.Archive
	patience time.Duration

	head  atomic.Uint64 // as last claimed
	first atomic.Uint64 // the number of the chain's first block

	// The ways to ask that not every provider allows.
	byHash, byRange, blockReceipts, txReceipts way
	// listLimit is the most addresses, or topics in one position, for one query.
	listLimit atomic.Int64

	// bloomsMiss says that some log was not in the bloom of its block.
	bloomsMiss atomic.Bool

	trust     trust
	strangers tally
	finality  finality

	mu         sync.Mutex
	quietUntil time.Time // see hush
	gap        gap
}

func (n *node) String() string { return n.rpc.String() }

// Identity implements [chain.Node].
func (n *node) Identity(ctx context.Context) (chain.Identity, error) {
	n.archive.Doubt(ctx, n)
	var (
		id        amount
		zero, one wireHeader
	)
	calls := []jsonrpc.Call{{Method: "eth_chainId", Result: &id}, blockCall(quantity(0), &zero), blockCall(quantity(1), &one)}
	if err := n.rpc.Batch(ctx, calls); err != nil {
		return chain.Identity{}, err
	}
	switch err := calls[0].Err; {
	case means(err, badRequest):
		return chain.Identity{}, chain.Fatal(fmt.Errorf("this is not an EVM node, or its eth API is off: eth_chainId: %w", err))
	case err != nil:
		return chain.Identity{}, fmt.Errorf("eth_chainId: %w", err)
	case busy(calls[1].Err) || busy(calls[2].Err):
		return chain.Identity{}, errors.Join(calls[1].Err, calls[2].Err)
	}
	n.first.Store(firstBlock(calls[1], calls[2]))
	identity := chain.Identity{Kind: Kind, ID: id.orZero().String(), Start: n.cfg.Start, Filter: n.cfg.contents()}
	// Databases have recorded the answer for block 0 also where it is block 1, or
	// no ancestor of the chain. A later block in its place changes with pruning.
	if calls[1].Err == nil && zero.Hash != (Hash{}) && (zero.Number == nil || *zero.Number <= 1) {
		identity.Genesis = chain.Hash(zero.Hash[:])
	}
	return identity, nil
}

// firstBlock returns where the chain begins, given the answers for blocks 0 and
// 1. Chains built on CometBFT begin at 1, and make up an answer for 0.
func firstBlock(zeroCall, oneCall jsonrpc.Call) uint64 {
	zero, zeroErr := headerOf(zeroCall, 0)
	one, oneErr := headerOf(oneCall, 1)
	switch {
	case zeroCall.Err == nil && zeroErr != nil: // it is another block, or part of one
		return 1
	case oneErr != nil:
		return 0
	case zeroErr == nil && one.Parent != zero.Hash, one.Parent == Hash{}, refused(zeroErr):
		return 1
	}
	return 0
}

// Status implements [chain.Node].
func (n *node) Status(ctx context.Context) (chain.Status, error) {
	if err := n.hushed(); err != nil {
		return chain.Status{}, err
	}
	var wire wireHeader
	latest, final := blockCall("latest", &wire), blockCall("finalized", new(wireHeader))
	calls := []*jsonrpc.Call{&latest}
	if n.finality.due() {
		calls = append(calls, &final)
	}
	if n.send(ctx, calls); latest.Err != nil {
		return chain.Status{}, fmt.Errorf("the latest block: %w", latest.Err)
	}
	head, err := wire.header()
	if err != nil {
		return chain.Status{}, err
	}
	if len(calls) > 1 {
		n.finality.update(final, head.Hash)
	}
	n.head.Store(head.Number)
	n.trust.sawHead(head.Number, n.patience)
	return chain.Status{Head: head.place().Point(), First: n.first.Load(), FinalBelow: n.finality.at(&head)}, nil
}

// Header implements [chain.HeaderNode].
func (n *node) Header(ctx context.Context, slot uint64) (chain.Header, error) {
	f := n.newFetch(chain.Span{}, nil)
	for at := slot; at-slot < maxHeaders; at++ {
		blocks, err := f.headers(ctx, []uint64{at})
		if err != nil {
			return chain.Header{}, n.explain(ctx, at, err)
		}
		if len(blocks) > 0 {
			return blocks[0].place(), nil
		}
	}
	return chain.Header{}, fmt.Errorf("the node has no block for any of the %d numbers from %d", maxHeaders, slot)
}

// Fetch implements [chain.Node].
func (n *node) Fetch(ctx context.Context, span chain.Span) (chain.Run[Block], error) {
	return archive.Fetch(ctx, n.archive, n, span, &blockQuery{n, n.fixed, n.cfg.extras()}, codeBlock)
}

func (n *node) askForRun(ctx context.Context, span chain.Span, logs wanted, with extras) (chain.Run[Block], error) {
	if err := n.hushed(); err != nil {
		return chain.Run[Block]{}, err
	}
	n.trust.ask(span.From)
	f := n.newFetch(span, logs)
	f.extras = with
	blocks, err := f.blocks(ctx)
	if len(blocks) == 0 && err != nil {
		return chain.Run[Block]{}, n.explain(ctx, span.From, err)
	}
	run := f.run(blocks)
	if len(blocks) == 0 {
		run.Through = span.From // this number has no block
	}
	n.served(span.From, run.Through)
	return run, nil
}

func (f *fetch) run(blocks []*draft) chain.Run[Block] {
	run := chain.Run[Block]{Blocks: make([]chain.Fetched[Block], len(blocks)), Bytes: f.bytes}
	for i, b := range blocks {
		run.Blocks[i] = chain.Fetched[Block]{Header: b.place(), Body: b.Block}
		run.Through = b.Number
	}
	return run
}

// Subscribe implements [chain.Subscriber].
func (n *node) Subscribe(ctx context.Context, wake func()) error {
	return n.rpc.Subscribe(ctx, jsonrpc.Subscription{Method: "eth_subscribe", Params: []string{"newHeads"}}, wake)
}

// place uses the number as the height also where some numbers have no block:
// such chains count their finality in numbers too.
func (h *Header) place() chain.Header {
	return chain.Header{Slot: h.Number, Height: h.Number, Hash: chain.Hash(h.Hash[:]), Parent: chain.Hash(h.Parent[:])}
}

// blockCall asks for a canonical block without the contents of its transactions.
func blockCall[N quantity | string](number N, result *wireHeader) jsonrpc.Call {
	return jsonrpc.Call{Method: "eth_getBlockByNumber", Params: []any{number, false}, Result: result}
}

// headerOf returns the answer to a [blockCall] for the given number.
func headerOf(call jsonrpc.Call, number uint64) (Header, error) {
	if call.Err != nil {
		return Header{}, fmt.Errorf("block %d: %w", number, call.Err)
	}
	h, err := call.Result.(interface{ header() (Header, error) }).header()
	if err == nil && h.Number != number {
		err = fmt.Errorf("the node sent block %d for block %d", h.Number, number)
	}
	return h, err
}

// sameBlock returns nil if the answer to a [blockCall] is the block of h.
func sameBlock(call jsonrpc.Call, h *Header) error {
	got, err := headerOf(call, h.Number)
	if err == nil && got.Hash != h.Hash {
		return mismatch("the node gave block %d both as %s and as %s", h.Number, h.Hash, got.Hash)
	}
	return err
}
