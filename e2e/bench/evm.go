package main

import (
	"context"
	"fmt"
	"log/slog"
	"math/big"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/e2e/internal/gethnode"
)

// Each group builds one chain, which takes longer than most of its cases.
func init() {
	groups["evm/dense"] = func(ctx context.Context, b *bench) error {
		return denseChain(2000).serve(ctx, b, raceFloor, raceFarFloor, raceHandlers)
	}
	groups["evm/large"] = func(ctx context.Context, b *bench) error {
		large := *b
		large.runs = b.pick(b.runs, 1)
		return denseChain(b.pick(4000, 20_000)).serve(ctx, &large, raceFloor, raceArchive, raceHandlers, raceSQL)
	}
	groups["evm/sparse"] = func(ctx context.Context, b *bench) error {
		// Past 90,000 blocks geth starts to freeze old ones, which in memory takes a core for many minutes.
		return tokenChain{blocks: 20_000, every: 100, logs: 1, span: 2000}.serve(ctx, b, raceFloor, raceFarFloor)
	}
}

// A tokenChain has ERC-20 transfers among 20,000 addresses.
type tokenChain struct {
	// It has so many blocks after the genesis, and so many logs in every so many.
	blocks, every, logs int
	// span is how many blocks the floor asks for at once.
	span int
}

// startNode returns a geth that holds the chain.
func (c tokenChain) startNode() (*gethnode.Node, error) {
	node, err := gethnode.Start()
	if err != nil {
		return nil, err
	}
	if err := node.Grow(c.txs()...); err != nil {
		node.Close()
		return nil, err
	}
	return node, nil
}

func denseChain(blocks int) tokenChain {
	return tokenChain{blocks: blocks, every: 1, logs: 100, span: 50}
}

// A tokenRace prints some rows about a chain, given the URL of a node that has it.
type tokenRace func(ctx context.Context, b *bench, c tokenChain, node string) error

func (c tokenChain) serve(ctx context.Context, b *bench, races ...tokenRace) error {
	node, err := c.startNode()
	if err != nil {
		return err
	}
	defer node.Close()
	for _, race := range races {
		if err := race(ctx, b, c, node.URL()); err != nil {
			return err
		}
	}
	return nil
}

func raceFloor(ctx context.Context, b *bench, c tokenChain, node string) error {
	return c.againstFloor(ctx, b, fmt.Sprintf("follow evm, %d blocks, %d logs", c.blocks, c.blocks/c.every*c.logs), node)
}

func raceFarFloor(ctx context.Context, b *bench, c tokenChain, node string) error {
	far, err := proxyTo(node, func(*http.Request) { time.Sleep(50 * time.Millisecond) })
	if err != nil {
		return err
	}
	defer far.Close()
	return c.againstFloor(ctx, b, "  from a node 50 ms away", far.URL)
}

func (c tokenChain) againstFloor(ctx context.Context, b *bench, name, node string) error {
	binary, err := b.binary(ctx)
	if err != nil {
		return err
	}
	medians, err := b.race(ctx, followEVM(binary, node), c.floor(node, jsonV1), c.floor(node, jsonV2))
	if err != nil {
		return err
	}
	report(name, medians[0], "fetch and decode", medians[1])
	report("", medians[0], "with JSON v2", medians[2])
	return nil
}

func (c tokenChain) txs() [][]gethnode.Tx {
	random, holders := rand.New(rand.NewPCG(1, 2)), randomAddresses(0, 20_000)
	blocks := make([][]gethnode.Tx, c.blocks)
	for i := c.every - 1; i < c.blocks; i += c.every {
		blocks[i] = []gethnode.Tx{gethnode.Emit(gethnode.Contract(0), randomTransfers(random, holders, c.logs)...)}
	}
	return blocks
}

func randomAddresses(seed byte, n int) []evm.Address {
	addresses, noise := make([]evm.Address, n), rand.NewChaCha8([32]byte{seed})
	for i := range addresses {
		_, _ = noise.Read(addresses[i][:]) // it never fails
	}
	return addresses
}

func randomTransfers(random *rand.Rand, holders []evm.Address, n int) []gethnode.Log {
	logs := make([]gethnode.Log, n)
	for i := range logs {
		logs[i] = gethnode.Transfer(holders[random.IntN(len(holders))], holders[random.IntN(len(holders))], big.NewInt(random.Int64()))
	}
	return logs
}

// proxyTo returns a server that shows each request to before, and then passes it on to a node.
func proxyTo(node string, before func(*http.Request)) (*httptest.Server, error) {
	target, err := url.Parse(node)
	if err != nil {
		return nil, err
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64}
	proxy.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError) // a follower hangs up as it exits
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		before(r)
		proxy.ServeHTTP(w, r)
	})), nil
}
