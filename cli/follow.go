package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/cli/internal/share"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
)

type followCommand struct {
	*app
	options follower.Options
	engine  string
	server  serverFlags
	archive archiveFlag
	rebuild bool

	from, until, confirmations numberOrWord

	listener net.Listener // nil without --listen
	job      job
	former   string // the database's instance before this run rebuilt it
	start    uint64 // the slot at which the job's source starts
	wiped    bool   // a first run has failed, and left nothing in the database
}

func (a *app) follow() *cobra.Command {
	c := &followCommand{app: a}
	first := "  $0 follow"
	if len(a.indexers) > 1 {
		first += " --chain " + a.indexers[0].chain
	}
	cmd := &cobra.Command{
		Use:   "follow",
		Short: "Keep a database equal to the chain, and make it if there is none",
		Long: `A database records its engine, chain, backend, first slot and window, so a later run
needs only --db and the nodes. Stop it at any moment: the next run goes on from there.`,
		Example: first + a.exampleRPC() + " --db data\n  $0 follow" + a.exampleRPC() + " --db data --listen 8080\n" +
			"  $0 follow" + a.exampleRPC() + " --db data --until head",
	}
	f := cmd.Flags()
	a.choiceFlags(cmd)
	a.engineFlag(cmd, &c.engine, "`engine` of a new database, by default the first that is built in")
	c.from.declare(f, "from", "first `slot` of a new database, or \"head\" for the newest (default: the chain's first)",
		"a whole number, 0 or more, or head", "head")
	numberFlag(f, &c.options.Window, "window", 1, follower.MaxWindow,
		fmt.Sprintf("how many `blocks` can be taken back (default: as before, at first %d)", follower.DefaultWindow))
	c.until.declare(f, "until", "stop at this `slot`, or with \"head\" once caught up (default: never)", "a slot, or head", "head")
	memoryFlag(cmd, &c.options.Memory)
	f.BoolVar(&c.options.Resync, "resync", false, "wipe the database and sync again after a fork deeper than the window")
	a.withSource(cmd)
	a.sqlFlag(cmd, "keep typed SQL tables equal to the database, at this postgres:// `URL`")
	c.server.declare(f, "")
	f.AddFlagSet(c.paceFlags()) // which leaves a program's own flags of those names alone
	f.AddFlagSet(c.archiveFlags())
	return a.onDatabase(cmd, func(ctx context.Context, _ []string) error {
		a.endless.Store(!c.until.given)
		return c.run(ctx)
	})
}

// paceFlags say how closely the head is followed.
func (c *followCommand) paceFlags() *pflag.FlagSet {
	f := pflag.NewFlagSet("", pflag.ContinueOnError)
	c.confirmations.declare(f, "confirmations", "stay this many `blocks` behind the head, or with \"finalized\" at the newest final block (default 0)",
		"a number of blocks, or finalized", "finalized")
	f.Var(&parsed{parse: func(text string) (err error) {
		if c.options.PollInterval, err = time.ParseDuration(text); err != nil || c.options.PollInterval < time.Millisecond {
			return wantError("a duration of 1ms or more, such as 2s")
		}
		return nil
	}}, "poll-interval", "`duration` between two looks at a node's head (default: the source's own)")
	return f
}

func memoryFlag(cmd *cobra.Command, mebibytes *int) {
	numberFlag(cmd.Flags(), mebibytes, "memory", 1, min(1<<20, math.MaxInt/mebibyte),
		fmt.Sprintf("budget for cached rows and uncommitted writes, in `MiB` (default %d)", follower.DefaultMemory/mebibyte))
}

func (c *followCommand) run(ctx context.Context) (err error) {
	switch {
	case c.until.word == "head":
		c.options.Until = chain.UntilHead()
	case c.until.given && c.until.number < c.from.number:
		return errors.New("--until is below --from")
	case c.until.given:
		c.options.Until = chain.UntilSlot(c.until.number)
	}
	c.options.Confirmations = chain.ConfirmedBy(c.confirmations.number)
	if c.confirmations.word == "finalized" {
		c.options.Confirmations = chain.Finalized()
	}
	if err := c.archive.check(c.db); err != nil {
		return err
	}
	closeMirror, err := c.openMirror()
	if err != nil {
		return err
	}
	defer closeMirror()
	if c.server.address != "" {
		if c.listener, err = c.server.listen(ctx); err != nil {
			return err
		}
		defer c.listener.Close()
	}
	s, err := c.openExisting(ctx)
	if errors.Is(err, store.ErrNotExist) {
		return c.first(ctx)
	}
	if err != nil {
		return err
	}
	s = c.share(s)
	return closeAfter(s, c.resume(ctx, s))
}

// openExisting waits for readers, however long they take: a backup that began
// while the follower was restarting must not make it fail.
func (c *followCommand) openExisting(ctx context.Context) (store.Store, error) {
	defer c.announceWriter(ctx)()
	for told := false; ; told = true {
		s, err := store.Open(ctx, c.db, store.ReadWrite, c.Engines...)
		if !errors.Is(err, store.ErrLocked) {
			return s, err
		}
		reader, err := store.Open(ctx, c.db, store.Read, c.Engines...)
		if err != nil {
			return nil, err
		}
		reader.Close()
		if !told {
			c.log.Warn("waiting until the database's readers have ended; dump, verify and backup can run beside a follower that starts first")
		}
		if err := pause(ctx, retryEvery); err != nil {
			return nil, err
		}
	}
}

func (c *followCommand) resume(ctx context.Context, s store.Store) error {
	if err := checkEngine(s, c.engine); err != nil {
		return err
	}
	status, err := follower.Inspect(s)
	if err != nil {
		return err
	}
	if c.rebuild && status.Chain != (chain.Identity{}) {
		if status, err = c.rebuildIfChanged(ctx, s, status); err != nil {
			return err
		}
	}
	if err := c.prepare(ctx, status); err != nil {
		return err
	}
	if status.Chain != (chain.Identity{}) && c.start != status.Chain.Start {
		if err := c.moveStart(ctx, s); err != nil {
			return err
		}
	}
	return c.sync(ctx, s)
}

// moveStart changes nothing unless the source and the backend fit the database.
func (c *followCommand) moveStart(ctx context.Context, s store.Store) error {
	if _, err := c.job.identify(ctx); err != nil {
		return err
	}
	if _, err := heldPoints(c.job, s); errors.Is(err, follower.ErrWrongDatabase) {
		return err
	}
	c.log.Info("moving the start, as the database has no block yet", "from", c.start)
	return follower.MoveStart(ctx, s, c.start)
}

func (c *followCommand) prepare(ctx context.Context, status follower.Status) (err error) {
	if c.start, err = c.chooseStart(ctx, status); err != nil {
		return err
	}
	c.job, err = c.connectWithArchive(status.Identity, c.start)
	return err
}

// share lets other commands read a folder until the store that it returns is
// closed. Following matters more than that, and some file systems have no sockets.
func (c *followCommand) share(s store.Store) store.Store {
	if !c.inFolder(s.Engine()) {
		return s
	}
	shared, err := share.Serve(c.db, s)
	if err != nil {
		c.log.Warn("no other command can read the database while this one runs", "reason", err)
		return s
	}
	return shared
}

// sync follows the chain. If that fails on a new database before its first block,
// it wipes the database, so that the next attempt may have other flags.
func (c *followCommand) sync(ctx context.Context, s store.Store) error {
	before, err := follower.Inspect(s)
	if err != nil {
		return err
	}
	o := c.options
	o.Log, o.Memory = c.log, o.Memory*mebibyte
	stop := c.showProgress(&o, before.Tip, c.start)
	err = c.followAndServe(ctx, s, o)
	stop()

	after, unknown := follower.Inspect(s)
	if err == nil && unknown == nil && after.Tip.IsOrigin() && c.start > 0 {
		err = fmt.Errorf("the chain has no block from slot %d on yet: check --from", c.start)
	}
	if err == nil || interrupted(ctx, err) {
		if unknown == nil {
			c.log.Info("stopped", "tip", after.Tip)
		}
		return err
	}
	// A resync also has no block for a while, but it knows its backend.
	if before.Backend.Name == "" {
		c.wiped = follower.Reset(ctx, onlyWithoutBlocks{s}) == nil
	}
	return c.explain(err)
}

func (c *followCommand) followAndServe(ctx context.Context, s store.Store, o follower.Options) error {
	if c.listener == nil {
		return c.followAndMirror(ctx, s, o)
	}
	h, err := c.handler(c.job, s, c.listener, c.server)
	if err != nil {
		return err
	}
	o = h.Observe(o)
	report := o.OnHealth
	o.OnHealth = func(health chain.Health) {
		if health.Err != nil { // which /status and /readyz show to anybody
			health.Err = redactedError{health.Err}
		}
		report(health)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return h.Serve(ctx, c.listener) })
	group.Go(func() error {
		err := c.followAndMirror(ctx, s, o)
		stop()
		return err
	})
	return group.Wait()
}

// explain adds the way out, in terms of flags, to what stopped the follower.
func (c *followCommand) explain(err error) error {
	if fromBackend(err) {
		return err
	}
	if errors.Is(err, follower.ErrWrongDatabase) {
		return fmt.Errorf("%w: for a change that you meant, %s", err, waysToChange)
	}
	if fork, ok := errors.AsType[*chain.DeepForkError](err); ok && !c.options.Resync {
		return explainFork(fork, "add --resync to wipe the database and sync again, with a larger --window")
	}
	if pruned, ok := errors.AsType[*chain.PrunedError](err); ok && c.wiped && pruned.Lowest > 0 {
		return fmt.Errorf("%w, or start there with --from %d", err, pruned.Lowest)
	}
	return err
}

// fromBackend reports whether err is the backend's own. What that wraps says nothing
// about the chain or the database.
func fromBackend(err error) bool { return errors.As(err, new(*follower.BackendError)) }

// explainFork gives the advice to resync only where the source would allow that.
func explainFork(fork *chain.DeepForkError, resync string) error {
	if fork.MayResync {
		return fmt.Errorf("%w: nothing was changed; if --rpc names the right network, %s", fork, resync)
	}
	why := cmp.Or(fork.NoResync, errors.New("the source does not allow one"))
	return fmt.Errorf("%w, and a resync would be unsafe: %w; nothing was changed, so check --rpc, or sync a new database", fork, why)
}
