package main

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/laws"
)

var blocks = rapid.Custom(func(t *rapid.T) (b cometbft.Block) {
	for _, text := range rapid.SliceOfN(rapid.StringMatching(`[ab]=[12]`), 0, 3).Draw(t, "txs") {
		b.Txs = append(b.Txs, cometbft.Tx{Bytes: []byte(text)})
	}
	return b
})

func TestTally(t *testing.T) { laws.Check(t, laws.For(tally, blocks)) }
