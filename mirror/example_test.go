package mirror_test

import (
	"context"
	"fmt"

	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/mirror"
	"github.com/chainfollow/chainfollow/mirror/sink"
	"github.com/chainfollow/chainfollow/store/memory"
)

func ExampleOpen() {
	db, indexer, source := memory.New(), ledger, newWorld()
	follow := func(ctx context.Context, url string) error {
		reader, err := follower.NewReader(db, indexer)
		if err != nil {
			return err
		}
		m, err := mirror.Open(url)
		if err != nil {
			return err
		}
		defer m.Close()
		return m.Follow(ctx, sink.Database{Reader: reader}, follower.Options{}, func(ctx context.Context, o follower.Options) error {
			return follower.Follow(ctx, db, indexer, source, o)
		})
	}
	fmt.Println(follow(context.Background(), "localhost/chains"))
	// Output: the SQL mirror: its URL must start with postgres://
}
