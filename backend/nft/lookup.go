package nft

import (
	"fmt"
	"math/big"
	"strings"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain/evm"
)

// A Balance is a row of [Balances].
type Balance struct {
	Holding
	Amount *big.Int `json:"amount"`
}

// TokensOf returns a page of what a holder has, by collection and id, and the cursor of
// the next page, if there is one.
func TokensOf(r backend.Reader, holder evm.Address, page backend.Page) (_ []Balance, next string, _ error) {
	return balancesIn(byHolder.Scan(r).At(holder).Page(page))
}

// HoldersOf is [TokensOf] for those who have a token, by address. For an ERC-721 token
// that is its owner.
func HoldersOf(r backend.Reader, token Token, page backend.Page) (_ []Balance, next string, _ error) {
	return balancesIn(Balances.Scan(r).Under(Holding{Token: token}, 2).Page(page))
}

func balancesIn(rows []backend.Pair[Holding, *big.Int], next string, err error) ([]Balance, string, error) {
	balances := make([]Balance, len(rows))
	for i, row := range rows {
		balances[i] = Balance{row.Key, row.Value}
	}
	return balances, next, err
}

// ParseToken reads the address of a collection, and an id in decimal or after "0x".
func ParseToken(collection, id string) (Token, error) {
	address, err := evm.ParseAddress(collection)
	if err != nil {
		return Token{}, err
	}
	const maxDigits = 80
	digits, base := id, 10
	if hex, ok := strings.CutPrefix(strings.ToLower(id), "0x"); ok {
		digits, base = hex, 16
	}
	if len(digits) <= maxDigits {
		if n, ok := new(big.Int).SetString(digits, base); ok && n.Sign() >= 0 && n.BitLen() <= 256 {
			return Token{address, n}, nil
		}
	}
	return Token{}, fmt.Errorf("%.80q is not the id of a token: want a whole number below 2^256", id)
}
