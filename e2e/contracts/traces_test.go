package contracts_test

import (
	"fmt"
	"math/big"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/contract"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
	"github.com/chainfollow/chainfollow/e2e/internal/devnode"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store/memory"
)

func TestTracesGiveTransfersAndInternalCalls(t *testing.T) {
	type payment struct {
		To     evm.Address
		Amount *big.Int
		Regret bool
	}
	packages(t)
	node, payee := devnode.Anvil(t), evm.Address{0x71}
	payer := node.Deploy(code(t, "Payer"))
	tx := devnode.Tx(&payer, input(t, abi.NewFunction[evm.Address, struct{}]("split(address)").With(payee)))
	tx["value"] = "0xa"
	node.Mine(tx)

	var seen []string
	x := contract.Indexer(backend.Schema{Name: "payments"},
		contract.OnTransfer(contract.At(payer), func(_ *backend.Tx, e contract.Event[contract.Transfer]) error {
			seen = append(seen, fmt.Sprint(e.Args))
			return nil
		}),
		contract.OnCall(contract.At(payer), abi.NewFunction[payment, struct{}]("pay(address to, uint256 amount, bool regret)"),
			func(_ *backend.Tx, e contract.Event[payment]) error {
				seen = append(seen, fmt.Sprint(e.Args, e.Trace.Depth, e.Sender()))
				return nil
			}).WithSender())
	source, err := x.Source(evm.Config{RPC: chain.RPC{URLs: []string{node.URL}}})
	require.NoError(t, err)
	require.NoError(t, follower.Follow(t.Context(), memory.New(), x, source, follower.Options{Until: chain.UntilHead()}))
	assert.Equal(t, []string{
		fmt.Sprintf("{%s %s 10}", devnode.Sender, payer),
		fmt.Sprintf("{%s 3 false} 1 %s", payee, devnode.Sender),
		fmt.Sprintf("{%s %s 3}", payer, payee),
	}, seen)
}
