package archive

import (
	"bufio"
	"io/fs"
	"math/big"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/contract"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
	"github.com/chainfollow/chainfollow/cli"
	"github.com/chainfollow/chainfollow/cli/evmcli"
	"github.com/chainfollow/chainfollow/e2e/internal/gethnode"
	"github.com/chainfollow/chainfollow/e2e/internal/program"
)

const (
	header = "eth_getBlockByNumber"
	// few is how many headers may confirm the chain, and link the stretches of a sparse sync.
	few = 16
	// Blocks 0 and 1 are asked for with the chain's id.
	afterGenesis = 2
)

func contracts(numbers ...int) (f evm.Filter) {
	for _, i := range numbers {
		f.Addresses = append(f.Addresses, gethnode.Contract(i))
	}
	return f
}

func requireOnlyAFewHeaders(t *testing.T, calls map[string][]subject) {
	t.Helper()
	t.Log("headers asked for:", len(calls[header]))
	require.LessOrEqual(t, len(calls[header]), few)
	delete(calls, header)
	require.Empty(t, calls)
}

func TestARebuildAsksOnlyForWhatIsNew(t *testing.T) {
	const head = 600
	node, db := startGeth(t), t.TempDir()
	require.NoError(t, node.Grow(someBlocks(1, head)...))
	spy := spyOn(node.URL(), nil)
	defer spy.Close()
	rebuild := func(s spec, more ...string) map[string][]subject {
		t.Helper()
		url := strings.Replace(spy.URL, "//", "//user:SECRET@", 1) + "/SECRET"
		got := follow(t, s.program(), url, db, append(more, "--rebuild", "--header", "Key: SECRET")...)
		require.Equal(t, follow(t, s.program(), node.URL(), t.TempDir(), "--archive", "off"), got)
		return spy.about(node, afterGenesis, head-window)
	}

	first := rebuild(spec{Version: 1, Filter: contracts(0), Calls: true})
	require.Greater(t, len(first["eth_call"]), 100)
	require.Greater(t, len(first[header]), 100)

	t.Log("another version")
	requireOnlyAFewHeaders(t, rebuild(spec{Version: 2, Filter: contracts(0), Calls: true}))

	t.Log("one more contract")
	logs := rebuild(spec{Filter: contracts(0, 1)})["eth_getLogs"]
	require.NotEmpty(t, logs)
	for _, query := range logs {
		require.Equal(t, contracts(1).Addresses, query.Address)
	}

	t.Log("a narrower filter")
	narrow := contracts(0, 1)
	narrow.Topics = [][]evm.Word{{topics[0]}}
	requireOnlyAFewHeaders(t, rebuild(spec{Filter: narrow}))

	t.Log("every block")
	dense := rebuild(spec{Filter: narrow, Dense: true})
	require.Len(t, dense, 1)
	require.Greater(t, len(dense[header]), 100)
	requireOnlyAFewHeaders(t, rebuild(spec{Version: 2, Filter: narrow, Dense: true}))

	t.Log("a fork below the window")
	require.NoError(t, node.Reorg(200, someBlocks(2, 230)...))
	last := spec{Version: 2, Filter: narrow, Dense: true}.program()
	require.Equal(t, follow(t, last, node.URL(), t.TempDir(), "--archive", "off"), follow(t, last, spy.URL, db, "--resync"))
	shared := spy.about(node, afterGenesis, head-200)
	require.Len(t, shared, 1)
	require.Less(t, len(shared[header]), 100, "only the searches for the fork ask for headers")

	t.Log("verify")
	run(t, last, "verify", "--db", db, "--rpc", spy.URL)
	require.Greater(t, len(spy.about(node, afterGenesis, head-200)["eth_getLogs"]), 100)

	for _, file := range filesIn(t, filepath.Join(db, "chainfollow.archive")) {
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		require.NotContains(t, file+string(data), "SECRET")
	}
}

func TestTheCommandTakesOneMoreTokenWithRebuild(t *testing.T) {
	node, chainfollow := startGeth(t), program.Build(t)
	blocks := make([][]gethnode.Tx, 100)
	for i := range blocks {
		blocks[i] = []gethnode.Tx{gethnode.Emit(gethnode.Contract(i%3), gethnode.Transfer(evm.Address{1}, evm.Address{byte(i)}, big.NewInt(5)))}
	}
	require.NoError(t, node.Grow(blocks...))
	spy := spyOn(node.URL(), nil)
	defer spy.Close()
	one := gethnode.Contract(0).String()
	both, db, clean := one+","+gethnode.Contract(1).String(), t.TempDir(), t.TempDir()
	follow := func(more ...string) []string {
		return append([]string{"follow", "--rpc", spy.URL, "--until", "head"}, more...)
	}
	chainfollow.Run(t, follow("--db", clean, "--token", both, "--from", "20", "--archive", "off")...)
	chainfollow.Run(t, follow("--db", db, "--token", one, "--from", "20", "--window", "10")...)
	require.Contains(t, chainfollow.Refuse(t, follow("--db", db, "--token", both)...), "name a new database, or add --rebuild")

	spy.about(node, 0, 0)
	chainfollow.Run(t, follow("--db", db, "--token", both, "--rebuild")...)
	chainfollow.Run(t, follow("--db", db, "--rebuild")...) // which keeps both
	require.Equal(t, chainfollow.Run(t, "digest", "--db", clean), chainfollow.Run(t, "digest", "--db", db))
	logs := spy.about(node, 20, 100-window)["eth_getLogs"]
	require.NotEmpty(t, logs)
	for _, query := range logs {
		require.Equal(t, contracts(1).Addresses, query.Address)
	}
}

func filesIn(t require.TestingT, dir string) (files []string) {
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, path)
		}
		return nil
	})
	require.NoError(t, err)
	return files
}

func TestAFactorysChildrenAndAHandlersCallsAreArchived(t *testing.T) {
	type (
		announcement struct{ Child evm.Address }
		nothing      struct{}
	)
	var (
		created, poked = abi.NewEvent[announcement]("event Created(address indexed child)"), abi.NewEvent[nothing]("event Poked()")
		total          = abi.NewCall[*big.Int]("function total() view returns (uint256)")
		pokes          = backend.NewTable("pokes", backend.Ordered[evm.Address](), backend.Uint64)
		children       []evm.Address
		blocks         [][]gethnode.Tx
	)
	for i := range 300 { // more than a segment lists itself
		child := evm.Address{0xdd, byte(i >> 8), byte(i)}
		children = append(children, child)
		poke := gethnode.Log{Topics: []evm.Word{poked.Topic()}}
		blocks = append(blocks, nil, []gethnode.Tx{
			gethnode.Emit(gethnode.Contract(0), gethnode.Log{Topics: []evm.Word{created.Topic(), child.Word()}}),
			gethnode.Emit(child, poke), gethnode.Emit(children[i/2], poke),
		})
	}
	node, db := startGeth(t, children...), t.TempDir()
	require.NoError(t, node.Grow(blocks...))
	spy := spyOn(node.URL(), nil)
	defer spy.Close()
	version := func(n int) cli.Program {
		family := contract.CreatedBy(contract.At(gethnode.Contract(0)), created, func(e announcement) evm.Address { return e.Child })
		return programOf(evmcli.Index(contract.Indexer(backend.Schema{Name: "pokes", Version: n, Tables: backend.Tables(pokes)},
			contract.On(family, poked, func(tx *backend.Tx, e contract.Event[nothing]) error {
				contract.Read(e, e.Address, total)
				pokes.Update(tx, e.Address, func(n uint64) uint64 { return n + uint64(e.Sender()[0]) })
				return nil
			}).WithSender(),
		)))
	}

	clean := follow(t, version(1), spy.URL, db)
	require.Equal(t, len(children), strings.Count(run(t, version(1), "dump", "--db", db, "pokes"), "\n"))
	require.Greater(t, len(spy.about(node, afterGenesis, 600-window)["eth_call"]), 300)
	require.Equal(t, clean, follow(t, version(2), spy.URL, db, "--rebuild"))
	requireOnlyAFewHeaders(t, spy.about(node, afterGenesis, 600-window))
}

func TestARebuildWithAnOlderContractStartsEarlier(t *testing.T) {
	node, db := startGeth(t), t.TempDir()
	require.NoError(t, node.Grow(someBlocks(1, 100)...))
	from := func(starts ...uint64) cli.Program {
		var handlers []contract.AnyHandler
		for i, start := range starts {
			at := contract.At(gethnode.Contract(i)).From(start)
			handlers = append(handlers, contract.On(at, abi.NewEvent[struct{}]("event A()"), func(tx *backend.Tx, e contract.Event[struct{}]) error {
				rows.Put(tx, e.Block.Number, e.Address.String())
				return nil
			}))
		}
		return programOf(evmcli.Index(contract.Indexer(backend.Schema{Name: "as", Version: 1, Tables: backend.Tables(rows)}, handlers...)))
	}
	follow(t, from(70), node.URL(), db)
	require.Equal(t, follow(t, from(70, 5), node.URL(), t.TempDir(), "--archive", "off"), follow(t, from(70, 5), node.URL(), db, "--rebuild"))
	require.Regexp(t, `from +5\n`, run(t, from(70, 5), "status", "--db", db))

	t.Log("a start that --from has chosen stays")
	follow(t, from(70, 5), node.URL(), db, "--rebuild", "--from", "40")
	follow(t, from(70, 2), node.URL(), db, "--rebuild")
	require.Regexp(t, `from +40\n`, run(t, from(70, 2), "status", "--db", db))
}

func TestVersion2GoesLiveWhileVersion1Serves(t *testing.T) {
	node, kept := startGeth(t), t.TempDir()
	require.NoError(t, node.Grow(someBlocks(1, 300)...))
	spy := spyOn(node.URL(), nil)
	defer spy.Close()
	serve := func(s spec, rpc, db string) (url string) {
		cmd := s.command(t.Context(), "--rpc", rpc, "--db", db, "--archive", kept, "--listen", "0", "--ready-lag", "1")
		out, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() })
		url, err = bufio.NewReader(out).ReadString('\n')
		require.NoError(t, err)
		return strings.TrimSpace(url)
	}
	await := func(holds func() bool) { require.Eventually(t, holds, 2*time.Minute, 50*time.Millisecond) }
	ready := func(url string) bool {
		reply, err := http.Get(url + "/readyz")
		return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
	}
	v1, v2 := spec{Version: 1, Calls: true}, spec{Version: 2, Calls: true}
	db1, db2 := t.TempDir(), t.TempDir()
	url1 := serve(v1, node.URL(), db1)
	await(func() bool { return ready(url1) })
	await(func() bool {
		return strings.Contains(run(t, v1.program(), "status", "--db", db1, "--archive", kept), "slots 0 to 290")
	})

	url2 := serve(v2, spy.URL, db2)
	await(func() bool { return ready(url2) })
	requireOnlyAFewHeaders(t, spy.about(node, afterGenesis, 300-window))

	require.NoError(t, node.Reorg(3, someBlocks(2, 40)...))
	clean := follow(t, v2.program(), node.URL(), t.TempDir(), "--archive", "off")
	for _, db := range []string{db1, db2} {
		await(func() bool { return run(t, v2.program(), "digest", "--db", db) == clean })
	}
	await(func() bool { return ready(url1) && ready(url2) })
}
