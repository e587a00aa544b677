package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/cometindex"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/sim/devnet"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/pebble"
	"github.com/chainfollow/chainfollow/store/rocksdb"
)

const (
	demoBlocks   = 200 // the first of which is empty
	demoBlockTxs = 10
	demoDrop     = 5
	demoGrow     = 7
	demoAddress  = "8080"
)

func demoCommand() *cobra.Command {
	var listen string
	cmd := &cobra.Command{
		Use:   "demo [--listen [ADDRESS]]",
		Short: "Follow a local chain through a fork, and check the result",
		Long: `Start a CometBFT devnet on loopback, index it into a temporary database, fork it,
and check that the database ends up equal to a fresh sync. Nothing is left behind.

With --listen the chain then keeps growing and forking, and a web page shows it
being followed, until Ctrl-C.`,
		Example: "  chainfollow demo\n  chainfollow demo --listen\n  chainfollow demo --listen 9000",
		// The flag's value is optional, so one after a space arrives as an argument.
		Args: func(cmd *cobra.Command, args []string) error {
			if listen == demoAddress && len(args) == 1 {
				listen, args = args[0], nil
			}
			return cobra.NoArgs(cmd, args)
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			return runDemo(cmd.Context(), cmd.OutOrStdout(), cometindex.New(), listen)
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "", "then serve the page at this `address`: PORT on loopback, or HOST:PORT")
	cmd.Flags().Lookup("listen").NoOptDefVal = demoAddress
	return cmd
}

type demo struct {
	out        io.Writer
	dir        string
	net        *devnet.Net
	engine     store.Engine
	engineName string
	index      backend.Backend[cometbft.Block]
}

// runDemo goes on to serve the page if it has an address to listen at.
func runDemo(ctx context.Context, out io.Writer, index backend.Backend[cometbft.Block], listen string) (err error) {
	d := &demo{out: out, index: index, engine: pebble.Engine(), engineName: "Pebble (this build has no RocksDB)"}
	if rocksdb.Available {
		d.engine, d.engineName = rocksdb.Engine(), "RocksDB"
	}
	if d.dir, err = os.MkdirTemp("", "chainfollow-demo-"); err != nil {
		return fmt.Errorf("the demo needs a temporary folder; set TMPDIR to a writable one: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(d.dir)) }()
	if d.net, err = devnet.Start(ctx, devnet.Config{Seed: 1}); err != nil {
		return err
	}
	defer d.net.Close()

	if err := d.fill(ctx); err != nil {
		return err
	}
	followed, err := d.digestAfter(ctx, "followed", d.followThroughFork)
	if err != nil {
		return err
	}
	d.say("\n4. Sync a second database from scratch, and compare all their rows.")
	fresh, err := d.digestAfter(ctx, "fresh", func(ctx context.Context, db store.Store) error {
		return d.follow(ctx, db, follower.Options{Until: chain.UntilHead()})
	})
	if err != nil {
		return err
	}
	d.say("   through the fork  %s\n   fresh sync        %s", followed, fresh)
	if followed != fresh {
		return errors.New("the digests differ: the rollback did not restore the state, which is a bug")
	}
	d.say("\nThe digests are equal: the fork left no trace.")
	if listen != "" {
		return d.keepForking(ctx, listen)
	}
	d.say("To watch a chain that keeps forking, in a browser: chainfollow demo --listen")
	d.say("For a chain of your own: chainfollow follow --chain cometbft --rpc URL --db FOLDER")
	return nil
}

func (d *demo) say(format string, args ...any) { fmt.Fprintf(d.out, format+"\n", args...) }

// fill makes the chain. One transaction, in the oldest block that the fork will
// drop, names a winner.
func (d *demo) fill(ctx context.Context) error {
	d.say("1. Start a CometBFT devnet at %s, and send it transactions.", d.net.URL())
	for height := 2; height <= demoBlocks; height++ {
		txs := make([][]byte, demoBlockTxs)
		for i := range txs {
			txs[i] = fmt.Appendf(nil, "player%d=%d", i, height)
		}
		if height == demoBlocks-demoDrop+1 {
			txs[0] = []byte("winner=alice")
		}
		if err := d.net.Commit(ctx, txs...); err != nil {
			return err
		}
	}
	d.say("   It has %d signed blocks, with %d transactions.", d.net.Status().Height, (demoBlocks-1)*demoBlockTxs)
	return nil
}

// digestAfter returns the digest of a new database once use has filled it.
func (d *demo) digestAfter(ctx context.Context, name string, use func(context.Context, store.Store) error) (_ string, err error) {
	db, err := store.Open(ctx, filepath.Join(d.dir, name), store.Create, d.engine)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := use(ctx, db); err != nil {
		return "", err
	}
	digest, _, err := follower.Digest(ctx, db)
	return digest, err
}

func demoSource(rpc chain.RPC) (chain.Source[cometbft.Block], error) {
	return cometbft.New(cometbft.Config{RPC: rpc, Poll: chain.PollOptions{Interval: 50 * time.Millisecond}})
}

func (d *demo) follow(ctx context.Context, db store.Store, o follower.Options) error {
	source, err := demoSource(chain.RPC{URLs: []string{d.net.URL()}})
	if err != nil {
		return err
	}
	return follower.Follow(ctx, db, d.index, source, o)
}

// followThroughFork forks the chain under a running follower, which has to find that out by itself.
func (d *demo) followThroughFork(ctx context.Context, db store.Store) error {
	d.say("\n2. Index it into a temporary database on %s.", d.engineName)
	group, ctx := errgroup.WithContext(ctx)
	commits := make(chan follower.Commit)
	group.Go(func() error {
		return d.follow(ctx, db, follower.Options{Until: chain.UntilSlot(demoBlocks - demoDrop + demoGrow), OnCommit: func(c follower.Commit) {
			select {
			case commits <- c:
			case <-ctx.Done():
			}
		}})
	})
	group.Go(func() error {
		if err := d.report(ctx, db, commits); err != nil {
			return err
		}
		d.say("\n3. Fork the chain: drop its last %d blocks, and grow %d others.", demoDrop, demoGrow)
		if err := d.net.Fork(ctx, demoDrop, demoGrow, []byte("winner=bob")); err != nil {
			return err
		}
		return d.report(ctx, db, commits)
	})
	return group.Wait()
}

// report tells of the follower's commits until it reaches the devnet's tip.
func (d *demo) report(ctx context.Context, db store.Store, commits <-chan follower.Commit) error {
	tip := chain.Hash(d.net.Status().Hash)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case c := <-commits:
			if c.RolledBack > 0 {
				d.say("   The follower rolled back %d blocks, to block %d, and verified each one's checksum.", c.RolledBack, c.Tip.Slot)
			}
			if c.Tip.Hash == tip {
				d.say("   The database is at block %d (%.8s).", c.Tip.Slot, tip)
				return d.showWinner(db)
			}
		}
	}
}

func (d *demo) showWinner(db store.Store) error {
	reader, err := follower.NewReader(db, d.index)
	if err != nil {
		return err
	}
	return reader.View(func(view *backend.View) error {
		found, err := cometindex.ByEvent(view, "app", "key", "winner", cometindex.Page{})
		for _, tx := range found.Txs {
			d.say("   A search for \"winner\" finds %s, in block %d.", tx.Bytes, tx.Height)
		}
		return err
	})
}
