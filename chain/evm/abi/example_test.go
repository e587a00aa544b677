package abi_test

import (
	"fmt"
	"math/big"

	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
)

type Transfer struct {
	From, To evm.Address
	Value    *big.Int
}

var (
	transfer  = abi.NewEvent[Transfer]("event Transfer(address indexed from, address indexed to, uint256 value)")
	symbol    = abi.NewCall[string]("function symbol() view returns (string)")
	balanceOf = abi.NewFunction[evm.Address, *big.Int]("function balanceOf(address owner) view returns (uint256)")
)

func ExampleEvent() {
	log, _ := transfer.Encode(Transfer{To: evm.Address{19: 1}, Value: big.NewInt(5)})
	args, err := transfer.Decode(&log)
	fmt.Println(args.To, args.Value, err)
	// Output: 0x0000000000000000000000000000000000000001 5 <nil>
}

func ExampleFunction() {
	input, _ := balanceOf.With(evm.Address{19: 1}).Input()
	fmt.Println(input)
	// Output: 0x70a082310000000000000000000000000000000000000000000000000000000000000001
}

func ExampleCall() {
	output := evm.Word{'M', 'K', 'R'} // a bytes32, though the standard says string
	fmt.Println(symbol.Decode(output[:]))
	// Output: MKR <nil>
}

func ExampleFile() {
	content := []byte(`[{"type": "event", "name": "Paused", "inputs": [{"name": "account", "type": "address"}]}]`)

	token := abi.NewFile(content)
	paused := abi.NewEvent[evm.Address](token.Event("Paused"))

	fmt.Println(paused.Signature())
	// Output: event Paused(address account)
}
