package bank_test

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/bank"
	"github.com/chainfollow/chainfollow/chain/cometbft"
)

func TestEventsCountWhereverTheyAre(t *testing.T) {
	d := open(t, save(t, small))
	require.Equal(t, smallLedger, d.ledger())
	require.NoError(t, d.apply(5, block(
		// The fees are burned at the end of the block, though listed before they are paid.
		slices.Concat(burn("fees", "2stake"), mint("mint", "7new"), mint("mint", ""), events{event("burn", "amount", "an NFT")}),
		cometbft.Result{Events: slices.Concat(send("alice", "fees", "1stake"), send("alice", "carol", huge+voucher+",1stake"))},
		cometbft.Result{Code: 5, Events: send("bob", "fees", "2stake")},
	)))
	assert.Equal(t, ledger{
		"alice stake": "1", "carol stake": "1", "fees stake": "1", "carol " + voucher: huge, "mint new": "7",
		" stake": "3", " " + voucher: huge, " new": "7",
	}, d.ledger())

	require.NoError(t, d.apply(6, block(burn("mint", "7new"))))
	assert.NotContains(t, d.ledger(), " new")
}

func TestABlockThatCannotBeRightIsRefused(t *testing.T) {
	pay := send("alice", "bob", "1stake")
	other, balance, supply := block(nil), block(pay), block(nil)
	other.Header.ChainID = "other"
	balance.Balances = []bank.Balance{{Account: bank.Account{Address: "bob", Denom: "stake"}, Amount: big.NewInt(4)}}
	supply.Supply = []bank.Coin{{Denom: "stake", Amount: big.NewInt(6)}}
	for says, b := range map[string]bank.Block{
		`the chain "other"`: other,
		`"bob" would have 3 of "stake", and the application says 4`: balance,
		`supply of "stake" would be 5, and the application says 6`:  supply,
		"would be left with -1":             block(send("bob", "alice", "3stake")),
		"by -1 in all, and its supply by 0": block(pay[:1]),
		"by 0 in all, and its supply by 1":  block(mint("mint", "1stake")[1:]),
		"before Cosmos SDK 0.43":            block(pay[2:]),
		"names no spender":                  block(send("", "bob", "1stake")),
		"it has 0 amounts":                  block(events{event("coin_spent", "spender", "bob")}),
		"it has 2 amounts":                  block(events{event("coin_spent", "spender", "bob", "amount", "1a", "amount", "1b")}),
		`"1.5stake" is not a whole amount`:  block(send("alice", "bob", "1.5stake")),
		`"-1stake" is not a whole amount`:   block(send("alice", "bob", "-1stake")),
		`"12" is not a whole amount`:        block(send("alice", "bob", "12")),
		`999" is not a whole amount`:        block(mint("mint", strings.Repeat("9", 1e6)+"stake")),
	} {
		d := open(t, save(t, small))
		assert.ErrorContains(t, d.apply(5, b), says)
		assert.Equal(t, smallLedger, d.ledger())
	}
}

func TestNoBlockMayBeLeftOut(t *testing.T) {
	d := open(t, save(t, small))
	assert.ErrorContains(t, d.apply(4, block(nil)), "the next one is 5")
	assert.ErrorContains(t, d.apply(6, block(nil)), "the next one is 5")
	require.NoError(t, d.apply(5, block(nil)))
	assert.ErrorContains(t, d.apply(7, block(nil)), "the next one is 6")

	_, err := bank.NewSource(read(t, save(t, small)), bank.SourceConfig{Config: cometbft.Config{Start: 100}})
	assert.ErrorContains(t, err, "before block 5, so the database has to start there")
}

func TestLookUpsTurnPages(t *testing.T) {
	d := open(t, save(t, small))
	// Longer names that start alike must stay out.
	require.NoError(t, d.apply(5, block(slices.Concat(mint("alice", "1stake2"), mint("alice2", "4stake")))))
	type lookUp = func(backend.Reader, string, backend.Page) ([]bank.Balance, string, error)
	d.view(func(v *backend.View) {
		check := func(find lookUp, name string, want ...string) {
			for _, page := range []backend.Page{{}, {Limit: 1}, {Limit: 2}, {Limit: 1, Reverse: true}} {
				var got []string
				for more := true; more; more = page.After != "" {
					rows, next, err := find(v, name, page)
					require.NoError(t, err)
					for _, b := range rows {
						got = append(got, fmt.Sprint(b.Address, " ", b.Amount, b.Denom))
					}
					page.After = next
				}
				if page.Reverse {
					slices.Reverse(got)
				}
				assert.Equal(t, want, got)
			}
		}
		check(bank.BalancesOf, "ALICE", "alice "+huge+voucher, "alice 3stake", "alice 1stake2")
		check(bank.HoldersOf, "stake", "alice 3stake", "alice2 4stake", "bob 2stake")
		check(bank.HoldersOf, "none")
	})
}
