package cli_test

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/cli"
)

// growChain moves the test to a new folder, with a chain of one block for each name.
func growChain(t *testing.T, names ...string) {
	t.Chdir(t.TempDir())
	blocks := chainFile{ID: "test"}
	for _, name := range names {
		blocks.grow(name)
	}
	content, err := json.Marshal(blocks)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(chainPath, content, 0o644))
}

// run returns all that a command prints.
func run(t *testing.T, program cli.Program, status int, args string) string {
	t.Helper()
	var out strings.Builder
	require.Equal(t, status, program.Run(t.Context(), strings.Fields(args), &out, &out), &out)
	return out.String()
}

func programOf(index cli.Index[string]) cli.Program {
	index.Backend = ledger{}
	return cli.Program{Name: "local", Engines: engines, Indexers: []cli.Indexer{index}}
}

func fileSource(s cli.Setup) (chain.Source[string], error) {
	return chain.Poll[string](chain.PollOptions{}, fileNode{start: s.From}), nil
}

// A rewriting source changes each request on its way.
type rewriting struct {
	chain.Source[string]
	change func(*chain.Request)
}

func (s rewriting) Stream(ctx context.Context, req chain.Request, emit func(...chain.Event[string]) error) error {
	s.change(&req)
	return s.Source.Stream(ctx, req, emit)
}

func rewritingProgram(change func(*chain.Request)) cli.Program {
	return programOf(cli.Index[string]{NoRPC: true, Source: func(s cli.Setup) (chain.Source[string], error) {
		source, err := fileSource(s)
		return rewriting{source, change}, err
	}})
}

func TestASourceCanDoWithoutRPC(t *testing.T) {
	growChain(t, "alice")
	program := programOf(cli.Index[string]{NoRPC: true, Source: fileSource})
	assert.Contains(t, run(t, program, 1, "follow --db db --rpc file"), `has no flag "rpc"`)
	run(t, program, 0, "follow --db db --until head")
	assert.Contains(t, run(t, program, 1, "follow --db db --from 5"), "starts at the chain's first block")
	assert.Contains(t, run(t, program, 0, "dump --db db balances"), `{"key":"alice","value":1}`)
}

func TestAProgramKeepsItsOwnFlagsOfBuiltInNames(t *testing.T) {
	growChain(t, "alice")
	own := map[string]*string{}
	program := programOf(cli.Index[string]{
		Flags: func(f *pflag.FlagSet) {
			for _, name := range []string{"careful", "confirmations", "poll-interval", "allow-host"} {
				own[name] = f.String(name, "", "")
			}
		},
		Source: func(s cli.Setup) (chain.Source[string], error) {
			assert.Empty(t, s.RPC.Switches)
			return fileSource(s)
		},
	})
	run(t, program, 0, "follow --db db --rpc file --until head --careful x --confirmations x --poll-interval x --allow-host x")
	for name, value := range own {
		assert.Equal(t, "x", *value, name)
	}
}

func TestTheHeadOfASourceThatReportsNothingIsFound(t *testing.T) {
	growChain(t, "alice", "bob", "carol")
	program := rewritingProgram(func(r *chain.Request) { r.Report = nil })
	run(t, program, 0, "follow --db db --from head --until head")
	assert.Contains(t, run(t, program, 0, "status --db db"), "from     3\n")
}

func TestThePollIntervalReachesTheSource(t *testing.T) {
	growChain(t, "alice")
	var interval time.Duration
	run(t, rewritingProgram(func(r *chain.Request) { interval = r.PollInterval }), 0, "follow --db db --until head --poll-interval 7ms")
	assert.Equal(t, 7*time.Millisecond, interval)
}
