package chain_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/chain"
)

func TestATrailIsAFollowersPoints(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		window := rapid.IntRange(0, 5).Draw(t, "window")
		var trail chain.Trail
		want, ever := []chain.Point{{}}, []chain.Point{{}} // the tip first
		t.Repeat(map[string]func(*rapid.T){
			"forward": func(t *rapid.T) {
				b := chain.Block[int]{Slot: want[0].Slot + rapid.Uint64Range(0, 2).Draw(t, "skip"), Hash: chain.Hash(fmt.Sprint(len(ever)))}
				if !want[0].IsOrigin() {
					b.Slot++
				}
				ahead := rapid.IntRange(0, 6).Draw(t, "ahead")
				require.True(t, chain.Track(&trail, chain.Forward(b, want[0].Hash, uint64(ahead)), window))
				if ahead >= window {
					want = nil
				}
				want, ever = slices.Insert(want[:min(len(want), window)], 0, b.Point()), append(ever, b.Point())
			},
			"roll back": func(t *rapid.T) {
				p := rapid.SampledFrom(ever).Draw(t, "point")
				depth := slices.Index(want, p)
				require.Equal(t, depth >= 0, chain.Track(&trail, chain.RollBack[int](p), window))
				want = want[max(0, depth):]
			},
			"reload": func(*rapid.T) { trail = chain.NewTrail(want) },
			"":       func(t *rapid.T) { require.Equal(t, want, trail.Points()) },
		})
	})
}
