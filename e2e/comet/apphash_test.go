package comet

import (
	"context"
	"testing"

	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/e2e/internal/cometnode"
)

// hashless is an application with no app hash, whose empty blocks have no events.
type hashless struct{ *cometnode.App }

func (a hashless) Info(ctx context.Context, req *abci.RequestInfo) (*abci.ResponseInfo, error) {
	info, err := a.App.Info(ctx, req)
	info.LastBlockAppHash = nil
	return info, err
}

func (a hashless) FinalizeBlock(ctx context.Context, req *abci.RequestFinalizeBlock) (*abci.ResponseFinalizeBlock, error) {
	results, err := a.App.FinalizeBlock(ctx, req)
	results.AppHash, results.Events = nil, nil
	return results, err
}

func TestAnApplicationWithoutAnAppHash(t *testing.T) {
	for _, tx := range []string{"a=b", "fail"} { // which the node misreads in different ways
		node := startNode(t, cometnode.Options{App: func(home string) abci.Application { return hashless{cometnode.NewApp(home)} }})
		mine(t, node, 1, 3, 1)
		events, err := upToHead(t, newSource(t, node, cometbft.Config{}))
		require.NoError(t, err, "empty blocks have empty results")
		require.Len(t, events, 3)
		assert.Equal(t, chain.Hash(node.Hash(3)), events[2].Hash)

		require.NoError(t, node.Mine([]byte(tx)))
		_, err = upToHead(t, newSource(t, node, cometbft.Config{}))
		require.ErrorAs(t, err, new(*chain.FatalError))
		require.ErrorContains(t, err, "returns no app hash")
	}
}
