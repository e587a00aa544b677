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
		txs("/txs/{hash}", "List the transactions with a hash, oldest first", byHash),
		txs("/txs", "List the transactions with an event attribute, oldest first", byEvent).
			Require("type", "The event's type, such as transfer.").
			Require("key", "The attribute's key, such as recipient.").
			Require("value", "The attribute's value."),
	}
}

func byHash(v *backend.View, r *api.Request, page cometindex.Page) (cometindex.Found, error) {
	hash, err := chain.ParseHash(r.Param("hash"))
	if err != nil || len(hash) != sha256.Size {
		return cometindex.Found{}, api.BadRequest("a transaction's hash is 64 hexadecimal digits, not %.80q", r.Param("hash"))
	}
	return cometindex.ByHash(v, hash, page)
}

func byEvent(v *backend.View, r *api.Request, page cometindex.Page) (cometindex.Found, error) {
	return cometindex.ByEvent(v, r.Param("type"), r.Param("key"), r.Param("value"), page)
}

func txs(path, summary string, find func(*backend.View, *api.Request, cometindex.Page) (cometindex.Found, error)) api.Route {
	return api.List(path, summary, func(v *backend.View, r *api.Request, page api.Page) ([]cometindex.Tx, string, error) {
		after, err := cometindex.ParseCursor(page.After)
		if err != nil {
			return nil, "", api.BadRequest("%v", err)
		}
		found, err := find(v, r, cometindex.Page{After: after, Limit: min(page.Limit, cometindex.MaxLimit), Reverse: page.Reverse})
		if found.Next == nil {
			return found.Txs, "", err
		}
		return found.Txs, found.Next.Cursor(), err
	})
}
