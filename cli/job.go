package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/cli/api"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
)

// A job is what the commands do with a backend and its source.
type job interface {
	schema() backend.Schema
	reader(store.Store) (*follower.Reader, error)
	handler(store.Store, api.Config) (*api.Handler, error)
	runner(context.Context, store.Store, follower.Config) (rewinder, error)
	// makeSource comes before any of the methods below it.
	makeSource() error
	identify(context.Context) (chain.Identity, error)
	// identifyAnew is identify without regard to the database, from then on.
	identifyAnew(context.Context) (chain.Identity, error)
	rebuild(context.Context, store.Store, chain.Identity) error
	follow(context.Context, store.Store, follower.Options) error
	// stream is the source's Stream, for its own chain. Emit ends it with errEnough.
	stream(ctx context.Context, req chain.Request, emit func(bareEvent) error) error
}

// A bareEvent has no block's body.
type bareEvent = chain.Event[struct{}]

var errEnough = errors.New("no more events are needed")

// heldPoints returns the points of s, the tip first, and refuses another backend's database.
func heldPoints(j job, s store.Store) ([]chain.Point, error) {
	reader, err := j.reader(s)
	if err != nil {
		return nil, err
	}
	return reader.Points()
}

// A rewinder is the part of a Runner that deals in no blocks.
type rewinder interface {
	Points() []chain.Point
	RollBack(chain.Point) error
}

type typedJob[B any] struct {
	Index[B]
	setup  Setup
	source *checkedSource[B]
}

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

func (j *typedJob[B]) makeSource() error {
	if !j.NoRPC && len(j.setup.RPC.URLs) == 0 {
		return errors.New("give the URL of a node with --rpc")
	}
	source, err := j.Source(j.setup)
	j.source = &checkedSource[B]{Source: source, kind: j.Chain, setup: j.setup}
	return err
}

func (j *typedJob[B]) identify(ctx context.Context) (chain.Identity, error) {
	return j.source.Identity(ctx)
}

func (j *typedJob[B]) identifyAnew(ctx context.Context) (chain.Identity, error) {
	j.source.setup.Stored = follower.Identity{}
	return j.identify(ctx)
}

func (j *typedJob[B]) rebuild(ctx context.Context, s store.Store, id chain.Identity) error {
	return follower.Rebuild(ctx, s, j.Backend, id)
}

func (j *typedJob[B]) follow(ctx context.Context, s store.Store, o follower.Options) error {
	return follower.Follow(ctx, s, j.Backend, j.source, o)
}

func (j *typedJob[B]) stream(ctx context.Context, req chain.Request, emit func(bareEvent) error) (err error) {
	if req.Chain, err = j.identify(ctx); err != nil {
		return err
	}
	err = j.source.Stream(ctx, req, func(events ...chain.Event[B]) error {
		for _, e := range events {
			if err := emit(bareEvent{Block: chain.Block[struct{}]{Slot: e.Slot, Hash: e.Hash}, IsRollBack: e.IsRollBack}); err != nil {
				return err
			}
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// A checkedSource refuses an identity that does not fit the flags or the database,
// and does not ask again for one that does.
type checkedSource[B any] struct {
	chain.Source[B]
	kind  string
	setup Setup
	id    chain.Identity
}

func (s *checkedSource[B]) Identity(ctx context.Context) (chain.Identity, error) {
	if s.id != (chain.Identity{}) {
		return s.id, nil
	}
	id, err := s.Source.Identity(ctx)
	if err != nil {
		return id, err
	}
	if err := s.check(id); err != nil {
		return id, chain.Fatal(err)
	}
	s.id = id
	return id, nil
}

func (s *checkedSource[B]) check(id chain.Identity) error {
	stored := s.setup.Stored.Chain
	switch differs := stored.Check(id); {
	case s.kind != "" && id.Kind != s.kind:
		return fmt.Errorf("the Index for chain %q has a source of kind %q", s.kind, id.Kind)
	case s.setup.Given("from") && id.Start != s.setup.From:
		return fmt.Errorf("the source starts at slot %d whatever --from says: leave the flag out", id.Start)
	case stored == chain.Identity{} || differs == nil:
		return checkSwitches(s.setup.RPC, id.Kind)
	case checkNetwork(stored, id) == nil:
		return fmt.Errorf("the source does not match the database: %w; the blocks so far were indexed the other way, so undo that change, or %s", differs, waysToChange)
	default:
		return fmt.Errorf("the source does not match the database: %w; check --rpc and the other flags, or, if the network has started anew, run reset --yes", differs)
	}
}

// checkNetwork is [chain.Identity.Check] without regard to the start and the filter.
func checkNetwork(stored, id chain.Identity) error {
	id.Start, id.Filter = stored.Start, stored.Filter
	return stored.Check(id)
}
