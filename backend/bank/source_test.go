package bank_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	dbm "github.com/cometbft/cometbft-db"
	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend/bank"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/sim/devnet"
	"github.com/chainfollow/chainfollow/store/memory"
)

// A payer has alice pay bob in each block, and answers queries as it is told to.
type payer struct {
	abci.BaseApplication
	height int64
	answer func(*abci.RequestQuery) *abci.ResponseQuery
}

func (p *payer) Info(context.Context, *abci.RequestInfo) (*abci.ResponseInfo, error) {
	return &abci.ResponseInfo{LastBlockHeight: p.height}, nil
}

func (p *payer) FinalizeBlock(_ context.Context, req *abci.RequestFinalizeBlock) (*abci.ResponseFinalizeBlock, error) {
	p.height = req.Height
	reply := &abci.ResponseFinalizeBlock{AppHash: []byte{1}}
	for _, e := range send("alice", "bob", "1stake") {
		reply.Events = append(reply.Events, e.ABCI())
	}
	return reply, nil
}

func (p *payer) Query(_ context.Context, req *abci.RequestQuery) (*abci.ResponseQuery, error) {
	return p.answer(req), nil
}

// followPayer follows blocks 5 to 7, and returns the log.
func followPayer(t *testing.T, answer func(*abci.RequestQuery) *abci.ResponseQuery) (string, error) {
	net, err := devnet.Start(t.Context(), devnet.Config{
		Genesis: &types.GenesisDoc{ChainID: "test", InitialHeight: 5}, Powers: []int64{1},
		App: func(dbm.DB) abci.Application { return &payer{answer: answer} },
	})
	require.NoError(t, err)
	defer net.Close()
	require.NoError(t, net.Advance(t.Context(), 2))

	var log strings.Builder
	genesis := read(t, save(t, small))
	source, err := bank.NewSource(genesis, bank.SourceConfig{
		Config: cometbft.Config{RPC: chain.RPC{URLs: []string{net.URL()}}}, Log: slog.New(slog.NewTextHandler(&log, nil)),
	})
	require.NoError(t, err)
	err = follower.Follow(t.Context(), memory.New(), bank.New(genesis), source, follower.Options{Until: chain.UntilSlot(7)})
	return log.String(), err
}

func TestAnApplicationThatCannotBeAskedIsWarnedOfOnce(t *testing.T) {
	for _, answer := range []abci.ResponseQuery{{}, {Code: 6, Log: "unknown query path"}, {Height: 7, Value: []byte("\x0a\xff")}} {
		log, err := followPayer(t, func(*abci.RequestQuery) *abci.ResponseQuery { return &answer })
		require.NoError(t, err)
		assert.Equal(t, 1, strings.Count(log, "balances rest on the events alone"), log)
	}
}

// nine is the bank's reply for 9stake, which is wrong for every question.
func nine(height int64) *abci.ResponseQuery {
	return &abci.ResponseQuery{Height: height, Value: []byte("\x0a\x0a\x0a\x05stake\x12\x019")}
}

func TestChecksBeginWhereThePrunedStatesEnd(t *testing.T) {
	_, err := followPayer(t, func(req *abci.RequestQuery) *abci.ResponseQuery {
		if req.Height < 7 {
			return &abci.ResponseQuery{Code: 38, Log: "failed to load state at height 5; version does not exist"}
		}
		return nine(req.Height)
	})
	assert.Regexp(t, `^block 7 .* the application says 9`, err)
}

func TestAFailureThatPassesSkipsNoCheck(t *testing.T) {
	failed := false // the devnet makes one call at a time
	log, err := followPayer(t, func(req *abci.RequestQuery) *abci.ResponseQuery {
		if req.Height == 5 && !failed {
			failed = true
			return &abci.ResponseQuery{Code: 26, Log: "cannot query with height in the future; please provide a valid height"}
		}
		return nine(req.Height)
	})
	assert.Regexp(t, `^block 5 .* the application says 9`, err)
	assert.Empty(t, log)
}
