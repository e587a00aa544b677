package devnet_test

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	abciserver "github.com/cometbft/cometbft/abci/server"
	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/privval"
	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	"github.com/cometbft/cometbft/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/sim/devnet"
)

// TestMain lets the test binary play the other processes.
func TestMain(m *testing.M) {
	role := os.Getenv("DEVNET_TEST_ROLE")
	if role == "" {
		os.Exit(m.Run())
	}
	if err := play(role); err != nil {
		log.Fatal(err)
	}
}

func play(role string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if role == "devnet" {
		return devnet.Command().ExecuteContext(ctx)
	}
	// CometBFT's servers do not tell which port they got, so find a free one first.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	address := "tcp://" + listener.Addr().String()
	server, err := abciserver.NewServer(address, role, &witness{seen: testimony{Missed: map[string]int{}}})
	if err := cmp.Or(err, listener.Close()); err != nil {
		return err
	}
	if err := server.Start(); err != nil {
		return err
	}
	fmt.Println(address)
	<-ctx.Done()
	return nil
}

// spawn starts a process in a role, and returns the address that it prints. The
// process has to end well when the test interrupts it.
func spawn(t *testing.T, role string, args ...string) string {
	t.Helper()
	cmd := exec.Command(os.Args[0], args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "DEVNET_TEST_ROLE="+role), t.Output()
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		assert.NoError(t, cmd.Process.Signal(os.Interrupt))
		assert.NoError(t, cmd.Wait())
	})
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	return strings.TrimSpace(line)
}

// A witness is an application that answers any query with what it has seen.
type witness struct {
	abci.BaseApplication
	mu   sync.Mutex
	seen testimony
}

type testimony struct {
	Height       int64
	Time         time.Time
	Missed       map[string]int // signatures, by validator
	Misbehaviour []string
}

func (w *witness) FinalizeBlock(ctx context.Context, block *abci.RequestFinalizeBlock) (*abci.ResponseFinalizeBlock, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seen.Height, w.seen.Time = block.Height, block.Time
	for _, vote := range block.DecidedLastCommit.Votes {
		if vote.BlockIdFlag == cmtproto.BlockIDFlagAbsent {
			w.seen.Missed[fmt.Sprintf("%X", vote.Validator.Address)]++
		}
	}
	for _, m := range block.Misbehavior {
		w.seen.Misbehaviour = append(w.seen.Misbehaviour, fmt.Sprintf("%s by %X", m.Type, m.Validator.Address))
	}
	return w.BaseApplication.FinalizeBlock(ctx, block)
}

func (w *witness) Query(context.Context, *abci.RequestQuery) (*abci.ResponseQuery, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	value, err := json.Marshal(w.seen)
	return &abci.ResponseQuery{Value: value}, err
}

func curl(t *testing.T, url, method, params string) []byte {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "curl", "--silent", "--show-error", "--noproxy", "*",
		"--header", "Content-Type: application/json", "--data", call(method, params), url).CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.NotContains(t, string(output), `"error"`)
	return output
}

func TestCurlSteersApplicationsInOtherProcesses(t *testing.T) {
	for _, transport := range []string{"socket", "grpc"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			genesis := types.GenesisDoc{ChainID: "steered", GenesisTime: time.Now()}
			var apps, homes []string
			for _, power := range []int64{70, 30} {
				home := t.TempDir()
				require.NoError(t, os.Mkdir(filepath.Join(home, "config"), 0o700))
				validator := privval.GenFilePV(filepath.Join(home, "config", "priv_validator_key.json"), filepath.Join(home, "state.json"))
				validator.Save()
				genesis.Validators = append(genesis.Validators, types.GenesisValidator{PubKey: validator.Key.PubKey, Power: power})
				apps, homes = append(apps, spawn(t, transport)), append(homes, home)
			}
			file := filepath.Join(t.TempDir(), "genesis.json")
			require.NoError(t, genesis.SaveAs(file))
			url := spawn(t, "devnet", "--block-production-interval=-1",
				strings.Join(apps, ","), file, "tcp://127.0.0.1:0", strings.Join(homes, ","), transport)
			big, small := genesis.Validators[0].PubKey.Address().String(), genesis.Validators[1].PubKey.Address().String()

			ask := func() (seen testimony) {
				var answer struct {
					Result struct{ Response struct{ Value []byte } }
				}
				require.NoError(t, json.Unmarshal(curl(t, url, "abci_query", `"path":"/"`), &answer))
				require.NoError(t, json.Unmarshal(answer.Result.Response.Value, &seen))
				return seen
			}
			first := ask()

			curl(t, url, "advance_time", `"duration_in_seconds":"31536000"`)
			curl(t, url, "advance_blocks", `"num_blocks":"1"`)
			yearOn := first.Time.Add(365 * 24 * time.Hour)
			assert.WithinRange(t, ask().Time, yearOn, yearOn.Add(time.Hour))

			curl(t, url, "set_signing_status", `"private_key_address":"`+small+`","status":"down"`)
			curl(t, url, "advance_blocks", `"num_blocks":"1000"`)
			assert.Equal(t, first.Height+1001, ask().Height)

			curl(t, url, "cause_double_sign", `"private_key_address":"`+big+`"`)
			seen := ask()
			assert.Equal(t, map[string]int{small: 1000}, seen.Missed)
			assert.Equal(t, []string{"DUPLICATE_VOTE by " + big}, seen.Misbehaviour)
		})
	}
}
