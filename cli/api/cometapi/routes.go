// Package cometapi has the HTTP routes of backend cometindex. They are apart from
// package api, so that a program without that backend compiles no CometBFT.
package cometapi

import (
	"crypto/sha256"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/cometindex"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/cli/api"
)

// Routes returns /txs/{hash} and /txs?type=&key=&value=.
func Routes() []api.Route {
	return []api.Route{
		api.List("/txs/{hash}", "List the transactions with a hash, oldest first", byHash),
		api.List("/txs", "List the transactions with an event attribute, oldest first", byEvent).
			Require("type", "The event's type, such as transfer.").
			Require("key", "The attribute's key, such as recipient.").
			Require("value", "The attribute's value."),
	}
}

func byHash(v *backend.View, r *api.Request, page api.Page) ([]cometindex.Tx, string, error) {
	hash, err := chain.ParseHash(r.Param("hash"))
	if err != nil || len(hash) != sha256.Size {
		return nil, "", api.BadRequest("a transaction's hash is 64 hexadecimal digits, not %.80q", r.Param("hash"))
	}
	found, err := cometindex.ByHash(v, hash, page)
	return found.Txs, found.Next, err
}

func byEvent(v *backend.View, r *api.Request, page api.Page) ([]cometindex.Tx, string, error) {
	found, err := cometindex.ByEvent(v, r.Param("type"), r.Param("key"), r.Param("value"), page)
	return found.Txs, found.Next, err
}
