package contracts_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
	"github.com/chainfollow/chainfollow/e2e/internal/devnode"
	"github.com/chainfollow/chainfollow/e2e/internal/program"
)

func packages(t *testing.T) string {
	dir := os.Getenv("EVM_CONTRACTS")
	if dir == "" {
		t.Skip("EVM_CONTRACTS is not set: run the tests through scripts/with-evm-nodes")
	}
	return dir
}

// helpers has the creation code of the contracts in testdata, once one test has compiled them.
var helpers = map[string]evm.Data{}

func code(t *testing.T, name string) evm.Data {
	if len(helpers) == 0 {
		out := t.TempDir()
		solc := exec.CommandContext(t.Context(), "solcjs", "--bin", "--base-path", "testdata", "--include-path", packages(t), "-o", out, "testdata/Helpers.sol")
		log, err := solc.CombinedOutput()
		require.NoError(t, err, "%s", log)
		for _, name := range []string{"Coin", "OldCoin", "Router", "Art", "Items", "Payer"} {
			text, err := os.ReadFile(filepath.Join(out, "Helpers_sol_"+name+".bin"))
			require.NoError(t, err)
			var data evm.Data
			require.NoError(t, data.UnmarshalText(text))
			helpers[name] = data
		}
	}
	return helpers[name]
}

// A world is anvil, and a program that follows it.
type world struct {
	*devnode.Node
	t       *testing.T
	program program.Program
	db      string
}

func newWorld(t *testing.T, main string, flags ...string) *world {
	packages(t)
	return &world{devnode.Anvil(t, flags...), t, program.BuildMain(t, main), t.TempDir()}
}

func (w *world) follow(flags ...string) {
	w.t.Helper()
	w.program.Run(w.t, append([]string{"follow", "--rpc", w.URL, "--db", w.db, "--until", "head"}, flags...)...)
}

// fork runs orphaned, follows it, and takes its blocks back.
func (w *world) fork(orphaned func()) {
	var snapshot string
	w.Call(&snapshot, "evm_snapshot")
	orphaned()
	w.Call(nil, "evm_revert", snapshot)
}

func input[R any](t *testing.T, call abi.Call[R]) evm.Data {
	data, err := call.Input()
	require.NoError(t, err)
	return data
}

// ask returns a contract's own answer at the head, or the zero value if it reverts.
func ask[R any](w *world, to evm.Address, call abi.Call[R]) (result R) {
	var output evm.Data
	if err := w.Try(&output, "eth_call", devnode.Tx(&to, input(w.t, call)), "latest"); err != nil {
		require.ErrorContains(w.t, err, "revert")
		return result
	}
	result, err := call.Decode(output)
	require.NoError(w.t, err)
	return result
}

// dump returns the rows of a table. Keys and values hold numbers as dump writes them.
func dump[K comparable, V any](w *world, table string) map[K]V {
	rows := map[K]V{}
	for line := range strings.Lines(w.program.Run(w.t, "dump", "--db", w.db, table)) {
		var row struct {
			Key   K
			Value V
		}
		require.NoError(w.t, json.Unmarshal([]byte(line), &row), line)
		rows[row.Key] = row.Value
	}
	return rows
}
