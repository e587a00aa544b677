package archive

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"testing"

	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/cli"
	"github.com/chainfollow/chainfollow/e2e/internal/cometnode"
)

// cometProgram stores each block with the answer to a query.
func cometProgram(version int) cli.Program {
	return programOf(cli.Index[string]{
		Backend: backend.New(backend.Schema{Name: "all", Version: version, Tables: backend.Tables(rows)}, func(tx *backend.Tx, b chain.Block[string]) error {
			rows.Put(tx, b.Slot, b.Body)
			return nil
		}),
		Source: func(s cli.Setup) (chain.Source[string], error) {
			blocks, err := cometbft.New(cometbft.Config{RPC: s.RPC, Start: s.From})
			return chain.Map(blocks, func(ctx context.Context, b chain.Block[cometbft.Block]) (string, error) {
				value, err := cometbft.Query(ctx, b.Point(), "/hash", nil)
				text, _ := json.Marshal([]any{b.Body, value})
				return string(text), err
			}), err
		},
	})
}

func TestACometDatabaseRebuildsAfterTheNodeHasPruned(t *testing.T) {
	for name, first := range map[string]int64{"from block 1": 1, "from a later first block": 5000} {
		t.Run(name, func(t *testing.T) {
			node, err := cometnode.Start(cometnode.Options{InitialHeight: first, App: func(home string) abci.Application {
				app := cometnode.NewApp(home)
				app.Retain = 25
				return app
			}})
			require.NoError(t, err)
			defer node.Close()
			db, kept, r := t.TempDir(), t.TempDir(), rand.New(rand.NewPCG(1, 2))
			var before string
			for range 4 { // each run ends with a window of blocks, which the node prunes later
				for range 20 {
					require.NoError(t, node.Mine(cometnode.Transfers(r, r.IntN(4))...))
				}
				before = follow(t, cometProgram(1), node.URL, db, "--archive", kept)
			}
			require.Contains(t, refusal(t, cometProgram(2), "follow", "--rpc", node.URL, "--db", db, "--rebuild"), "has been pruned")
			require.Equal(t, before, follow(t, cometProgram(2), node.URL, db, "--archive", kept, "--rebuild"))
			require.Contains(t, run(t, cometProgram(2), "status", "--db", db), "version 2")
		})
	}
}
