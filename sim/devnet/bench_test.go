package devnet_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/sim/devnet"
)

func BenchmarkEmptyBlock(b *testing.B) {
	for _, validators := range []int{1, 4, 20} {
		b.Run(fmt.Sprint("validators=", validators), func(b *testing.B) {
			net, _ := start(b, devnet.Config{Powers: slices.Repeat([]int64{10}, validators), Retain: 1000})
			b.ReportAllocs()
			for b.Loop() {
				require.NoError(b, net.Advance(b.Context(), 1))
			}
		})
	}
}

func BenchmarkFork(b *testing.B) {
	for _, height := range []int{100, 10_000} {
		b.Run(fmt.Sprint("height=", height), func(b *testing.B) {
			net, _ := start(b, devnet.Config{Powers: []int64{10}})
			require.NoError(b, net.Advance(b.Context(), height))
			b.ReportAllocs()
			for b.Loop() {
				require.NoError(b, net.Fork(b.Context(), 5, 5))
			}
		})
	}
}
