// Package erc20api has the HTTP routes of backend erc20.
package erc20api

import (
	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/erc20"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/cli/api"
)

// Routes returns /holders/{holder}/balances and /holders/{holder}/transfers.
func Routes() []api.Route {
	return []api.Route{
		ofHolder("balances", "List a holder's balances that are not zero, by token", erc20.BalancesOf),
		ofHolder("transfers", "List the transfers from or to a holder, oldest first", erc20.TransfersOf),
	}
}

func ofHolder[T any](name, summary string, find func(backend.Reader, evm.Address, erc20.Page) (erc20.Found[T], error)) api.Route {
	return api.List("/holders/{holder}/"+name, summary, func(v *backend.View, r *api.Request, page api.Page) ([]T, string, error) {
		holder, err := evm.ParseAddress(r.Param("holder"))
		if err != nil {
			return nil, "", api.BadRequest("%v", err)
		}
		found, err := find(v, holder, page)
		return found.Rows, found.Next, err
	})
}
