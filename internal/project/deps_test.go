package project

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	// onDevnet are the packages that run a CometBFT node, which has a RocksDB of its own.
	onDevnet   = `sim/devnet|sim/chaos/(lifecycle|process)`
	onCometBFT = `chain/cometbft|backend/(bank|cometindex)|cli/api/(bank|comet)api|` + onDevnet
	onRapid    = `gen|laws(/evmtest)?|store/storetest|tutorial/bodies`
)

// optional lists what a program must not compile unless it asks for it: a pattern of import
// paths, and one of all the packages of ours that may lead to them.
var optional = []struct{ paths, users string }{
	{`cockroachdb/pebble|/store/pebble$`, `store/pebble`},
	{`grocksdb|/store/rocksdb$`, `store/rocksdb|` + onDevnet},
	{`jackc/pgx`, `store/postgres(/pgtest)?|mirror|internal/pgclient`},
	{`/store/memory$`, onRapid + `|internal/harness/.*|sim/(chaos.*|scenario)|tutorial/traffic`},
	{`cometbft`, onCometBFT},
	// A fault of the chaos simulation is met by the real EVM source.
	{`/chain/evm$`, `chain/evm/abi|backend/(contract|erc20|events|nft)|cli/(evmcli|api/(erc20|nft)api)|laws/evmtest|internal/core/sample|cmd/.*|sim/chaos.*|tutorial/traffic`},
	{`pgregory.net/rapid`, onRapid},
	// CometBFT itself imports these two.
	{`^testing$|testify`, onRapid + `|store/postgres/pgtest|` + onCometBFT},
	{`go-ethereum|cosmos-sdk`, ``},
}

func TestAProgramCompilesOnlyWhatItNames(t *testing.T) {
	list := exec.CommandContext(t.Context(), "go", "list", "-C", root,
		"-f", `{{if ne .Name "main"}}{{.ImportPath}} {{join .Deps " "}}{{end}}`, "./...")
	out, err := list.Output()
	require.NoError(t, err)
	require.Contains(t, string(out), module+"cli ")
	for _, o := range optional {
		paths, users := regexp.MustCompile(o.paths), regexp.MustCompile(`^`+module+`(`+o.users+`)$`)
		for line := range strings.Lines(string(out)) {
			all := strings.Fields(line)
			pkg, deps := all[0], all[1:]
			if i := slices.IndexFunc(deps, paths.MatchString); i >= 0 {
				assert.True(t, users.MatchString(pkg), "%s compiles %s", pkg, deps[i])
			}
		}
	}
}
