package evm_test

import (
	"context"
	"fmt"
	"log"
	"math/big"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
)

func ExampleTopic() {
	fmt.Println(evm.Topic("Transfer(address,address,uint256)"))
	// Output: 0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef
}

func ExampleCall() {
	token := evm.MustAddress("0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2")
	blocks, err := evm.New(evm.Config{
		RPC:    chain.RPC{URLs: []string{"http://localhost:8545"}},
		Filter: evm.Filter{Addresses: []evm.Address{token}},
	})
	if err != nil {
		log.Fatal(err)
	}
	supplies := chain.Map(blocks, func(ctx context.Context, b chain.Block[evm.Block]) (*big.Int, error) {
		result, err := evm.Call(ctx, b.Point(), token, evm.Input("totalSupply()"))
		if supply, ok := result.Word(0); ok {
			return supply.Big(), nil
		}
		return nil, err // nil too if the contract reverted or is not there yet
	})
	_ = supplies // a source for a backend of *big.Int
}
