package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	dbm "github.com/cometbft/cometbft-db"
	"github.com/cometbft/cometbft/abci/example/kvstore"
	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/config"
	"github.com/cometbft/cometbft/libs/log"
	"github.com/cometbft/cometbft/node"
	"github.com/cometbft/cometbft/p2p"
	"github.com/cometbft/cometbft/proxy"
	"github.com/cometbft/cometbft/types"

	"github.com/chainfollow/chainfollow/sim/devnet"
)

func init() {
	groups["devnet"] = func(ctx context.Context, b *bench) error {
		// A real node slows down as its chain grows, so a short run is its best.
		const blocks = 1000
		err := b.compare(ctx, fmt.Sprintf("devnet, one validator, %d empty blocks", blocks),
			devnetBlocks(blocks, 0), "a real node", realNodeBlocks(blocks))
		if err != nil {
			return err
		}
		before := b.pick(20_000, 100_000)
		return b.compare(ctx, fmt.Sprintf("devnet, the same after %d blocks", before),
			devnetBlocks(blocks, before), "at the start", devnetBlocks(blocks, 0))
	}
}

// A stopwatchApp is a kvstore that times the blocks after one height up to another.
type stopwatchApp struct {
	abci.Application
	from, to int64
	start    time.Time
	done     chan outcome
}

func newStopwatchApp(after, blocks int) *stopwatchApp {
	return &stopwatchApp{
		Application: kvstore.NewInMemoryApplication(),
		from:        int64(1 + after), to: int64(1 + after + blocks), done: make(chan outcome, 1),
	}
}

func (a *stopwatchApp) FinalizeBlock(ctx context.Context, block *abci.RequestFinalizeBlock) (*abci.ResponseFinalizeBlock, error) {
	reply, err := a.Application.FinalizeBlock(ctx, block)
	switch block.Height {
	case a.from:
		a.start = time.Now()
	case a.to:
		state := fmt.Sprintf("app hash %X, %d signature", reply.GetAppHash(), len(block.DecidedLastCommit.Votes))
		a.done <- outcome{state, []figure{rate(int(a.to-a.from), "blocks", time.Since(a.start))}}
	}
	return reply, err
}

// devnetBlocks runs a devnet with its defaults, so it indexes blocks and signs
// vote extensions, which the real node is spared.
func devnetBlocks(blocks, after int) side {
	return func(ctx context.Context, _ string) (outcome, error) {
		app := newStopwatchApp(after, blocks)
		net, err := devnet.Start(ctx, devnet.Config{Powers: []int64{10}, App: func(dbm.DB) abci.Application { return app }})
		if err != nil {
			return outcome{}, err
		}
		defer net.Close()
		for range after + blocks {
			if err := net.Advance(ctx, 1); err != nil {
				return outcome{}, err
			}
		}
		return <-app.done, nil
	}
}

// realNodeBlocks runs a node at its fastest: no pause between blocks, no
// indexer, no signer's state file, and its databases and log in memory.
func realNodeBlocks(blocks int) side {
	return func(ctx context.Context, _ string) (_ outcome, err error) {
		home, err := os.MkdirTemp("/dev/shm", "chainfollow-bench-")
		if err != nil {
			return outcome{}, fmt.Errorf("the real node needs a home in memory: %w", err)
		}
		defer os.RemoveAll(home)
		config.EnsureRoot(home)
		cfg := config.DefaultConfig().SetRoot(home)
		cfg.DBBackend, cfg.TxIndex.Indexer = "memdb", "null"
		cfg.RPC.ListenAddress, cfg.P2P.ListenAddress, cfg.P2P.PexReactor = "", "tcp://127.0.0.1:0", false
		cfg.Consensus.TimeoutCommit, cfg.Consensus.SkipTimeoutCommit = 0, true

		app, signer := newStopwatchApp(0, blocks), types.NewMockPV()
		genesis := &types.GenesisDoc{ChainID: "bench", Validators: []types.GenesisValidator{{PubKey: signer.PrivKey.PubKey(), Power: 10}}}
		n, err := node.NewNode(cfg, signer, &p2p.NodeKey{PrivKey: signer.PrivKey}, proxy.NewLocalClientCreator(app),
			func() (*types.GenesisDoc, error) { return genesis, genesis.ValidateAndComplete() },
			config.DefaultDBProvider, node.DefaultMetricsProvider(cfg.Instrumentation), log.NewNopLogger())
		if err != nil {
			return outcome{}, err
		}
		if err := n.Start(); err != nil {
			return outcome{}, err
		}
		defer func() { err = errors.Join(err, n.Stop()) }()
		select {
		case o := <-app.done:
			return o, nil
		case <-ctx.Done():
			return outcome{}, ctx.Err()
		}
	}
}
