package devnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/cenkalti/backoff/v5"
	abciclient "github.com/cometbft/cometbft/abci/client"
	abci "github.com/cometbft/cometbft/abci/types"
	cmtnet "github.com/cometbft/cometbft/libs/net"
)

// startupWait is how long an application may take to listen and answer, since a
// script starts it in the background just before the devnet.
const startupWait = 20 * time.Second

// A remote is an application in another process. CometBFT's clients wait for
// ever on one that has died, so each call also watches for that.
type remote struct {
	abciclient.Client
	address string
	life    context.Context // the devnet's: the executor passes no context of its own
	busy    chan struct{}   // full during a call
}

func dial(life context.Context, address, transport string) (*remote, error) {
	r := &remote{address: address, life: life, busy: make(chan struct{}, 1)}
	ctx, cancel := context.WithTimeoutCause(life, startupWait, fmt.Errorf("no answer in %s", startupWait))
	defer cancel()
	if err := r.connect(ctx, transport); err != nil {
		return nil, fmt.Errorf("cannot reach the application at %q: %w; check that it runs, and speaks %s", address, err, transport)
	}
	return r, nil
}

func (r *remote) connect(ctx context.Context, transport string) error {
	// Wait before making the client: the timer of one that is not started can spin.
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, r.probe(ctx) },
		backoff.WithBackOff(backoff.NewConstantBackOff(50*time.Millisecond)))
	if err != nil {
		return err
	}
	if transport == "grpc" {
		// Without the prefix, gRPC takes tcp://host:port for a DNS name.
		r.Client = abciclient.NewGRPCClient("passthrough:///"+r.address, true)
		_, err = await(ctx, r, func() (*remote, error) { return r, r.Start() }) // it waits for an echo
		return err
	}
	r.Client = abciclient.NewSocketClient(r.address, true)
	if err := r.Start(); err != nil {
		return err
	}
	if _, err = await(ctx, r, func() (*abci.ResponseEcho, error) { return r.Echo(ctx, "devnet") }); err != nil {
		r.close()
	}
	return err
}

// close lets a call end first, if it does so soon: CometBFT's socket client
// panics when a reply arrives just as it stops.
func (r *remote) close() {
	select {
	case r.busy <- struct{}{}:
		defer func() { <-r.busy }()
	case <-time.After(closeGrace):
	}
	_ = r.Stop() // it has stopped already if the connection broke
}

// probe checks that something listens at the address.
func (r *remote) probe(ctx context.Context) error {
	network, address := cmtnet.ProtocolAndAddress(r.address)
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err == nil {
		return conn.Close()
	}
	if errors.As(err, new(*net.AddrError)) || errors.As(err, new(net.UnknownNetworkError)) {
		return backoff.Permanent(err)
	}
	return err
}

// await waits for a call for as long as the application is there to answer it.
func await[Reply any](ctx context.Context, r *remote, call func() (*Reply, error)) (*Reply, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	var (
		reply *Reply
		done  = make(chan error, 1)
		lost  = errors.New("the connection was closed")
	)
	go func() {
		r.busy <- struct{}{}
		defer func() { <-r.busy }()
		var err error
		if reply, err = call(); reply == nil {
			err = cmp.Or(err, lost)
		}
		done <- err
	}()
	for {
		select {
		case err := <-done:
			return reply, err
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-r.Quit():
			return nil, cmp.Or(r.Error(), lost)
		case <-time.After(time.Second):
			if err := r.probe(ctx); err != nil {
				return nil, err
			}
		}
	}
}

func forward[Request, Reply any](r *remote, method func(context.Context, Request) (*Reply, error), req Request) (*Reply, error) {
	reply, err := await(r.life, r, func() (*Reply, error) { return method(r.life, req) })
	if err != nil {
		return nil, fmt.Errorf("calling %s: %w", r.address, err)
	}
	return reply, nil
}

func (r *remote) Info(_ context.Context, req *abci.RequestInfo) (*abci.ResponseInfo, error) {
	return forward(r, r.Client.Info, req)
}

func (r *remote) Query(_ context.Context, req *abci.RequestQuery) (*abci.ResponseQuery, error) {
	return forward(r, r.Client.Query, req)
}

func (r *remote) CheckTx(_ context.Context, req *abci.RequestCheckTx) (*abci.ResponseCheckTx, error) {
	return forward(r, r.Client.CheckTx, req)
}

func (r *remote) InitChain(_ context.Context, req *abci.RequestInitChain) (*abci.ResponseInitChain, error) {
	return forward(r, r.Client.InitChain, req)
}

func (r *remote) PrepareProposal(_ context.Context, req *abci.RequestPrepareProposal) (*abci.ResponsePrepareProposal, error) {
	return forward(r, r.Client.PrepareProposal, req)
}

func (r *remote) ProcessProposal(_ context.Context, req *abci.RequestProcessProposal) (*abci.ResponseProcessProposal, error) {
	return forward(r, r.Client.ProcessProposal, req)
}

func (r *remote) ExtendVote(_ context.Context, req *abci.RequestExtendVote) (*abci.ResponseExtendVote, error) {
	return forward(r, r.Client.ExtendVote, req)
}

func (r *remote) VerifyVoteExtension(_ context.Context, req *abci.RequestVerifyVoteExtension) (*abci.ResponseVerifyVoteExtension, error) {
	return forward(r, r.Client.VerifyVoteExtension, req)
}

func (r *remote) FinalizeBlock(_ context.Context, req *abci.RequestFinalizeBlock) (*abci.ResponseFinalizeBlock, error) {
	return forward(r, r.Client.FinalizeBlock, req)
}

func (r *remote) Commit(_ context.Context, req *abci.RequestCommit) (*abci.ResponseCommit, error) {
	return forward(r, r.Client.Commit, req)
}
