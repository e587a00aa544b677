package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/big"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/e2e/internal/gethnode"
)

func init() {
	groups["evm/dense"] = func(ctx context.Context, b *bench) error {
		return tokenChain{blocks: 2000, every: 1, logs: 100, span: 50}.race(ctx, b, "100 logs in each")
	}
	groups["evm/sparse"] = func(ctx context.Context, b *bench) error {
		return tokenChain{blocks: b.pick(20_000, 100_000), every: 100, logs: 1, span: 2000}.race(ctx, b, "a log in 1 of 100")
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

// race compares the whole process with the floor, on a local node and a far one.
func (c tokenChain) race(ctx context.Context, b *bench, name string) error {
	binary, err := b.binary(ctx)
	if err != nil {
		return err
	}
	node, err := c.startNode()
	if err != nil {
		return err
	}
	defer node.Close()
	far, err := farAway(node.URL(), 50*time.Millisecond)
	if err != nil {
		return err
	}
	defer far.Close()

	for _, at := range []struct{ name, url string }{
		{fmt.Sprintf("follow evm, %d blocks, %s", c.blocks, name), node.URL()},
		{"  from a node 50 ms away", far.URL},
	} {
		medians, err := b.race(ctx, followEVM(binary, at.url), c.floor(at.url, jsonV1), c.floor(at.url, jsonV2))
		if err != nil {
			return err
		}
		report(at.name, medians[0], "fetch and decode", medians[1])
		report("", medians[0], "with JSON v2", medians[2])
	}
	return nil
}

func (c tokenChain) txs() [][]gethnode.Tx {
	random := rand.New(rand.NewPCG(1, 2))
	var holders [20_000]evm.Address
	noise := rand.NewChaCha8([32]byte{})
	for i := range holders {
		_, _ = noise.Read(holders[i][:]) // it never fails
	}
	blocks := make([][]gethnode.Tx, c.blocks)
	for i := c.every - 1; i < c.blocks; i += c.every {
		logs := make([]gethnode.Log, c.logs)
		for j := range logs {
			logs[j] = gethnode.Transfer(holders[random.IntN(len(holders))], holders[random.IntN(len(holders))], big.NewInt(random.Int64()))
		}
		blocks[i] = []gethnode.Tx{gethnode.Emit(gethnode.Contract(0), logs...)}
	}
	return blocks
}

// farAway returns a server that passes each request on to a node after a delay.
func farAway(node string, delay time.Duration) (*httptest.Server, error) {
	target, err := url.Parse(node)
	if err != nil {
		return nil, err
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64}
	proxy.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError) // a follower hangs up as it exits
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(delay)
		proxy.ServeHTTP(w, r)
	})), nil
}

func tokenState(tip chain.Hash, transfers int) string {
	return fmt.Sprintf("%d transfers up to block %s", transfers, tip)
}

// followEVM times the command with its defaults and any flags, from its start to its exit.
func followEVM(binary, node string, flags ...string) side {
	return func(ctx context.Context, dir string) (outcome, error) {
		run := func(args ...string) ([]byte, error) {
			var log bytes.Buffer
			cmd := exec.CommandContext(ctx, binary, append(args, "--db", filepath.Join(dir, "db"))...)
			cmd.Stderr = &log
			out, err := cmd.Output()
			if err != nil {
				return nil, fmt.Errorf("chainfollow %s: %w: %s", args[0], err, &log)
			}
			return out, nil
		}
		began := time.Now()
		if _, err := run(append([]string{"follow", "--chain", "evm", "--rpc", node, "--until", "head"}, flags...)...); err != nil {
			return outcome{}, err
		}
		took := time.Since(began)

		var status struct{ Tip chain.Point }
		out, err := run("status", "--json")
		if err == nil {
			err = json.Unmarshal(out, &status)
		}
		if err == nil {
			out, err = run("dump", "transfers")
		}
		return outcome{tokenState(status.Tip.Hash, bytes.Count(out, []byte("\n"))), []figure{elapsed("", took)}}, err
	}
}
