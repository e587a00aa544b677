package cometnode_test

import (
	"testing"

	"github.com/cometbft/cometbft/rpc/client/http"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/e2e/internal/cometnode"
)

func TestRestoreForksTheChain(t *testing.T) {
	node, err := cometnode.Start(cometnode.Options{})
	require.NoError(t, err)
	defer func() { require.NoError(t, node.Close()) }()
	client, err := http.New(node.URL, "/websocket")
	require.NoError(t, err)

	require.NoError(t, node.Mine())
	snapshot, err := node.Snapshot()
	require.NoError(t, err)
	require.NoError(t, node.Mine([]byte("branch=a")))
	require.NoError(t, node.Mine())
	common, orphan := node.Hash(1), node.Hash(2)

	require.NoError(t, node.Restore(snapshot))
	require.NoError(t, node.Mine([]byte("branch=b")))
	newest, err := client.Block(t.Context(), nil)
	require.NoError(t, err)
	assert.EqualValues(t, 2, newest.Block.Height)
	assert.EqualValues(t, "branch=b", newest.Block.Txs[0])
	assert.EqualValues(t, common, newest.Block.LastBlockID.Hash)
	assert.NotEqualValues(t, orphan, newest.BlockID.Hash)
}
