package follower

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/store"
)

// reopenEvery is how often a follower asks for a remote database that is
// unavailable or has another writer.
const reopenEvery = 500 * time.Millisecond

// Options tune [Follow]. The zero value is safe, and follows for ever.
type Options struct {
	// Window and Memory are those of [Config].
	Window, Memory int
	// Until is where to stop.
	Until chain.Until
	// Resync allows an Armageddon after a fork deeper than the window, if the
	// source finds that safe.
	Resync bool
	// Log, if set, is told of rollbacks, retries and waits.
	Log *slog.Logger
	// OnCommit, if set, is told of each commit, in order, once it is on disk.
	// The next commit waits for it to return.
	OnCommit func(Commit)
	// OnHealth and OnCall are the Report and Observe of [chain.Request]. OnHealth
	// is also told while the database cannot be written.
	OnHealth func(chain.Health)
	OnCall   func(chain.Call)
}

// Follow keeps the database equal to the source's chain. It returns nil at
// o.Until, ctx's error once ctx ends, and otherwise what stopped it. Whichever
// it is, the blocks that were applied before have been committed.
//
// It commits whenever the source is idle, and at least once a second. While a
// remote database is unavailable or has another writer, it stands by.
func Follow[B any](ctx context.Context, s store.Store, b backend.Backend[B], source chain.Source[B], o Options) error {
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	id, err := source.Identity(ctx)
	if err != nil {
		return err
	}
	for waiting := ""; ; {
		d := driver[B]{Options: o, source: source, chain: id, sparse: b.Schema().Sparse}
		err := d.run(ctx, s, b)
		if !errors.Is(err, store.ErrUnavailable) && !errors.Is(err, store.ErrLocked) {
			return err
		}
		if d.runner != nil || err.Error() != waiting {
			waiting = err.Error()
			o.Log.Warn("standing by for the database", "reason", waiting)
		}
		if o.OnHealth != nil {
			o.OnHealth(chain.Health{Err: err})
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(reopenEvery):
		}
	}
}

// run follows with one Runner.
func (d *driver[B]) run(ctx context.Context, s store.Store, b backend.Backend[B]) error {
	// Opening may prune to a new window, which the wrong chain must not cause.
	status, err := Inspect(s)
	if err == nil {
		err = status.checkChain(d.chain)
	}
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	d.runner, err = open(ctx, s, b, Config{Window: d.Window, Memory: d.Memory}, func(c Commit, err error) {
		if err != nil {
			stop() // an idle source would not notice otherwise
			return
		}
		if c.RolledBack > 0 {
			d.Log.Info("rolled back", "blocks", c.RolledBack, "to", c.Tip)
		}
		if d.OnCommit != nil {
			d.OnCommit(c)
		}
	})
	for err == nil {
		if err := d.runner.Bind(d.chain); err != nil {
			return err
		}
		var fork *chain.DeepForkError
		if err = d.stream(ctx); !errors.As(err, &fork) {
			return err
		}
		err = d.resync(ctx, fork)
	}
	return err
}

func (d *driver[B]) resync(ctx context.Context, fork *chain.DeepForkError) error {
	switch {
	case !d.Resync:
		return fmt.Errorf("%w: check the endpoints, then resync or reset the database", fork)
	case fork.NoResync != nil:
		return fmt.Errorf("%w, and a resync would be unsafe: %w", fork, fork.NoResync)
	}
	d.Log.Warn("wiping the database to resync", "reason", fork.Error())
	return d.runner.Armageddon(ctx)
}
