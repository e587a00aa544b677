package evm_test

import (
	"maps"
	"math/big"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/e2e/internal/gethnode"
	"github.com/chainfollow/chainfollow/e2e/internal/program"
	"github.com/chainfollow/chainfollow/examples/evmpools"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store/memory"
)

func TestThePoolsExampleFollowsOnlyItsFactorysPools(t *testing.T) {
	factory, pool, stranger := gethnode.Contract(0), gethnode.Contract(1), gethnode.Contract(2)
	token0, token1 := evm.Address{1}, evm.Address{2}
	words := func(a, b evm.Word) []byte { return slices.Concat(a[:], b[:]) }
	create := func(by, pool evm.Address) gethnode.Tx {
		topics := []evm.Word{evm.Topic("PairCreated(address,address,address,uint256)"), token0.Word(), token1.Word()}
		return gethnode.Emit(by, gethnode.Log{Topics: topics, Data: words(pool.Word(), evm.Word{})})
	}
	sync := func(pool evm.Address) gethnode.Tx {
		return gethnode.Emit(pool, gethnode.Log{Topics: []evm.Word{evm.Topic("Sync(uint112,uint112)")}, Data: words(evm.Word{31: 3}, evm.Word{31: 4})})
	}

	node, db, b := startNode(t), memory.New(), evmpools.New(factory)
	follow := func() (pools map[evm.Address]evmpools.Pool) {
		src := newSource(t, node, evm.Config{Filter: evmpools.Filter})
		require.NoError(t, follower.Follow(t.Context(), db, b, src, follower.Options{Until: chain.UntilHead()}))
		reader, err := follower.NewReader(db, b)
		require.NoError(t, err)
		require.NoError(t, reader.View(func(v *backend.View) error {
			pools = maps.Collect(evmpools.Pools.Scan(v).All())
			return nil
		}))
		return pools
	}

	require.NoError(t, node.Grow([]gethnode.Tx{create(factory, pool), sync(pool), create(stranger, stranger), sync(stranger)}))
	assert.Equal(t, map[evm.Address]evmpools.Pool{
		pool: {Token0: token0, Token1: token1, Reserve0: big.NewInt(3), Reserve1: big.NewInt(4)},
	}, follow())

	require.NoError(t, node.Reorg(1, []gethnode.Tx{sync(pool)}))
	assert.Empty(t, follow(), "the pool's creation was orphaned")
}

func TestTheShortExampleRuns(t *testing.T) {
	text, err := os.ReadFile("../../examples/evmweth/main.go")
	require.NoError(t, err)
	assert.Less(t, strings.Count(string(text), "\n"), 40, "the docs promise under 40 lines")

	weth, holder := evm.MustAddress("0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2"), evm.Address{7}
	amount := evm.Word{31: 21}
	deposit := gethnode.Log{Topics: []evm.Word{evm.Topic("Deposit(address,uint256)"), holder.Word()}, Data: amount[:]}
	node := startNode(t, weth)
	require.NoError(t, node.Grow([]gethnode.Tx{gethnode.Emit(weth, deposit, deposit), gethnode.Emit(gethnode.Contract(0), deposit)}))

	evmweth, db := program.BuildMain(t, "./examples/evmweth"), t.TempDir()
	evmweth.Run(t, "follow", "--rpc", node.URL(), "--db", db, "--until", "head")
	assert.JSONEq(t, `{"key":"`+holder.String()+`","value":"42"}`, evmweth.Run(t, "dump", "--db", db, "wrapped"))
}
