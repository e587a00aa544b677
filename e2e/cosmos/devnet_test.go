package cosmos

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	jsonrpc "github.com/cometbft/cometbft/rpc/jsonrpc/client"
	slashingtypes "github.com/cosmos/cosmos-sdk/x/slashing/types"
	stakingtypes "github.com/cosmos/cosmos-sdk/x/staking/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/sim/devnet"
)

func freeAddress(t *testing.T) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return "tcp://" + listener.Addr().String()
}

// A steered chain is a process for each validator's application, and one for the devnet.
type steered struct {
	*client
	rpc *jsonrpc.Client
}

func (n *testnet) outOfProcess(transport string) *steered {
	genesis, err := os.ReadFile(n.genesis)
	require.NoError(n.t, err)
	var addresses, homes []string
	for i := range n.keys {
		require.NoError(n.t, os.WriteFile(filepath.Join(n.dir, home(i), "config", "genesis.json"), genesis, 0o600))
		addresses, homes = append(addresses, freeAddress(n.t)), append(homes, home(i))
		n.start("appd", "start", "--home", home(i), "--with-comet=false", "--transport", transport, "--address", addresses[i],
			"--grpc.address=127.0.0.1:0", "--log_level=error")
	}
	url := n.start("chainfollow", "devnet", "--block-production-interval=0",
		strings.Join(addresses, ","), n.genesis, "tcp://127.0.0.1:0", strings.Join(homes, ","), transport).url(n.t)
	s := new(steered)
	s.client = newClient(n.t, url, func() { s.advance(1) })
	s.rpc, err = jsonrpc.New(url)
	require.NoError(n.t, err)
	return s
}

// call takes the names and values of parameters in turn.
func (s *steered) call(method string, pairs ...string) {
	s.t.Helper()
	params := map[string]any{}
	for i := 0; i < len(pairs); i += 2 {
		params[pairs[i]] = pairs[i+1]
	}
	_, err := s.rpc.Call(s.t.Context(), method, params, new(struct{}))
	require.NoError(s.t, err)
}

func (s *steered) advance(blocks int) { s.call("advance_blocks", "num_blocks", fmt.Sprint(blocks)) }

func (s *steered) power(i int) int64 {
	var status devnet.Status
	_, err := s.rpc.Call(s.t.Context(), "devnet_status", nil, &status)
	require.NoError(s.t, err)
	return status.Validators[i].Power
}

func TestDevnetRunsAChainFromItsOwnFiles(t *testing.T) {
	for _, transport := range []string{"socket", "grpc"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			n := newTestnet(t)
			s := n.outOfProcess(transport)
			require.EqualValues(t, 900, s.power(0))
			require.Zero(t, s.power(4))

			jailAndUnjail(t, n, s)
			unbond(t, n, s)
			misbehave(t, n, s)
			sendFromTheShell(t, n, s)
		})
	}
}

func jailAndUnjail(t *testing.T, n *testnet, s *steered) {
	operator := n.operators[1]
	s.advance(10)
	require.False(t, s.validator(operator).Jailed)
	s.call("set_signing_status", "private_key_address", n.validator(1), "status", "down")
	// It may miss three of six blocks, and the application learns of each a block later.
	s.advance(4)
	require.False(t, s.validator(operator).Jailed)
	s.advance(1)
	require.True(t, s.validator(operator).Jailed)
	assert.EqualValues(t, 99_000_001, s.validator(operator).Tokens.Int64(), "downtime costs a hundredth")
	s.advance(1)
	require.Zero(t, s.power(1))

	s.call("set_signing_status", "private_key_address", n.validator(1), "status", "up")
	unjail := slashingtypes.NewMsgUnjail(operator.operator())
	assert.Contains(t, s.try(operator, unjail).Log, "validator still jailed")
	s.call("advance_time", "duration_in_seconds", "600")
	s.do(operator, unjail)
	s.advance(15)
	assert.False(t, s.validator(operator).Jailed)
	assert.EqualValues(t, 99, s.power(1))
}

func unbond(t *testing.T, n *testnet, s *steered) {
	operator := n.operators[0]
	s.do(operator, stakingtypes.NewMsgUndelegate(operator.String(), operator.operator(), stake(5_000_000)))
	before := s.balance(operator)
	s.call("advance_time", "duration_in_seconds", fmt.Sprint(20*24*3600))
	s.advance(1)
	require.Equal(t, before, s.balance(operator), "it takes 21 days")
	s.call("advance_time", "duration_in_seconds", fmt.Sprint(24*3600))
	s.advance(1)
	assert.Equal(t, before+5_000_000, s.balance(operator))
	assert.EqualValues(t, 895, s.power(0))
}

func misbehave(t *testing.T, n *testnet, s *steered) {
	s.call("cause_double_sign", "private_key_address", n.validator(2))
	s.call("cause_light_client_attack", "private_key_address", n.validator(3), "misbehaviour_type", "Lunatic")
	s.advance(1)
	for i, left := range map[int]int64{2: 95_000_002, 3: 95_000_003} {
		v := s.validator(n.operators[i])
		assert.True(t, v.Jailed)
		assert.Equal(t, left, v.Tokens.Int64(), "misbehaviour costs a twentieth")
		assert.Zero(t, s.power(i))
	}
}

// sendFromTheShell uses the chain's own program, which also simulates the transaction.
func sendFromTheShell(t *testing.T, n *testnet, s *steered) {
	before := s.balance(n.operators[4])
	n.run("appd", "tx", "bank", "send", "operator", n.operators[4].String(), "25stake", "--gas=auto", "--gas-adjustment=2", "--yes",
		"--node", s.url, "--home", home(0), "--keyring-backend=test", "--chain-id", chainID)
	assert.Equal(t, before+25, s.balance(n.operators[4]))
}

// The SDK counts a transaction that it has checked as sent, until the next block.
func TestATransactionThatMetAStallCanBeCommittedAfterIt(t *testing.T) {
	t.Parallel()
	n := newTestnet(t)
	net, c := n.inProcess(nil)
	from := n.operators[0]
	tx := c.sign(from, enoughGas, stakingtypes.NewMsgDelegate(from.String(), from.operator(), stake(1)))
	require.NoError(t, net.SetSigning(t.Context(), n.validator(0), false))
	require.ErrorIs(t, net.Commit(t.Context(), tx), devnet.ErrStalled)
	require.NoError(t, net.SetSigning(t.Context(), n.validator(0), true))
	require.NoError(t, net.Commit(t.Context(), tx))
}
