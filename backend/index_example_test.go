package backend_test

import (
	"context"
	"fmt"
	"log"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store/memory"
)

type Swap struct {
	Trader string
	Time   uint64
	Amount int64
}

type TraderTime struct {
	Trader string
	Time   uint64
}

var (
	Swaps    = backend.NewTable("swaps", backend.Uint64, backend.Struct[Swap]())
	ByTrader = backend.NewIndex(Swaps, "by_trader", backend.Ordered[TraderTime](),
		func(_ uint64, s Swap) TraderTime { return TraderTime{s.Trader, s.Time} })
)

func printNewestFirst(r backend.Reader, trader string) {
	for id, s := range ByTrader.Scan(r).Under(TraderTime{Trader: trader}, 1).Reverse().All() {
		fmt.Println(id, s)
	}
}

func ExampleNewIndex() {
	b := backend.New(backend.Schema{Name: "swaps", Version: 1, Tables: backend.Tables(Swaps)},
		func(tx *backend.Tx, b chain.Block[Swap]) error {
			Swaps.Put(tx, b.Slot, b.Body)
			return nil
		})
	db := memory.New()
	defer db.Close()
	runner, err := follower.Open(context.Background(), db, b, follower.Config{})
	if err != nil {
		log.Panic(err)
	}
	for i, swap := range []Swap{{"a", 100, 5}, {"b", 110, 6}, {"a", 120, 7}} {
		block := chain.Block[Swap]{Slot: uint64(i + 1), Hash: chain.Hash(fmt.Sprint(i)), Body: swap}
		if err := runner.Apply(chain.Forward(block, runner.Tip().Hash, 0)); err != nil {
			log.Panic(err)
		}
	}
	err = runner.View(func(v *backend.View) error {
		printNewestFirst(v, "a")
		return nil
	})
	if err != nil {
		log.Panic(err)
	}
	// Output:
	// 3 {a 120 7}
	// 1 {a 100 5}
}
