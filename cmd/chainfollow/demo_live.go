package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/cli"
	"github.com/chainfollow/chainfollow/store"
)

// A player adds up the transactions "NAME=POINTS" with one name.
type player struct {
	Points    uint64 `json:"points"`
	Moves     uint64 `json:"moves"`
	LastBlock uint64 `json:"last_block"`
}

var (
	players = backend.NewTable("players", backend.String, backend.Ordered[player]())
	_       = backend.NewIndex(players, "by_points", backend.Uint64, func(_ string, p player) uint64 { return p.Points })
	_       = backend.NewIndex(players, "by_last_block", backend.Uint64, func(_ string, p player) uint64 { return p.LastBlock })
)

var game = backend.New(backend.Schema{Name: "game", Version: 1, Tables: backend.Tables(players)},
	func(tx *backend.Tx, b chain.Block[cometbft.Block]) error {
		for _, t := range b.Body.Txs {
			name, text, _ := strings.Cut(string(t.Bytes), "=")
			if points, err := strconv.ParseUint(text, 10, 32); err == nil {
				players.Update(tx, name, func(p player) player { return player{p.Points + points, p.Moves + 1, b.Slot} })
			}
		}
		return nil
	})

// keepForking runs the real follow command on the devnet, until ctx ends.
func (d *demo) keepForking(ctx context.Context, listen string) error {
	d.say("\n5. Keep the chain growing and forking, until Ctrl-C. Open this in a browser:")
	program := cli.Program{Name: "chainfollow-demo", Engines: []store.Engine{d.engine}, Indexers: []cli.Indexer{cli.Index[cometbft.Block]{
		Backend: backend.Compose(game, d.index),
		Source:  func(s cli.Setup) (chain.Source[cometbft.Block], error) { return demoSource(s.RPC) },
	}}}
	args := []string{"follow", "--db", filepath.Join(d.dir, "live"), "--rpc", d.net.URL(), "--listen", listen, "--window", "100", "--log-level", "error", "--log-format", "json"}
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return d.play(running) })
	group.Go(func() error {
		var complaint strings.Builder
		if program.Run(running, args, d.out, &complaint) != 0 {
			return errors.New(strings.TrimPrefix(complaint.String(), program.Name+": "))
		}
		return nil
	})
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

// play makes a block each second. Every sixth time it forks the chain instead.
func (d *demo) play(ctx context.Context) error {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for turn := 1; ; turn++ {
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
		}
		txs := make([][]byte, demoBlockTxs)
		for i := range txs {
			txs[i] = fmt.Appendf(nil, "player%d=%d", rand.IntN(60), 1+rand.IntN(5000))
		}
		var err error
		if drop := 1 + rand.IntN(3); turn%6 == 0 {
			err = d.net.Fork(ctx, drop, drop+1, txs...)
		} else {
			err = d.net.Commit(ctx, txs...)
		}
		if err != nil {
			return err
		}
	}
}
