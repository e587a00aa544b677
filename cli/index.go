package cli

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/pflag"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/cli/api"
	"github.com/chainfollow/chainfollow/follower"
)

// An Index is a backend and the source that feeds it. It needs Source, and one
// of Backend and NewBackend.
type Index[B any] struct {
	// Chain is the [chain.Identity.Kind] of the source, and the value of --chain
	// that picks this index. A program's only index can leave it out.
	Chain string
	// Name is the [backend.Schema.Name] of what NewBackend returns, and the value of
	// --backend that picks this index. It is needed only with NewBackend, and only
	// if the Program has several indexers for the Chain. The first is the default.
	Name string
	// Source returns the source for follow and verify.
	Source func(Setup) (chain.Source[B], error)
	// Backend is one that has no settings.
	Backend backend.Backend[B]
	// NewBackend returns one that has. Where a flag was not given, it takes the
	// value from the stored settings; a backend that differs from them is refused.
	NewBackend func(Setup) (backend.Backend[B], error)
	// Flags declares flags of your own, for follow and verify. For a new database,
	// giving one picks this index, or the first of those that declare it.
	Flags func(*pflag.FlagSet)
	// Routes are added to the HTTP API.
	Routes []api.Route
	// NoRPC is for a source that has no use for --rpc and the flags around it.
	NoRPC bool
}

// A Setup is what the flags and the database say about a source and a backend.
type Setup struct {
	// RPC holds --rpc, --header, --rate, --rpc-timeout, --max-reply, --archive
	// and the source's own switches. For verify it is Thorough.
	RPC chain.RPC
	// From is the first slot: --from for a new database, and then its own. To
	// learn where the chain begins or ends, follow may first make a source with another.
	From uint64
	// Stored is what the database was built from, and zero for a new one.
	Stored follower.Identity
	// Given reports whether the command line or the environment set a flag.
	Given func(flag string) bool
	// Log is the command's.
	Log *slog.Logger
}

// An Indexer is an [Index] of any type of block.
type Indexer interface {
	describe() (indexer, error)
}

// An indexer is an Index without the type of its blocks.
type indexer struct {
	chain string
	name  string // empty if only building the backend tells it
	rpc   bool
	flags *pflag.FlagSet
	build func(Setup) (job, error)
}

func (x Index[B]) describe() (indexer, error) {
	if x.Source == nil || (x.Backend == nil) == (x.NewBackend == nil) {
		return indexer{}, errors.New("an Index needs a Source, and either a Backend or a NewBackend")
	}
	if x.Name == "" && x.Backend != nil {
		x.Name = x.Backend.Schema().Name
	}
	flags := pflag.NewFlagSet(x.Chain, pflag.ContinueOnError)
	if x.Flags != nil {
		x.Flags(flags)
	}
	return indexer{chain: x.Chain, name: x.Name, rpc: !x.NoRPC, flags: flags, build: x.build}, nil
}

func (x Index[B]) build(s Setup) (_ job, err error) {
	if x.NewBackend != nil {
		if x.Backend, err = x.NewBackend(s); err != nil {
			return nil, err
		}
	}
	if name := x.Backend.Schema().Name; x.Name != "" && name != x.Name {
		return nil, fmt.Errorf("the Index named %q has a backend named %q", x.Name, name)
	}
	return &typedJob[B]{Index: x, setup: s}, nil
}
