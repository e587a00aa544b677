package contracts_test

import (
	"math/big"
	"math/rand/v2"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/solidity"
	"github.com/chainfollow/chainfollow/e2e/internal/gethnode"
	"github.com/chainfollow/chainfollow/e2e/internal/program"
	"github.com/chainfollow/chainfollow/internal/project/testsize"
)

// With -v this prints the CPU time of both, as whole processes that take turns.
func TestERC20WithHandlersEqualsTheHandDecodedOne(t *testing.T) {
	node, err := gethnode.Start()
	require.NoError(t, err)
	defer node.Close()
	random := rand.New(rand.NewPCG(1, 2))
	someone := func() evm.Address {
		return evm.Word(solidity.Keccak(big.NewInt(random.Int64N(20_000)).Bytes())).Address()
	}
	blocks := make([][]gethnode.Tx, testsize.Pick(20, 2000))
	for i := range blocks {
		logs := make([]gethnode.Log, 100)
		for j := range logs {
			logs[j] = gethnode.Transfer(someone(), someone(), big.NewInt(random.Int64()))
		}
		blocks[i] = []gethnode.Tx{gethnode.Emit(gethnode.Contract(0), logs...)}
	}
	require.NoError(t, node.Grow(blocks...))

	both := program.BuildMainOf(t, "..", "./contracts/erc20")
	var digests []string
	took := map[string][]time.Duration{}
	for range testsize.Pick(1, 7) {
		for _, name := range []string{"erc20", "handlers"} {
			db := t.TempDir()
			follow := exec.CommandContext(t.Context(), string(both), "follow", "--backend", name, "--rpc", node.URL(), "--db", db, "--until", "head")
			log, err := follow.CombinedOutput()
			require.NoError(t, err, "%s", log)
			took[name] = append(took[name], follow.ProcessState.UserTime()+follow.ProcessState.SystemTime())
			digests = append(digests, both.Run(t, "digest", "--db", db))
		}
	}
	require.Len(t, slices.Compact(digests), 1)
	for name, times := range took {
		slices.Sort(times)
		t.Logf("%s: median %s of %s", name, times[len(times)/2], times)
	}
}
