package process_test

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/cometindex"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/cli"
	"github.com/chainfollow/chainfollow/internal/project/testsize"
	"github.com/chainfollow/chainfollow/sim/chaos"
	"github.com/chainfollow/chainfollow/sim/chaos/process"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/pebble"
)

// asFollower names the backend with which the test binary acts as a user's program.
const asFollower = "CHAOS_TEST_BACKEND"

var writers = backend.NewTable("writers", backend.Uint64, backend.Int64)

var backends = map[string]backend.Backend[cometbft.Block]{
	"sound": cometindex.New(),
	"impure": backend.New(backend.Schema{Name: "impure", Tables: backend.Tables(writers)},
		func(tx *backend.Tx, b chain.Block[cometbft.Block]) error {
			writers.Put(tx, b.Slot, int64(os.Getpid()))
			return nil
		}),
	"failing": backend.New(backend.Schema{Name: "failing"}, func(*backend.Tx, chain.Block[cometbft.Block]) error {
		return os.ErrInvalid
	}),
}

func TestMain(m *testing.M) {
	if b, ok := backends[os.Getenv(asFollower)]; ok {
		cli.Main(cli.Program{Name: "indexer", Engines: []store.Engine{pebble.Engine()}, Indexers: []cli.Indexer{cli.Index[cometbft.Block]{
			Backend: b,
			Source: func(s cli.Setup) (chain.Source[cometbft.Block], error) {
				return cometbft.New(cometbft.Config{RPC: s.RPC})
			},
		}}})
	}
	m.Run()
}

func run(ctx context.Context, t *testing.T, backend string, c chaos.Config) (summary string, err error) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Setenv(asFollower, backend)
	summary, err = process.Mode(process.Program{}).Run(ctx, c)
	left, unread := os.ReadDir(dir)
	require.NoError(t, unread)
	assert.Empty(t, left)
	return summary, err
}

func TestFollowersOutlastKillsForksAndStalls(t *testing.T) {
	var log strings.Builder
	summary, err := run(t.Context(), t, "sound", chaos.Config{Seed: 1, Nodes: 2, Steps: testsize.Pick(20, 400), Log: &log})
	require.NoError(t, err, log.String())
	t.Log(summary)
	for _, line := range []string{
		"advances, with 50 of 60", "stalled, with 40 of 60", "advances, with 67 of 99", "stalled, with 66 of 99",
		"validator 5: power 0", "validator 2: power 32", "kill -9", "the chain forks",
	} {
		assert.Contains(t, log.String(), line)
	}
	assert.Equal(t, 2, strings.Count(log.String(), "all digests equal"))
}

func TestABrokenFollowerIsFound(t *testing.T) {
	for backend, check := range map[string]chaos.Check{"impure": chaos.State, "failing": chaos.Progress} {
		_, err := run(t.Context(), t, backend, chaos.Config{Nodes: 1, Steps: 1})
		var failure *chaos.CheckError
		require.ErrorAs(t, err, &failure)
		assert.Equal(t, check, failure.Check, err)
	}
}

type interrupter context.CancelFunc

func (cancel interrupter) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "at height") {
		cancel()
	}
	return len(line), nil
}

func TestAnInterruptedRunCleansUp(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := run(ctx, t, "sound", chaos.Config{Nodes: 1, Log: interrupter(cancel)})
	assert.Equal(t, context.Canceled, err)
}
