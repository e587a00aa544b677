package contract_test

import (
	"context"
	"fmt"
	"log"
	"math/big"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/contract"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store/memory"
)

func ExampleHandler_Prefetch() {
	rebased := abi.NewEvent[struct{}]("event Rebased()")
	totalSupply := abi.NewCall[*big.Int]("function totalSupply() view returns (uint256)")
	supplies := backend.NewTable("supplies", backend.Ordered[contract.ID](), backend.BigInt)
	token := contract.At(evm.Address{1})

	onRebase := contract.On(token, rebased, func(tx *backend.Tx, e contract.Event[struct{}]) error {
		if supply, ok := contract.Read(e, e.Address, totalSupply); ok {
			supplies.Put(tx, e.ID, supply)
		}
		return nil
	}).Prefetch(func(e contract.Event[struct{}]) []evm.Request {
		return []evm.Request{contract.Ask(e.Address, totalSupply)}
	})

	// In place of a node, one block with the event and the call's answer.
	var body contract.Block
	event, _ := rebased.Encode(struct{}{})
	event.Address = evm.Address{1}
	body.AddLog(evm.Address{}, event)
	output, _ := totalSupply.Encode(big.NewInt(21))
	body.Answers = []contract.Answer{{Request: contract.Ask(event.Address, totalSupply), Result: evm.Result{Data: output}}}

	x := contract.Indexer(backend.Schema{Name: "supplies", Tables: backend.Tables(supplies)}, onRebase)
	runner, err := follower.Open(context.Background(), memory.New(), x, follower.Config{})
	if err != nil {
		log.Panic(err)
	}
	if err := runner.Apply(chain.Forward(chain.Block[contract.Block]{Slot: 9, Hash: "nine", Body: body}, "", 0)); err != nil {
		log.Panic(err)
	}
	_ = runner.View(func(v *backend.View) error {
		fmt.Println(supplies.Scan(v).First())
		return nil
	})
	// Output: {9 0} 21 true
}
