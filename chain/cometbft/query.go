package cometbft

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

// A QueryError is the application's refusal of a [Query], such as "not found".
type QueryError struct {
	Code           uint32
	Codespace, Log string // shortened, and safe to print
}

func (e *QueryError) Error() string {
	return fmt.Sprintf("the application refused the query with code %d of %q: %s", e.Code, e.Codespace, e.Log)
}

// Query makes an abci_query on the state after the block at. Call it from a
// [chain.Map] function, with that function's context and block: it asks the node
// that served the block.
//
// Return any error that you do not handle, wrapped or as it is. The poller then
// retries those that may pass, and turns elsewhere if the state has been pruned.
func Query(ctx context.Context, at chain.Point, path string, data []byte) ([]byte, error) {
	n, ok := chain.NodeOf[*node](ctx)
	if !ok {
		return nil, errors.New("cometbft.Query needs the context of a chain.Map function on a source from cometbft.New")
	}
	return n.query(ctx, at, path, data)
}

func (n *node) query(ctx context.Context, at chain.Point, path string, data []byte) ([]byte, error) {
	var (
		info  wireInfo
		reply struct {
			Response *struct {
				Code      uint32 `json:"code"`
				Codespace string `json:"codespace"`
				Log       string `json:"log"`
				Value     []byte `json:"value"`
				Height    uint64 `json:"height,string"`
			} `json:"response"`
		}
		after wireMetas
	)
	// A node serves a block before the application has committed it, and a query
	// names no hash. So the calls around it show that the answer is this block's.
	calls := []jsonrpc.Call{
		info.call(),
		{Method: "abci_query", Result: &reply, Params: map[string]string{
			"path": path, "data": fmt.Sprintf("%X", data), "height": fmt.Sprint(at.Slot),
		}},
		after.call(at.Slot, at.Slot),
	}
	if err := n.rpc.Batch(ctx, calls); err != nil {
		return nil, err
	}
	if err := cmp.Or(calls[0].Err, calls[1].Err, calls[2].Err); err != nil {
		err = explain(err, at.Slot)
		if failure, ok := errors.AsType[*jsonrpc.Error](err); ok && failure.Code == internalError && !failure.Busy() {
			err = chain.Retry(err, 0) // the node could not reach its application
		}
		return nil, err
	}

	switch r := reply.Response; {
	case !after.has(at):
		return nil, errChanged(at.Slot)
	case info.App.Height < at.Slot:
		return nil, errUncommitted(at.Slot)
	case r == nil:
		return nil, chain.Retry(errors.New("the reply to abci_query holds no response"), 0)
	case r.Code != 0 && strings.Contains(r.Log, "failed to load state at height"): // the Cosmos SDK's words
		return nil, fmt.Errorf("the application no longer has the state: %w", &chain.PrunedError{Slot: at.Slot})
	case r.Code != 0:
		return nil, &QueryError{Code: r.Code, Codespace: n.rpc.Quote(r.Codespace), Log: n.rpc.Quote(r.Log)}
	case r.Height != 0 && r.Height != at.Slot:
		return nil, fmt.Errorf("the application answered a query for height %d from height %d: it keeps no past states", at.Slot, r.Height)
	default:
		return r.Value, nil
	}
}
