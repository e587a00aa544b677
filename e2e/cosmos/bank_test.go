package cosmos

import (
	"bytes"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/cosmos/cosmos-sdk/baseapp"
	sdk "github.com/cosmos/cosmos-sdk/types"
	banktypes "github.com/cosmos/cosmos-sdk/x/bank/types"
	minttypes "github.com/cosmos/cosmos-sdk/x/mint/types"
	slashingtypes "github.com/cosmos/cosmos-sdk/x/slashing/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/bank"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/e2e/cosmos/app"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/internal/project/testsize"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
)

// An index is the bank backend on a database in memory.
type index struct {
	*client
	store      store.Store
	backend    backend.Backend[bank.Block]
	source     chain.Source[bank.Block]
	log        bytes.Buffer
	rolledBack int
}

func newIndex(c *client, genesisFile string, trustEvents bool) *index {
	genesis, err := bank.ReadGenesis(c.t.Context(), bank.GenesisFile{Path: genesisFile})
	require.NoError(c.t, err)
	x := &index{client: c, store: memory.New(), backend: bank.New(genesis)}
	x.source, err = bank.NewSource(genesis, bank.SourceConfig{
		Config:      cometbft.Config{RPC: chain.RPC{URLs: []string{c.url}}},
		TrustEvents: trustEvents, Log: slog.New(slog.NewTextHandler(&x.log, nil)),
	})
	require.NoError(c.t, err)
	return x
}

func (x *index) follow() error {
	return follower.Follow(x.t.Context(), x.store, x.backend, x.source, follower.Options{
		Until: chain.UntilSlot(uint64(x.height())), OnCommit: func(c follower.Commit) { x.rolledBack += c.RolledBack },
	})
}

// requireRight compares the database with the application at the database's tip,
// and at as many blocks before it. It returns the tip's height.
func (x *index) requireRight(depth int) (tip int64) {
	x.t.Helper()
	reader, err := follower.NewReader(x.store, x.backend)
	require.NoError(x.t, err)
	for ; depth >= 0; depth-- {
		require.NoError(x.t, reader.ViewAt(follower.AtDepth(depth), func(v *backend.View) error {
			stored := ledger{}
			for a, amount := range bank.Balances.Scan(v).All() {
				stored.set(a.Address, a.Denom, amount.String())
			}
			for denom, amount := range bank.Supply.Scan(v).All() {
				stored.set("", denom, amount.String())
			}
			tip = int64(v.Point().Slot)
			require.Equal(x.t, x.ledgerAt(tip), stored, "at height %d", tip)
			return nil
		}))
	}
	return tip
}

func TestBankEqualsTheApplicationThroughSlashesAndAFork(t *testing.T) {
	t.Parallel()
	for seed := range testsize.Pick[uint64](1, 10) {
		n := newTestnet(t)
		// Now and then a module mints a voucher of a new denomination, as IBC does.
		net, c := n.inProcess(func(a *app.App, ctx sdk.Context) error {
			if ctx.BlockHeight()%5 != 0 {
				return nil
			}
			coins := sdk.NewCoins(sdk.NewInt64Coin(fmt.Sprintf("ibc/%064X", ctx.BlockHeight()%3), ctx.BlockHeight()))
			if err := a.Bank.MintCoins(ctx, minttypes.ModuleName, coins); err != nil {
				return err
			}
			return a.Bank.SendCoinsFromModuleToAccount(ctx, minttypes.ModuleName, n.operators[1].address(), coins)
		})
		tr := newTraffic(c, n, seed)
		// The one that asks nothing shows that the events are enough.
		indexes := []*index{newIndex(c, n.genesis, true), newIndex(c, n.genesis, false)}
		check := func() {
			for _, x := range indexes {
				require.NoError(t, x.follow())
				require.Equal(t, c.height(), x.requireRight(int(c.height()-1)))
				assert.Empty(t, x.log.String())
			}
		}
		jump := func(d time.Duration) {
			_, err := net.AdvanceTime(t.Context(), d)
			require.NoError(t, err)
		}

		tr.play(4)
		require.NoError(t, net.SetSigning(t.Context(), n.validator(1), false))
		tr.play(6)
		require.True(t, c.validator(n.operators[1]).Jailed)
		require.NoError(t, net.SetSigning(t.Context(), n.validator(1), true))
		jump(time.Hour)
		c.do(n.operators[1], slashingtypes.NewMsgUnjail(n.operators[1].operator()))

		shared := c.height()
		require.NoError(t, net.DoubleSign(t.Context(), n.validator(2)))
		tr.play(3)
		check()

		// The fork takes one slash back, and the new branch has another.
		dropped := int(c.height() - shared)
		require.NoError(t, net.Fork(t.Context(), dropped, 1))
		require.False(t, c.validator(n.operators[2]).Jailed)
		require.NoError(t, net.DoubleSign(t.Context(), n.validator(3)))
		tr.play(3)
		jump(22 * 24 * time.Hour) // ends the unbondings
		tr.play(2)
		check()
		assert.Equal(t, dropped, indexes[0].rolledBack)
		tr.requireEveryMove()
		net.Close()
	}
}

// The second to fourth validator have the same power, so their addresses decide.
func TestBankKnowsWhichValidatorsAreBondedAtTheStart(t *testing.T) {
	t.Parallel()
	for _, most := range []uint32{1, 2, 3, 100} {
		n := newTestnet(t)
		n.limitValidators(most)
		_, c := n.inProcess(nil)
		x := newIndex(c, n.genesis, true)
		require.NoError(t, x.follow())
		x.requireRight(0)
	}
}

func TestBankStopsAtEventsThatAreNotTheTruth(t *testing.T) {
	t.Parallel()
	const faultAt = 3
	for name, emit := range map[string]func(ctx sdk.Context, events sdk.Events){
		"twice":         func(ctx sdk.Context, events sdk.Events) { ctx.EventManager().EmitEvents(append(events, events...)) },
		"one side only": func(ctx sdk.Context, events sdk.Events) { ctx.EventManager().EmitEvents(events[:1]) },
		"not at all":    func(sdk.Context, sdk.Events) {},
	} {
		t.Run(name, func(t *testing.T) {
			n := newTestnet(t)
			from, to := n.operators[0], n.operators[1]
			net, c := n.inProcess(func(a *app.App, ctx sdk.Context) error {
				if ctx.BlockHeight() != faultAt {
					return nil
				}
				quiet := ctx.WithEventManager(sdk.NewEventManager())
				err := a.Bank.SendCoins(quiet, from.address(), to.address(), sdk.NewCoins(stake(5)))
				emit(ctx, quiet.EventManager().Events())
				return err
			})
			c.nextBlock()
			c.do(to, banktypes.NewMsgSend(to.address(), to.address(), sdk.NewCoins(stake(1))))
			require.EqualValues(t, faultAt, c.height())
			require.NoError(t, net.Advance(t.Context(), 2))

			x := newIndex(c, n.genesis, false)
			require.ErrorContains(t, x.follow(), "exported at height 3 or later")
			require.EqualValues(t, faultAt-1, x.requireRight(0))
		})
	}
}

func TestBankRefusesAnotherGenesisWithTheSameChainID(t *testing.T) {
	t.Parallel()
	n := newTestnet(t)
	_, c := n.inProcess(nil)
	var state banktypes.GenesisState
	n.edit(banktypes.ModuleName, &state, func() {
		a, b := &state.Balances[0].Coins, &state.Balances[1].Coins
		one := sdk.NewInt64Coin(voucher, 1)
		*a, *b = a.Sub(one), b.Add(one)
	})
	assert.ErrorContains(t, newIndex(c, n.genesis, false).follow(), "the genesis file is not this chain's")
}

func TestBankGoesOnWhereTheApplicationHasPrunedItsState(t *testing.T) {
	t.Parallel()
	n := newTestnet(t)
	net, c := n.inProcess(nil, pruneAllButTwo, baseapp.SetIAVLSyncPruning(true))
	newTraffic(c, n, 1).play(4)
	require.NoError(t, net.Advance(t.Context(), 20))
	x := newIndex(c, n.genesis, false)
	require.NoError(t, x.follow())
	x.requireRight(1)
	assert.Regexp(t, "^.*balances rest on the events alone.*pruned.*\n$", x.log.String())
}
