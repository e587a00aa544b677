package evm

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/jsonrpc"
)

const (
	// maxCodeChecks bounds what the check costs at each start.
	maxCodeChecks = 100
	codePatience  = 5 * time.Second
)

// ExpectCode returns the source with a check: as its first stream starts, it logs a
// warning for each of the first 100 contracts that has no code at the node's
// head. Such an address is most often mistyped or of another chain, and would
// give empty tables. It is no error, as a contract may be gone or yet to come.
//
// Apply [chain.Map] first, since that needs the source that [New] returns.
func ExpectCode[B any](source chain.Source[B], rpc chain.RPC, contracts ...Address) chain.Source[B] {
	return &codeCheck[B]{Source: source, rpc: rpc, contracts: contracts[:min(len(contracts), maxCodeChecks)]}
}

type codeCheck[B any] struct {
	chain.Source[B]
	rpc       chain.RPC
	contracts []Address
	// checked is set once an endpoint has answered.
	checked atomic.Bool
}

// Stream checks on the side, so that a dead endpoint holds no block up.
func (c *codeCheck[B]) Stream(ctx context.Context, req chain.Request, emit func(...chain.Event[B]) error) error {
	checkCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	var check sync.WaitGroup
	if req.Log != nil && !c.checked.Load() {
		check.Go(func() { c.warn(checkCtx, req.Log) })
	}
	err := c.Source.Stream(ctx, req, emit)
	if err != nil {
		cancel()
	}
	check.Wait()
	return err
}

// warn asks the first endpoint that answers. The source reports those that fail.
func (c *codeCheck[B]) warn(ctx context.Context, log *slog.Logger) {
	clients, _ := jsonrpc.New(c.rpc)
	for _, client := range clients {
		empty, err := c.withoutCode(ctx, client)
		if err != nil {
			log.Debug("could not check that the contracts have code", "endpoint", client.String(), "reason", err)
			continue
		}
		c.checked.Store(true)
		for _, address := range empty {
			log.Warn("this address has no code: check it, and that the node is on its chain and in sync", "address", address.String(), "endpoint", client.String())
		}
		return
	}
}

func (c *codeCheck[B]) withoutCode(ctx context.Context, client *jsonrpc.Client) (empty []Address, err error) {
	ctx, cancel := context.WithTimeout(ctx, codePatience)
	defer cancel()
	calls, codes := make([]jsonrpc.Call, len(c.contracts)), make([]Data, len(c.contracts))
	for i, address := range c.contracts {
		calls[i] = jsonrpc.Call{Method: "eth_getCode", Params: []string{address.String(), "latest"}, Result: &codes[i]}
	}
	if err := client.Batch(ctx, calls); err != nil {
		return nil, err
	}
	for i, call := range calls {
		if call.Err != nil {
			return nil, call.Err
		}
		if len(codes[i]) == 0 {
			empty = append(empty, c.contracts[i])
		}
	}
	return empty, nil
}
