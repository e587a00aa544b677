package erc20_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend/erc20"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store/memory"
)

// BenchmarkRestore stages 100,000 transfers among 20,000 holders.
func BenchmarkRestore(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(below uint64) (w evm.Word) {
		binary.BigEndian.PutUint64(w[24:], random.Uint64N(below))
		return w
	}
	var events []chain.Event[evm.Block]
	for parent := chain.Hash(""); len(events) < 1000; parent = events[len(events)-1].Hash {
		block := chain.Block[evm.Block]{Slot: uint64(len(events)), Hash: chain.Hash(fmt.Sprint(len(events)))}
		for range 100 {
			block.Body.Logs = append(block.Body.Logs, transfer(gold, word(20_000).Address(), word(20_000).Address(), word(1<<63)))
		}
		events = append(events, chain.Forward(block, parent, follower.DefaultWindow))
	}
	b.ReportAllocs()
	for b.Loop() {
		r, err := follower.Open(b.Context(), memory.New(), erc20.New(), follower.Config{})
		require.NoError(b, err)
		require.NoError(b, r.Stage(events...))
	}
}
