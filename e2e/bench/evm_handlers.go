package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/e2e/internal/gethnode"
)

func init() { groups["evm/factory"] = raceFactories }

// buildIndexers returns the path of the program in the folder indexers.
func buildIndexers(ctx context.Context, b *bench) (string, error) {
	path := filepath.Join(b.dir, "indexers")
	if out, err := exec.CommandContext(ctx, "go", "build", "-o", path, "./bench/indexers").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the indexers: %w: %s", err, out)
	}
	return path, nil
}

func raceHandlers(ctx context.Context, b *bench, _ tokenChain, node string) error {
	binary, err := buildIndexers(ctx, b)
	if err != nil {
		return err
	}
	return b.compare(ctx, "  with typed handlers", timeFollow(binary, node, "--backend", "handlers"), "decoded by hand", timeFollow(binary, node, "--backend", "erc20"))
}

// raceFactories compares a factory's job with ten times one that is a tenth as large.
func raceFactories(ctx context.Context, b *bench) error {
	pools := b.pick(4000, 10_000)
	small, err := poolChain(pools/10).race(ctx, b)
	if err != nil {
		return err
	}
	large, err := poolChain(pools).race(ctx, b)
	if err != nil {
		return err
	}
	for i := range small.figures {
		small.figures[i].value *= 10
	}
	report("  against a tenth of the pools", large, "ten times that", small)
	return nil
}

// A poolChain has a factory that announces so many pools, two in each block. Each block
// also has 20 transfers, of five pools so far, and 20 of a token that is no pool.
type poolChain int

func (c poolChain) blocks(pools []evm.Address) [][]gethnode.Tx {
	random, holders := rand.New(rand.NewPCG(1, 2)), randomAddresses(0, 20_000)
	created := func(pool evm.Address) gethnode.Log {
		return gethnode.Log{Topics: []evm.Word{evm.Topic("Created(address)"), pool.Word()}}
	}
	blocks := make([][]gethnode.Tx, c/2)
	for i := range blocks {
		blocks[i] = []gethnode.Tx{
			gethnode.Emit(gethnode.Contract(0), created(pools[2*i]), created(pools[2*i+1])),
			gethnode.Emit(gethnode.Contract(1), randomTransfers(random, holders, 20)...),
		}
		for range 5 {
			blocks[i] = append(blocks[i], gethnode.Emit(pools[random.IntN(2*i+2)], randomTransfers(random, holders, 4)...))
		}
	}
	return blocks
}

// race compares following the pools with following all tokens, which needs no factory and
// stores twice the rows. It returns the figures of the former.
func (c poolChain) race(ctx context.Context, b *bench) (outcome, error) {
	binary, err := buildIndexers(ctx, b)
	if err != nil {
		return outcome{}, err
	}
	pools := randomAddresses(1, int(c))
	node, err := gethnode.Start(pools...)
	if err != nil {
		return outcome{}, err
	}
	defer node.Close()
	if err := node.Grow(c.blocks(pools)...); err != nil {
		return outcome{}, err
	}
	head, tip := node.Head()
	follow := func(backend string, transfersInBlock int) side {
		return func(ctx context.Context, dir string) (outcome, error) {
			var requests, sent atomic.Int64
			counter, err := proxyTo(node.URL(), func(r *http.Request) {
				requests.Add(1)
				sent.Add(r.ContentLength)
			})
			if err != nil {
				return outcome{}, err
			}
			defer counter.Close()
			p := process{binary, dir}
			figures, err := p.follow(ctx, counter.URL, "--backend", backend, "--window", strconv.Itoa(int(head)/5))
			if err != nil {
				return outcome{}, err
			}
			state, err := p.tokenState(ctx)
			if want := tokenState(chain.Hash(tip[:]), transfersInBlock*int(head)); err == nil && state != want {
				err = fmt.Errorf("%s has %s, and the chain has %s", backend, state, want)
			}
			return outcome{tip.String(), append(figures, requestCount("requests", float64(requests.Load())), space("sent", sent.Load()))}, err
		}
	}
	medians, err := b.race(ctx, follow("pools", 20), follow("handlers", 40))
	if err != nil {
		return outcome{}, err
	}
	report(fmt.Sprintf("follow a factory of %d pools", c), medians[0], "all tokens", medians[1])
	return medians[0], nil
}

func requestCount(name string, n float64) figure {
	return figure{name: name, value: n, lessIsMore: true}
}
