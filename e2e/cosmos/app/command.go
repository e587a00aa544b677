package app

import (
	"encoding/json"
	"io"
	"os"

	"cosmossdk.io/log"
	cmtconfig "github.com/cometbft/cometbft/config"
	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	dbm "github.com/cosmos/cosmos-db"
	"github.com/cosmos/cosmos-sdk/client"
	clientconfig "github.com/cosmos/cosmos-sdk/client/config"
	"github.com/cosmos/cosmos-sdk/client/keys"
	"github.com/cosmos/cosmos-sdk/codec"
	"github.com/cosmos/cosmos-sdk/server"
	"github.com/cosmos/cosmos-sdk/server/api"
	servercmd "github.com/cosmos/cosmos-sdk/server/cmd"
	serverconfig "github.com/cosmos/cosmos-sdk/server/config"
	servertypes "github.com/cosmos/cosmos-sdk/server/types"
	authtx "github.com/cosmos/cosmos-sdk/x/auth/tx"
	authtypes "github.com/cosmos/cosmos-sdk/x/auth/types"
	bankcli "github.com/cosmos/cosmos-sdk/x/bank/client/cli"
	genutilcli "github.com/cosmos/cosmos-sdk/x/genutil/client/cli"
	"github.com/cosmos/cosmos-sdk/x/staking"
	stakingcli "github.com/cosmos/cosmos-sdk/x/staking/client/cli"
	"github.com/spf13/cobra"
)

const defaultHome = ".appd"

// Main is the chain's program, with the SDK's usual commands: init, keys, genesis,
// start, export and tx. It does not return.
func Main() {
	root := &cobra.Command{Use: "appd", SilenceUsage: true, PersistentPreRunE: configure}
	tx := &cobra.Command{Use: "tx", Short: "Send a transaction"}
	tx.AddCommand(bankcli.NewTxCmd(accountAddresses), stakingcli.NewTxCmd(operatorAddresses, accountAddresses))
	root.AddCommand(genutilcli.InitCmd(basics, defaultHome), genutilcli.Commands(TxConfig, basics, defaultHome), keys.Commands(), tx)
	server.AddCommands(root, defaultHome, create, export, func(*cobra.Command) {})
	if servercmd.Execute(root, "APPD", defaultHome) != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

func configure(cmd *cobra.Command, _ []string) error {
	cmd.SetOut(cmd.OutOrStdout())
	ctx := client.Context{}.WithCodec(Codec).WithInterfaceRegistry(Codec.InterfaceRegistry()).WithTxConfig(TxConfig).
		WithLegacyAmino(codec.NewLegacyAmino()).WithAccountRetriever(authtypes.AccountRetriever{}).
		WithInput(os.Stdin).WithHomeDir(defaultHome).WithViper("APPD").WithCmdContext(cmd.Context())
	ctx, err := client.ReadPersistentCommandFlags(ctx, cmd.Flags())
	if err != nil {
		return err
	}
	if ctx, err = clientconfig.ReadFromClientConfig(ctx); err != nil {
		return err
	}
	if err := client.SetCmdClientContextHandler(ctx, cmd); err != nil {
		return err
	}
	settings := serverconfig.DefaultConfig()
	settings.MinGasPrices = "0stake"
	return server.InterceptConfigsPreRunHandler(cmd, serverconfig.DefaultConfigTemplate, settings, cmtconfig.DefaultConfig())
}

func create(logger log.Logger, db dbm.DB, _ io.Writer, options servertypes.AppOptions) servertypes.Application {
	a, err := New(logger, db, server.DefaultBaseappOptions(options)...)
	if err != nil {
		panic(err) // the SDK's signature has no error
	}
	return a
}

func export(logger log.Logger, db dbm.DB, _ io.Writer, height int64, _ bool, _ []string, _ servertypes.AppOptions, modules []string) (
	exported servertypes.ExportedApp, _ error,
) {
	a, err := New(logger, db)
	if err != nil {
		return exported, err
	}
	if height == -1 {
		height = a.LastBlockHeight()
	}
	state, err := a.CommitMultiStore().CacheMultiStoreWithVersion(height)
	if err != nil {
		return exported, err
	}
	ctx := a.NewUncachedContext(true, cmtproto.Header{Height: height}).WithMultiStore(state)
	genesis, err := a.modules.ExportGenesisForModules(ctx, Codec, modules)
	if err != nil {
		return exported, err
	}
	exported.Height, exported.ConsensusParams = height+1, a.GetConsensusParams(ctx)
	if exported.Validators, err = staking.WriteValidators(ctx, a.staking); err != nil {
		return exported, err
	}
	exported.AppState, err = json.Marshal(genesis)
	return exported, err
}

// RegisterTxService lets clients simulate and look up transactions.
func (a *App) RegisterTxService(ctx client.Context) {
	authtx.RegisterTxService(a.GRPCQueryRouter(), ctx, a.Simulate, Codec.InterfaceRegistry())
}

// RegisterAPIRoutes adds none: the application has no REST API.
func (*App) RegisterAPIRoutes(*api.Server, serverconfig.APIConfig) {}

// RegisterTendermintService adds none: clients ask CometBFT's RPC.
func (*App) RegisterTendermintService(client.Context) {}

// RegisterNodeService adds none: no client here asks for the node's settings.
func (*App) RegisterNodeService(client.Context, serverconfig.Config) {}
