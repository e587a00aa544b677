// Package bodies has the generators with which the laws test the tutorial's backends.
package bodies

import (
	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/gen"
	"github.com/chainfollow/chainfollow/tutorial/audit"
	"github.com/chainfollow/chainfollow/tutorial/balances"
	"github.com/chainfollow/chainfollow/tutorial/registry"
)

// Transfers has few accounts and amounts, so that blocks meet at the same rows
// and balances come back to zero.
var Transfers = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) balances.Transfer {
	account := rapid.SampledFrom([]string{"alice", "bob", "carol"})
	return balances.Transfer{
		From:   account.Draw(t, "from"),
		To:     account.Draw(t, "to"),
		Amount: rapid.SampledFrom([]int64{1, 2, audit.Large}).Draw(t, "amount"),
	}
}), 0, 4)

var deposits = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) registry.Deposit {
	return registry.Deposit{Amount: rapid.Uint64Range(1, 32).Draw(t, "amount"), Count: rapid.Uint32Range(0, 3).Draw(t, "count")}
}), 0, 2)

// Registry slashes only validators that exist on the block's own branch.
func Registry(t *rapid.T, at gen.Place[registry.Body]) registry.Body {
	body := registry.Body{Deposits: deposits.Draw(t, "deposits")}
	validators := body.Added()
	for _, b := range at.Ancestors {
		validators += b.Body.Added()
	}
	if validators > 0 {
		some := rapid.SliceOfN(rapid.Uint64Range(0, validators-1), 0, 2)
		body.ProposerSlashings = some.Draw(t, "proposers")
		body.AttesterSlashings = rapid.SliceOfN(some, 0, 2).Draw(t, "attesters")
	}
	return body
}
