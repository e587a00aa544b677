package main

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/laws"
)

func body(t *rapid.T) (b cometbft.Block) {
	for _, kind := range rapid.SliceOf(rapid.SampledFrom([]string{"transfer", "vote"})).Draw(t, "events") {
		result := cometbft.Result{Code: rapid.Uint32Max(1).Draw(t, "code"), Events: []cometbft.Event{{Type: kind}}}
		b.Txs = append(b.Txs, cometbft.Tx{Result: result})
	}
	return b
}

func TestLaws(t *testing.T) { laws.Check(t, laws.For(counter, body)) }
