// Package cometnode runs a real, single-validator CometBFT node in this process.
// It makes exactly the blocks that it is told to, and forks as operators make
// real chains fork: by going back to a copy of its home folder.
package cometnode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/config"
	"github.com/cometbft/cometbft/crypto/ed25519"
	"github.com/cometbft/cometbft/libs/log"
	"github.com/cometbft/cometbft/node"
	"github.com/cometbft/cometbft/p2p"
	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	"github.com/cometbft/cometbft/proxy"
	"github.com/cometbft/cometbft/types"
)

// ChainID is the id of every chain that this package starts.
const ChainID = "e2e-chain"

// Options describe a node. The zero value is an archive node that runs [App].
type Options struct {
	// InitialHeight is the height of the first block. Zero is 1.
	InitialHeight int64
	// App makes the application, which keeps its files in home. Nil is [NewApp].
	App func(home string) abci.Application
	// Configure may change the node's configuration. Its indexer is off by default.
	Configure func(*config.Config)
}

// A Node is not safe for concurrent use. Its RPC is.
type Node struct {
	// URL is that of the RPC. It stays the same until Close.
	URL string

	opts    Options
	dir     string
	key     ed25519.PrivKey
	genesis *types.GenesisDoc
	rpc     *rpcServer

	// These are those of the current run, and nil between two runs.
	node  *node.Node
	miner *miner
}

// Start starts a node on loopback, with no blocks yet.
func Start(opts Options) (*Node, error) {
	dir, err := os.MkdirTemp("", "cometnode")
	if err != nil {
		return nil, err
	}
	n := &Node{opts: opts, dir: dir, key: ed25519.GenPrivKey(), rpc: newRPCServer()}
	n.URL = n.rpc.URL
	n.genesis = &types.GenesisDoc{
		ChainID:       ChainID,
		InitialHeight: cmp.Or(opts.InitialHeight, 1),
		Validators:    []types.GenesisValidator{{PubKey: n.key.PubKey(), Power: 10}},
	}
	if err := errors.Join(n.genesis.ValidateAndComplete(), n.start()); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *Node) home() string { return filepath.Join(n.dir, "home") }

func (n *Node) start() error {
	cfg := config.DefaultConfig().SetRoot(n.home())
	config.EnsureRoot(n.home())
	cfg.RPC.ListenAddress = ""
	cfg.P2P.ListenAddress = "tcp://127.0.0.1:0"
	cfg.P2P.PexReactor = false
	cfg.TxIndex.Indexer = "null"
	cfg.Consensus.TimeoutPropose = 24 * time.Hour // the proposer waits for Mine
	cfg.Consensus.TimeoutCommit, cfg.Consensus.SkipTimeoutCommit = 0, true
	if n.opts.Configure != nil {
		n.opts.Configure(cfg)
	}
	// The log of consensus holds only an unsigned proposal, and replaying that
	// would wait for Mine before the node has started.
	if err := os.RemoveAll(filepath.Dir(cfg.Consensus.WalFile())); err != nil {
		return err
	}
	var app abci.Application
	if n.opts.App != nil {
		app = n.opts.App(n.home())
	} else {
		app = NewApp(n.home())
	}

	miner := &miner{Application: app, MockPV: types.NewMockPVWithParams(n.key, false, false), orders: make(chan [][]byte), quit: make(chan struct{})}
	started, err := node.NewNode(cfg, miner, &p2p.NodeKey{PrivKey: n.key},
		proxy.NewConnSyncLocalClientCreator(miner), // queries go on while the proposer waits
		func() (*types.GenesisDoc, error) { return n.genesis, nil },
		config.DefaultDBProvider, node.DefaultMetricsProvider(cfg.Instrumentation), log.NewNopLogger())
	if err != nil {
		return err
	}
	if err := started.Start(); err != nil {
		return err
	}
	n.node, n.miner = started, miner
	return n.rpc.attach(started)
}

func (n *Node) stop() error {
	if n.node == nil {
		return nil
	}
	n.rpc.detach()
	close(n.miner.quit)
	err := n.node.Stop()
	n.node.Wait()
	n.node, n.miner = nil, nil
	return err
}

// Close stops the node and removes its files and its snapshots.
func (n *Node) Close() error {
	err := n.stop()
	n.rpc.Close()
	return errors.Join(err, os.RemoveAll(n.dir))
}

// Height returns that of the newest block.
func (n *Node) Height() uint64 { return uint64(n.node.BlockStore().Height()) }

// Hash returns that of the block at a height which the node has.
func (n *Node) Hash(height uint64) []byte {
	return n.node.BlockStore().LoadBlockMeta(int64(height)).BlockID.Hash
}

// Mine makes one block of these transactions, and returns once the application
// has committed it.
func (n *Node) Mine(txs ...[]byte) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	bus := n.node.EventBus()
	mined, err := bus.Subscribe(ctx, "miner", types.EventQueryNewBlockHeader)
	if err != nil {
		return err
	}
	select {
	case n.miner.orders <- txs:
	case <-ctx.Done():
	}
	select {
	case <-mined.Out():
		return bus.UnsubscribeAll(ctx, "miner")
	case <-ctx.Done():
		return fmt.Errorf("the node made no block after %d", n.Height())
	}
}

// A Snapshot is a copy of a node's home folder.
type Snapshot struct{ dir string }

// Snapshot stops the node, copies its home folder and starts it again.
func (n *Node) Snapshot() (Snapshot, error) {
	dir, err := os.MkdirTemp(n.dir, "snapshot")
	if err != nil {
		return Snapshot{}, err
	}
	return Snapshot{dir}, n.restart(func() error { return os.CopyFS(dir, os.DirFS(n.home())) })
}

// Restore stops the node and starts it from the snapshot. The blocks that are
// mined next fork from those that followed the snapshot before.
func (n *Node) Restore(s Snapshot) error {
	return n.restart(func() error { return errors.Join(os.RemoveAll(n.home()), os.CopyFS(n.home(), os.DirFS(s.dir))) })
}

func (n *Node) restart(meanwhile func() error) error {
	if err := n.stop(); err != nil {
		return err
	}
	if err := meanwhile(); err != nil {
		return err
	}
	return n.start()
}

// A miner holds consensus up until it is given the next block's transactions.
// It is the validator's key as well, so that it can refuse to sign the proposal
// that it lets go of when the node stops.
type miner struct {
	abci.Application
	types.MockPV
	orders chan [][]byte
	quit   chan struct{}
}

func (m *miner) PrepareProposal(context.Context, *abci.RequestPrepareProposal) (*abci.ResponsePrepareProposal, error) {
	select {
	case txs := <-m.orders:
		return &abci.ResponsePrepareProposal{Txs: txs}, nil
	case <-m.quit:
		return &abci.ResponsePrepareProposal{}, nil
	}
}

func (m *miner) SignProposal(chainID string, proposal *cmtproto.Proposal) error {
	select {
	case <-m.quit:
		return errors.New("the node is stopping")
	default:
		return m.MockPV.SignProposal(chainID, proposal)
	}
}
