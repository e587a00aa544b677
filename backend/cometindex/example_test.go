package cometindex_test

import (
	"fmt"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/cometindex"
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
	_ = printReceived // call it with a view of the follower's
}
