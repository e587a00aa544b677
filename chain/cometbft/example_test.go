package cometbft_test

import (
	"context"
	"log"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
)

func ExampleQuery() {
	source, err := cometbft.New(cometbft.Config{
		RPC:   chain.RPC{URLs: []string{"tcp://localhost:26657"}},
		Start: 1_000_000,
	})
	if err != nil {
		log.Fatal(err)
	}

	type withPool struct {
		cometbft.Block
		Pool []byte // a QueryPoolResponse, as protobuf
	}
	pools := chain.Map(source, func(ctx context.Context, b chain.Block[cometbft.Block]) (withPool, error) {
		pool, err := cometbft.Query(ctx, b.Point(), "/cosmos.staking.v1beta1.Query/Pool", nil)
		return withPool{b.Body, pool}, err
	})
	_ = pools // hand it to the follower
}
