package devnet

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	abciclient "github.com/cometbft/cometbft/abci/client"
	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/config"
	"github.com/cometbft/cometbft/consensus"
	"github.com/cometbft/cometbft/evidence"
	"github.com/cometbft/cometbft/libs/log"
	"github.com/cometbft/cometbft/mempool"
	"github.com/cometbft/cometbft/proxy"
	sm "github.com/cometbft/cometbft/state"
	blockkv "github.com/cometbft/cometbft/state/indexer/block/kv"
	txkv "github.com/cometbft/cometbft/state/txindex/kv"
	"github.com/cometbft/cometbft/store"
	"github.com/cometbft/cometbft/types"
)

// A node is CometBFT's components, opened on a home. A fork is made as with a
// real one: a second node is opened on an earlier copy of the home, and takes
// the first's place.
type node struct {
	cfg        *Config
	home       home
	blocks     *store.BlockStore
	states     sm.Store
	txIndex    *txkv.TxIndex
	blockIndex *blockkv.BlockerIndexer
	apps       *apps
	checker    proxy.AppConnMempool
	mempool    txPool
	evidence   evidencePool
	executor   *sm.BlockExecutor
	events     heldEvents

	rpc    http.Handler
	retire context.CancelFunc // closes the node's websockets

	state      sm.State
	clock      clock
	lastCommit *types.ExtendedCommit
	stamp      time.Time // of lastCommit's votes; zero to have them signed anew
}

func (d *Net) open(h home, c clock) (_ *node, err error) {
	defer catch(&err)
	n := &node{
		cfg: &d.cfg, home: h, clock: c,
		txIndex: txkv.NewTxIndex(h.txIndex), blockIndex: blockkv.New(h.blockIndex),
		apps: &apps{remote: len(d.remotes) > 0},
	}
	n.txIndex.SetLogger(log.NewNopLogger())
	n.blockIndex.SetLogger(log.NewNopLogger())
	n.blocks, n.states = h.stores()
	for i, key := range d.cfg.Keys {
		var app abci.Application
		if n.apps.remote {
			app = d.remotes[i]
		} else {
			app = d.cfg.App(h.apps[i])
		}
		n.apps.members = append(n.apps.members, newMember(key, app))
	}
	if err := n.handshake(d.life); err != nil {
		return nil, err
	}
	h.begin(n.nextHeight())

	tip := n.state.LastBlockHeight
	n.lastCommit = n.loadCommit(tip)
	n.checker = proxy.NewAppConnMempool(abciclient.NewLocalClient(nil, gossip{apps: n.apps}), proxy.NopMetrics())
	n.mempool.Mempool = mempool.NewCListMempool(config.DefaultMempoolConfig(), n.checker, tip,
		mempool.WithPreCheck(sm.TxPreCheck(n.state)), mempool.WithPostCheck(sm.TxPostCheck(n.state)))
	if n.evidence.Pool, err = evidence.NewPool(h.evidence, n.states, n.blocks); err != nil {
		return nil, err
	}
	n.executor = sm.NewBlockExecutor(n.states, log.NewNopLogger(), n.apps, &n.mempool, &n.evidence, n.blocks)
	n.executor.SetEventBus(&n.events)
	return n, d.route(n)
}

// handshake brings every application to the tip, by InitChain and replay.
func (n *node) handshake(ctx context.Context) error {
	stored, err := n.states.LoadFromDBOrGenesisDoc(n.cfg.Genesis)
	if err != nil {
		return err
	}
	for i, m := range n.apps.members {
		info, err := m.query.Info(ctx, proxy.RequestInfo)
		switch {
		case err != nil:
			return err
		case info.LastBlockHeight > stored.LastBlockHeight:
			return fmt.Errorf("the application of validator %s is already at height %d, and the chain at %d: it must start without state of its own",
				m.address, info.LastBlockHeight, stored.LastBlockHeight)
		case max(info.LastBlockHeight+1, stored.InitialHeight) < n.blocks.Base():
			return fmt.Errorf("the application has to be given the blocks below %d again, and they are pruned: do not prune, or have it keep its state in the database that it is given",
				n.blocks.Base())
		}
		if err := consensus.NewHandshaker(n.states, stored.Copy(), n.blocks, n.cfg.Genesis).HandshakeWithContext(ctx, m); err != nil {
			return fmt.Errorf("the application of validator %s: %w", m.address, err)
		}
		state, err := n.states.Load()
		if err != nil {
			return err
		}
		if i > 0 && !bytes.Equal(state.Bytes(), n.state.Bytes()) {
			return diverged(n.apps.members[0], m,
				fmt.Sprintf("they answer InitChain differently, with app hashes %X and %X", n.state.AppHash, state.AppHash))
		}
		n.state = state
	}
	return nil
}

func (n *node) loadCommit(height int64) *types.ExtendedCommit {
	switch {
	case height == 0:
		return &types.ExtendedCommit{}
	case n.state.ConsensusParams.ABCI.VoteExtensionsEnabled(height):
		return n.blocks.LoadBlockExtendedCommit(height)
	default:
		return n.blocks.LoadSeenCommit(height).WrappedExtendedCommit()
	}
}

func (n *node) nextHeight() int64 { return nextHeight(n.state) }

// waiting counts the transactions in the mempool. It takes the lock because
// CometBFT 0.40 removes a block's transactions in the background.
func (n *node) waiting() int {
	n.mempool.Lock()
	defer n.mempool.Unlock()
	return n.mempool.Size()
}

// prune drops all that belongs to the blocks below height.
func (n *node) prune(height int64) error {
	base := n.blocks.Base()
	if height <= base {
		return nil
	}
	// CometBFT spares the headers that evidence could still name, and never
	// comes back for them. Tell it that evidence expires at once.
	state := n.state
	state.ConsensusParams.Evidence = types.EvidenceParams{}
	if _, _, err := n.blocks.PruneBlocks(height, state); err != nil {
		return err
	}
	n.home.forget(height)
	return n.states.PruneStates(base, height, height)
}

// catch turns a panic into an error of one line. CometBFT panics when an
// application misbehaves, and an application in this process may itself.
func catch(err *error) {
	if r := recover(); r != nil {
		line, _, _ := strings.Cut(fmt.Sprint(r), "\n")
		*err = fmt.Errorf("panic: %s", line)
	}
}

// txPool is the mempool, except that a block's transactions can be dictated.
type txPool struct {
	mempool.Mempool
	dictated types.Txs
}

func (p *txPool) ReapMaxBytesMaxGas(maxBytes, maxGas int64) types.Txs {
	if len(p.dictated) > 0 {
		return p.dictated
	}
	return p.Mempool.ReapMaxBytesMaxGas(maxBytes, maxGas)
}
