// Package gethnode runs a real go-ethereum node in this process, and grows and
// forks its chain on demand.
//
// The node is put together as ethclient/simulated puts its own. Blocks are
// handed to it as a consensus client would, not through its transaction pool,
// so the same calls give the same hashes, a reorg is one step, and an orphaned
// transaction does not come back.
package gethnode

import (
	"context"
	"errors"
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/consensus/beacon"
	"github.com/ethereum/go-ethereum/consensus/ethash"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/eth"
	"github.com/ethereum/go-ethereum/eth/ethconfig"
	"github.com/ethereum/go-ethereum/eth/filters"
	"github.com/ethereum/go-ethereum/ethdb"
	"github.com/ethereum/go-ethereum/node"
	"github.com/ethereum/go-ethereum/p2p"
	"github.com/ethereum/go-ethereum/params"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/chainfollow/chainfollow/chain/evm"
)

var (
	key = crypto.ToECDSAUnsafe(crypto.Keccak256([]byte("gethnode")))
	// Sender signs every transaction.
	Sender = evm.Address(crypto.PubkeyToAddress(key.PublicKey))
)

// A Node serves HTTP and WebSocket on one loopback port. Its chain must be
// changed from one goroutine at a time.
type Node struct {
	stack *node.Node
	chain *core.BlockChain
	// states holds the state after every block ever built, to build on any.
	states ethdb.Database
	built  uint64
}

// Start starts a node whose chain is a genesis block with the [Contract]s, and
// with the same code at any further addresses.
func Start(further ...evm.Address) (*Node, error) {
	genesis := &core.Genesis{
		Config:   params.AllDevChainProtocolChanges,
		GasLimit: 1 << 30,
		Alloc:    core.SystemContractAllocs(),
	}
	genesis.Alloc[common.Address(Sender)] = types.Account{Balance: new(big.Int).Lsh(common.Big1, 128)}
	for i := range Contracts {
		further = append(further, Contract(i))
	}
	for _, contract := range further {
		genesis.Alloc[common.Address(contract)] = types.Account{Code: emitter()}
	}

	nodeConf := node.DefaultConfig
	nodeConf.DataDir = ""
	nodeConf.P2P = p2p.Config{NoDiscovery: true}
	nodeConf.HTTPHost, nodeConf.HTTPPort, nodeConf.HTTPModules = "127.0.0.1", 0, []string{"eth"}
	nodeConf.WSHost, nodeConf.WSPort, nodeConf.WSModules = "127.0.0.1", 0, []string{"eth"}
	stack, err := node.New(&nodeConf)
	if err != nil {
		return nil, err
	}

	ethConf := ethconfig.Defaults
	ethConf.Genesis, ethConf.SyncMode = genesis, ethconfig.FullSync
	// An archive node answers eth_call at any block.
	ethConf.StateScheme, ethConf.NoPruning, ethConf.SnapshotCache = rawdb.HashScheme, true, 0
	ethConf.LogNoHistory = true
	backend, err := eth.New(stack, &ethConf)
	if err != nil {
		return nil, errors.Join(err, stack.Close())
	}
	logs := filters.NewFilterAPI(filters.NewFilterSystem(backend.APIBackend, filters.Config{}))
	stack.RegisterAPIs([]rpc.API{{Namespace: "eth", Service: logs}})
	if err := stack.Start(); err != nil {
		return nil, errors.Join(err, stack.Close())
	}
	states, _, _ := core.GenerateChainWithGenesis(genesis, beacon.New(ethash.NewFaker()), 0, nil)
	return &Node{stack: stack, chain: backend.BlockChain(), states: states}, nil
}

// Close stops the node.
func (n *Node) Close() error { return n.stack.Close() }

// URL returns the node's HTTP endpoint.
func (n *Node) URL() string { return n.stack.HTTPEndpoint() }

// Head returns the number and hash of the canonical tip.
func (n *Node) Head() (uint64, evm.Hash) {
	head := n.chain.CurrentBlock()
	return head.Number.Uint64(), evm.Hash(head.Hash())
}

// Grow adds blocks to the canonical chain.
func (n *Node) Grow(blocks ...[]Tx) error { return n.Reorg(0, blocks...) }

// Reorg replaces the newest depth blocks with the given ones, be they more or
// fewer. The new blocks have hashes that no earlier one had.
func (n *Node) Reorg(depth uint64, blocks ...[]Tx) error {
	tip, err := n.Branch(depth, blocks...)
	if err != nil {
		return err
	}
	return n.Choose(tip)
}

// Branch is like [Node.Reorg], but leaves the new blocks on a side chain, and
// returns the hash of the last.
func (n *Node) Branch(depth uint64, blocks ...[]Tx) (evm.Hash, error) {
	head, _ := n.Head()
	tip := n.chain.GetBlockByNumber(head - depth)
	if tip == nil {
		return evm.Hash{}, fmt.Errorf("cannot go back %d blocks from block %d", depth, head)
	}
	branch, _ := core.GenerateChain(n.chain.Config(), tip, n.chain.Engine(), n.states, len(blocks),
		func(i int, b *core.BlockGen) {
			n.built++
			b.SetExtra(fmt.Append(nil, n.built))
			for _, tx := range blocks[i] {
				b.AddTx(tx.sign(b))
			}
		})
	for _, tip = range branch {
		if _, err := n.chain.InsertBlockWithoutSetHead(context.Background(), tip, false); err != nil {
			return evm.Hash{}, fmt.Errorf("inserting block %d: %w", tip.NumberU64(), err)
		}
	}
	return evm.Hash(tip.Hash()), nil
}

// Choose makes a block that the node holds, an orphan too, the canonical tip.
func (n *Node) Choose(tip evm.Hash) error {
	block := n.chain.GetBlockByHash(common.Hash(tip))
	if block == nil {
		return fmt.Errorf("the node holds no block %s", tip)
	}
	_, err := n.chain.SetCanonical(block)
	return err
}

// Block returns a canonical block and its receipts from the node's database.
func (n *Node) Block(number uint64) (*types.Block, types.Receipts) {
	block := n.chain.GetBlockByNumber(number)
	return block, n.chain.GetReceiptsByHash(block.Hash())
}
