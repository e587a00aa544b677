package bank

import (
	"strings"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/internal/core/paging"
)

// A Page picks a part of a look-up's answer, and its zero value the first. After
// is the [Found.Next] of the page before. Limit is the most rows: 100 by default,
// and never more than 1,000. Reverse turns the order round.
type Page = paging.Page

// Found is one page of a look-up's answer.
type Found[T any] struct {
	Rows []T `json:"rows"`
	// Next is empty on the last page.
	Next string `json:"next"`
}

// BalancesOf finds what an address holds, in the order of the denominations.
func BalancesOf(r backend.Reader, address string, page Page) (found Found[Balance], _ error) {
	address = strings.ToLower(address)
	scan := Balances.Scan(r).Under(Account{Address: address}, 1)
	for a, amount := range turn(scan, page, Account{address, page.After}).All() {
		if len(found.Rows) == paging.Rows(page) {
			found.Next = found.Rows[len(found.Rows)-1].Denom
			break
		}
		found.Rows = append(found.Rows, Balance{a, amount})
	}
	return found, r.Err()
}

// HoldersOf finds the balances of a denomination, in the order of the addresses.
func HoldersOf(r backend.Reader, denom string, page Page) (found Found[Balance], _ error) {
	var accounts []Account
	scan := holders.Scan(r).Under(holder{Denom: denom}, 1)
	for h := range turn(scan, page, holder{denom, page.After}).All() {
		if len(accounts) == paging.Rows(page) {
			found.Next = accounts[len(accounts)-1].Address
			break
		}
		accounts = append(accounts, Account{h.Address, denom})
	}
	amounts, _ := Balances.GetMany(r, accounts)
	for i, a := range accounts {
		found.Rows = append(found.Rows, Balance{a, amounts[i]})
	}
	return found, r.Err()
}

// turn narrows a scan to what follows the key that the page before ended with.
func turn[K, V any](scan backend.Scan[K, V], page Page, last K) backend.Scan[K, V] {
	switch {
	case page.After == "" && page.Reverse:
		return scan.Reverse()
	case page.After == "":
		return scan
	case page.Reverse:
		return scan.Before(last).Reverse()
	}
	return scan.After(last)
}
