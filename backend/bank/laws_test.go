package bank_test

import (
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/bank"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/gen"
	"github.com/chainfollow/chainfollow/laws"
)

var (
	addresses = []string{"alice", "bob", "carol"}
	denoms    = []string{voucher, "stake"}
)

// A keeper is the application's side of the generated chains.
type keeper map[bank.Account]*big.Int

// keeperAfter needs no events, as each generated block has the answers for all accounts.
func keeperAfter(blocks []chain.Block[bank.Block]) keeper {
	k := keeper{}
	for _, address := range addresses {
		for _, denom := range denoms {
			amount, _ := new(big.Int).SetString("0"+smallLedger[address+" "+denom], 10)
			k[bank.Account{Address: address, Denom: denom}] = amount
		}
	}
	if len(blocks) > 0 {
		for _, b := range blocks[len(blocks)-1].Body.Balances {
			k[b.Account].Set(b.Amount)
		}
	}
	return k
}

// act draws a mint, or a send or burn of what is there, and returns its events.
func (k keeper) act(t *rapid.T) events {
	who, denom := rapid.SampledFrom(addresses).Draw(t, "who"), rapid.SampledFrom(denoms).Draw(t, "denom")
	balance, kind := k[bank.Account{Address: who, Denom: denom}], rapid.IntRange(0, 3).Draw(t, "kind")
	if balance.Sign() == 0 || kind == 3 {
		balance.Add(balance, big.NewInt(2))
		return mint(who, "2"+denom)
	}
	amount := big.NewInt(1)
	if rapid.Bool().Draw(t, "all") {
		amount.Set(balance)
	}
	balance.Sub(balance, amount)
	if kind == 2 {
		return burn(who, amount.String()+denom)
	}
	to := bank.Account{Address: rapid.SampledFrom(addresses).Draw(t, "to"), Denom: denom}
	k[to].Add(k[to], amount)
	return send(who, to.Address, amount.String()+denom)
}

func genBlock(t *rapid.T, at gen.Place[bank.Block]) bank.Block {
	k, b := keeperAfter(at.Ancestors), block(nil)
	for range rapid.IntRange(0, 4).Draw(t, "actions") {
		if code := rapid.Uint32Max(2).Draw(t, "code"); code < 2 {
			b.Txs = append(b.Txs, cometbft.Tx{Result: cometbft.Result{Code: code, Events: k.act(t)}})
		} else {
			b.Events = append(b.Events, k.act(t)...)
		}
	}
	byName := func(a, b bank.Account) int { return strings.Compare(a.Address+a.Denom, b.Address+b.Denom) }
	for _, a := range slices.SortedFunc(maps.Keys(k), byName) {
		b.Balances = append(b.Balances, bank.Balance{Account: a, Amount: k[a]})
	}
	return b
}

func TestLaws(t *testing.T) {
	suite := laws.For(bank.New(read(t, save(t, small))), genBlock).From(5).Dense()
	laws.Check(t, suite.Invariant("holders and supply agree with the application", holdersAgree))
}

func holdersAgree(v *backend.View, canonical []chain.Block[bank.Block]) error {
	k := keeperAfter(canonical)
	for _, denom := range denoms {
		var want []bank.Balance
		total := new(big.Int)
		for _, address := range addresses {
			if a := (bank.Account{Address: address, Denom: denom}); k[a].Sign() != 0 {
				want = append(want, bank.Balance{Account: a, Amount: k[a]})
				total.Add(total, k[a])
			}
		}
		rows, _, err := bank.HoldersOf(v, denom, backend.Page{})
		if err != nil {
			return err
		}
		supply, _ := bank.Supply.Get(v, denom)
		if fmt.Sprint(rows, supply) != fmt.Sprint(want, total) {
			return fmt.Errorf("%s has the holders %v and the supply %s, not %v and %s", denom, rows, supply, want, total)
		}
	}
	return nil
}
