package cosmos

import (
	"fmt"
	"math/rand/v2"

	"cosmossdk.io/math"
	"github.com/cometbft/cometbft/types"
	"github.com/cosmos/cosmos-sdk/crypto/keys/secp256k1"
	sdk "github.com/cosmos/cosmos-sdk/types"
	banktypes "github.com/cosmos/cosmos-sdk/x/bank/types"
	distrtypes "github.com/cosmos/cosmos-sdk/x/distribution/types"
	stakingtypes "github.com/cosmos/cosmos-sdk/x/staking/types"
	"github.com/stretchr/testify/assert"
)

// traffic sends generated transactions from the operators, and counts how they end.
type traffic struct {
	*client
	random    *rand.Rand
	operators []account
	sent      int
	outcomes  map[string]int
}

func newTraffic(c *client, n *testnet, seed uint64) *traffic {
	return &traffic{client: c, random: rand.New(rand.NewPCG(seed, 0)), operators: n.operators, outcomes: map[string]int{}}
}

// A move is a kind of transaction.
type move struct {
	name  string
	fails bool // it must at least once; otherwise it must succeed at least once
	gas   uint64
	msgs  func(tr *traffic, from account) []sdk.Msg
}

var moves = []move{
	{"send", false, enoughGas, func(tr *traffic, from account) []sdk.Msg { return []sdk.Msg{tr.send(from)} }},
	{"send to several", false, enoughGas, func(tr *traffic, from account) []sdk.Msg {
		a, b := tr.coins(), tr.coins()
		return []sdk.Msg{banktypes.NewMsgMultiSend(banktypes.NewInput(from.address(), a.Add(b...)),
			[]banktypes.Output{banktypes.NewOutput(tr.recipient(), a), banktypes.NewOutput(tr.recipient(), b)})}
	}},
	{"delegate", false, enoughGas, func(tr *traffic, from account) []sdk.Msg {
		return []sdk.Msg{stakingtypes.NewMsgDelegate(from.String(), tr.anyOperator().operator(), stake(1+tr.random.Int64N(900_000)))}
	}},
	{"undelegate", false, enoughGas, func(tr *traffic, from account) []sdk.Msg {
		return []sdk.Msg{stakingtypes.NewMsgUndelegate(from.String(), from.operator(), stake(1+tr.random.Int64N(1000)))}
	}},
	{"redelegate", false, 2 * enoughGas, func(tr *traffic, from account) []sdk.Msg {
		return []sdk.Msg{stakingtypes.NewMsgBeginRedelegate(from.String(), from.operator(), tr.operators[0].operator(), stake(1+tr.random.Int64N(1000)))}
	}},
	{"withdraw rewards", false, enoughGas, func(_ *traffic, from account) []sdk.Msg {
		return []sdk.Msg{distrtypes.NewMsgWithdrawDelegatorReward(from.String(), from.operator())}
	}},
	{"send, then overdraw", true, enoughGas, func(tr *traffic, from account) []sdk.Msg {
		return []sdk.Msg{tr.send(from), banktypes.NewMsgSend(from.address(), tr.recipient(), sdk.NewCoins(stake(1e18)))}
	}},
	{"run out of gas", true, 120_000, func(tr *traffic, from account) []sdk.Msg {
		return []sdk.Msg{tr.send(from), tr.send(from), tr.send(from), tr.send(from), tr.send(from)}
	}},
}

func (tr *traffic) anyOperator() account { return tr.operators[tr.random.IntN(len(tr.operators))] }

func (tr *traffic) recipient() sdk.AccAddress {
	if tr.random.IntN(3) == 0 {
		return tr.anyOperator().address()
	}
	return account{secp256k1.GenPrivKeyFromSecret(fmt.Append(nil, tr.random.IntN(20)))}.address()
}

func (tr *traffic) coins() sdk.Coins {
	vouchers := math.NewIntWithDecimal(tr.random.Int64N(3), 50).AddRaw(tr.random.Int64N(2))
	return sdk.NewCoins(stake(1+tr.random.Int64N(1000)), sdk.NewCoin(voucher, vouchers))
}

func (tr *traffic) send(from account) sdk.Msg {
	return banktypes.NewMsgSend(from.address(), tr.recipient(), tr.coins())
}

// play has each operator send a transaction in each round. The moves take turns.
func (tr *traffic) play(rounds int) {
	for range rounds {
		var txs []types.Tx
		first := tr.sent
		for _, from := range tr.operators {
			m := moves[tr.sent%len(moves)]
			txs, tr.sent = append(txs, tr.sign(from, m.gas, m.msgs(tr, from)...)), tr.sent+1
		}
		for i, result := range tr.commit(txs...) {
			if m := moves[(first+i)%len(moves)]; result.IsErr() == m.fails {
				tr.outcomes[m.name]++
			}
		}
	}
}

func (tr *traffic) requireEveryMove() {
	for _, m := range moves {
		assert.Positive(tr.t, tr.outcomes[m.name], m.name)
	}
}
