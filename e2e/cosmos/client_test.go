package cosmos

import (
	"testing"
	"time"

	abci "github.com/cometbft/cometbft/abci/types"
	rpchttp "github.com/cometbft/cometbft/rpc/client/http"
	"github.com/cometbft/cometbft/types"
	sdkclient "github.com/cosmos/cosmos-sdk/client"
	"github.com/cosmos/cosmos-sdk/client/tx"
	cryptotypes "github.com/cosmos/cosmos-sdk/crypto/types"
	sdk "github.com/cosmos/cosmos-sdk/types"
	"github.com/cosmos/cosmos-sdk/types/query"
	"github.com/cosmos/cosmos-sdk/types/tx/signing"
	authsigning "github.com/cosmos/cosmos-sdk/x/auth/signing"
	authtypes "github.com/cosmos/cosmos-sdk/x/auth/types"
	banktypes "github.com/cosmos/cosmos-sdk/x/bank/types"
	stakingtypes "github.com/cosmos/cosmos-sdk/x/staking/types"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/e2e/cosmos/app"
)

type account struct{ key cryptotypes.PrivKey }

func (a account) address() sdk.AccAddress { return sdk.AccAddress(a.key.PubKey().Address()) }
func (a account) String() string          { return a.address().String() }
func (a account) operator() string        { return sdk.ValAddress(a.address()).String() }

// A client talks to a chain through its RPC, with the SDK's own client code.
type client struct {
	t   *testing.T
	url string
	rpc *rpchttp.HTTP
	sdk sdkclient.Context
	// nextBlock returns once the chain is longer.
	nextBlock func()
}

func newClient(t *testing.T, url string, nextBlock func()) *client {
	rpc, err := rpchttp.New(url, "/websocket")
	require.NoError(t, err)
	ctx := sdkclient.Context{}.WithClient(rpc).WithCodec(app.Codec).WithInterfaceRegistry(app.Codec.InterfaceRegistry())
	return &client{t, url, rpc, ctx, nextBlock}
}

// height is that of the application's last commit, or 0 if it does not answer.
func (c *client) height() int64 {
	info, err := c.rpc.ABCIInfo(c.t.Context())
	if err != nil {
		return 0
	}
	return info.Response.LastBlockHeight
}

// until makes blocks until a condition holds.
func (c *client) until(what string, holds func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); c.nextBlock() {
		require.True(c.t, time.Now().Before(deadline), "waiting until "+what)
	}
}

const (
	enoughGas = 500_000
	fee       = 11
)

// sign returns the account's next transaction.
func (c *client) sign(from account, gas uint64, msgs ...sdk.Msg) types.Tx {
	number, sequence, err := authtypes.AccountRetriever{}.GetAccountNumberSequence(c.sdk, from.address())
	require.NoError(c.t, err)
	const mode = signing.SignMode_SIGN_MODE_DIRECT
	b := app.TxConfig.NewTxBuilder()
	require.NoError(c.t, b.SetMsgs(msgs...))
	b.SetGasLimit(gas)
	b.SetFeeAmount(sdk.NewCoins(stake(fee)))
	// What is signed includes who signs.
	require.NoError(c.t, b.SetSignatures(signing.SignatureV2{PubKey: from.key.PubKey(), Sequence: sequence, Data: &signing.SingleSignatureData{SignMode: mode}}))
	signer := authsigning.SignerData{ChainID: chainID, AccountNumber: number, Sequence: sequence}
	signature, err := tx.SignWithPrivKey(c.t.Context(), mode, signer, b, from.key, app.TxConfig, sequence)
	require.NoError(c.t, err)
	require.NoError(c.t, b.SetSignatures(signature))
	encoded, err := app.TxConfig.TxEncoder()(b.GetTx())
	require.NoError(c.t, err)
	return encoded
}

// commit returns the results of transactions, once the application has committed them.
func (c *client) commit(txs ...types.Tx) (results []abci.ExecTxResult) {
	for _, tx := range txs {
		verdict, err := c.rpc.BroadcastTxSync(c.t.Context(), tx)
		require.NoError(c.t, err)
		require.Zero(c.t, verdict.Code, verdict.Log)
	}
	for _, tx := range txs {
		c.until("a transaction is in a block", func() bool {
			found, err := c.rpc.Tx(c.t.Context(), tx.Hash(), false)
			if err != nil || c.height() < found.Height {
				return false
			}
			results = append(results, found.TxResult)
			return true
		})
	}
	return results
}

func (c *client) try(from account, msg sdk.Msg) abci.ExecTxResult {
	return c.commit(c.sign(from, enoughGas, msg))[0]
}

func (c *client) do(from account, msg sdk.Msg) {
	c.t.Helper()
	result := c.try(from, msg)
	require.Zero(c.t, result.Code, result.Log)
}

func stake(amount int64) sdk.Coin { return sdk.NewInt64Coin("stake", amount) }

func (c *client) validator(operator account) stakingtypes.Validator {
	reply, err := stakingtypes.NewQueryClient(c.sdk).Validator(c.t.Context(), &stakingtypes.QueryValidatorRequest{ValidatorAddr: operator.operator()})
	require.NoError(c.t, err)
	return reply.Validator
}

func (c *client) balance(a account) int64 {
	reply, err := banktypes.NewQueryClient(c.sdk).Balance(c.t.Context(), &banktypes.QueryBalanceRequest{Address: a.String(), Denom: "stake"})
	require.NoError(c.t, err)
	return reply.Balance.Amount.Int64()
}

// A ledger has every balance under "ADDRESS DENOM", and every supply under " DENOM".
type ledger map[string]string

func (l ledger) set(address, denom, amount string) { l[address+" "+denom] = amount }

// ledgerAt asks the application for all that its bank holds after a block.
func (c *client) ledgerAt(height int64) ledger {
	bank, all, l := banktypes.NewQueryClient(c.sdk.WithHeight(height)), &query.PageRequest{Limit: 1_000_000}, ledger{}
	total, err := bank.TotalSupply(c.t.Context(), &banktypes.QueryTotalSupplyRequest{Pagination: all})
	require.NoError(c.t, err)
	for _, coin := range total.Supply {
		l.set("", coin.Denom, coin.Amount.String())
		owners, err := bank.DenomOwners(c.t.Context(), &banktypes.QueryDenomOwnersRequest{Denom: coin.Denom, Pagination: all})
		require.NoError(c.t, err)
		for _, owner := range owners.DenomOwners {
			l.set(owner.Address, coin.Denom, owner.Balance.Amount.String())
		}
	}
	require.NotEmpty(c.t, l)
	return l
}
