package evm

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEverySpellingOfASignatureHasOneHash(t *testing.T) {
	for _, signature := range []string{
		"Transfer(address,address,uint)",
		"Transfer(address from, address to, uint256 value)",
		"event Transfer(address indexed from, address indexed to, uint256 value);",
	} {
		assert.Equal(t, "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef", Topic(signature).String())
	}
	assert.Equal(t, "0xa9059cbb", Input("function transfer(address to, uint amount) external returns (bool)").String())
	assert.Len(t, Input("f(bytes)", Word{31: 32}, Word{31: 1}, Word{1}), 4+3*32)
}

func TestASignatureThatWouldMatchNothingPanics(t *testing.T) {
	for want, mistake := range map[string]func(){
		`"addr" is not a type`:       func() { Topic("Transfer(addr,address,uint256)") },
		`want "("`:                   func() { Topic("Transfer") },
		"do not start with its hash": func() { Topic("event Note(bytes4) anonymous") },
		"is not an event":            func() { Topic("function f()") },
		`"unit256" is not a type`:    func() { Input("ownerOf(unit256)", Word{}) },
		"is not a function":          func() { Input("event E()") },
		"take 2 words, not 1":        func() { Input("allowance(address,address)", Word{}) },
	} {
		func() {
			defer func() { assert.Contains(t, fmt.Sprint(recover()), want) }()
			mistake()
		}()
	}
}
