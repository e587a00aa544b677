package cometindex_test

import (
	"context"
	"fmt"
	"log"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/cometindex"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store/memory"
)

func ExampleByEvent() {
	printReceived := func(view *backend.View, address string) error {
		page := cometindex.Page{Reverse: true} // the newest first
		for {
			found, err := cometindex.ByEvent(view, "transfer", "recipient", address, page)
			if err != nil {
				return err
			}
			for _, tx := range found.Txs {
				fmt.Println(tx.Height, tx.Hash, tx.Result.OK())
			}
			if page.After = found.Next; page.After == "" {
				return nil
			}
		}
	}

	runner, err := follower.Open(context.Background(), memory.New(), cometindex.New(), follower.Config{})
	if err != nil {
		log.Panic(err)
	}
	transfer := cometbft.Event{Type: "transfer", Attributes: []cometbft.Attribute{{Key: "recipient", Value: "bob"}}}
	body := cometbft.Block{Txs: []cometbft.Tx{{Hash: "\xab\xcd", Result: cometbft.Result{Events: []cometbft.Event{transfer}}}}}
	if err := runner.Apply(chain.Forward(chain.Block[cometbft.Block]{Slot: 7, Hash: "7", Body: body}, "", 0)); err != nil {
		log.Panic(err)
	}
	if err := runner.View(func(view *backend.View) error { return printReceived(view, "bob") }); err != nil {
		log.Panic(err)
	}
	// Output: 7 abcd true
}
