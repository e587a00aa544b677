package nft

import (
	"cmp"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/internal/core/paging"
)

// A Page picks a part of a look-up's answer, and its zero value the first. After
// is the [Found.Next] of the page before. Limit is the most rows: 100 by default,
// and never more than 1,000. Reverse turns the order round.
type Page = paging.Page

// Found is one page of a look-up's answer.
type Found struct {
	Rows []Balance `json:"rows"`
	// Next is empty on the last page.
	Next string `json:"next"`
}

// A Balance is a row of [Balances].
type Balance struct {
	Holding
	Amount *big.Int `json:"amount"`
}

// TokensOf finds what a holder has, by collection and id.
func TokensOf(r backend.Reader, holder evm.Address, page Page) (Found, error) {
	keys, more, err := paging.Turn(balancesByHolder.Scan(r).Under(byHolder{Holder: holder}, 1), page, func(text string) (byHolder, error) {
		h, err := parseCursor(text)
		return byHolder{holder, h.Token, h.Standard}, err
	})
	holdings := make([]Holding, len(keys))
	for i, k := range keys {
		holdings[i] = Holding{k.Token, k.Standard, holder}
	}
	return found(r, holdings, more), cmp.Or(err, r.Err())
}

// HoldersOf finds who has a token, by address. For an ERC-721 token that is its owner.
func HoldersOf(r backend.Reader, token Token, page Page) (Found, error) {
	holdings, more, err := paging.Turn(Balances.Scan(r).Under(Holding{Token: token}, 2), page, parseCursor)
	return found(r, holdings, more), cmp.Or(err, r.Err())
}

func found(r backend.Reader, holdings []Holding, more bool) Found {
	amounts, _ := Balances.GetMany(r, holdings)
	f := Found{Rows: make([]Balance, len(holdings))}
	for i, h := range holdings {
		f.Rows[i] = Balance{h, amounts[i]}
	}
	if more {
		last := holdings[len(holdings)-1]
		f.Next = fmt.Sprintf("%s.%s.%d.%s", last.Collection, last.ID, last.Standard, last.Holder)
	}
	return f
}

func parseCursor(text string) (Holding, error) {
	parts := strings.Split(text, ".")
	if len(parts) != 4 {
		return Holding{}, paging.ErrBadCursor
	}
	token, badToken := ParseToken(parts[0], parts[1])
	standard, badStandard := strconv.ParseUint(parts[2], 10, 16)
	holder, badHolder := evm.ParseAddress(parts[3])
	return Holding{token, Standard(standard), holder}, cmp.Or(badToken, badStandard, badHolder)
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
