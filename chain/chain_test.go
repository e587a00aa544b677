package chain_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
)

func TestHashesAreReadInAnyCase(t *testing.T) {
	for _, text := range []string{"0aff", "0AFF", "0x0aFF", "0X0AFF"} {
		hash, err := chain.ParseHash(text)
		require.NoError(t, err)
		assert.Equal(t, chain.Hash("\x0a\xff"), hash)
	}
	_, err := chain.ParseHash("0xabc")
	assert.ErrorContains(t, err, `hash "0xabc" is not hexadecimal`)
}

func TestPointsSurviveJSON(t *testing.T) {
	points := []chain.Point{{}, {Slot: 0, Hash: "\x01"}}
	text, err := json.Marshal(points)
	require.NoError(t, err)
	assert.JSONEq(t, `[null, {"slot": 0, "hash": "01"}]`, string(text))
	var back []chain.Point
	require.NoError(t, json.Unmarshal(text, &back))
	assert.Equal(t, points, back)
}

func TestAnIdentityNamesWhatDiffers(t *testing.T) {
	id := chain.Identity{Kind: "evm", ID: "1", Genesis: "\x01", Start: 5, Filter: "f"}
	for want, change := range map[string]func(*chain.Identity){
		"kind of chain": func(id *chain.Identity) { id.Kind = "cometbft" },
		"chain id":      func(id *chain.Identity) { id.ID = "2" },
		"genesis":       func(id *chain.Identity) { id.Genesis = "\x02" },
		"start block":   func(id *chain.Identity) { id.Start = 0 },
		"filter":        func(id *chain.Identity) { id.Filter = "" },
	} {
		other := id
		change(&other)
		assert.ErrorContains(t, id.Check(other), want)
	}
	pruned := id
	pruned.Genesis = ""
	assert.NoError(t, id.Check(pruned))
	assert.NoError(t, pruned.Check(id))
}

func TestLongFiltersAreQuotedWhereTheyDiffer(t *testing.T) {
	many := strings.Repeat("same,", 10_000)
	err := chain.Identity{Filter: many + "ours," + many}.Check(chain.Identity{Filter: many + "theirs"})
	require.Error(t, err)
	assert.Regexp(t, `^the filter is "\.{3}(same,){10}theirs", not "\.{3}(same,){10}ours,(same,){9}\.{3}"$`, err.Error())
}
