package follower_test

import (
	"context"
	"fmt"
	"log"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store/memory"
)

func ExampleFollow() {
	ctx, db, indexer := context.Background(), memory.New(), scripted
	defer db.Close()
	source := stream(func(_ context.Context, _ chain.Request, emit emitter) error {
		return emit(grow(chain.Point{}, 0, "a=1", "a=2")...)
	})

	reader, err := follower.NewReader(db, indexer)
	if err != nil {
		log.Panic(err)
	}
	err = follower.Follow(ctx, db, indexer, source, follower.Options{
		Until:    chain.UntilHead(),
		OnCommit: func(follower.Commit) { reader.Notify() },
	})
	if err != nil {
		log.Panic(err)
	}
	err = reader.ViewAt(follower.AtDepth(1), func(v *backend.View) error {
		a, _ := kv.Get(v, "a")
		fmt.Println("at slot", v.Point().Slot, "a is", a)
		return nil
	})
	if err != nil {
		log.Panic(err)
	}
	// Output: at slot 1 a is 1
}
