package devnet

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	abciclient "github.com/cometbft/cometbft/abci/client"
	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/crypto"
	"github.com/cometbft/cometbft/proxy"
	sm "github.com/cometbft/cometbft/state"
	"github.com/cometbft/cometbft/types"
	"golang.org/x/sync/errgroup"
)

// A member is a validator whose key the devnet holds, and its application.
type member struct {
	// AppConns is nil: the handshake, which asks for one, needs only the two
	// methods below. CometBFT's own kills the process when a connection breaks.
	proxy.AppConns

	key       crypto.PrivKey
	address   types.Address
	client    abciclient.Client
	consensus proxy.AppConnConsensus
	query     proxy.AppConnQuery
}

func newMember(key crypto.PrivKey, app abci.Application) *member {
	client, metrics := abciclient.NewLocalClient(nil, app), proxy.NopMetrics()
	return &member{
		key:       key,
		address:   key.PubKey().Address(),
		client:    client,
		consensus: proxy.NewAppConnConsensus(client, metrics),
		query:     proxy.NewAppConnQuery(client, metrics),
	}
}

func (m *member) Consensus() proxy.AppConnConsensus { return m.consensus }
func (m *member) Query() proxy.AppConnQuery         { return m.query }

// apps lets one block executor drive every validator's application. All of them
// execute a block; the calls of a consensus round go to one at a time.
type apps struct {
	proxy.AppConnConsensus // of the member whose turn it is

	members []*member
	remote  bool

	finalized *abci.ResponseFinalizeBlock // of the last block
	retain    int64                       // the lowest height that the first application wants kept
}

func (a *apps) turn(m *member) { a.AppConnConsensus = m.consensus }

// askAll collects every application's reply, in the order of the members.
func askAll[Reply any](a *apps, ask func(*member) (Reply, error)) ([]Reply, error) {
	replies := make([]Reply, len(a.members))
	var group errgroup.Group
	for i, m := range a.members {
		call := func() (err error) {
			if replies[i], err = ask(m); err != nil {
				return fmt.Errorf("the application of validator %s: %w", m.address, err)
			}
			return nil
		}
		// Those in this process take turns, since they may share a test's variables.
		if a.remote {
			group.Go(call)
		} else if err := call(); err != nil {
			return nil, err
		}
	}
	return replies, group.Wait()
}

func (a *apps) FinalizeBlock(ctx context.Context, req *abci.RequestFinalizeBlock) (*abci.ResponseFinalizeBlock, error) {
	replies, err := askAll(a, func(m *member) (*abci.ResponseFinalizeBlock, error) { return m.client.FinalizeBlock(ctx, req) })
	if err != nil {
		return nil, err
	}
	for i := 1; i < len(replies); i++ {
		if what := difference(replies[0], replies[i]); what != "" {
			return nil, diverged(a.members[0], a.members[i], what)
		}
	}
	a.finalized = replies[0]
	return a.finalized, nil
}

// difference compares what consensus depends on, which leaves out events and logs.
func difference(a, b *abci.ResponseFinalizeBlock) string {
	sameUpdate := func(x, y abci.ValidatorUpdate) bool { return x.Power == y.Power && x.PubKey.Equal(y.PubKey) }
	switch {
	case !bytes.Equal(a.AppHash, b.AppHash):
		return fmt.Sprintf("their app hashes are %X and %X", a.AppHash, b.AppHash)
	case !bytes.Equal(sm.TxResultsHash(a.TxResults), sm.TxResultsHash(b.TxResults)):
		return "their transaction results differ"
	case !slices.EqualFunc(a.ValidatorUpdates, b.ValidatorUpdates, sameUpdate):
		return "their validator updates differ"
	case !a.ConsensusParamUpdates.Equal(b.ConsensusParamUpdates):
		return "their consensus parameter updates differ"
	}
	return ""
}

func diverged(a, b *member, what string) error {
	return fmt.Errorf("the applications of validators %s and %s diverged: %s", a.address, b.address, what)
}

// Commit keeps the retain height from the executor, so that there is one way to prune.
func (a *apps) Commit(ctx context.Context) (*abci.ResponseCommit, error) {
	replies, err := askAll(a, func(m *member) (*abci.ResponseCommit, error) { return m.consensus.Commit(ctx) })
	if err != nil {
		return nil, err
	}
	a.retain = replies[0].RetainHeight
	return &abci.ResponseCommit{}, nil
}

// gossip is the mempool's view of the applications. It shows a transaction to
// all, since one with a mempool of its own proposes only what it has checked,
// and returns the first's verdict.
type gossip struct {
	abci.BaseApplication
	apps *apps
}

func (g gossip) CheckTx(ctx context.Context, req *abci.RequestCheckTx) (*abci.ResponseCheckTx, error) {
	replies, err := askAll(g.apps, func(m *member) (*abci.ResponseCheckTx, error) { return m.client.CheckTx(ctx, req) })
	if err != nil {
		// The mempool would panic on an error, perhaps on a goroutine of its own.
		return &abci.ResponseCheckTx{Code: 1, Codespace: "devnet", Log: err.Error()}, nil
	}
	return replies[0], nil
}
