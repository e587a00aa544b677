// Package nftapi has the HTTP routes of backend nft.
package nftapi

import (
	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/nft"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/cli/api"
)

// Routes returns /holders/{holder}/tokens and /collections/{collection}/tokens/{id}/holders.
func Routes() []api.Route {
	return []api.Route{
		api.List("/holders/{holder}/tokens", "List a holder's tokens, by collection and id", tokens),
		api.List("/collections/{collection}/tokens/{id}/holders", "List a token's owner or holders, by address", holders),
	}
}

func tokens(v *backend.View, r *api.Request, page api.Page) ([]nft.Balance, string, error) {
	holder, err := evm.ParseAddress(r.Param("holder"))
	if err != nil {
		return nil, "", api.BadRequest("%v", err)
	}
	return nft.TokensOf(v, holder, page)
}

func holders(v *backend.View, r *api.Request, page api.Page) ([]nft.Balance, string, error) {
	token, err := nft.ParseToken(r.Param("collection"), r.Param("id"))
	if err != nil {
		return nil, "", api.BadRequest("%v", err)
	}
	return nft.HoldersOf(v, token, page)
}
