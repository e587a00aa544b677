package devnet_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/chainfollow/chainfollow/sim/devnet"
)

func Example() {
	ctx := context.Background()
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}

	net, err := devnet.Start(ctx, devnet.Config{Seed: 1}) // its RPC is at net.URL()
	check(err)
	defer net.Close()

	check(net.Advance(ctx, 8))
	check(net.Commit(ctx, []byte("owner=alice")))
	check(net.Fork(ctx, 1, 2, []byte("owner=bob"))) // drop one block, grow two
	fmt.Println(net.Status().Height)

	for _, v := range net.Status().Validators[:2] {
		check(net.SetSigning(ctx, v.Address, false))
	}
	fmt.Println(errors.Is(net.Advance(ctx, 1), devnet.ErrStalled))
	// Output:
	// 11
	// true
}
