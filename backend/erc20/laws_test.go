package erc20_test

import (
	"fmt"
	"maps"
	"math/big"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/erc20"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/laws"
)

var holders = []evm.Address{nobody, one, two}

// misshapenMark is the Index of the generated logs that must not count.
const misshapenMark = 1

var genLog = rapid.Custom(func(t *rapid.T) evm.Log {
	log := transfer(
		rapid.SampledFrom([]evm.Address{gold, silver}).Draw(t, "token"),
		rapid.SampledFrom(holders).Draw(t, "from"),
		rapid.SampledFrom(holders).Draw(t, "to"),
		rapid.SampledFrom([]evm.Word{units(1), units(2), units(0), most}).Draw(t, "amount"))
	if rapid.IntRange(0, 4).Draw(t, "shape") == 4 {
		log = rapid.SampledFrom(misshapen(log)).Draw(t, "misshapen")
		log.Index = misshapenMark
	}
	return log
})

func genBlock(t *rapid.T) evm.Block {
	return evm.Block{Logs: rapid.SliceOfN(genLog, 0, 4).Draw(t, "logs")}
}

func TestLaws(t *testing.T) {
	laws.Check(t, laws.For(erc20.New(), genBlock).Invariant("look-ups agree with the logs", lookUpsAgree))
}

func lookUpsAgree(v *backend.View, canonical []chain.Block[evm.Block]) error {
	for _, holder := range holders {
		sums, involved := map[evm.Address]*big.Int{gold: new(big.Int), silver: new(big.Int)}, 0
		for _, b := range canonical {
			for _, log := range b.Body.Logs {
				if log.Index == misshapenMark || !slices.Contains(log.Topics, holder.Word()) {
					continue
				}
				involved++
				sum, amount := sums[log.Address], new(big.Int).SetBytes(log.Data)
				if log.Topics[1] == holder.Word() {
					sum.Sub(sum, amount)
				}
				if log.Topics[2] == holder.Word() {
					sum.Add(sum, amount)
				}
			}
		}
		maps.DeleteFunc(sums, func(_ evm.Address, sum *big.Int) bool { return sum.Sign() == 0 })

		held, err := erc20.BalancesOf(v, holder, erc20.Page{})
		if err != nil {
			return err
		}
		got := map[evm.Address]*big.Int{}
		for _, balance := range held.Rows {
			got[balance.Token] = balance.Amount
		}
		moved, err := erc20.TransfersOf(v, holder, erc20.Page{Limit: 1000})
		if err != nil {
			return err
		}
		if fmt.Sprint(got) != fmt.Sprint(sums) || len(moved.Rows) != involved {
			return fmt.Errorf("%s has %v after %d transfers, not %v after %d", holder, got, len(moved.Rows), sums, involved)
		}
	}
	return nil
}
