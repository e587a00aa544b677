package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store/pebble"
	"github.com/chainfollow/chainfollow/store/rocksdb"
)

// The Ahead of a block that is restored, and of one that is followed.
const (
	deep  = follower.DefaultWindow
	atTip = 0
)

var onRocksDB, onPebble = folderOf(rocksdb.Engine()), folderOf(pebble.Engine())

func init() {
	for _, w := range workloads {
		groups["storage/1-restore/"+w.name] = func(ctx context.Context, b *bench) error {
			return queued(ctx, b, "restore", w, w.blocks, deep)
		}
		groups["storage/2-follow/"+w.name] = func(ctx context.Context, b *bench) error {
			return queued(ctx, b, "follow queued", w, b.pick(w.blocks*2/5, w.blocks), atTip)
		}
		groups["storage/3-fsync/"+w.name] = func(ctx context.Context, b *bench) error {
			n := b.pick(1000, 5000)
			q := queueOf(w.chain(n, atTip))
			return threeWay(ctx, b.race, fmt.Sprintf("follow one by one, %s, %d blocks", w.name, n),
				stepped(onRocksDB.indexer, q, true), stepped(baseline(true), q, true), stepped(onPebble.indexer, q, true), 1)
		}
	}
	groups["storage/4-rollback"] = rollBacks
}

func queued(ctx context.Context, b *bench, name string, w workload, n int, ahead uint64) error {
	q := queueOf(w.chain(n, ahead))
	return threeWay(ctx, b.race, fmt.Sprintf("%s, %s, %d blocks", name, w.name, n),
		followed(onRocksDB, q, n), stepped(baseline(false), q, false), followed(onPebble, q, n), 1)
}

// threeWay also compares the first few figures of Pebble with those of RocksDB.
func threeWay(ctx context.Context, race func(context.Context, ...side) ([]outcome, error), name string, ours, theirs, pebbled side, few int) error {
	medians, err := race(ctx, ours, theirs, pebbled)
	if err != nil {
		return err
	}
	report(name, medians[0], "baseline", medians[1])
	report("  on Pebble", outcome{figures: medians[2].figures[:few]}, "on RocksDB", medians[0])
	return nil
}

var depths = []int{1, 10, 100}

const blocksPerDepth = 200

// rollBacks follows and takes back blocks of utxo, whose state keeps growing.
func rollBacks(ctx context.Context, b *bench) error {
	var undone [2]outcome
	for i, size := range []int{500, 5000} {
		events := utxo.chain(size+len(depths)*blocksPerDepth, atTip)
		for j := range size {
			events[j].Ahead = deep
		}
		medians, err := b.race(ctx, thereAndBack(events[:size], events[size:]))
		if err != nil {
			return err
		}
		undone[i] = outcome{figures: medians[0].figures[:len(depths)]}
		report(fmt.Sprintf("roll back, utxo at %d blocks", size), undone[i], "following them", outcome{figures: medians[0].figures[len(depths):]})
	}
	report("roll back, ten times the state", undone[1], "the smaller state", undone[0])
	return nil
}

// thereAndBack gives the time of a rollback of each depth, and then the time
// that following those blocks one by one took.
func thereAndBack(state, more []chain.Event[work]) side {
	return func(ctx context.Context, dir string) (outcome, error) {
		r, err := onRocksDB.run(ctx, dir)
		if err != nil {
			return outcome{}, err
		}
		defer r.close()
		if err := r.Apply(state...); err != nil {
			return outcome{}, err
		}
		var back, there []figure
		for i, depth := range depths {
			var forward, backward time.Duration
			for blocks := range slices.Chunk(more[i*blocksPerDepth:][:blocksPerDepth], depth) {
				fork, start := r.Tip(), time.Now()
				for j := range blocks {
					if err := r.apply(&blocks[j]); err != nil {
						return outcome{}, err
					}
				}
				turn := time.Now()
				if err := r.RollBack(fork); err != nil {
					return outcome{}, err
				}
				forward, backward = forward+turn.Sub(start), backward+time.Since(turn)
				if err := r.Apply(blocks...); err != nil { // so that each round has new ones
					return outcome{}, err
				}
			}
			name, rounds := fmt.Sprintf("depth %d", depth), time.Duration(blocksPerDepth/depth)
			back, there = append(back, elapsed(name, backward/rounds)), append(there, elapsed(name, forward/rounds))
		}
		digest, err := r.digest()
		return outcome{digest, append(back, there...)}, err
	}
}
