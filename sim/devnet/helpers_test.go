package devnet_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	dbm "github.com/cometbft/cometbft-db"
	"github.com/cometbft/cometbft/abci/example/kvstore"
	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/light"
	"github.com/cometbft/cometbft/light/provider"
	lighthttp "github.com/cometbft/cometbft/light/provider/http"
	lightdb "github.com/cometbft/cometbft/light/store/db"
	rpchttp "github.com/cometbft/cometbft/rpc/client/http"
	"github.com/cometbft/cometbft/types"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/sim/devnet"
)

const (
	patience = time.Minute
	poll     = 5 * time.Millisecond
	year     = 365 * 24 * time.Hour
)

// start runs a devnet for the length of the test, with CometBFT's stock client.
func start(t testing.TB, cfg devnet.Config) (*devnet.Net, *rpchttp.HTTP) {
	t.Helper()
	net, err := devnet.Start(t.Context(), cfg)
	require.NoError(t, err)
	t.Cleanup(net.Close)
	client, err := rpchttp.New(net.URL(), "/websocket")
	require.NoError(t, err)
	return net, client
}

func address(net *devnet.Net, i int) string { return net.Status().Validators[i].Address }

func tx(key string, value int) []byte { return fmt.Appendf(nil, "%s=%d", key, value) }

func query(t *testing.T, client *rpchttp.HTTP, key string) string {
	t.Helper()
	reply, err := client.ABCIQuery(t.Context(), "", []byte(key))
	require.NoError(t, err)
	return string(reply.Response.Value)
}

func blockAt(t *testing.T, client *rpchttp.HTTP, height int64) *types.Block {
	t.Helper()
	reply, err := client.Block(t.Context(), &height)
	require.NoError(t, err)
	return reply.Block
}

func lightBlockAt(t *testing.T, client *rpchttp.HTTP, height int64) *types.LightBlock {
	t.Helper()
	block, err := lighthttp.NewWithClient("devnet", client).LightBlock(t.Context(), height)
	require.NoError(t, err)
	return block
}

// verifyChain has CometBFT's light client check each block from the base to the tip.
func verifyChain(t *testing.T, net *devnet.Net, client *rpchttp.HTTP) {
	t.Helper()
	status, node := net.Status(), lighthttp.NewWithClient("devnet", client)
	trust := light.TrustOptions{Period: 100 * year, Height: status.Base, Hash: blockAt(t, client, status.Base).Hash()}
	verifier, err := light.NewClient(t.Context(), "devnet", trust, node, []provider.Provider{node},
		lightdb.New(dbm.NewMemDB(), "devnet"), light.SequentialVerification())
	require.NoError(t, err)
	tip, err := verifier.VerifyLightBlockAtHeight(t.Context(), status.Height, status.Time)
	require.NoError(t, err)
	require.Equal(t, status.Hash, tip.Hash())
}

// A spy is a kvstore that remembers its last block, and whose replies can be altered.
type spy struct {
	abci.Application
	finalize func(*abci.RequestFinalizeBlock, *abci.ResponseFinalizeBlock)

	mu   sync.Mutex
	last *abci.RequestFinalizeBlock
}

func newSpy(db dbm.DB) *spy { return &spy{Application: kvstore.NewApplication(db)} }

func (s *spy) FinalizeBlock(ctx context.Context, req *abci.RequestFinalizeBlock) (*abci.ResponseFinalizeBlock, error) {
	s.mu.Lock()
	s.last = req
	s.mu.Unlock()
	reply, err := s.Application.FinalizeBlock(ctx, req)
	if s.finalize != nil {
		s.finalize(req, reply)
	}
	return reply, err
}

func (s *spy) lastBlock() *abci.RequestFinalizeBlock {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last
}

// startSpies is start with a spy for each validator.
func startSpies(t *testing.T, cfg devnet.Config) (*devnet.Net, *rpchttp.HTTP, []*spy) {
	t.Helper()
	var spies []*spy
	cfg.App = func(db dbm.DB) abci.Application {
		spies = append(spies, newSpy(db))
		return spies[len(spies)-1]
	}
	net, client := start(t, cfg)
	return net, client, spies
}

func hexOf(address []byte) string { return fmt.Sprintf("%X", address) }
