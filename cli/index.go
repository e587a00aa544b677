package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/cli/api"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/rollback"
	"github.com/chainfollow/chainfollow/store"
)

// An Index is a backend and the source that feeds it. It needs Source, and one
// of Backend and NewBackend.
type Index[B any] struct {
	// Chain is the [chain.Identity.Kind] of the source, and the value of --chain
	// that picks this index. A program's only index can leave it out.
	Chain string
	// Source returns the source for follow and verify.
	Source func(Setup) (chain.Source[B], error)
	// Backend is one that has no settings.
	Backend backend.Backend[B]
	// NewBackend returns one that has. Where a flag was not given, it takes the
	// value from the stored settings; a backend that differs from them is refused.
	NewBackend func(Setup) (backend.Backend[B], error)
	// Flags declares flags of your own, for follow and verify.
	Flags func(*pflag.FlagSet)
	// Routes are added to the HTTP API.
	Routes []api.Route
	// NoRPC is for a source that has no use for --rpc and the flags around it.
	NoRPC bool
}

// A Setup is what the flags and the database say about a source and a backend.
type Setup struct {
	// RPC holds --rpc, --header, --rate, --rpc-timeout and --max-reply.
	RPC chain.RPC
	// From is the first slot: --from for a new database, and then its own.
	From uint64
	// Stored is what the database was built from, and zero for a new one.
	Stored follower.Identity
	// Given reports whether the command line or the environment set a flag.
	Given func(flag string) bool
}

// An Indexer is an [Index] of any type of block.
type Indexer interface {
	describe() (indexer, error)
}

// An indexer is an Index without the type of its blocks.
type indexer struct {
	chain string
	rpc   bool
	flags *pflag.FlagSet
	build func(Setup) (job, error)
}

func (x Index[B]) describe() (indexer, error) {
	if x.Source == nil || (x.Backend == nil) == (x.NewBackend == nil) {
		return indexer{}, errors.New("an Index needs a Source, and either a Backend or a NewBackend")
	}
	flags := pflag.NewFlagSet(x.Chain, pflag.ContinueOnError)
	if x.Flags != nil {
		x.Flags(flags)
	}
	return indexer{chain: x.Chain, rpc: !x.NoRPC, flags: flags, build: x.build}, nil
}

func (x Index[B]) build(s Setup) (_ job, err error) {
	if x.NewBackend != nil {
		if x.Backend, err = x.NewBackend(s); err != nil {
			return nil, err
		}
	}
	return &typedJob[B]{Index: x, setup: s}, nil
}

// A job is what the commands do with a backend and its source.
type job interface {
	schema() backend.Schema
	reader(store.Store) (*follower.Reader, error)
	handler(store.Store, api.Config) (*api.Handler, error)
	runner(context.Context, store.Store, follower.Config) (rewinder, error)
	// connect makes the source and asks a node for the chain's identity. The
	// methods below need it.
	connect(context.Context) (chain.Identity, error)
	follow(context.Context, store.Store, follower.Options) error
	// meet returns the newest of req.Points that is on the canonical chain.
	meet(ctx context.Context, req chain.Request) (chain.Point, error)
}

// history returns the rollback points of s, and refuses another backend's database.
func history(j job, s store.Store) ([]rollback.Entry, error) {
	reader, err := j.reader(s)
	if err != nil {
		return nil, err
	}
	return reader.History()
}

// A rewinder is the part of a Runner that deals in no blocks.
type rewinder interface {
	Points() []chain.Point
	RollBack(chain.Point) error
}

type typedJob[B any] struct {
	Index[B]
	setup  Setup
	source identified[B]
}

// An identified source does not ask its nodes a second time which chain it is.
type identified[B any] struct {
	chain.Source[B]
	id chain.Identity
}

func (s identified[B]) Identity(context.Context) (chain.Identity, error) { return s.id, nil }

func (j *typedJob[B]) schema() backend.Schema { return j.Backend.Schema() }

func (j *typedJob[B]) reader(s store.Store) (*follower.Reader, error) {
	return follower.NewReader(s, j.Backend)
}

func (j *typedJob[B]) handler(s store.Store, c api.Config) (*api.Handler, error) {
	c.Routes = j.Routes
	return api.New(s, j.Backend, c)
}

func (j *typedJob[B]) runner(ctx context.Context, s store.Store, c follower.Config) (rewinder, error) {
	return follower.Open(ctx, s, j.Backend, c)
}

func (j *typedJob[B]) connect(ctx context.Context) (id chain.Identity, err error) {
	if !j.NoRPC && len(j.setup.RPC.URLs) == 0 {
		return id, errors.New("give the URL of a node with --rpc")
	}
	source, err := j.Source(j.setup)
	if err != nil {
		return id, err
	}
	if id, err = source.Identity(ctx); err != nil {
		return id, err
	}
	// Either mistake would make a database that no later command could pick up.
	if j.Chain != "" && id.Kind != j.Chain {
		return id, fmt.Errorf("the Index for chain %q has a source of kind %q", j.Chain, id.Kind)
	}
	if j.setup.Given("from") && id.Start != j.setup.From {
		return id, fmt.Errorf("the source starts at slot %d whatever --from says: leave the flag out", id.Start)
	}
	if stored := j.setup.Stored.Chain; stored != (chain.Identity{}) {
		if err := stored.Check(id); err != nil {
			return id, fmt.Errorf("the source does not match the database: %w; check --rpc and the other flags, or name a new database", err)
		}
	}
	j.source = identified[B]{source, id}
	return id, nil
}

func (j *typedJob[B]) follow(ctx context.Context, s store.Store, o follower.Options) error {
	return follower.Follow(ctx, s, j.Backend, j.source, o)
}

func (j *typedJob[B]) meet(ctx context.Context, req chain.Request) (chain.Point, error) {
	met, enough := req.Points[0], errors.New("the first event says it all")
	if met.IsOrigin() {
		return met, nil
	}
	req.Chain, req.Until = j.source.id, chain.UntilSlot(met.Slot)
	err := j.source.Stream(ctx, req, func(events ...chain.Event[B]) error {
		if len(events) == 0 {
			return nil
		}
		if events[0].IsRollBack {
			met = events[0].Point()
		}
		return enough
	})
	if errors.Is(err, enough) {
		err = nil
	}
	return met, err
}
