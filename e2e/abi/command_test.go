package abi

import (
	"fmt"
	"io"
	"math/big"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/e2e/internal/gethnode"
	"github.com/chainfollow/chainfollow/e2e/internal/program"
	"github.com/chainfollow/chainfollow/store/postgres/pgtest"
)

const tokenABI = `{"abi": [
	{"type": "event", "name": "Transfer", "inputs": [
		{"name": "from", "type": "address", "indexed": true},
		{"name": "to", "type": "address", "indexed": true},
		{"name": "value", "type": "uint256"}]},
	{"type": "event", "name": "Paused", "inputs": []}]}`

var token, holder = gethnode.Contract(0), evm.Address{2}

func TestCommands(t *testing.T) {
	chainfollow := program.Build(t)
	t.Run("follow", func(t *testing.T) { testFollow(t, chainfollow) })
	t.Run("follow with mistakes", func(t *testing.T) { testMistakes(t, chainfollow) })
	t.Run("follow into SQL", func(t *testing.T) { testSQL(t, chainfollow) })
	t.Run("init", func(t *testing.T) { testInit(t, chainfollow) })
}

func writeFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "Token.json")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func pay(amount int64) []gethnode.Tx {
	log := gethnode.Transfer(evm.Address{}, holder, big.NewInt(amount))
	return []gethnode.Tx{gethnode.Emit(gethnode.Contract(1), log), gethnode.Emit(token, log)}
}

func startNode(t *testing.T) *gethnode.Node {
	node, err := gethnode.Start()
	require.NoError(t, err)
	t.Cleanup(func() { node.Close() })
	return node
}

// follow returns the arguments that sync a database up to the node's head.
func follow(node *gethnode.Node, db string, more ...string) []string {
	return append([]string{"follow", "--db", db, "--rpc", node.URL(), "--until", "head"}, more...)
}

func testFollow(t *testing.T, chainfollow program.Program) {
	node, db, file := startNode(t), filepath.Join(t.TempDir(), "db"), writeFile(t, tokenABI)
	misshapen := gethnode.Log{Topics: []evm.Word{evm.Topic("Transfer(address,address,uint256)")}}
	require.NoError(t, node.Grow([]gethnode.Tx{gethnode.Emit(token, misshapen)}, pay(1)))
	first := follow(node, db, "--chain", "evm", "--abi", file, "--address", token.String())
	chainfollow.Run(t, first...)
	chainfollow.Run(t, first...)

	assert.Contains(t, chainfollow.Refuse(t, follow(node, db, "--abi", file, "--event", "Paused")...), "as they lack its event Transfer(")
	assert.Contains(t, chainfollow.Refuse(t, follow(node, db, "--abi", file, "--abi", writeFile(t, "event New()"))...), "as they add the event New()")
	assert.Contains(t, chainfollow.Refuse(t, follow(node, db, "--address", holder.String())...), "--address contradicts the database")

	require.NoError(t, os.Remove(file))
	require.NoError(t, node.Reorg(1, pay(20)))
	chainfollow.Run(t, follow(node, db)...)
	block, _ := node.Block(2)
	value := fmt.Sprintf(`{"from":"%s","to":"%s","value":"20","contract":"%s","tx_hash":"%s","log_index":1,"block_time":%d}`,
		evm.Address{}, holder, token, block.Transactions()[1].Hash(), block.Time())
	assert.JSONEq(t, `{"key":{"block":2,"index":0},"value":`+value+`}`, chainfollow.Run(t, "dump", "--db", db, "Transfer"))
	assert.Empty(t, chainfollow.Run(t, "dump", "--db", db, "Paused"))
	assert.JSONEq(t, `{"key":{"contract":"`+token.String()+`","event":"Transfer"},"value":1}`, chainfollow.Run(t, "dump", "--db", db, "_skipped"))
	assert.Contains(t, chainfollow.Run(t, "verify", "--db", db, "--rpc", node.URL()), "equals the chain at 2 ")

	reply, err := http.Get(chainfollow.Serve(t, "serve", "--db", db).URL + "/tables/Transfer/rows")
	require.NoError(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	assert.Contains(t, string(body), value)
}

func testMistakes(t *testing.T, chainfollow program.Program) {
	node, db, file := startNode(t), filepath.Join(t.TempDir(), "db"), writeFile(t, tokenABI)
	require.NoError(t, node.Grow(pay(1)))
	for want, flags := range map[string][]string{
		"with --address":                  {"--abi", file},
		"with --abi":                      {"--address", token.String()},
		"--address number 1":              {"--abi", file, "--address", "0x12"},
		"no such file":                    {"--abi", file + "x", "--address", token.String()},
		"the ABI has no events":           {"--abi", writeFile(t, "function f()"), "--address", token.String()},
		"which arguments are indexed":     {"--abi", writeFile(t, "Transfer(address,address,uint256)"), "--address", token.String()},
		`"Sent"; it has Paused, Transfer`: {"--abi", file, "--address", token.String(), "--event", "Paused, Sent"},
	} {
		assert.Contains(t, chainfollow.Refuse(t, follow(node, db, append(flags, "--chain", "evm")...)...), want)
	}
	require.NoDirExists(t, db)

	flags := follow(node, db, "--chain", "evm", "--abi", file, "--event", "Transfer", "--address", token.String()+","+holder.String())
	log, err := exec.CommandContext(t.Context(), string(chainfollow), flags...).CombinedOutput()
	require.NoError(t, err, "%s", log)
	assert.Regexp(t, "has no code.*"+holder.String(), string(log))
	assert.Equal(t, 1, strings.Count(string(log), "has no code"))
	log, err = exec.CommandContext(t.Context(), string(chainfollow), "verify", "--db", db, "--rpc", node.URL()).CombinedOutput()
	require.NoError(t, err, "%s", log)
	assert.Equal(t, 1, strings.Count(string(log), "has no code"), "though verify streams several times")
	assert.Contains(t, chainfollow.Run(t, "status", "--db", db), "tables   Transfer, _skipped\n")
}

func testSQL(t *testing.T, chainfollow program.Program) {
	node, url := startNode(t), pgtest.Start(t).URL()
	require.NoError(t, node.Grow(pay(1), pay(20)))
	flags := func(db string, address evm.Address) []string {
		return follow(node, db, "--sql", url, "--rebuild",
			"--abi", writeFile(t, tokenABI), "--abi", "testdata/awkward.sol", "--address", address.String())
	}
	db := filepath.Join(t.TempDir(), "db")
	chainfollow.Run(t, flags(db, holder)...)
	// A rebuild keeps its own tables, and needs no ABI for another address.
	chainfollow.Run(t, follow(node, db, "--sql", url, "--rebuild", "--address", token.String())...)

	other := filepath.Join(t.TempDir(), "db")
	chainfollow.Run(t, follow(node, other, "--sql", url+"&schema=other", "--abi", writeFile(t, tokenABI), "--address", token.String())...)
	log, err := exec.CommandContext(t.Context(), string(chainfollow), flags(other, holder)...).CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(log), "mirrors another database", "a rebuild takes no others")

	conn, err := pgx.Connect(t.Context(), url)
	require.NoError(t, err)
	defer conn.Close(t.Context())
	var sum int
	require.NoError(t, conn.QueryRow(t.Context(), `SELECT sum(value) FROM "Transfer" WHERE "to" = $1`, holder.String()).Scan(&sum))
	assert.Equal(t, 21, sum)
}

func testInit(t *testing.T, chainfollow program.Program) {
	node, dir := startNode(t), filepath.Join(t.TempDir(), "My Token")
	require.NoError(t, node.Grow(pay(1), pay(20)))
	initArgs := []string{"init", dir, "--abi", writeFile(t, tokenABI), "--abi", "testdata/awkward.sol", "--address", token.String(), "--from", "2"}
	chainfollow.Run(t, initArgs...)
	assert.Contains(t, chainfollow.Refuse(t, initArgs...), "is there already")

	const goCommand program.Program = "go"
	goCommand.Run(t, "test", "-C", dir, "-vet=all", "-ldflags=-s -w", ".", "-rapid.checks=30")
	goCommand.Run(t, "build", "-C", dir, "-ldflags=-s -w")
	indexer, db := program.Program(filepath.Join(dir, "my-token")), filepath.Join(dir, "data")
	indexer.Run(t, follow(node, db)...)
	rows := indexer.Run(t, "dump", "--db", db, "Transfer")
	assert.Equal(t, 1, strings.Count(rows, "\n"), "block 1 is before --from, and one log is another contract's")
	assert.Contains(t, rows, `"to":"`+holder.String()+`","value":"20","contract":"`+token.String())
}
