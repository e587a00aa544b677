package app

import (
	"cosmossdk.io/x/tx/signing"
	"github.com/cosmos/cosmos-sdk/codec"
	"github.com/cosmos/cosmos-sdk/codec/address"
	codectypes "github.com/cosmos/cosmos-sdk/codec/types"
	"github.com/cosmos/cosmos-sdk/std"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/module"
	"github.com/cosmos/cosmos-sdk/x/auth"
	authtx "github.com/cosmos/cosmos-sdk/x/auth/tx"
	"github.com/cosmos/cosmos-sdk/x/bank"
	"github.com/cosmos/cosmos-sdk/x/distribution"
	"github.com/cosmos/cosmos-sdk/x/genutil"
	genutiltypes "github.com/cosmos/cosmos-sdk/x/genutil/types"
	"github.com/cosmos/cosmos-sdk/x/mint"
	"github.com/cosmos/cosmos-sdk/x/slashing"
	"github.com/cosmos/cosmos-sdk/x/staking"
	"github.com/cosmos/gogoproto/proto"
)

var (
	accountAddresses   = address.NewBech32Codec(sdk.Bech32PrefixAccAddr)
	operatorAddresses  = address.NewBech32Codec(sdk.Bech32PrefixValAddr)
	consensusAddresses = address.NewBech32Codec(sdk.Bech32PrefixConsAddr)

	basics = module.NewBasicManager(auth.AppModuleBasic{}, bank.AppModuleBasic{}, mint.AppModuleBasic{},
		distribution.AppModuleBasic{}, staking.AppModuleBasic{}, slashing.AppModuleBasic{},
		genutil.NewAppModuleBasic(genutiltypes.DefaultMessageValidator))

	// Codec knows every type of the application's modules.
	Codec = newCodec()
	// TxConfig builds, encodes and decodes its transactions.
	TxConfig = authtx.NewTxConfig(Codec, authtx.DefaultSignModes)
)

func newCodec() *codec.ProtoCodec {
	registry, err := codectypes.NewInterfaceRegistryWithOptions(codectypes.InterfaceRegistryOptions{
		ProtoFiles:     proto.HybridResolver,
		SigningOptions: signing.Options{AddressCodec: accountAddresses, ValidatorAddressCodec: operatorAddresses},
	})
	if err != nil {
		panic(err)
	}
	std.RegisterInterfaces(registry)
	basics.RegisterInterfaces(registry)
	return codec.NewProtoCodec(registry)
}
