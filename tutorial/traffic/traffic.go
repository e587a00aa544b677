// Package traffic makes random blocks for the tutorial's backends. It is what
// `chainfollow chaos` simulates, and shows what a backend needs for that.
package traffic

import (
	"math/rand/v2"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/sim/chaos"
	"github.com/chainfollow/chainfollow/tutorial/audit"
	"github.com/chainfollow/chainfollow/tutorial/balances"
)

// Workload has automatic and hand-written inverses in one transaction.
var Workload = chaos.Workload[[]balances.Transfer]{
	New: func() backend.Backend[[]balances.Transfer] {
		return backend.Compose(balances.New(), audit.New())
	},
	Body: transfers,
}

// transfers has few accounts and small amounts, so that branches fight over the
// same rows, and balances often reach zero and are deleted.
func transfers(random *rand.Rand, _ *backend.View) (body []balances.Transfer) {
	account := func() string { return string(rune('a' + random.IntN(6))) }
	for range random.IntN(4) {
		body = append(body, balances.Transfer{From: account(), To: account(), Amount: 1 + random.Int64N(2)})
	}
	if random.IntN(20) == 0 {
		body = append(body, balances.Transfer{From: "whale", To: "vault", Amount: audit.Large})
	}
	return body
}
