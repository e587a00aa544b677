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

// retryEvery is how often a follower that stands by tries again.
const retryEvery = 500 * time.Millisecond

// Options tune [Follow]. The zero value is safe, and follows for ever.
type Options struct {
	// Window and Memory are those of [Config].
	Window, Memory int
	// Until is where to stop.
	Until chain.Until
	// Confirmations and PollInterval are those of [chain.Request].
	Confirmations chain.Confirmations
	PollInterval  time.Duration
	// Resync allows an Armageddon after a fork deeper than the window, if the
	// source finds that safe.
	Resync bool
	// Log, if set, is told of rollbacks, retries and waits.
	Log *slog.Logger
	// OnCommit, if set, is told of each commit, in order, once it is on disk.
	// The next commit waits for it to return.
	OnCommit func(Commit)
	// OnHealth and OnCall are the Report and Observe of [chain.Request]. OnHealth
	// is also told why the follower stands by.
	OnHealth func(chain.Health)
	OnCall   func(chain.Call)
}

// A Commit describes a commit that is on disk.
type Commit struct {
	Tip   chain.Point
	Phase backend.Phase
	// Blocks is how many blocks the commit added.
	Blocks int
	// RolledBack is the depth of the rollback that the commit completed, if any.
	RolledBack int
	Took       time.Duration
}

// Follow keeps the database equal to the source's chain. It returns nil at
// o.Until, ctx's error once ctx ends, and otherwise what stopped it. Whichever
// it is, the blocks that were applied before have been committed.
//
// It commits whenever the source is idle, and at least once a second. It stands
// by while a remote database is unavailable or has another writer. It also waits
// for a source that cannot name its chain yet, but only to go on for ever with a
// database that has followed before: otherwise the address is probably wrong.
func Follow[B any](ctx context.Context, s store.Store, b backend.Backend[B], source chain.Source[B], o Options) error {
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	d := following[B]{driver: driver[B]{Options: o}, store: s, backend: b, source: source}
	for {
		err := d.run(ctx)
		if !errors.Is(err, store.ErrUnavailable) && !errors.Is(err, store.ErrLocked) && !errors.Is(err, errNoNode) {
			return err
		}
		if err.Error() != d.standingBy {
			d.standingBy = err.Error()
			o.Log.Warn("standing by", "reason", d.standingBy)
		}
		d.report(chain.Health{Err: err})
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(retryEvery):
		}
	}
}

// following is one call of [Follow], which opens a new Runner after each outage.
type following[B any] struct {
	driver[B]
	store   store.Store
	backend backend.Backend[B]
	source  chain.Source[B]
	chain   chain.Identity // the source's, once it has said
	// standingBy is the reason that was logged last, until it has passed.
	standingBy string
}

func (d *following[B]) report(h chain.Health) {
	d.head.Store(h.Head)
	if d.OnHealth != nil {
		d.OnHealth(h)
	}
}

var errNoNode = errors.New("the chain is out of reach")

// identify checks the chain before the database is opened: that may prune to a
// new window, which the wrong chain must not cause.
func (d *following[B]) identify(ctx context.Context) error {
	status, err := Inspect(d.store)
	if err != nil {
		return err
	}
	if d.chain == (chain.Identity{}) {
		id, err := d.source.Identity(ctx)
		var fatal *chain.FatalError
		switch {
		case err == nil:
			d.chain = id
		case ctx.Err() != nil, errors.As(err, &fatal), status.Chain == chain.Identity{}, d.Until != chain.Until{}:
			return err
		default:
			return fmt.Errorf("%w: %w", errNoNode, err)
		}
	}
	return status.checkChain(d.chain)
}

// run follows with one Runner.
func (d *following[B]) run(ctx context.Context) (err error) {
	if err := d.identify(ctx); err != nil {
		return err
	}
	if d.runner, err = newRunner(d.store, d.backend, Config{Window: d.Window, Memory: d.Memory}); err != nil {
		return err
	}
	w, err := d.store.Writer(ctx)
	if err != nil {
		return err
	}
	defer w.Close()
	err = d.runner.start(ctx, w, d.flush)
	if err == nil {
		err = d.runner.bind(d.chain)
	}
	if err := either(err, d.commit()); err != nil {
		return err
	}
	if d.standingBy != "" {
		d.standingBy = ""
		d.Log.Info("no longer standing by", "tip", d.runner.Tip())
	}
	for err == nil {
		err = d.stream(ctx, d.source, chain.Request{
			Chain: d.runner.boundTo(), Points: d.runner.Points(), Window: d.runner.Window(), Sparse: d.backend.Schema().Sparse,
			Until: d.Until, Confirmations: d.Confirmations, PollInterval: d.PollInterval,
			Report: d.report, Observe: d.OnCall, Log: d.Log,
		})
		fork, ok := errors.AsType[*chain.DeepForkError](err)
		if !ok {
			return err
		}
		err = d.resync(ctx, fork)
	}
	return err
}

func (d *following[B]) resync(ctx context.Context, fork *chain.DeepForkError) error {
	switch {
	case !d.Resync:
		return fmt.Errorf("%w: check the endpoints, then resync or reset the database", fork)
	case fork.NoResync != nil:
		return fmt.Errorf("%w, and a resync would be unsafe: %w", fork, fork.NoResync)
	}
	d.Log.Warn("wiping the database to resync", "reason", fork.Error())
	return either(d.runner.resync(ctx, d.flush), d.commit())
}
