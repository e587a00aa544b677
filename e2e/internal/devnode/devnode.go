// Package devnode runs the real development nodes anvil and Hardhat as processes,
// for tests. The script scripts/with-evm-nodes puts them on PATH.
package devnode

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/rpc"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
)

// Sender is the first of the funded accounts that both nodes sign for.
var Sender = evm.MustAddress("0xf39Fd6e51aad88F6F4ce6aB8827279cffFb92266")

// A Node mines a block for each transaction. It stops at the end of its test.
type Node struct {
	// URL serves HTTP and WebSocket.
	URL string

	t   *testing.T
	rpc *rpc.Client
}

// Anvil starts anvil with any further flags, such as --prune-history.
func Anvil(t *testing.T, flags ...string) *Node {
	return start(t, exec.CommandContext(t.Context(), find(t, "anvil"), append([]string{"--host", "127.0.0.1", "--port", "0"}, flags...)...))
}

// Hardhat starts the Hardhat network, for an empty project.
func Hardhat(t *testing.T) *Node {
	cmd := exec.CommandContext(t.Context(), find(t, "hardhat"), "node", "--hostname", "127.0.0.1", "--port", "0")
	cmd.Dir = t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(cmd.Dir, "hardhat.config.js"), []byte("module.exports = { networks: {} }\n"), 0o600))
	// Hardhat otherwise wants to be installed in the project. With CI set it asks
	// no questions and sends no telemetry.
	cmd.Env = append(cmd.Environ(), "HARDHAT_EXPERIMENTAL_ALLOW_NON_LOCAL_INSTALLATION=true", "CI=true")
	return start(t, cmd)
}

func find(t *testing.T, program string) string {
	path, err := exec.LookPath(program)
	if err != nil {
		t.Skipf("%s is not on PATH: run the tests through scripts/with-evm-nodes", program)
	}
	return path
}

var address = regexp.MustCompile(`127\.0\.0\.1:[1-9]\d*`)

func start(t *testing.T, cmd *exec.Cmd) *Node {
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = t.Output()
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it

	n := &Node{t: t}
	for lines := bufio.NewScanner(stdout); n.URL == "" && lines.Scan(); {
		if found := address.FindString(lines.Text()); found != "" {
			n.URL = "http://" + found
		}
	}
	require.NotEmpty(t, n.URL, "%s ended before it listened", cmd.Path)
	go func() { _, _ = io.Copy(io.Discard, stdout) }() // both log every call
	n.rpc, err = rpc.DialContext(t.Context(), n.URL)
	require.NoError(t, err)
	t.Cleanup(n.rpc.Close)
	return n
}

// Call makes a JSON-RPC call that must succeed. Result may be nil.
func (n *Node) Call(result any, method string, params ...any) {
	n.t.Helper()
	require.NoError(n.t, n.Try(result, method, params...), method)
}

// Try makes a JSON-RPC call that may fail.
func (n *Node) Try(result any, method string, params ...any) error {
	return n.rpc.CallContext(n.t.Context(), result, method, params...)
}

// Head returns the canonical tip.
func (n *Node) Head() chain.Point {
	var head struct {
		Number hexutil.Uint64
		Hash   evm.Hash
	}
	n.Call(&head, "eth_getBlockByNumber", "latest", false)
	return chain.Point{Slot: uint64(head.Number), Hash: chain.Hash(head.Hash[:])}
}

// Tx returns a transaction from [Sender] as the nodes' calls take it. If to is nil
// it creates a contract.
func Tx(to *evm.Address, input evm.Data) map[string]any {
	return map[string]any{"from": Sender, "to": to, "data": input, "gas": hexutil.Uint64(10_000_000)}
}

// Send mines a block with a transaction that must succeed.
func (n *Node) Send(to evm.Address, input evm.Data) { n.Mine(Tx(&to, input)) }

// Deploy mines a block that creates a contract from its creation code, with the
// constructor's arguments appended.
func (n *Node) Deploy(code evm.Data) evm.Address { return *n.Mine(Tx(nil, code)) }

// SendAs is [Node.Mine] for a transaction of any account, on anvil.
func (n *Node) SendAs(from evm.Address, to *evm.Address, input evm.Data) (created *evm.Address) {
	n.t.Helper()
	n.Call(nil, "anvil_setBalance", from, "0xffffffffffffffffff")
	n.Call(nil, "anvil_impersonateAccount", from)
	tx := Tx(to, input)
	tx["from"] = from
	return n.Mine(tx)
}

// Mine mines a block with a transaction from [Tx] that must succeed.
func (n *Node) Mine(tx map[string]any) (created *evm.Address) {
	n.t.Helper()
	var (
		hash    evm.Hash
		receipt *struct {
			Status          hexutil.Uint64
			ContractAddress *evm.Address
		}
	)
	n.Call(&hash, "eth_sendTransaction", tx)
	for receipt == nil { // anvil answers before it has mined
		n.Call(&receipt, "eth_getTransactionReceipt", hash)
	}
	require.EqualValues(n.t, 1, receipt.Status, "the status of transaction %s", hash)
	return receipt.ContractAddress
}
