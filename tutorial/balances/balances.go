// Package balances is the simplest kind of backend: one table and one function.
// Its inverse ops are automatic.
package balances

import (
	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
)

// A Transfer moves an amount between two accounts. A block's body is a list of them.
type Transfer struct {
	From   string `json:"from"`
	To     string `json:"to"`
	Amount int64  `json:"amount"`
}

// Table has what each account has received less what it has sent, unless that is zero.
var Table = backend.NewTable("balances", backend.String, backend.Int64)

// New returns the backend.
func New() backend.Backend[[]Transfer] {
	return backend.New(backend.Schema{Name: "balances", Version: 1, Tables: backend.Tables(Table), Sparse: true}, apply)
}

func apply(tx *backend.Tx, b chain.Block[[]Transfer]) error {
	for _, t := range b.Body {
		add(tx, t.From, -t.Amount)
		add(tx, t.To, t.Amount)
	}
	return nil
}

func add(tx *backend.Tx, account string, amount int64) {
	if balance, _ := Table.Get(tx, account); balance+amount == 0 {
		Table.Delete(tx, account)
	} else {
		Table.Put(tx, account, balance+amount)
	}
}
