package erc20_test

import (
	"fmt"
	"math/big"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/erc20"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store/memory"
)

var (
	gold, silver     = evm.Address{1}, evm.Address{2}
	nobody, one, two = evm.Address{}, evm.Address{19: 1}, evm.Address{19: 2}
	most             = evm.Word(slices.Repeat([]byte{0xff}, 32))
)

func units(n byte) evm.Word { return evm.Word{31: n} }

func transfer(token, from, to evm.Address, amount evm.Word) evm.Log {
	topics := []evm.Word{evm.Topic("Transfer(address,address,uint256)"), from.Word(), to.Word()}
	return evm.Log{Address: token, Topics: topics, Data: amount[:]}
}

// index applies blocks from slot 1 on, and calls read with the result.
func index(t *testing.T, read func(*backend.View), blocks ...[]evm.Log) {
	r, err := follower.Open(t.Context(), memory.New(), erc20.New(), follower.Config{})
	require.NoError(t, err)
	for i, logs := range blocks {
		b := chain.Block[evm.Block]{Slot: uint64(i + 1), Hash: chain.Hash(fmt.Sprint(i)), Body: evm.Block{Logs: logs}}
		require.NoError(t, r.Apply(chain.Forward(b, r.Tip().Hash, 0)))
	}
	require.NoError(t, r.View(func(v *backend.View) error { read(v); return nil }))
}

func balances(v *backend.View) map[erc20.Account]string {
	all := map[erc20.Account]string{}
	for account, amount := range erc20.Balances.Scan(v).All() {
		all[account] = amount.String()
	}
	return all
}

func TestBalancesAreExactBeyond256BitsAndBelowZero(t *testing.T) {
	mint := transfer(gold, nobody, one, most)
	thrice := new(big.Int).Mul(most.Big(), big.NewInt(3)).String()
	index(t, func(v *backend.View) {
		assert.Equal(t, map[erc20.Account]string{
			{gold, nobody}: "-" + thrice, {gold, one}: thrice, {silver, one}: "-5", {silver, two}: "5",
		}, balances(v))
	}, []evm.Log{mint, mint}, []evm.Log{transfer(silver, one, two, units(5)), mint})
}

func TestABalanceOfZeroHasNoRow(t *testing.T) {
	index(t, func(v *backend.View) {
		assert.Empty(t, balances(v))
		held, err := erc20.BalancesOf(v, two, erc20.Page{})
		require.NoError(t, err)
		assert.Empty(t, held.Rows)
		moved, err := erc20.TransfersOf(v, one, erc20.Page{})
		require.NoError(t, err)
		assert.Len(t, moved.Rows, 4, "a transfer to oneself is listed once")
	},
		[]evm.Log{transfer(gold, one, two, units(5)), transfer(gold, one, one, units(9)), transfer(silver, one, two, units(0))},
		[]evm.Log{transfer(gold, two, one, units(5))})
}

// misshapen returns logs that are nearly the given transfer.
func misshapen(good evm.Log) (logs []evm.Log) {
	add := func(topics []evm.Word, data evm.Data) {
		logs = append(logs, evm.Log{Address: good.Address, Topics: topics, Data: data})
	}
	add(append(good.Topics[:3:3], units(1)), nil) // ERC-721
	add(append(good.Topics[:3:3], units(1)), good.Data)
	for i := range good.Topics {
		add(good.Topics[:i], good.Data)
		dirty := slices.Clone(good.Topics)
		dirty[i][11] ^= 1
		add(dirty, good.Data)
	}
	for _, size := range []int{0, 31, 33, 64} {
		add(good.Topics, slices.Repeat(good.Data, 2)[:size])
	}
	return logs
}

func TestLogsOfOtherShapesAreSkipped(t *testing.T) {
	good := transfer(gold, one, two, units(5))
	good.TxHash, good.Index = evm.Hash{7}, 40
	index(t, func(v *backend.View) {
		assert.Equal(t, map[erc20.Account]string{{gold, one}: "-5", {gold, two}: "5"}, balances(v))
		found, err := erc20.TransfersOf(v, two, erc20.Page{})
		require.NoError(t, err)
		text, err := backend.JSON(found)
		require.NoError(t, err)
		assert.JSONEq(t, fmt.Sprintf(
			`{"rows":[{"block":1,"index":0,"token":"%s","from":"%s","to":"%s","amount":"5","tx_hash":"%s","log_index":40}],"next":""}`,
			gold, one, two, good.TxHash), string(text))
	}, append(misshapen(transfer(silver, one, two, most)), good))
}

type lookUp[T any] func(backend.Reader, evm.Address, erc20.Page) (erc20.Found[T], error)

// checkPages checks that every way to page through a look-up gives the same rows.
func checkPages[T any](t *testing.T, v *backend.View, find lookUp[T], want []T) {
	for _, page := range []erc20.Page{{}, {Limit: 1}, {Limit: 3}, {Limit: len(want)}, {Limit: 3, Reverse: true}} {
		var got []T
		for more := true; more; more = page.After != "" {
			found, err := find(v, one, page)
			require.NoError(t, err)
			require.NotEmpty(t, found.Rows)
			if page.Limit > 0 {
				require.Len(t, found.Rows, min(page.Limit, len(want)-len(got)))
			}
			got, page.After = append(got, found.Rows...), found.Next
		}
		if page.Reverse {
			slices.Reverse(got)
		}
		assert.Equal(t, want, got)
	}
	_, err := find(v, one, erc20.Page{After: "7"})
	assert.ErrorContains(t, err, "not that of an earlier page")
}

func TestLookUpsByHolderArePaged(t *testing.T) {
	var (
		blocks [][]evm.Log
		held   []erc20.Balance
		moved  []erc20.Entry
	)
	for i := range byte(8) {
		token, amount := evm.Address{i}, units(i+1)
		blocks = append(blocks, []evm.Log{transfer(token, nobody, two, most), transfer(token, two, one, amount)})
		held = append(held, erc20.Balance{Account: erc20.Account{Token: token, Holder: one}, Amount: amount.Big()})
		moved = append(moved, erc20.Entry{
			Position: erc20.Position{Block: uint64(i + 1), Index: 1},
			Transfer: erc20.Transfer{Token: token, From: two, To: one, Amount: amount.Big()},
		})
	}
	index(t, func(v *backend.View) {
		checkPages(t, v, erc20.BalancesOf, held)
		checkPages(t, v, erc20.TransfersOf, moved)
	}, blocks...)
}
