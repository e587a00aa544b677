package erc20

import (
	"math/big"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/internal/core/paging"
)

// A Page picks a part of a look-up's answer. Its After is the [Found.Next] of the page before.
type Page = backend.Page

// Found is one page of a look-up's answer.
type Found[T any] struct {
	Rows []T `json:"rows"`
	// Next is empty on the last page.
	Next string `json:"next"`
}

// A Balance is a row of [Balances].
type Balance struct {
	Account
	Amount *big.Int `json:"amount"`
}

// An Entry is a row of [Transfers].
type Entry struct {
	Position
	Transfer
}

// BalancesOf finds what a holder has, in the order of the tokens' addresses.
func BalancesOf(r backend.Reader, holder evm.Address, page Page) (Found[Balance], error) {
	keys, more, err := turn(balancesByHolder.Scan(r).Under(holding{Holder: holder}, 1), page, func(text string) (holding, error) {
		token, err := evm.ParseAddress(text)
		return holding{holder, token}, err
	})
	if err != nil {
		return Found[Balance]{}, err
	}
	accounts := make([]Account, len(keys))
	for i, k := range keys {
		accounts[i] = Account{k.Token, holder}
	}
	amounts, _ := Balances.GetMany(r, accounts)
	found := Found[Balance]{Rows: make([]Balance, len(keys))}
	for i := range keys {
		found.Rows[i] = Balance{accounts[i], amounts[i]}
	}
	if more {
		found.Next = keys[len(keys)-1].Token.String()
	}
	return found, r.Err()
}

// TransfersOf finds the transfers from or to a holder, oldest first.
func TransfersOf(r backend.Reader, holder evm.Address, page Page) (Found[Entry], error) {
	keys, more, err := turn(transfersByHolder.Scan(r).Under(involvement{Holder: holder}, 1), page, func(text string) (involvement, error) {
		block, index, err := paging.ParseCursor(text)
		return involvement{holder, Position{block, index}}, err
	})
	if err != nil {
		return Found[Entry]{}, err
	}
	positions := make([]Position, len(keys))
	for i, k := range keys {
		positions[i] = k.Position
	}
	transfers, _ := Transfers.GetMany(r, positions)
	found := Found[Entry]{Rows: make([]Entry, len(keys))}
	for i := range keys {
		found.Rows[i] = Entry{positions[i], transfers[i]}
	}
	if more {
		last := keys[len(keys)-1]
		found.Next = paging.Cursor(last.Block, last.Index)
	}
	return found, r.Err()
}

// turn returns the keys on one page of an index, and whether more follow.
func turn[K any](scan backend.Scan[K, struct{}], page Page, parse func(string) (K, error)) (keys []K, more bool, err error) {
	if page.After != "" {
		after, err := parse(page.After)
		switch {
		case err != nil:
			return nil, false, paging.ErrBadCursor
		case page.Reverse:
			scan = scan.Before(after)
		default:
			scan = scan.After(after)
		}
	}
	if page.Reverse {
		scan = scan.Reverse()
	}
	for k := range scan.All() {
		if len(keys) == paging.Rows(page.Limit) {
			return keys, true, nil
		}
		keys = append(keys, k)
	}
	return keys, false, nil
}
