package cosmos

import (
	"bufio"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"cosmossdk.io/log"
	"cosmossdk.io/math"
	cmtdb "github.com/cometbft/cometbft-db"
	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/crypto"
	"github.com/cometbft/cometbft/privval"
	dbm "github.com/cosmos/cosmos-db"
	"github.com/cosmos/cosmos-sdk/baseapp"
	"github.com/cosmos/cosmos-sdk/crypto/keys/secp256k1"
	"github.com/cosmos/cosmos-sdk/server"
	sdk "github.com/cosmos/cosmos-sdk/types"
	banktypes "github.com/cosmos/cosmos-sdk/x/bank/types"
	genutiltypes "github.com/cosmos/cosmos-sdk/x/genutil/types"
	slashingtypes "github.com/cosmos/cosmos-sdk/x/slashing/types"
	stakingtypes "github.com/cosmos/cosmos-sdk/x/staking/types"
	"github.com/cosmos/gogoproto/proto"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/e2e/cosmos/app"
	"github.com/chainfollow/chainfollow/sim/devnet"
)

const (
	chainID  = "testnet"
	voucher  = "ibc/27394FB092D2ECCD56123C74F36E4C1F926001CEADA9CA97EA622B25F41E5EB2"
	patience = 3 * time.Minute
	poll     = 10 * time.Millisecond
)

// The first validator can make blocks alone. The last has less than one unit of power.
var stakes = []string{"900000000stake", "100000001stake", "100000002stake", "100000003stake", "999999stake"}

// shared is the folder of what is made once for all tests.
var shared string

// TestMain is also appd, when it is called by that name. That saves linking the SDK twice.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "appd" {
		app.Main()
	}
	var err error
	if shared, err = os.MkdirTemp("", "cosmos"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(shared)
	self, err := os.Executable()
	if err == nil {
		err = os.Symlink(self, filepath.Join(shared, "appd"))
	}
	if err != nil {
		panic(err)
	}
	os.Setenv("PATH", shared+string(filepath.ListSeparator)+os.Getenv("PATH"))
	m.Run()
}

// output runs a command in a folder, and returns its standard output.
func output(dir, name string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %v: %w\n%s", name, args, err, &stderr)
	}
	return string(stdout), nil
}

var buildChainfollow = sync.OnceValues(func() (string, error) {
	// Unlike go build, go run leaves the program in the build cache, for other tests to share.
	return output("../..", "go", "run", "-buildvcs=true", "-exec=cp", "./cmd/chainfollow", filepath.Join(shared, "chainfollow"))
})

// makeHomes runs the recipe, and returns the operators' keys.
var makeHomes = sync.OnceValues(func() (operators []account, _ error) {
	script, err := filepath.Abs("testnet.sh")
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(shared, "homes")
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	if _, err := output(dir, script, stakes...); err != nil {
		return nil, err
	}
	for i := range stakes {
		text, err := output(dir, "appd", "keys", "export", "operator", "--unarmored-hex", "--unsafe", "--yes", "--keyring-backend=test", "--home", home(i))
		if err != nil {
			return nil, err
		}
		key, err := hex.DecodeString(strings.TrimSpace(text))
		if err != nil {
			return nil, err
		}
		operators = append(operators, account{&secp256k1.PrivKey{Key: key}})
	}
	return operators, nil
})

func home(i int) string { return fmt.Sprint("node", i) }

// A testnet is the files of a chain that has not started.
type testnet struct {
	t         *testing.T
	dir       string
	genesis   string
	operators []account
	keys      []crypto.PrivKey // of consensus
}

// newTestnet returns a copy of the recipe's homes. In its genesis a few missed
// blocks are downtime, and the operators also have 10^60 of an IBC voucher.
func newTestnet(t *testing.T) *testnet {
	operators, err := makeHomes()
	require.NoError(t, err)
	n := &testnet{t: t, dir: t.TempDir(), operators: operators}
	require.NoError(t, os.CopyFS(n.dir, os.DirFS(filepath.Join(shared, "homes"))))
	n.genesis = filepath.Join(n.dir, home(0), "config", "genesis.json")
	for i := range operators {
		n.keys = append(n.keys, privval.LoadFilePVEmptyState(filepath.Join(n.dir, home(i), "config", "priv_validator_key.json"), "").Key.PrivKey)
	}

	var slashing slashingtypes.GenesisState
	n.edit(slashingtypes.ModuleName, &slashing, func() { slashing.Params.SignedBlocksWindow = 6 })
	var bank banktypes.GenesisState
	n.edit(banktypes.ModuleName, &bank, func() {
		vouchers := sdk.NewCoin(voucher, math.NewIntWithDecimal(1, 60))
		for i := range bank.Balances {
			bank.Balances[i].Coins, bank.Supply = bank.Balances[i].Coins.Add(vouchers), bank.Supply.Add(vouchers)
		}
	})
	return n
}

// edit decodes a module's genesis into state, and saves it after the change.
func (n *testnet) edit(module string, state proto.Message, change func()) {
	modules, genesis, err := genutiltypes.GenesisStateFromGenFile(n.genesis)
	require.NoError(n.t, err)
	app.Codec.MustUnmarshalJSON(modules[module], state)
	change()
	modules[module] = app.Codec.MustMarshalJSON(state)
	genesis.AppState, err = json.Marshal(modules)
	require.NoError(n.t, err)
	require.NoError(n.t, genesis.SaveAs(n.genesis))
}

func (n *testnet) limitValidators(most uint32) {
	var staking stakingtypes.GenesisState
	n.edit(stakingtypes.ModuleName, &staking, func() { staking.Params.MaxValidators = most })
}

// validator returns the address by which the devnet names one.
func (n *testnet) validator(i int) string { return n.keys[i].PubKey().Address().String() }

// run returns the output of appd or chainfollow, which must succeed.
func (n *testnet) run(name string, args ...string) string {
	n.t.Helper()
	stdout, err := n.try(name, args...)
	require.NoError(n.t, err)
	return stdout
}

func (n *testnet) try(name string, args ...string) (string, error) {
	n.t.Helper()
	n.build(name)
	return output(n.dir, name, args...)
}

func (n *testnet) build(name string) {
	if name == "chainfollow" {
		_, err := buildChainfollow()
		require.NoError(n.t, err)
	}
}

// A process runs until it is stopped, or until the end of the test.
type process struct {
	stdout *bufio.Reader
	stop   func()
}

func (n *testnet) start(name string, args ...string) process {
	n.build(name)
	var stderr strings.Builder
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Stderr = n.dir, &stderr
	stdout, err := cmd.StdoutPipe()
	require.NoError(n.t, err)
	require.NoError(n.t, cmd.Start())
	stop := sync.OnceFunc(func() {
		_ = cmd.Process.Kill() // it may have ended
		if ended := cmd.Wait(); n.t.Failed() {
			n.t.Logf("%s %v: %v\n%s", name, args, ended, &stderr)
		}
	})
	n.t.Cleanup(stop)
	return process{bufio.NewReader(stdout), stop}
}

// url returns the first line of the output, where chainfollow says what it serves.
func (p process) url(t *testing.T) string {
	line, err := p.stdout.ReadString('\n')
	require.NoError(t, err)
	return strings.TrimSpace(line)
}

// inProcess runs the chain on a devnet in this process, where it can fork.
func (n *testnet) inProcess(atEndBlock func(*app.App, sdk.Context) error, options ...func(*baseapp.BaseApp)) (*devnet.Net, *client) {
	file, err := genutiltypes.AppGenesisFromFile(n.genesis)
	require.NoError(n.t, err)
	genesis, err := file.ToGenesisDoc()
	require.NoError(n.t, err)
	net, err := devnet.Start(n.t.Context(), devnet.Config{Genesis: genesis, Keys: n.keys, App: func(cmtdb.DB) abci.Application {
		a, err := app.New(log.NewNopLogger(), dbm.NewMemDB(), append(options, baseapp.SetChainID(chainID))...)
		if err != nil {
			panic(err) // the devnet makes an error of it
		}
		if atEndBlock != nil {
			a.AtEndBlock = func(ctx sdk.Context) error { return atEndBlock(a, ctx) }
		}
		return server.NewCometABCIWrapper(a)
	}})
	require.NoError(n.t, err)
	n.t.Cleanup(net.Close)
	return net, newClient(n.t, net.URL(), func() { require.NoError(n.t, net.Advance(n.t.Context(), 1)) })
}
