package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
)

type verifyCommand struct {
	*app
	scratchIn string
	memory    int

	built   follower.Status // of the database, at the start
	job     job
	scratch store.Store
}

// verifyAttempts is how often a fork, or a restart of the follower or the server,
// may spoil the end of a replay before all of it is given up.
const verifyAttempts = 5

var errForked = errors.New("the chain keeps forking, or a node serves a stale branch: check --rpc, and verify again")

func (a *app) verify() *cobra.Command {
	c := &verifyCommand{app: a}
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check a database against a fresh replay of the chain",
		Long: `It replays the canonical chain up to the database's tip into a scratch database,
prints each row that differs as a line of JSON, and fails if there is one. It
changes nothing, and a follower may run meanwhile. It takes the disk of a first
sync, and can take much longer, as it asks in ways that a node cannot cut short.`,
		Example: "  $0 verify --db data" + a.exampleRPC(),
	}
	cmd.Flags().StringVar(&c.scratchIn, "scratch", "", "`folder` to make the scratch database in (default: that for temporary files)")
	_ = cmd.MarkFlagDirname("scratch") // the flag exists
	memoryFlag(cmd, &c.memory)
	a.withSource(cmd)
	a.sqlFlag(cmd, "compare the SQL tables at this `URL` with the database; without --rpc, do only that")
	return a.onDatabase(cmd, func(ctx context.Context, _ []string) error { return c.runBoth(ctx) })
}

// run holds the database only for the end of the replay. For the hours before,
// a snapshot would keep old rows on disk, and a lock would keep a follower out.
func (c *verifyCommand) run(ctx context.Context) error {
	c.node.thorough = true // or the replay would miss what the follower has missed
	// A database that is off the chain altogether shows now, not after the replay.
	err := c.read(ctx, func(s store.Store, status follower.Status) (err error) {
		if c.job, c.built, err = c.storedJob(s); err != nil {
			return err
		}
		if err := c.job.makeSource(); err != nil {
			return err
		}
		if _, err := c.job.identify(ctx); err != nil {
			return err
		}
		_, err = c.meet(ctx, s, status)
		return err
	})
	if err != nil {
		return err
	}

	dir, err := os.MkdirTemp(c.scratchIn, c.Name+"-verify-")
	if err != nil {
		return fmt.Errorf("make the scratch database: %w; name another folder with --scratch", err)
	}
	defer os.RemoveAll(dir)
	// After a signal the process may end before a large commit does.
	defer context.AfterFunc(ctx, func() { time.AfterFunc(grace*2/3, func() { os.RemoveAll(dir) }) })()
	if c.scratch, err = store.Open(ctx, dir, store.Create, c.Engines...); err != nil {
		return fmt.Errorf("make the scratch database: %w", err)
	}
	defer c.scratch.Close()
	if _, err := c.replay(ctx, c.built.Oldest); err != nil {
		return err
	}
	for attempt := 1; ; attempt++ {
		err := c.read(ctx, func(s store.Store, status follower.Status) error { return c.finish(ctx, s, status) })
		if attempt == verifyAttempts || fromBackend(err) || !errors.Is(err, errForked) && !errors.Is(err, store.ErrUnavailable) {
			return err
		}
		c.log.Warn("comparing again", "reason", err)
		if err := pause(ctx, time.Duration(attempt*attempt)*time.Second/2); err != nil {
			return err
		}
	}
}

// meet returns the newest point of the database that is on the canonical chain.
func (c *verifyCommand) meet(ctx context.Context, s store.Store, status follower.Status) (chain.Point, error) {
	if status.Chain != c.built.Chain {
		return chain.Point{}, errors.New("the database has been reset meanwhile: verify again")
	}
	points, err := heldPoints(c.job, s)
	if err != nil {
		return chain.Point{}, err
	}
	met := points[0]
	if met.IsOrigin() {
		return met, nil
	}
	var behind sync.Once
	request := chain.Request{Points: points, Window: status.Window, Until: chain.UntilSlot(met.Slot), Log: c.log, Report: func(h chain.Health) {
		if 0 < h.Head && h.Head < status.Tip.Slot {
			behind.Do(func() { c.log.Warn("the node is behind the database", "head", h.Head, "tip", status.Tip) })
		}
	}}
	err = c.job.stream(ctx, request, func(first bareEvent) error {
		if first.IsRollBack {
			met = first.Point()
		}
		return errEnough
	})
	if fork, ok := errors.AsType[*chain.DeepForkError](err); ok {
		return met, explainFork(fork, "follow with --resync")
	}
	return met, err
}

// replay brings the scratch database to the slot of p, and returns its tip.
func (c *verifyCommand) replay(ctx context.Context, p chain.Point) (chain.Point, error) {
	o := follower.Options{Window: c.built.Window, Memory: c.memory * mebibyte, Until: chain.UntilSlot(p.Slot), Log: c.log}
	runner, err := c.job.runner(ctx, c.scratch, follower.Config{Window: o.Window, Memory: o.Memory}) // runs the genesis
	if err != nil {
		return chain.Point{}, fmt.Errorf("the replay: %w", err)
	}
	tip := runner.Points()[0]
	if tip == p {
		return tip, nil
	}
	// The database may have gone back since the replay came this far.
	if tip.Slot > p.Slot || p.IsOrigin() {
		if runner.RollBack(p) == nil {
			return p, nil
		}
		if err := follower.Reset(ctx, c.scratch); err != nil {
			return chain.Point{}, err
		}
		return c.replay(ctx, p)
	}
	stop := c.showProgress(&o, tip, c.built.Chain.Start)
	defer stop()
	if err := c.job.follow(ctx, c.scratch, o); err != nil {
		return chain.Point{}, fmt.Errorf("the replay: %w", err)
	}
	status, err := follower.Inspect(c.scratch)
	return status.Tip, err
}

// finish replays the rest, up to one commit of the database, and compares.
func (c *verifyCommand) finish(ctx context.Context, s store.Store, status follower.Status) error {
	at, err := c.meet(ctx, s, status)
	if err != nil {
		return err
	}
	reached, err := c.replay(ctx, at)
	if err != nil {
		return err
	}
	if reached != at {
		// A sparse source may have left out the last blocks, which change nothing.
		again, err := c.meet(ctx, s, status)
		if err != nil || again != at || reached.Slot == at.Slot || !c.job.schema().Sparse {
			return cmp.Or(err, errForked)
		}
	}
	if at != status.Tip {
		c.log.Warn("the database's newest blocks are not on the chain; checking the state that a follower would roll back to", "tip", status.Tip, "to", at)
	}
	return c.compare(ctx, s, at)
}

func (c *verifyCommand) compare(ctx context.Context, s store.Store, at chain.Point) error {
	stored, err := c.job.reader(s)
	if err != nil {
		return err
	}
	replayed, err := c.job.reader(c.scratch)
	if err != nil {
		return err
	}
	d := differ{out: c.stdout}
	err = stored.ViewAt(follower.AtPoint(at), func(have *backend.View) error {
		return replayed.View(func(want *backend.View) error { return d.compare(ctx, c.job.schema().Tables, have, want) })
	})
	switch {
	case d.differing > 0: // which holds whatever else went wrong
		extent := "in "
		if err != nil {
			extent = "in at least "
		}
		return fmt.Errorf("the database differs from the chain at %s %s%s: restore a backup, or reset it and follow again", at, extent, count(d.differing, "row"))
	case err != nil:
		return err
	}
	_, err = fmt.Fprintf(c.stdout, "the database equals the chain at %s, in all of its %s\n", at, count(d.equal, "row"))
	return err
}
