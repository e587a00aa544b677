package chainfollow_test

import (
	"context"
	"fmt"
	"log"
	"testing"

	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/laws"
	"github.com/chainfollow/chainfollow/store/memory"
)

type Transfer struct {
	From, To string
	Amount   int64
}

var balances = backend.NewTable("balances", backend.String, backend.Int64)

var Ledger = backend.New(backend.Schema{Name: "ledger", Version: 1, Tables: backend.Tables(balances)},
	func(tx *backend.Tx, b chain.Block[[]Transfer]) error {
		for _, t := range b.Body {
			balances.Update(tx, t.From, func(n int64) int64 { return n - t.Amount })
			balances.Update(tx, t.To, func(n int64) int64 { return n + t.Amount })
		}
		return nil
	})

var genTransfers = rapid.SliceOf(rapid.Custom(func(t *rapid.T) Transfer {
	account := rapid.SampledFrom([]string{"alice", "bob", "carol"})
	return Transfer{account.Draw(t, "from"), account.Draw(t, "to"), rapid.Int64Range(1, 100).Draw(t, "amount")}
}))

func TestLedger(t *testing.T) { laws.Check(t, laws.For(Ledger, genTransfers)) }

// A fork takes back a payment, though the ledger has no code to undo one.
func Example() {
	db := memory.New()
	defer db.Close()
	runner, err := follower.Open(context.Background(), db, Ledger, follower.Config{})
	if err != nil {
		log.Panic(err)
	}

	first := chain.Block[[]Transfer]{Slot: 1, Hash: "1", Body: []Transfer{{"alice", "bob", 10}}}
	loser := chain.Block[[]Transfer]{Slot: 2, Hash: "2a", Body: []Transfer{{"bob", "carol", 7}}}
	winner := chain.Block[[]Transfer]{Slot: 2, Hash: "2b", Body: []Transfer{{"bob", "dave", 3}}}
	err = runner.Apply(
		chain.Forward(first, "", 0),
		chain.Forward(loser, first.Hash, 0),
		chain.RollBack[[]Transfer](first.Point()),
		chain.Forward(winner, first.Hash, 0),
	)
	if err != nil {
		log.Panic(err)
	}

	err = runner.View(func(v *backend.View) error {
		for account, balance := range balances.Scan(v).All() {
			fmt.Println(account, balance)
		}
		return nil
	})
	if err != nil {
		log.Panic(err)
	}
	// Output:
	// alice -10
	// bob 7
	// dave 3
}
