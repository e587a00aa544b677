package contract_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/backend/contract"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
	"github.com/chainfollow/chainfollow/gen"
	"github.com/chainfollow/chainfollow/internal/harness/casefile"
	"github.com/chainfollow/chainfollow/laws"
	"github.com/chainfollow/chainfollow/laws/evmtest"
	"github.com/chainfollow/chainfollow/sim/scenario"
)

var everything = indexer(
	reader,
	contract.On(grandkids, pinged, record[uint8]("grandkid")),
	contract.On(factory, noted, record[bool]("note")),
	contract.On(factory, abi.NewEvent[uint8]("event Pinged(uint8 indexed n)"), record[uint8]("indexed")),
	contract.On(factory, abi.NewEvent[struct{}]("event Paused()"), record[struct{}]("paused")),
	contract.On(factory, abi.NewEvent[any]("event Odd(string indexed s, bytes3 b, (int24 i, bytes d)[] t, uint8[2] a, bytes32 w, string x)"), record[any]("odd")),
	contract.OnCall(kids, poke, record[uint8]("poke")),
	contract.OnTransfer(factory, record[contract.Transfer]("paid")))

func TestLaws(t *testing.T) {
	laws.Check(t, evmtest.For(ofFamily).Cases(20))
}

// The generator reaches every handler, and a file holds each of its blocks by names.
func TestGeneratedBlocksAreWrittenByName(t *testing.T) {
	x, bodies := everything, casefile.BodiesOf(everything)
	trees := gen.Blocks[contract.Block]{Body: evmtest.Blocks(x)}.Trees(8)
	var all strings.Builder
	for seed := range 60 {
		for _, b := range rapid.Map(trees, gen.BlockTree[contract.Block].CanonicalPath).Example(seed) {
			line := bodies.Line(b)
			require.NotContains(t, line, "raw")
			assert.Equal(t, b.Body, readBody(t, bodies, b.Slot, line))
			all.WriteString(line)
		}
	}
	for _, want := range []string{"event: Created", "Noted", "Paused", "Odd", "event Pinged(uint8 indexed n)", "function: poke", "value:", "topics:", "i: -8388608"} {
		assert.Contains(t, all.String(), want)
	}

	odd := chain.Block[contract.Block]{Body: blockOf(emit(root, pinged, 1))}
	odd.Body.GasUsed = 7
	assert.Equal(t, odd.Body, readBody(t, bodies, 0, bodies.Line(odd)), "a block that names cannot describe")
}

func readBody(t *testing.T, bodies casefile.Bodies[contract.Block], slot uint64, line string) contract.Block {
	file, err := casefile.Read(strings.NewReader("test_cases: [{steps: [{forward: {slot: 1, body: " + line + "}}]}]"))
	require.NoError(t, err)
	body, err := bodies.Decode(slot, file.TestCases[0].Value.Steps[0].Forward.Body)
	require.NoError(t, err)
	return body
}

func TestMistakesInAScenario(t *testing.T) {
	pings := fmt.Sprintf(`{event: "event Pinged(uint8 n)", address: %s, args: {n: 1}}`, kid(1))
	for body, want := range map[string]string{
		`{events: [{event: Pang}]}`:                                          `:2: event number 1: no handler is for "Pang": the names here are Created, Noted, Odd, Paused, Pinged`,
		`{events: [{event: Pinged}]}`:                                        `Pinged is ambiguous`,
		`{events: [{function: poke}]}`:                                       `give its address`,
		`{events: [{event: Noted, args: {flog: true}}]}`:                     `:2: unknown key "flog": the keys here are flag`,
		`{events: [{event: Odd, args: {t: [{i: 8388608}]}}]}`:                `is out of range`,
		`{events: [{event: Noted, value: 1}]}`:                               `give either`,
		`{calls: [{function: stamp() returns (bytes32)}]}`:                   `give either returns, or reverts`,
		`{calls: [{function: stamp() returns (uint8), returns: [1]}]}`:       `want a whole number`,
		`{calls: [{function: stamp() returns (uint7), reverts: true}]}`:      `uint7`,
		`{time: 1, raw: {}}`:                                                 `takes no other key`,
		`{events: [` + pings + `], calls: [{function: f(), reverts: true}]}`: `list it among the block's calls`,
	} {
		path := filepath.Join(t.TempDir(), "case.yaml")
		require.NoError(t, os.WriteFile(path, []byte("test_cases:\n- steps: [{forward: {slot: 1, body: "+body+"}}]\n"), 0o600))
		assert.ErrorContains(t, scenario.Run(t.Context(), path, scenario.For(everything)), want)
	}
}
