package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"time"

	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/rpc/client/http"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/cometindex"
	"github.com/chainfollow/chainfollow/e2e/internal/cometnode"
	"github.com/chainfollow/chainfollow/follower"
)

const cometBlocks, cometTxsPerBlock = 1000, 100

func init() {
	groups["comet/1-index"] = withCometNode(cometIndex)
	groups["comet/2-follow"] = withCometNode(cometFollow)
}

// withCometNode gives a case a real node whose blocks are all full.
func withCometNode(run func(context.Context, *bench, *cometnode.Node) error) func(context.Context, *bench) error {
	return func(ctx context.Context, b *bench) error {
		node, err := cometnode.Start(cometnode.Options{})
		if err != nil {
			return err
		}
		defer node.Close()
		random := rand.New(rand.NewPCG(1, 1))
		for range cometBlocks {
			if err := node.Mine(cometnode.Transfers(random, cometTxsPerBlock)...); err != nil {
				return err
			}
		}
		return run(ctx, b, node)
	}
}

// cometFollow times the whole process, database and all, against a loop that
// fetches the same blocks and stores nothing.
func cometFollow(ctx context.Context, b *bench, node *cometnode.Node) error {
	binary, err := b.binary(ctx)
	if err != nil {
		return err
	}
	ours := func(ctx context.Context, dir string) (outcome, error) {
		dir = filepath.Join(dir, "db")
		start := time.Now()
		follow := exec.CommandContext(ctx, binary, "follow", "--chain", "cometbft", "--rpc", node.URL, "--db", dir, "--until", "head")
		if out, err := follow.CombinedOutput(); err != nil {
			return outcome{}, fmt.Errorf("follow: %w: %s", err, out)
		}
		speed := rate(cometBlocks, "blocks", time.Since(start))
		seen := newTxSum()
		err := viewCometIndex(ctx, dir, func(v *backend.View) error {
			for at, tx := range cometindex.Txs.Scan(v).All() {
				seen.add(asTxResult(cometindex.Tx{Position: at, Tx: tx}))
			}
			return nil
		})
		return outcome{seen.String(), []figure{speed}}, err
	}
	stock := func(ctx context.Context, _ string) (outcome, error) {
		client, err := http.New(node.URL, "/websocket")
		if err != nil {
			return outcome{}, err
		}
		seen, took := newTxSum(), time.Duration(0)
		for height := int64(1); height <= cometBlocks; height++ {
			start := time.Now()
			block, err := client.Block(ctx, &height)
			if err != nil {
				return outcome{}, err
			}
			results, err := client.BlockResults(ctx, &height)
			if err != nil {
				return outcome{}, err
			}
			took += time.Since(start)
			for i, tx := range block.Block.Txs {
				seen.add(&abci.TxResult{Height: height, Index: uint32(i), Tx: tx, Result: *results.TxsResults[i]})
			}
		}
		return outcome{seen.String(), []figure{rate(cometBlocks, "blocks", took)}}, nil
	}
	return b.compare(ctx, fmt.Sprintf("follow --chain cometbft, %d blocks of %d txs", cometBlocks, cometTxsPerBlock), ours, "stock client loop", stock)
}

func viewCometIndex(ctx context.Context, dir string, read func(*backend.View) error) error {
	db, err := onRocksDB(ctx, dir)
	if err != nil {
		return err
	}
	defer db.Close()
	reader, err := follower.NewReader(db, cometindex.New())
	if err != nil {
		return err
	}
	return reader.View(read)
}

func asTxResult(tx cometindex.Tx) *abci.TxResult {
	return &abci.TxResult{Height: int64(tx.Height), Index: tx.Index, Tx: tx.Bytes, Result: tx.Result.ABCI()}
}

// A txSum is a hash of transactions with their places and results.
type txSum struct{ hash.Hash }

func newTxSum() txSum { return txSum{sha256.New()} }

func (s txSum) add(tx *abci.TxResult) {
	encoded, _ := tx.Marshal() // it has no field that can fail
	s.Write(encoded)
}

func (s txSum) String() string { return fmt.Sprintf("%x", s.Sum(nil)) }
