package abi_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/chainfollow/chainfollow/chain/evm/abi"
)

const entries = `[
	{"type": "constructor", "inputs": []},
	{"type": "event", "name": "Filled", "anonymous": false, "inputs": [
		{"name": "maker", "type": "address", "indexed": true},
		{"name": "legs", "type": "tuple[]", "internalType": "struct Book.Leg[]", "components": [{"name": "size", "type": "uint128"}]}]},
	{"name": "open", "constant": true, "inputs": [], "outputs": [{"name": "", "type": "bool"}]},
	{"type": "receive", "stateMutability": "payable"}
]`

const (
	filled = "event Filled(address indexed maker, (uint128 size)[] legs)"
	open   = "function open() returns (bool)"
)

var savedForms = map[string]string{
	"array":           entries,
	"Hardhat":         `{"_format": "hh-sol-artifact-1", "contractName": "Book", "abi": ` + entries + `, "bytecode": "0x"}`,
	"Foundry":         `{"abi": ` + entries + `, "bytecode": {"object": "0x"}, "metadata": {"output": {}}, "id": 3}`,
	"metadata":        `{"language": "Solidity", "output": {"abi": ` + entries + `}}`,
	"combined":        `{"contracts": {"Book.sol:Book": {"abi": ` + entries + `}}}`,
	"getabi":          `{"status": "1", "message": "OK", "result": ` + strconv.Quote(entries) + `}`,
	"getsourcecode":   `{"status": "1", "message": "OK", "result": [{"SourceCode": "", "ABI": ` + strconv.Quote(entries) + `}]}`,
	"named wrapper":   `{"name": {"short": "Book"}, "type": 1, "abi": ` + entries + `}`,
	"only the string": strconv.Quote(entries),
	"merged":          "[" + entries + "," + entries + "]",
	"lines":           "# Book\n\n" + filled + "\n" + open + "\n",
	"strings":         `["struct Leg { uint128 size; }", "event Filled(address indexed maker, Leg[] legs)", "` + open + `"]`,
	"JavaScript":      "[\n  '" + filled + "', // trades\n  `" + open + "`,\n];",
	"commented":       "// Book's ABI\n" + strings.Replace(entries, "\n]", ",\n]", 1),
	"Markdown":        "```json\n" + entries + "\n```\n",
	"TypeScript":      "import { Abi } from 'viem'\nexport const abi: Abi[] = " + strings.NewReplacer(`"type"`, "type", `"`, "'").Replace(entries) + " as const;",
	"parseAbi":        "export const abi = parseAbi(['" + filled + "', '" + open + "'])",
	"interface": `// SPDX-License-Identifier: MIT
		pragma solidity ^0.8.4;
		interface Book {
			/// @notice It's filled.
			event Filled(
				address indexed maker,
				Types.Leg[] legs
			);
			receive() external payable;
			function open() external view returns (bool);
		}
		library Types { struct Leg { uint128 size; } }`,
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for name, text := range savedForms {
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		require.NoError(t, err)
		for _, saved := range []string{text, "\ufeff\r\n" + strings.ReplaceAll(text, "\n", "\r\n") + "\r\n", utf16} {
			f, err := abi.ParseFile([]byte(saved))
			if assert.NoError(t, err, name) {
				assert.Equal(t, "["+filled+"] ["+open+"]", fmt.Sprint(f.Events, f.Functions), name)
			}
		}
	}
	assert.Equal(t, "Leg", abi.NewFile([]byte(entries)).Events[0].Inputs[1].Type.Elem.Struct)
}

func TestBadFilesSayWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		"":                         "no events and no functions",
		"[]":                       "no events and no functions",
		"12":                       "holds no ABI",
		`{"name": "app"}`:          "holds no ABI",
		entries[:200]:              "line 5 is not valid JSON",
		entries + entries:          "there is more after the ABI",
		entries + "\nevent E()":    "there is more after the ABI",
		strings.Repeat("(", 5<<20): "at most 4 MiB",
		"<!DOCTYPE html>":          "line 1 is not a valid signature",
		"A()\n\nB(addr)":           `line 3 is not a valid signature: "addr" is not a type`,
		`{"status": "0", "message": "NOTOK", "result": "Contract source code not verified"}`: `it says "Contract source code not verified"`,
		`{"status": "0", "message": "Not found", "result": null}`:                            `it says "Not found"`,
		`{"contracts": {"A": {}, "B": {}}}`:                                                  `2 contracts ("A, B")`,
		`[{"type": "evnt", "name": "E"}]`:                                                    `entry 1: its type is "evnt"`,
		`[{"type": "event", "name": "E(bool) F"}]`:                                           "not a valid name",
		`[{"type": "event", "name": "E", "inputs": [{"type": "addr"}]}]`:                     `event E: type "addr"`,
		`[{"type": "event", "name": "E", "inputs": [{"type": "tuple"}]}]`:                    "no fields",
		`[{"type": "event", "name": "E", "inputs": [{"type": "bool", "indexed": "true"}]}]`:  `cannot be a JSON string`,
		strings.Repeat("[", 5000) + strings.Repeat("]", 5000):                                "holds no ABI",
	} {
		_, err := abi.ParseFile([]byte(text))
		assert.ErrorContains(t, err, want, "%.80s", text)
	}
}

func TestOverloadsAreNamedWithTheirTypes(t *testing.T) {
	f := abi.NewFile([]byte("event E(uint a)\nevent E(bool b)\nevent E(bool indexed c)\nSync(uint8 a)\nf(uint)"))
	assert.Equal(t, "event E(uint256 a)", f.Event("E(uint)"))
	assert.Equal(t, "event E(bool indexed c)", f.Event("E(bool indexed)"))
	assert.Equal(t, "Sync(uint8 a)", f.Event("Sync"))
	assert.Equal(t, "f(uint256)", f.Function("f"))
	assert.PanicsWithError(t, `abi: E is overloaded: name one of ["event E(bool b)" "event E(bool indexed c)"]`, func() { f.Event("E(bool)") })
	assert.PanicsWithError(t, `abi: the ABI has no event "sync"; it has E, Sync`, func() { f.Event("sync") })
}

func TestALibrarysFunctionsDoNotHideItsEvents(t *testing.T) {
	f := abi.NewFile([]byte(`[{"type": "function", "name": "add", "inputs": [{"type": "Set.Data storage"}]}, {"type": "event", "name": "Added"}]`))
	assert.Equal(t, "event Added()", f.Event("Added"))
	defer func() { assert.Contains(t, fmt.Sprint(recover()), `"Data" is not a type`) }()
	f.Function("add")
}

func FuzzParseFile(f *testing.F) {
	for _, text := range savedForms {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		file, err := abi.ParseFile(content)
		if err != nil {
			return
		}
		for _, s := range file.Events {
			s.Keyword = "event"
			e, err := abi.ParseEvent[any](s.String())
			require.NoError(t, err)
			require.Equal(t, s.String(), e.Signature().String())
		}
	})
}
