// Package bankapi has the HTTP routes of backend bank.
package bankapi

import (
	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/bank"
	"github.com/chainfollow/chainfollow/cli/api"
)

// Routes returns /balances/{address}, /holders?denom= and /supply?denom=. A
// denomination is in the query because it can have slashes.
func Routes() []api.Route {
	const denomDoc = "The denomination, such as uatom or ibc/27A6…."
	return []api.Route{
		api.List("/balances/{address}", "List an address's balances that are not zero, by denomination", balances),
		api.List("/holders", "List a denomination's balances that are not zero, by address", holders).Require("denom", denomDoc),
		api.Value("/supply", "Get a denomination's supply", supply).Require("denom", denomDoc),
	}
}

func balances(v *backend.View, r *api.Request, page api.Page) ([]bank.Balance, string, error) {
	return bank.BalancesOf(v, r.Param("address"), page)
}

func holders(v *backend.View, r *api.Request, page api.Page) ([]bank.Balance, string, error) {
	return bank.HoldersOf(v, r.Param("denom"), page)
}

func supply(v *backend.View, r *api.Request) (bank.Coin, error) {
	denom := r.Param("denom")
	amount, _ := bank.Supply.Get(v, denom)
	return bank.Coin{Denom: denom, Amount: amount}, v.Err()
}
