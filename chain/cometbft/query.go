package cometbft

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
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
// tries the other endpoints, and retries those errors that may pass.
func Query(ctx context.Context, at chain.Point, path string, data []byte) ([]byte, error) {
	values, err := QueryMany(ctx, at, []Request{{path, data}})
	if err != nil {
		return nil, err
	}
	return values[0], nil
}

// A Request is the path and the data of a [Query].
type Request struct {
	Path string
	Data []byte
}

// QueryMany is [Query] for each request, in as few batches as the node takes. It
// returns all the values, in order, or the first error.
func QueryMany(ctx context.Context, at chain.Point, requests []Request) ([][]byte, error) {
	n, ok := chain.NodeOf[*node](ctx)
	if !ok {
		return nil, errors.New("a query needs the context of a chain.Map function on a source from cometbft.New")
	}
	return queries.Ask(n.archive, at, requests, func(missing []Request) ([][]byte, error) { return n.query(ctx, at, missing...) })
}

// wireAnswer is the application's reply to abci_query.
type wireAnswer struct {
	Code      uint32 `json:"code"`
	Codespace string `json:"codespace"`
	Log       string `json:"log"`
	Value     []byte `json:"value"`
	Height    uint64 `json:"height,string"`
}

func (n *node) query(ctx context.Context, at chain.Point, requests ...Request) ([][]byte, error) {
	var (
		before  wireInfo
		replies = make([]struct {
			Answer *wireAnswer `json:"response"`
		}, len(requests))
		after wireMetas
	)
	// A node serves a block before the application has committed it, and a query
	// names no hash. So the calls around them show that the answers are this block's.
	calls := []jsonrpc.Call{before.call()}
	for i, q := range requests {
		calls = append(calls, jsonrpc.Call{Method: "abci_query", Result: &replies[i], Params: map[string]string{
			"path": q.Path, "data": fmt.Sprintf("%X", q.Data), "height": fmt.Sprint(at.Slot),
		}})
	}
	err := n.askForQuery(ctx, at.Slot, append(calls, after.call(at.Slot, at.Slot))...)
	switch {
	case err != nil:
		return nil, err
	case !after.has(at):
		return nil, errChanged(at.Slot)
	case before.App.Height < at.Slot:
		return nil, errUncommitted(at.Slot)
	}

	values := make([][]byte, len(requests))
	for i, reply := range replies {
		if reply.Answer == nil {
			return nil, fmt.Errorf("%w: the reply to abci_query holds no response", chain.ErrNotReady)
		}
		if err := n.checkAnswer(ctx, reply.Answer, requests[i].Path, at.Slot); err != nil {
			return nil, err
		}
		values[i] = reply.Answer.Value
	}
	return values, nil
}

// askForQuery makes calls that must all succeed. Its error is marked by
// [chain.Retry] only for an outage or a rate limit, as those are retried for ever.
func (n *node) askForQuery(ctx context.Context, height uint64, calls ...jsonrpc.Call) error {
	err := n.rpc.Batch(ctx, calls)
	for _, call := range calls {
		err = cmp.Or(err, call.Err)
	}
	err = explain(err, height)
	failure, isRPC := errors.AsType[*jsonrpc.Error](err)
	status, isHTTP := errors.AsType[*jsonrpc.StatusError](err)
	switch {
	case errors.Is(err, chain.ErrBusy), errors.As(err, new(*chain.FatalError)):
		return err
	case isRPC && failure.Code == internalError, // the node could not reach its application
		isHTTP && status.Code < http.StatusInternalServerError,
		errors.Is(err, jsonrpc.ErrMalformed):
		return fmt.Errorf("%w: the query failed: %s", chain.ErrNotReady, err.Error())
	}
	return err
}

// checkAnswer returns nil if a holds a value of the state at that height.
func (n *node) checkAnswer(ctx context.Context, a *wireAnswer, path string, height uint64) error {
	rawStore := strings.HasPrefix(strings.TrimPrefix(path, "/"), "store/")
	switch {
	// The SDK's store says so with code 0, just as if the key were absent.
	case len(a.Value) == 0 && (a.Code == 0 || rawStore) && wordings.noVersion.MatchString(a.Log),
		a.Code != 0 && wordings.noState.MatchString(a.Log):
		return fmt.Errorf("the application no longer has the state: %w", &chain.PrunedError{Slot: height})
	case a.Code != 0 && wordings.futureState.MatchString(a.Log):
		return errUncommitted(height)
	case a.Height != 0 && a.Height != height:
		return fmt.Errorf("the application answered a query for height %d from height %d: it keeps no past states", height, a.Height)
	case a.Code != 0:
		return &QueryError{Code: a.Code, Codespace: n.rpc.Quote(a.Codespace), Log: n.rpc.Quote(a.Log)}
	case rawStore && strings.HasSuffix(path, "/subspace"):
		return n.checkNewest(ctx, height, "the Cosmos SDK answers a query of a subspace from its newest state")
	case a.Height == 0:
		return n.checkNewest(ctx, height, "the application does not say from which height it answers")
	}
	return nil
}

// checkNewest is for an answer that may be from the newest state. That is the
// right one only if the application is still at the height.
func (n *node) checkNewest(ctx context.Context, height uint64, why string) error {
	var info wireInfo
	if err := n.askForQuery(ctx, height, info.call()); err != nil {
		return err
	}
	if info.App.Height != height {
		return fmt.Errorf("%s, and it is at height %d, not %d", why, info.App.Height, height)
	}
	return nil
}
