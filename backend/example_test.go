package backend_test

import (
	"context"
	"fmt"
	"log"
	"math/big"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store/memory"
)

type Bid struct {
	Market string
	Price  *big.Int
}

type Order struct {
	Owner string
	Size  uint64
}

var bids = backend.NewTable("bids", backend.Ordered[Bid](), backend.Struct[Order]())

func bestBid(r backend.Reader, market string) (Bid, Order, bool) {
	return bids.Scan(r).Under(Bid{Market: market}, 1).Reverse().First()
}

// An exchange starts with three bids, and each block takes the best of a market.
type exchange struct{}

func (exchange) Schema() backend.Schema {
	return backend.Schema{Name: "exchange", Version: 1, Tables: backend.Tables(bids)}
}

func (exchange) Genesis(_ context.Context, tx *backend.Tx) error {
	bids.Put(tx, Bid{"atom", big.NewInt(9)}, Order{"a", 1})
	bids.Put(tx, Bid{"atom", big.NewInt(10)}, Order{"b", 2})
	bids.Put(tx, Bid{"eth", big.NewInt(99)}, Order{"c", 3})
	return nil
}

func (exchange) Apply(tx *backend.Tx, b chain.Block[string]) error {
	if bid, _, ok := bestBid(tx, b.Body); ok {
		bids.Delete(tx, bid)
		tx.SetMeta("price", bid.Price.String())
	}
	return nil
}

func Example() {
	db := memory.New()
	defer db.Close()
	runner, err := follower.Open(context.Background(), db, exchange{}, follower.Config{})
	if err != nil {
		log.Panic(err)
	}
	if err := runner.Apply(chain.Forward(chain.Block[string]{Slot: 1, Hash: "\x01", Body: "atom"}, "", 0)); err != nil {
		log.Panic(err)
	}
	for depth := range 2 {
		err := runner.Reader().ViewAt(follower.AtDepth(depth), func(v *backend.View) error {
			bid, order, _ := bestBid(v, "atom")
			fmt.Println(v.Point(), bid, order)
			return nil
		})
		if err != nil {
			log.Panic(err)
		}
	}
	// Output:
	// 1 (01) {atom 9} {a 1}
	// origin {atom 10} {b 2}
}
