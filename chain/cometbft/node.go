package cometbft

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

// A node is one endpoint, as the poller sees it.
type node struct {
	rpc            *jsonrpc.Client
	start          uint64
	skipHashChecks bool

	textEvents atomic.Bool               // the node is known to be 0.37 or later
	base       atomic.Pointer[baseBlock] // what is known of its earliest block
	head       atomic.Uint64             // its newest height, as of the last status
	blockSize  atomic.Int64              // the bytes of reply that a block took lately
}

// A baseBlock is the earliest that a node has.
type baseBlock struct {
	hash    chain.Hash
	isFirst bool // of the whole chain
}

func (n *node) String() string { return n.rpc.String() }

func (n *node) Identity(ctx context.Context) (chain.Identity, error) {
	status, genesis, err := n.status(ctx)
	if err != nil {
		return chain.Identity{}, err
	}
	return chain.Identity{Kind: Kind, ID: status.Node.Network, Genesis: genesis.Hash, Start: n.start}, nil
}

func (n *node) Status(ctx context.Context) (chain.Status, error) {
	status, genesis, err := n.status(ctx)
	if err != nil {
		return chain.Status{}, err
	}
	// A pruned node tells the initial height only in its genesis file, which can
	// be gigabytes. 1 is a safe guess: too low a start is refused, not skipped.
	return chain.Status{
		Head:     chain.Point{Slot: status.Sync.Height, Hash: status.Sync.Hash},
		First:    max(genesis.Slot, 1),
		Earliest: status.Sync.EarliestHeight,
	}, nil
}

// status also returns the chain's first block, or the origin if the node lacks it.
func (n *node) status(ctx context.Context) (status wireStatus, genesis chain.Point, err error) {
	if err := n.rpc.Call(ctx, "status", struct{}{}, &status); err != nil {
		return status, genesis, explain(err, 0)
	}
	if err := status.check(); err != nil {
		return status, genesis, err
	}
	n.head.Store(status.Sync.Height)
	n.textEvents.Store(hasTextEvents(status.Node.Version))

	earliest := chain.Point{Slot: status.Sync.EarliestHeight, Hash: status.Sync.EarliestHash}
	if earliest.Slot <= 1 {
		return status, earliest, nil
	}
	// The chain may have begun above 1. Its first block is the one with no parent.
	base := n.base.Load()
	if base == nil || base.hash != earliest.Hash {
		header, err := n.Header(ctx, earliest.Slot)
		if _, pruned := errors.AsType[*chain.PrunedError](err); err != nil && !pruned {
			return status, genesis, err
		}
		base = &baseBlock{hash: earliest.Hash, isFirst: header.Hash == earliest.Hash && header.Parent == ""}
		n.base.Store(base)
	}
	if base.isFirst {
		genesis = earliest
	}
	return status, genesis, nil
}

// Header uses the method blockchain, since 0.34 has no method header.
func (n *node) Header(ctx context.Context, height uint64) (chain.Header, error) {
	height = max(height, 1)
	var metas wireMetas
	call := metas.call(height, height)
	if err := n.rpc.Call(ctx, call.Method, call.Params, call.Result); err != nil {
		return chain.Header{}, explain(err, height)
	}
	meta := metas.at(height)
	if meta == nil {
		return chain.Header{}, fmt.Errorf("%w: the node has no header %d", chain.ErrNotReady, height)
	}
	return place(meta.ID.Hash, meta.Header, height, n.skipHashChecks)
}

func (n *node) Subscribe(ctx context.Context, wake func()) error {
	return n.rpc.Subscribe(ctx, jsonrpc.Subscription{
		Path:   "websocket",
		Method: "subscribe",
		Params: map[string]string{"query": "tm.event='NewBlockHeader'"},
	}, wake)
}

var versionText = regexp.MustCompile(`^v?(\d+)\.(\d+)`)

// hasTextEvents reports whether a version is 0.37 or later, where attributes
// stopped being base64.
func hasTextEvents(version string) bool {
	m := versionText.FindStringSubmatch(version)
	return m != nil && (number(m[1]) > 0 || number(m[2]) >= 37)
}

// errNoResults is what a node says both just before it has executed a block and
// long after it has dropped the results.
var errNoResults = fmt.Errorf("%w: the node has no results for it yet", chain.ErrNotReady)

var (
	lowestText = regexp.MustCompile(`lowest height is (\d+)`)
	// blockchain clamps the range to the node's blocks before it complains.
	emptyRangeText = regexp.MustCompile(`min height (\d+) can't be greater than max height`)
)

// JSON-RPC error codes.
const (
	methodNotFound = -32601
	internalError  = -32603
)

// explain turns a node's error about a height into the poller's terms. All have
// the same code, so only the text tells them apart.
func explain(err error, height uint64) error {
	failure, ok := errors.AsType[*jsonrpc.Error](err)
	if !ok {
		return err
	}
	text := failure.Text()
	if m := lowestText.FindStringSubmatch(text); m != nil {
		return &chain.PrunedError{Slot: height, Lowest: number(m[1])}
	}
	empty := emptyRangeText.FindStringSubmatch(text)
	switch {
	case empty != nil && number(empty[1]) > height:
		return &chain.PrunedError{Slot: height, Lowest: number(empty[1])}
	case empty != nil, strings.Contains(text, "must be less than or equal to the current blockchain height"):
		return fmt.Errorf("%w: the node has not reached height %d", chain.ErrNotReady, height)
	case strings.Contains(text, "could not find results for height"):
		return errNoResults
	case strings.Contains(text, "node is not persisting"):
		return chain.Fatal(errors.New("the node discards the results of blocks: use one that has always run with discard_abci_responses = false"))
	case failure.Code == methodNotFound:
		return chain.Fatal(fmt.Errorf("the endpoint does not serve CometBFT's RPC, which is usually on port 26657: %w", err))
	}
	return err
}

// number reads digits. Too many of them give the largest number.
func number(digits string) uint64 {
	n, _ := strconv.ParseUint(digits, 10, 64)
	return n
}
