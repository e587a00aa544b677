// Package app is a small Cosmos SDK application, made of the SDK's own modules:
// auth, bank, staking, slashing, mint and distribution.
package app

import (
	"encoding/json"

	"cosmossdk.io/log"
	storetypes "cosmossdk.io/store/types"
	abci "github.com/cometbft/cometbft/abci/types"
	dbm "github.com/cosmos/cosmos-db"
	"github.com/cosmos/cosmos-sdk/baseapp"
	"github.com/cosmos/cosmos-sdk/runtime"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/module"
	"github.com/cosmos/cosmos-sdk/x/auth"
	"github.com/cosmos/cosmos-sdk/x/auth/ante"
	authkeeper "github.com/cosmos/cosmos-sdk/x/auth/keeper"
	authtypes "github.com/cosmos/cosmos-sdk/x/auth/types"
	"github.com/cosmos/cosmos-sdk/x/bank"
	bankkeeper "github.com/cosmos/cosmos-sdk/x/bank/keeper"
	banktypes "github.com/cosmos/cosmos-sdk/x/bank/types"
	consensuskeeper "github.com/cosmos/cosmos-sdk/x/consensus/keeper"
	consensustypes "github.com/cosmos/cosmos-sdk/x/consensus/types"
	"github.com/cosmos/cosmos-sdk/x/distribution"
	distrkeeper "github.com/cosmos/cosmos-sdk/x/distribution/keeper"
	distrtypes "github.com/cosmos/cosmos-sdk/x/distribution/types"
	"github.com/cosmos/cosmos-sdk/x/genutil"
	genutiltypes "github.com/cosmos/cosmos-sdk/x/genutil/types"
	"github.com/cosmos/cosmos-sdk/x/mint"
	mintkeeper "github.com/cosmos/cosmos-sdk/x/mint/keeper"
	minttypes "github.com/cosmos/cosmos-sdk/x/mint/types"
	"github.com/cosmos/cosmos-sdk/x/slashing"
	slashingkeeper "github.com/cosmos/cosmos-sdk/x/slashing/keeper"
	slashingtypes "github.com/cosmos/cosmos-sdk/x/slashing/types"
	"github.com/cosmos/cosmos-sdk/x/staking"
	stakingkeeper "github.com/cosmos/cosmos-sdk/x/staking/keeper"
	stakingtypes "github.com/cosmos/cosmos-sdk/x/staking/types"
)

// An App is the application.
type App struct {
	*baseapp.BaseApp
	// Bank lets a test move coins as a module of its own would.
	Bank bankkeeper.Keeper
	// AtEndBlock, unless nil, is that module's EndBlock.
	AtEndBlock func(sdk.Context) error

	staking *stakingkeeper.Keeper
	modules *module.Manager
}

var moduleAccounts = map[string][]string{
	authtypes.FeeCollectorName:     nil,
	distrtypes.ModuleName:          nil,
	minttypes.ModuleName:           {authtypes.Minter},
	stakingtypes.BondedPoolName:    {authtypes.Burner, authtypes.Staking},
	stakingtypes.NotBondedPoolName: {authtypes.Burner, authtypes.Staking},
}

// New returns the application, with the newest state that db holds.
func New(logger log.Logger, db dbm.DB, options ...func(*baseapp.BaseApp)) (*App, error) {
	a := &App{BaseApp: baseapp.NewBaseApp("appd", logger, db, TxConfig.TxDecoder(), options...)}
	a.SetInterfaceRegistry(Codec.InterfaceRegistry())
	a.SetTxEncoder(TxConfig.TxEncoder())

	keys := storetypes.NewKVStoreKeys(authtypes.StoreKey, banktypes.StoreKey, stakingtypes.StoreKey,
		slashingtypes.StoreKey, minttypes.StoreKey, distrtypes.StoreKey, consensustypes.StoreKey)
	a.MountKVStores(keys)
	store, authority := runtime.NewKVStoreService, authtypes.NewModuleAddress("gov").String()
	blocked := map[string]bool{}
	for name := range moduleAccounts {
		blocked[authtypes.NewModuleAddress(name).String()] = true
	}

	a.SetParamStore(consensuskeeper.NewKeeper(Codec, store(keys[consensustypes.StoreKey]), authority, runtime.EventService{}).ParamsStore)
	accounts := authkeeper.NewAccountKeeper(Codec, store(keys[authtypes.StoreKey]), authtypes.ProtoBaseAccount,
		moduleAccounts, accountAddresses, sdk.Bech32MainPrefix, authority)
	a.Bank = bankkeeper.NewBaseKeeper(Codec, store(keys[banktypes.StoreKey]), accounts, blocked, authority, logger)
	a.staking = stakingkeeper.NewKeeper(Codec, store(keys[stakingtypes.StoreKey]), accounts, a.Bank, authority,
		operatorAddresses, consensusAddresses)
	minter := mintkeeper.NewKeeper(Codec, store(keys[minttypes.StoreKey]), a.staking, accounts, a.Bank,
		authtypes.FeeCollectorName, authority)
	rewards := distrkeeper.NewKeeper(Codec, store(keys[distrtypes.StoreKey]), accounts, a.Bank, a.staking,
		authtypes.FeeCollectorName, authority)
	slasher := slashingkeeper.NewKeeper(Codec, nil, store(keys[slashingtypes.StoreKey]), a.staking, authority)
	a.staking.SetHooks(stakingtypes.NewMultiStakingHooks(rewards.Hooks(), slasher.Hooks()))

	// Modules run in the order in which they are listed.
	a.modules = module.NewManager(
		auth.NewAppModule(Codec, accounts, nil, nil),
		bank.NewAppModule(Codec, a.Bank, accounts, nil),
		mint.NewAppModule(Codec, minter, accounts, nil, nil),
		distribution.NewAppModule(Codec, rewards, accounts, a.Bank, a.staking, nil),
		staking.NewAppModule(Codec, a.staking, accounts, a.Bank, nil),
		slashing.NewAppModule(Codec, slasher, accounts, a.Bank, a.staking, nil, Codec.InterfaceRegistry()),
		genutil.NewAppModule(accounts, a.staking, a, TxConfig),
	)
	a.modules.SetOrderBeginBlockers(authtypes.ModuleName, banktypes.ModuleName, minttypes.ModuleName, distrtypes.ModuleName,
		slashingtypes.ModuleName, stakingtypes.ModuleName, genutiltypes.ModuleName)
	if err := a.modules.RegisterServices(module.NewConfigurator(Codec, a.MsgServiceRouter(), a.GRPCQueryRouter())); err != nil {
		return nil, err
	}

	anteHandler, err := ante.NewAnteHandler(ante.HandlerOptions{
		AccountKeeper: accounts, BankKeeper: a.Bank, SignModeHandler: TxConfig.SignModeHandler(),
	})
	if err != nil {
		return nil, err
	}
	a.SetAnteHandler(anteHandler)
	a.SetInitChainer(a.initChain)
	a.SetBeginBlocker(a.modules.BeginBlock)
	a.SetEndBlocker(func(ctx sdk.Context) (sdk.EndBlock, error) { return a.endBlock(ctx, slasher) })
	return a, a.LoadLatestVersion()
}

func (a *App) initChain(ctx sdk.Context, req *abci.RequestInitChain) (*abci.ResponseInitChain, error) {
	var state map[string]json.RawMessage
	if err := json.Unmarshal(req.AppStateBytes, &state); err != nil {
		return nil, err
	}
	return a.modules.InitGenesis(ctx, Codec, state)
}

func (a *App) endBlock(ctx sdk.Context, slasher slashingkeeper.Keeper) (sdk.EndBlock, error) {
	ctx = ctx.WithEventManager(sdk.NewEventManager())
	if err := punish(ctx, slasher); err != nil {
		return sdk.EndBlock{}, err
	}
	if a.AtEndBlock != nil {
		if err := a.AtEndBlock(ctx); err != nil {
			return sdk.EndBlock{}, err
		}
	}
	end, err := a.modules.EndBlock(ctx)
	end.Events = append(ctx.EventManager().ABCIEvents(), end.Events...)
	return end, err
}

// punish slashes each validator that the block has evidence against, and jails
// it for good. On a full chain that is the evidence module's job.
func punish(ctx sdk.Context, slasher slashingkeeper.Keeper) error {
	fraction, err := slasher.SlashFractionDoubleSign(ctx)
	if err != nil {
		return err
	}
	list := ctx.CometInfo().GetEvidence()
	for i := range list.Len() {
		evidence := list.Get(i)
		culprit := sdk.ConsAddress(evidence.Validator().Address())
		if slasher.IsTombstoned(ctx, culprit) {
			continue
		}
		height := evidence.Height() - sdk.ValidatorUpdateDelay
		if err := slasher.Slash(ctx, culprit, fraction, evidence.Validator().Power(), height); err != nil {
			return err
		}
		if err := slasher.Jail(ctx, culprit); err != nil {
			return err
		}
		if err := slasher.Tombstone(ctx, culprit); err != nil {
			return err
		}
	}
	return nil
}
