package evm_test

import (
	"maps"
	"math/big"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/e2e/internal/gethnode"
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
