package lifecycle_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/internal/project/testsize"
	"github.com/chainfollow/chainfollow/sim/chaos"
	"github.com/chainfollow/chainfollow/sim/chaos/lifecycle"
)

func TestSeedsPass(t *testing.T) {
	for seed := range testsize.Pick[uint64](10, 100) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			summary, err := lifecycle.Run(t.Context(), lifecycle.Staking, chaos.Config{Seed: seed})
			require.NoError(t, err)
			assert.NotContains(t, summary, " 0 ", "every kind of change has an effect, and the chain stalls")
		})
	}
}

func TestTheMostValidators(t *testing.T) {
	t.Parallel()
	summary, err := lifecycle.Run(t.Context(), lifecycle.Staking, chaos.Config{Nodes: 300, Steps: testsize.Pick(1, 100)})
	require.NoError(t, err)
	assert.Contains(t, summary, "300 validators")
}

func TestASeedGivesOneLog(t *testing.T) {
	t.Parallel()
	var logs [2]strings.Builder
	for i := range logs {
		_, err := lifecycle.Run(t.Context(), lifecycle.Staking, chaos.Config{Seed: 7, Nodes: 5, Log: &logs[i]})
		require.NoError(t, err)
	}
	assert.Contains(t, logs[0].String(), "restore the first set")
	assert.Equal(t, logs[0].String(), logs[1].String())
}

func TestSizesOutOfRangeAreRefused(t *testing.T) {
	for nodes, says := range map[int]string{2: "at least 3 validators", 301: "from 1 to 300"} {
		_, err := lifecycle.Run(t.Context(), lifecycle.Staking, chaos.Config{Nodes: nodes})
		assert.ErrorContains(t, err, says)
	}
}

// A mistake is given each change of a block with the right updates, and returns other ones.
type mistake func(c lifecycle.Change, wasJailed bool, updates []abci.ValidatorUpdate) []abci.ValidatorUpdate

type mistaken struct {
	abci.Application
	mistake mistake
	changes map[string]lifecycle.Change // by transaction
	jailed  map[string]bool             // by key
}

func (m *mistaken) FinalizeBlock(ctx context.Context, req *abci.RequestFinalizeBlock) (*abci.ResponseFinalizeBlock, error) {
	reply, err := m.Application.FinalizeBlock(ctx, req)
	for _, tx := range req.Txs {
		c := m.changes[string(tx)]
		key := string(c.Key.Bytes())
		reply.ValidatorUpdates = m.mistake(c, m.jailed[key], reply.ValidatorUpdates)
		m.jailed[key] = c.Kind == lifecycle.Jail || c.Kind == lifecycle.Join && m.jailed[key]
	}
	return reply, err
}

func stakingWith(m mistake) lifecycle.Application {
	changes := map[string]lifecycle.Change{}
	return lifecycle.Application{
		New: func() abci.Application { return &mistaken{lifecycle.Staking.New(), m, changes, map[string]bool{}} },
		Tx: func(c lifecycle.Change) []byte {
			tx := lifecycle.Staking.Tx(c)
			changes[string(tx)] = c
			return tx
		},
	}
}

func removesAgainOn(kind lifecycle.Kind) mistake {
	return func(c lifecycle.Change, wasJailed bool, updates []abci.ValidatorUpdate) []abci.ValidatorUpdate {
		if c.Kind == kind && wasJailed {
			return append(updates, abci.Ed25519ValidatorUpdate(c.Key.Bytes(), 0))
		}
		return updates
	}
}

func TestMistakesAreCaughtWithEverySeed(t *testing.T) {
	t.Parallel()
	const refused = "failed to find validator|duplicate entry"
	for name, test := range map[string]struct {
		mistake mistake
		says    string
	}{
		"removes a jailed validator again as it leaves":    {removesAgainOn(lifecycle.Leave), refused},
		"removes a jailed validator again as it is jailed": {removesAgainOn(lifecycle.Jail), refused},
		"gives no power back": {func(c lifecycle.Change, _ bool, updates []abci.ValidatorUpdate) []abci.ValidatorUpdate {
			if c.Kind == lifecycle.Unjail {
				return nil
			}
			return updates
		}, "validator 2 has the power 0|" + refused},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range testsize.Pick[uint64](5, 100) {
				_, err := lifecycle.Run(t.Context(), stakingWith(test.mistake), chaos.Config{Seed: seed, Nodes: 4, Steps: 1})
				failure, ok := errors.AsType[*chaos.CheckError](err)
				require.True(t, ok, "seed %d: %v", seed, err)
				assert.Equal(t, lifecycle.Updates, failure.Check)
				assert.Regexp(t, test.says, err.Error())
			}
		})
	}
}
