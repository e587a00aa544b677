package evm_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/e2e/internal/gethnode"
	"github.com/chainfollow/chainfollow/e2e/internal/program"
)

func TestTheShortExampleRuns(t *testing.T) {
	text, err := os.ReadFile("../../examples/evmweth/main.go")
	require.NoError(t, err)
	assert.Less(t, strings.Count(string(text), "\n"), 40, "the docs promise under 40 lines")

	weth, holder := evm.MustAddress("0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2"), evm.Address{7}
	amount := evm.Word{31: 21}
	deposit := gethnode.Log{Topics: []evm.Word{evm.Topic("Deposit(address,uint256)"), holder.Word()}, Data: amount[:]}
	node := startNode(t, weth)
	require.NoError(t, node.Grow([]gethnode.Tx{gethnode.Emit(weth, deposit, deposit), gethnode.Emit(gethnode.Contract(0), deposit)}))

	evmweth, db := program.BuildMain(t, "./examples/evmweth"), t.TempDir()
	evmweth.Run(t, "follow", "--rpc", node.URL(), "--db", db, "--until", "head")
	assert.JSONEq(t, `{"key":"`+holder.String()+`","value":"42"}`, evmweth.Run(t, "dump", "--db", db, "wrapped"))
}
