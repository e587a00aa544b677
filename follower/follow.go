package follower

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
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
	// Resync allows a wipe after a fork deeper than the window, if the
	// source finds that safe. It keeps the chain, start, filter and settings.
	Resync bool
	// Log, if set, is told of rollbacks, retries and waits.
	Log *slog.Logger
	// OnCommit, if set, is told of each commit, in order, once it is on disk.
	// The next commit waits for it to return.
	OnCommit func(Commit)
	// OnHealth and OnCall are the Report and Observe of [chain.Request]. OnHealth
	// is also told why the follower stands by, or is stuck in one block or commit.
	OnHealth func(chain.Health)
	OnCall   func(chain.Call)
	// OnEndpoints is the ReportEndpoints of [chain.Request].
	OnEndpoints func([]chain.EndpointHealth)
	// Tracker, if set, is told which rows each commit changes. See [Reader.Diff].
	Tracker *Tracker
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
// for a source that is out of reach at the start, if the database has followed before
// and o.Until is not set. Otherwise it fails, as the address is probably wrong.
func Follow[B any](ctx context.Context, s store.Store, b backend.Backend[B], source chain.Source[B], o Options) error {
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	health := &monitor{log: o.Log, onHealth: o.OnHealth, seconds: make(chan struct{}, 1), source: chain.Health{Err: errNoWord}}
	stop := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() { health.watch(stop) })
	defer watching.Wait()
	defer close(stop)

	f := following[B]{driver: driver[B]{Options: o, health: health}, store: s, backend: b, source: source}
	for {
		again, err := f.attempt(ctx)
		if !again {
			return err
		}
		o.Tracker.end()
		health.forgetSource()
		health.standBy(err)
		f.unavailable = errors.Is(err, store.ErrUnavailable)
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

	chain       chain.Identity // the source's, once it has said
	unavailable bool           // the last attempt lost the database
	wipedAt     chain.Point    // the tip before the last resync
}

// outage reports whether an error that is not the source's is worth standing by for.
func outage(err error) bool {
	_, fromBackend := errors.AsType[*BackendError](err)
	return !fromBackend && (errors.Is(err, store.ErrUnavailable) || errors.Is(err, store.ErrLocked))
}

// attempt follows with one Runner, and reports whether to stand by and try again.
func (f *following[B]) attempt(ctx context.Context) (again bool, err error) {
	status, err := Inspect(f.store)
	if err != nil {
		return outage(err), err
	}
	if f.chain == (chain.Identity{}) {
		id, err := f.source.Identity(ctx)
		if err != nil {
			_, fatal := errors.AsType[*chain.FatalError](err)
			if fatal || ctx.Err() != nil || status.Chain == (chain.Identity{}) || f.Until != (chain.Until{}) {
				return false, err
			}
			return true, errors.New("the chain is out of reach: " + err.Error())
		}
		f.chain = id
	}
	// Opening may prune to a new window, which the wrong chain must not cause.
	if err := status.checkChain(f.chain); err != nil {
		return false, err
	}
	if f.runner, err = newRunner(f.store, f.backend, Config{Window: f.Window, Memory: f.Memory}, stopwatch()); err != nil {
		return false, err
	}
	if f.writer, err = f.store.Writer(ctx); err != nil {
		return outage(err), err
	}
	defer f.writer.Close()
	own, fromSource := f.run(ctx, status.Tip)
	return outage(own), cmp.Or(own, fromSource)
}

// run starts the Runner, and streams until something stops it.
func (f *following[B]) run(ctx context.Context, tip chain.Point) (own, fromSource error) {
	var recorded chain.Identity
	own = f.prepare("starting the backend at", tip, func(spill func() error) error {
		err := f.runner.start(ctx, f.writer, spill)
		if err == nil {
			recorded, err = f.runner.bind(f.chain)
		}
		return err
	})
	// A database that opens may still fail each commit. After an outage, the follower
	// stays unhealthy until it has committed a block or has none to commit.
	if own == nil && !f.unavailable {
		f.health.standBy(nil)
	}
	for own == nil {
		own, fromSource = f.stream(ctx, f.source, chain.Request{
			Chain: recorded, Points: f.runner.Points(), Window: f.runner.Window(), Sparse: f.backend.Schema().Sparse,
			Until: f.Until, Confirmations: f.Confirmations, PollInterval: f.PollInterval,
			Report: f.health.report, ReportEndpoints: f.OnEndpoints, Observe: f.OnCall, Log: f.Log,
		})
		fork, ok := errors.AsType[*chain.DeepForkError](fromSource)
		if own != nil || !ok {
			break
		}
		if err := f.mayResync(fork); err != nil {
			return nil, err
		}
		f.Log.Warn("wiping the database to resync", "reason", fork.Error())
		f.wipedAt = f.runner.Tip()
		f.Tracker.end()
		own = f.prepare("wiping the database at", f.wipedAt, func(spill func() error) error { return f.runner.resync(ctx, spill) })
	}
	return own, fromSource
}

// mayResync returns why a fork must stop the follower, or nil if it may wipe.
func (f *following[B]) mayResync(fork *chain.DeepForkError) error {
	var unsafe error
	switch tip := f.runner.Tip(); {
	case !f.Resync:
		return fmt.Errorf("%w: check the endpoints, then resync or reset the database", fork)
	case !fork.MayResync || fork.NoResync != nil:
		unsafe = cmp.Or(fork.NoResync, errors.New("the source does not allow one"))
	case tip.IsOrigin():
		unsafe = errors.New("the database holds no block, so a wipe would change nothing")
	case !f.wipedAt.IsOrigin() && tip.Slot <= f.wipedAt.Slot:
		unsafe = fmt.Errorf("the last one, at %s, has not got past that slot: check the endpoints", f.wipedAt)
	default:
		return nil
	}
	return fmt.Errorf("%w, and a resync would be unsafe: %w", fork, unsafe)
}
