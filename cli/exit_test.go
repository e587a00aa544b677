package cli_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/pebble"
)

// A badClose store fails to close.
type badClose struct{ store.Store }

func (s badClose) Close() error { return errors.Join(s.Store.Close(), errors.New("the disk has gone")) }

func TestASignalHidesNoFailureOfTheDatabase(t *testing.T) {
	growChain(t, "alice")
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	program, engine := rewritingProgram(func(*chain.Request) { interrupt() }), pebble.Engine()
	engine.Open = func(ctx context.Context, location string, mode store.Mode) (store.Store, error) {
		s, err := pebble.Engine().Open(ctx, location, mode)
		return badClose{s}, err
	}
	program.Engines = []store.Engine{engine}
	var out strings.Builder
	assert.Equal(t, 1, program.Run(ctx, []string{"follow", "--db", "db"}, &out, &out))
	assert.Contains(t, out.String(), "the disk has gone")
}

func TestAnInterruptedCommandFailsUnlessItHasNoEnd(t *testing.T) {
	growChain(t, "alice", "bob")
	program := ledgerProgram()
	run(t, program, 0, "follow --db db --rpc file --until 1")

	for args, want := range map[string]int{
		"backup copy": 130, "digest": 130, "dump balances": 130, "verify --rpc file": 130, "reset --yes": 130,
		"follow --rpc file --until 2": 130, "follow --rpc file": 0, "serve --listen 0": 0,
		"status": 0, // which has finished all the same
	} {
		// The signal comes just as the database has been opened.
		ctx, interrupt := context.WithCancel(t.Context())
		program.Engines = nil
		for _, engine := range engines {
			open := engine.Open
			engine.Open = func(ctx context.Context, location string, mode store.Mode) (store.Store, error) {
				defer interrupt()
				return open(ctx, location, mode)
			}
			program.Engines = append(program.Engines, engine)
		}
		var out strings.Builder
		assert.Equal(t, want, program.Run(ctx, strings.Fields(args+" --db db"), &out, &out), "%s: %s", args, &out)
		interrupt()
	}
	assert.Contains(t, run(t, ledgerProgram(), 0, "dump --db db balances"), "alice")
}
