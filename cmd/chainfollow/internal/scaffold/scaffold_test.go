package scaffold

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
	"github.com/chainfollow/chainfollow/chain/evm/solidity"
)

// That the module builds and passes is tested in e2e/abi.

func declared(t *testing.T, texts ...string) (signatures []solidity.Signature) {
	for _, text := range texts {
		event, err := abi.ParseEvent[any](text)
		require.NoError(t, err)
		signatures = append(signatures, event.Signature())
	}
	return signatures
}

func write(t *testing.T, m Module) (read func(name string) string) {
	dir := filepath.Join(t.TempDir(), "pool")
	m.Contracts = []evm.Address{{1}}
	require.NoError(t, m.Write(dir))
	return func(name string) string {
		text, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		return string(text)
	}
}

func TestTypesAreAsOneWouldWriteThem(t *testing.T) {
	read := write(t, Module{Events: declared(t, "event Filled(string indexed _name, (int24 tick)[] legs)", "event Paused()")})
	assert.Equal(t, `package main

import (
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
)

// Filled holds the arguments of the event Filled.
type Filled struct {
	Name evm.Hash     `+"`json:\"_name\"`"+`
	Legs []FilledLegs `+"`json:\"legs\"`"+`
}

var filledEvent = abi.NewEvent[Filled]("event Filled(string indexed _name, (int24 tick)[] legs)")

// Paused holds the arguments of the event Paused.
type Paused struct{}

var pausedEvent = abi.NewEvent[Paused]("event Paused()")

// FilledLegs is a struct in the events' arguments.
type FilledLegs struct {
	Tick int32 `+"`json:\"tick\"`"+`
}
`, read("events.go"))
}

func TestAStructHasItsNameInTheABI(t *testing.T) {
	read := write(t, Module{Events: declared(t, "struct Terms { uint16 fee; } event Created(Terms terms)", "struct Terms { uint16 fee; } event Noted(Terms[] history)")})
	assert.Contains(t, read("events.go"), "History []Terms ")
	assert.Equal(t, 1, strings.Count(read("events.go"), "Fee uint16"))
}

func TestAnArgumentKeepsItsNameInARow(t *testing.T) {
	read := write(t, Module{Events: declared(t, "event A(address Contract, bool _contract)", "event B(uint8 tx_hash)")})
	for _, name := range []string{"__contract", "_tx_hash", "block_time"} {
		assert.Contains(t, read("handlers.go"), `json:"`+name+`"`)
	}
}

func TestAnInstalledProgramRequiresItsOwnVersion(t *testing.T) {
	read := write(t, Module{Events: declared(t, "E()"), Library: Library{Version: "v1.2.3"}})
	assert.Equal(t, "module example.com/pool\n\ngo 1.26.0\n\nrequire "+library+" v1.2.3\n", read("go.mod"))
}

func TestNoFileIsOverwritten(t *testing.T) {
	dir, m := t.TempDir(), Module{Events: declared(t, "E()")}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "Pool.json"), nil, 0o600))
	require.NoError(t, m.Write(dir))
	require.NoError(t, os.Remove(filepath.Join(dir, "go.mod")))
	assert.ErrorContains(t, m.Write(dir), "events.go is there already")
	assert.NoFileExists(t, filepath.Join(dir, "go.mod"))
}

func TestProgramName(t *testing.T) {
	for folder, want := range map[string]string{"My Pool_2.x": "my-pool-2-x", `"; //`: "indexer", "v2": "indexer", "1inch": "indexer"} {
		assert.Equal(t, want, programName(folder))
	}
}

func TestUnexported(t *testing.T) {
	for name, want := range map[string]string{"Swap": "swap", "URI": "uri", "URIChanged": "uriChanged", "EIP712Domain": "eip712Domain"} {
		assert.Equal(t, want, unexported(name))
	}
}
