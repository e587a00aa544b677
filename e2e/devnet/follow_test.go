package devnet_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend/cometindex"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/sim/devnet"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/pebble"
	"github.com/chainfollow/chainfollow/store/rocksdb"
)

func openStore(t *testing.T) store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), t.TempDir(), store.Create, rocksdb.Engine(), pebble.Engine())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s
}

func follow(ctx context.Context, net *devnet.Net, s store.Store, o follower.Options) error {
	source, err := cometbft.New(cometbft.Config{RPC: chain.RPC{URLs: []string{net.URL()}}, Poll: chain.PollOptions{Interval: poll}})
	if err != nil {
		return err
	}
	return follower.Follow(ctx, s, cometindex.New(), source, o)
}

func digest(t *testing.T, s store.Store) string {
	t.Helper()
	sum, _, err := follower.Digest(t.Context(), s)
	require.NoError(t, err)
	return sum
}

func TestAFollowerConvergesThroughAHundredForks(t *testing.T) {
	// A follower that is waited for meets each fork. One that is not meets them in mid-fetch.
	for name, patient := range map[string]bool{"one at a time": true, "without a pause": false} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(7, 7))
			txs := func() (txs [][]byte) {
				for range random.IntN(4) {
					txs = append(txs, fmt.Appendf(nil, "key%d=%d", random.IntN(10), random.IntN(10)))
				}
				return txs
			}
			net, err := devnet.Start(t.Context(), devnet.Config{Seed: 7})
			require.NoError(t, err)
			defer net.Close()
			require.NoError(t, net.Advance(t.Context(), 10))

			s, rollbacks := openStore(t), 0
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			ended := make(chan error, 1)
			go func() {
				ended <- follow(ctx, net, s, follower.Options{OnCommit: func(c follower.Commit) { rollbacks += min(c.RolledBack, 1) }})
			}()
			converge := func() {
				tip := net.Status()
				require.Eventually(t, func() bool {
					status, err := follower.Inspect(s)
					return len(ended) > 0 || err == nil && status.Tip == chain.Point{Slot: uint64(tip.Height), Hash: chain.Hash(tip.Hash)}
				}, patience, poll)
				if len(ended) > 0 {
					require.FailNow(t, "the follower stopped", <-ended)
				}
			}

			converge()
			for range 100 {
				for range 4 {
					require.NoError(t, net.Commit(ctx, txs()...))
				}
				if patient {
					converge()
				}
				// Shorter, equal and longer branches.
				require.NoError(t, net.Fork(ctx, 1+random.IntN(7), 1+random.IntN(7), txs()...))
				if patient {
					converge()
				}
			}
			converge()
			stop()
			require.ErrorIs(t, <-ended, context.Canceled)
			if patient {
				assert.Equal(t, 100, rollbacks)
			}

			fresh := openStore(t)
			require.NoError(t, follow(t.Context(), net, fresh, follower.Options{Until: chain.UntilHead()}))
			assert.Equal(t, digest(t, fresh), digest(t, s))
		})
	}
}
