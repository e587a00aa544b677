package cli_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/cli"
)

func TestASourceCanDoWithoutRPC(t *testing.T) {
	t.Chdir(t.TempDir())
	blocks := chainFile{ID: "test"}
	blocks.grow("alice")
	content, err := json.Marshal(blocks)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(chainPath, content, 0o644))

	program := cli.Program{Name: "local", Engines: engines, Indexers: []cli.Indexer{cli.Index[string]{
		Backend: ledger{}, NoRPC: true,
		Source: func(cli.Setup) (chain.Source[string], error) {
			return chain.Poll[string](chain.PollOptions{}, fileNode{}), nil
		},
	}}}
	run := func(status int, args string) string {
		var out strings.Builder
		require.Equal(t, status, program.Run(t.Context(), strings.Fields(args), &out, &out), &out)
		return out.String()
	}
	assert.Contains(t, run(1, "follow --db db --rpc file"), `has no flag "rpc"`)
	run(0, "follow --db db --until head")
	assert.Contains(t, run(1, "follow --db db --from 5"), "starts at the chain's first block")
	assert.Contains(t, run(0, "dump --db db balances"), `{"key":"alice","value":1}`)
}
