package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"time"

	dbm "github.com/cometbft/cometbft-db"
	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/libs/pubsub/query"
	"github.com/cometbft/cometbft/state/txindex"
	"github.com/cometbft/cometbft/state/txindex/kv"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/cometindex"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/e2e/internal/cometnode"
	"github.com/chainfollow/chainfollow/follower"
)

// An indexCase is the blocks that both indexers get, and what both are then
// asked after they have been opened again.
type indexCase struct {
	events  []chain.Event[cometbft.Block]
	hashes  []chain.Hash
	senders []string
}

// cometIndex races against CometBFT's kv indexer on its default database. That
// syncs each block to disk, and keeps neither blocks nor a way back.
func cometIndex(ctx context.Context, b *bench, node *cometnode.Node) error {
	source, err := cometbft.New(cometbft.Config{RPC: chain.RPC{URLs: []string{node.URL}}})
	if err != nil {
		return err
	}
	var c indexCase
	err = source.Stream(ctx, chain.Request{Points: []chain.Point{{}}, Until: chain.UntilHead()}, func(events ...chain.Event[cometbft.Block]) error {
		c.events = append(c.events, events...)
		return nil
	})
	if err != nil {
		return err
	}
	random := rand.New(rand.NewPCG(2, 2))
	for range 5000 {
		c.hashes = append(c.hashes, c.events[random.IntN(cometBlocks)].Body.Txs[random.IntN(cometTxsPerBlock)].Hash)
		c.senders = append(c.senders, cometnode.Address(random))
	}

	medians, err := b.race(ctx, c.kv, c.ours(deep, cometBlocks), c.ours(atTip, cometBlocks), c.ours(atTip, 1))
	if err != nil {
		return err
	}
	report("cometindex, restoring", medians[1], "kv indexer", medians[0])
	report("cometindex, following queued", outcome{figures: medians[2].figures[:2]}, "kv indexer", medians[0])
	report("cometindex, following one by one", outcome{figures: medians[3].figures[:2]}, "kv indexer", medians[0])
	return nil
}

func (c indexCase) ours(ahead uint64, blocksPerCommit int) side {
	events := slices.Clone(c.events)
	for i := range events {
		events[i].Ahead = ahead
	}
	return func(ctx context.Context, dir string) (o outcome, err error) {
		written, err := timeIndexing(dir, func() error {
			db, err := onRocksDB(ctx, dir)
			if err != nil {
				return err
			}
			defer db.Close()
			runner, err := follower.Open(ctx, db, cometindex.New(), follower.Config{})
			for run := range slices.Chunk(events, blocksPerCommit) {
				if err == nil {
					err = runner.Apply(run...)
				}
			}
			return err
		})
		if err != nil {
			return o, err
		}
		plain := func(found cometindex.Found, err error) (txs []*abci.TxResult, _ error) {
			for _, tx := range found.Txs {
				txs = append(txs, asTxResult(tx))
			}
			return txs, err
		}
		err = viewCometIndex(ctx, dir, func(v *backend.View) (err error) {
			o, err = c.lookUp(written, func(hash chain.Hash) ([]*abci.TxResult, error) {
				return plain(cometindex.ByHash(v, hash, cometindex.Page{}))
			}, func(sender string) ([]*abci.TxResult, error) {
				return plain(cometindex.ByEvent(v, "transfer", "sender", sender, cometindex.Page{}))
			})
			return err
		})
		return o, err
	}
}

func (c indexCase) kv(ctx context.Context, dir string) (outcome, error) {
	var batches []*txindex.Batch
	for _, event := range c.events {
		batches = append(batches, &txindex.Batch{Ops: event.Body.TxResults()})
	}
	written, err := timeIndexing(dir, func() error {
		db, err := dbm.NewGoLevelDB("tx_index", dir)
		if err != nil {
			return err
		}
		index := kv.NewTxIndex(db)
		for _, batch := range batches {
			err = errors.Join(err, index.AddBatch(batch))
		}
		return errors.Join(err, db.Close())
	})
	if err != nil {
		return outcome{}, err
	}
	db, err := dbm.NewGoLevelDB("tx_index", dir)
	if err != nil {
		return outcome{}, err
	}
	defer db.Close()
	index := kv.NewTxIndex(db)
	return c.lookUp(written, func(hash chain.Hash) ([]*abci.TxResult, error) {
		tx, err := index.Get([]byte(hash))
		return []*abci.TxResult{tx}, err
	}, func(sender string) ([]*abci.TxResult, error) {
		txs, err := index.Search(ctx, query.MustCompile(fmt.Sprintf("transfer.sender='%s'", sender)))
		slices.SortFunc(txs, func(a, b *abci.TxResult) int { // as its RPC does
			return cmp.Or(cmp.Compare(a.Height, b.Height), cmp.Compare(a.Index, b.Index))
		})
		return txs, err
	})
}

// timeIndexing gives the speed of index, from opening the database to closing
// it, and the size of what it leaves in dir.
func timeIndexing(dir string, index func() error) ([]figure, error) {
	start := time.Now()
	if err := index(); err != nil {
		return nil, err
	}
	speed := rate(cometBlocks*cometTxsPerBlock, "txs", time.Since(start))
	var size int64
	err := filepath.Walk(dir, func(_ string, file fs.FileInfo, err error) error {
		if err == nil {
			size += file.Size()
		}
		return err
	})
	return []figure{speed, space("disk", size)}, err
}

// lookUp adds the speed of both look-ups to the figures. The answers are the state.
func (c indexCase) lookUp(figures []figure, byHash func(chain.Hash) ([]*abci.TxResult, error), bySender func(string) ([]*abci.TxResult, error)) (outcome, error) {
	answers := newTxSum()
	hashes, hashErr := timeLookUps("by hash", answers, c.hashes, byHash)
	senders, senderErr := timeLookUps("by attribute", answers, c.senders, bySender)
	return outcome{answers.String(), append(figures, hashes, senders)}, errors.Join(hashErr, senderErr)
}

func timeLookUps[K any](name string, answers txSum, keys []K, find func(K) ([]*abci.TxResult, error)) (figure, error) {
	var took time.Duration
	for _, key := range keys {
		start := time.Now()
		txs, err := find(key)
		if took += time.Since(start); err != nil {
			return figure{}, err
		}
		for _, tx := range txs {
			answers.add(tx)
		}
	}
	speed := rate(len(keys), "look-ups", took)
	speed.name = name
	return speed, nil
}
