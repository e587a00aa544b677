package bank

import (
	"math/big"
	"strings"

	"github.com/chainfollow/chainfollow/backend"
)

// BalancesOf returns a page of what an address holds, in the order of the
// denominations, and the cursor of the next page, if there is one.
func BalancesOf(r backend.Reader, address string, page backend.Page) (_ []Balance, next string, _ error) {
	return balancesIn(Balances.Scan(r).Under(Account{Address: strings.ToLower(address)}, 1).Page(page))
}

// HoldersOf is [BalancesOf] for a denomination, in the order of the addresses.
func HoldersOf(r backend.Reader, denom string, page backend.Page) (_ []Balance, next string, _ error) {
	return balancesIn(ByDenom.Scan(r).At(denom).Page(page))
}

func balancesIn(rows []backend.Pair[Account, *big.Int], next string, err error) ([]Balance, string, error) {
	balances := make([]Balance, len(rows))
	for i, row := range rows {
		balances[i] = Balance{row.Key, row.Value}
	}
	return balances, next, err
}
