package solidity_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain/evm/solidity"
)

// spellings gives the full form of each way to write a signature.
var spellings = map[string]string{
	"Transfer(address,address,uint256)":                                    "Transfer(address, address, uint256)",
	" Transfer ( address , uint )\n":                                       "Transfer(address, uint256)",
	"event Transfer(address indexed from, uint value);":                    "event Transfer(address indexed from, uint256 value)",
	"Transfer(indexed address,int)":                                        "event Transfer(address indexed, int256)",
	"event E(\n\tbool a, // why\n\t/* b */ byte b\n) anonymous":            "event E(bool a, bytes1 b) anonymous",
	"function f(address payable to, bytes calldata) external payable":      "function f(address to, bytes)",
	"f(uint[2][] memory a)\n public\n view override(A, B)\n returns (int)": "function f(uint256[2][] a) returns (int256)",
	"balanceOf(address)(uint)":                                             "function balanceOf(address) returns (uint256)",
	"f(tuple(uint a, (bool)[] b)[3] c)":                                    "f((uint256 a, (bool)[] b)[3] c)",
	"f(fixed,ufixed,fixed168x10,function)":                                 "f(fixed128x18, ufixed128x18, fixed168x10, function)",
	"f(function(uint) external view returns (bool)[] g, int)":              "f(function[] g, int256)",
	"error Short(uint needed)":                                             "error Short(uint256 needed)",
	"event(uint8 $)":                                                       "event(uint8 $)",
	"event E(bool memory indexed, bytes memory bytes)":                     "event E(bool memory indexed, bytes memory bytes)",
	"struct K { uint a; Side s; Id i; } enum Side { A, B } type Id is bytes32; event E(Pool.K[] indexed k)": "event E((uint256 a, uint8 s, bytes32 i)[] indexed k)",
}

func TestSpellings(t *testing.T) {
	for text, want := range spellings {
		s, err := solidity.Parse(text)
		require.NoError(t, err)
		assert.Equal(t, want, s.String())
	}
}

func TestHashIsOfTheCanonicalForm(t *testing.T) {
	s, err := solidity.Parse("function sam(bytes memory, bool ok, uint[] memory) public pure")
	require.NoError(t, err)
	assert.Equal(t, "sam(bytes,bool,uint256[])", s.Canonical())
	assert.Equal(t, "a5643bf2", fmt.Sprintf("%.4x", s.Hash()), "the example of the specification")
}

func TestMistakesAreNamed(t *testing.T) {
	doubling := "struct S0 { bool a; }"
	for i := range 25 {
		doubling += fmt.Sprintf("struct S%d { S%d[] a; S%[2]d[] b; }", i+1, i)
	}
	for text, want := range map[string]string{
		"":                                  "want one signature",
		"a() b()":                           "want one signature",
		"Transfer":                          `want "(", not the end`,
		"Transfer(addr)":                    `"addr" is not a type`,
		"f(Address)":                        `"Address" is not a type`,
		"f(uint7)":                          `"uint7" is not a type`,
		"f(uint264)":                        `"uint264" is not a type`,
		"f(uint08)":                         `"uint08" is not a type`,
		"f(uint8x1)":                        `"uint8x1" is not a type`,
		"f(bytes0)":                         `"bytes0" is not a type`,
		"f(bytes33)":                        `"bytes33" is not a type`,
		"f(fixed128x81)":                    `"fixed128x81" is not a type`,
		"f(uint 256)":                       `want "," or ")", not "256"`,
		"f(address uint256)":                "want a comma before uint256",
		"f(address indexd from)":            `want "," or ")", not "from"`,
		"f(address,)":                       `want a type, not ")"`,
		"f(address":                         "not the end",
		"f(address from, …)":                `want a type, not "…"`,
		"f(bool[0])":                        "want a length",
		"f(bool[N])":                        "want a length",
		"f(())":                             "no fields",
		"f() /* open":                       `not "/*"`,
		"1f()":                              "want a name",
		"function f(bool indexed a)":        "only an event's arguments can be indexed",
		"function f() anonymous":            "only an event can be anonymous",
		"event E() returns (bool)":          "only a function returns",
		"event E((bool indexed a) t)":       "cannot be indexed",
		"struct A { A[] a; } f(A)":          "holds itself",
		"enum A { X } type A is int; f(A)":  "declared twice",
		"f(bool[100000][100000])":           "more than 1048576 bytes",
		"f(bool[30000], bool[30000])":       "more than 1048576 bytes",
		"f(bool" + strings.Repeat("[]", 99): "nested more than",
		"f" + strings.Repeat("(", 1e6):      "nested more than",
		doubling + "f(S25)":                 "more than 200000 types",
		"E(indexed int,indexed int,indexed int,indexed int)": "too many indexed",
	} {
		_, err := solidity.Parse(text)
		assert.ErrorContains(t, err, want, "%.80s", text)
	}
}

func FuzzParse(f *testing.F) {
	for text := range spellings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		list, _ := solidity.ParseList(text)
		for _, s := range list {
			again, err := solidity.Parse(s.String())
			require.NoError(t, err)
			require.Equal(t, s.String(), again.String())
			require.Equal(t, s.Hash(), again.Hash())
		}
	})
}
