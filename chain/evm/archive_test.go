package evm

import (
	"math/big"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/archive"
)

// It draws every field, so it fails if the codec lacks a new one.
func TestABlockComesOutOfTheArchiveAsItWentIn(t *testing.T) {
	amounts := rapid.Map(rapid.Uint64Min(1), func(n uint64) big.Int { return *new(big.Int).SetUint64(n) })
	words := rapid.OneOf(rapid.SampledFrom([]Word{{}, {31: 1}, {0: 1}}), rapid.Make[Word]())
	data := rapid.OneOf(rapid.Just(Data(nil)), rapid.Map(words, func(w Word) Data { return w[:] }), rapid.Make[Data]())
	blocks := rapid.MakeCustom[Block](rapid.MakeConfig{Types: map[reflect.Type]*rapid.Generator[any]{
		reflect.TypeFor[big.Int](): amounts.AsAny(), reflect.TypeFor[Word](): words.AsAny(), reflect.TypeFor[Data](): data.AsAny(),
		reflect.TypeFor[Address](): rapid.SampledFrom([]Address{{}, {1}, {19: 2}}).AsAny(),
	}})
	codec := archive.Codec[Block](codeBlock)
	rapid.Check(t, func(t *rapid.T) {
		b := blocks.Draw(t, "block")
		got, ok := codec.Decode(codec.Append(nil, &b))
		require.True(t, ok)
		require.Equal(t, b, got)
	})
}

func TestWhatIsLeftOfAFilterIsWhatTheArchiveLacks(t *testing.T) {
	addresses, words := []Address{{1}, {2}, {3}}, []Word{{1}, {2}, {3}}
	filters := rapid.Custom(func(t *rapid.T) Filter {
		return Filter{
			Addresses: rapid.SliceOfN(rapid.SampledFrom(addresses), 0, 3).Draw(t, "addresses"),
			Topics:    rapid.SliceOfN(rapid.SliceOfN(rapid.SampledFrom(words), 0, 3), 0, 2).Draw(t, "topics"),
		}.canonical()
	})
	var logs []Log
	for _, address := range addresses {
		logs = append(logs, Log{Address: address})
		for _, first := range words {
			logs = append(logs, Log{Address: address, Topics: []Word{first}})
			for _, second := range words {
				logs = append(logs, Log{Address: address, Topics: []Word{first, second}})
			}
		}
	}
	query := func(f Filter) *blockQuery { return &blockQuery{node: new(node), logs: wanted{newPart(f)}} }
	rapid.Check(t, func(t *rapid.T) {
		want, held := filters.Draw(t, "want"), rapid.SliceOfN(filters, 1, 3).Draw(t, "held")
		var segments [][]byte
		for _, f := range held {
			segments = append(segments, query(f).Contents(0))
		}
		rest, used := query(want).Without(segments, 0)
		listsAll := len(want.Addresses) > 0 && len(want.Topics) == 2 && len(want.Topics[0]) > 0
		for _, log := range logs {
			asked, archived := rest != nil && rest.(*blockQuery).logs.matches(&log), false
			for i, f := range held {
				archived = archived || used[i] && f.matches(&log)
				require.True(t, !f.matches(&log) || !want.matches(&log) || query(want).Overlaps(segments[i]))
			}
			require.Equal(t, want.matches(&log), asked || archived && want.matches(&log), "%v", log)
			if listsAll {
				require.False(t, asked && slices.ContainsFunc(held, func(f Filter) bool { return f.matches(&log) }), "%v is asked for again", log)
			}
		}
	})
}

func TestACallThatTimedOutIsNotArchived(t *testing.T) {
	var asked []string
	answers := map[string]any{"0x01": "0x07", "0x02": refusal{Code: 3, Message: "execution reverted", Data: "0x09"},
		"0x03": refusal{Code: -32000, Message: "execution aborted (timeout = 5s)"}}
	node := serve(t, func(q question) any {
		if q.Method != "eth_call" {
			return newBranch(1, 1).answer(q)
		}
		p, _ := param[struct{ Data string }](q)
		asked = append(asked, p.Data)
		return answers[p.Data]
	})
	folder := t.TempDir()
	for _, want := range [][]string{{"0x01", "0x02", "0x03"}, {"0x03"}} {
		n := newNode(t, node.config())
		n.archive = archive.Open(folder)
		results, err := n.calls(t.Context(), chain.Point{Slot: 1, Hash: "h"}, []Request{{token, Data{1}}, {token, Data{3}}, {token, Data{2}}})
		require.NoError(t, err)
		assert.Equal(t, []Result{{Data: Data{7}}, {Reverted: true}, {Data: Data{9}, Reverted: true}}, results)
		node.locked(func() {
			assert.Equal(t, want, slices.Compact(slices.Sorted(slices.Values(asked))))
			asked = nil
		})
	}
}

func TestAChildThatAForkAnnouncesEarlierIsNewAgain(t *testing.T) {
	var c Children
	k := child{0, token}
	assert.Equal(t, []int{1, 1, 2, 2}, []int{c.add(k, 100), c.add(k, 101), c.add(k, 98), c.add(k, 100)})
	parts, _ := c.fill(wanted{{bloom: bloomQuery{nil}, isChild: func(Address) bool { return false }}})
	assert.Empty(t, parts[0].box(97).addresses)
	assert.Equal(t, []Address{token}, parts[0].box(98).addresses)
}
