package comet

import (
	"bytes"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/cometindex"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/e2e/internal/cometnode"
	"github.com/chainfollow/chainfollow/e2e/internal/program"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/internal/project/testsize"
	"github.com/chainfollow/chainfollow/store/memory"
)

// After each kill the database must open at a block of the chain, no earlier
// than before, with exactly the state of that block. Then the sync goes on.
func testKills(t *testing.T, chainfollow program.Program) {
	const blocks, window = 400, 320
	node := startNode(t, cometnode.Options{})
	mine(t, node, 1, blocks, 12)
	events, err := upToHead(t, newSource(t, node, cometbft.Config{}))
	require.NoError(t, err)

	onEachEngine(t, func(t *testing.T, engine string) {
		seed := rand.Uint64()
		t.Log("seed", seed)
		random := rand.New(rand.NewPCG(seed, 0))
		db := newDatabase(t, chainfollow, engine, window)
		fresh := newDatabase(t, chainfollow, engine, window).sync(t, node.URL)

		// A slow machine needs more kills to get as far, so they go on until
		// enough have hit a sync in progress, all over the chain.
		var last follower.Status
		midSync, wanted := 0, testsize.Pick(25, 50)
		tips := map[backend.Phase]map[uint64]bool{backend.Restoring: {}, backend.Following: {}}
		for kills := 1; midSync < wanted || len(tips[backend.Restoring]) < wanted/10 || len(tips[backend.Following]) < wanted/5; kills++ {
			require.Less(t, kills, 20*wanted, "the kills hit too few different tips: %v", tips)
			killed := followAndKill(t, db, node.URL, random)
			status, err := db.status(t)
			if last.Tip.IsOrigin() && (err != nil || status.Tip.IsOrigin()) {
				continue // it may not even have made the database; the next run must cope
			}
			require.NoError(t, err)
			require.GreaterOrEqual(t, status.Tip.Slot, last.Tip.Slot)
			require.Equal(t, events[status.Tip.Slot-1].Point(), status.Tip)
			require.Equal(t, digestAfter(t, events[:status.Tip.Slot]), db.digest(t), "at %s", status.Tip)

			if last = status; killed && status.Tip.Slot < blocks {
				midSync++
				tips[status.Phase][status.Tip.Slot] = true
			} else {
				require.Equal(t, fresh, db.sync(t, node.URL))
				db, last = newDatabase(t, chainfollow, engine, window), follower.Status{}
			}
		}
		require.Equal(t, fresh, db.sync(t, node.URL))
		t.Logf("%d kills in mid-sync, at %d tips while restoring and %d while following", midSync, len(tips[backend.Restoring]), len(tips[backend.Following]))
	})
}

// followAndKill runs a follower through a proxy that paces it, and sends SIGKILL
// shortly after a random request for blocks, or else while it starts up. It
// reports false if the sync ended first.
func followAndKill(t *testing.T, db database, nodeURL string, random *rand.Rand) (killed bool) {
	t.Helper()
	upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
	// Behind the head, blocks are committed after a quarter of a second's silence.
	requests, delay := 2+random.IntN(10), 200*time.Millisecond+upTo(200*time.Millisecond)
	due := make(chan struct{})
	if random.IntN(6) == 0 {
		requests, delay = 0, upTo(100*time.Millisecond)
		close(due)
	}

	target, err := url.Parse(nodeURL)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorLog = log.New(io.Discard, "", 0)
	var turn sync.Mutex
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if bytes.Contains(body, []byte(`"block_results"`)) {
			turn.Lock()
			time.Sleep(2 * time.Millisecond)
			if requests--; requests == 0 {
				close(due)
			}
			withheld := requests < 0
			turn.Unlock()
			if withheld {
				<-r.Context().Done()
				return
			}
		}
		forward.ServeHTTP(w, r)
	}))
	defer proxy.Close()

	p := db.follow(t, proxy.URL, "--until", "head")
	select {
	case <-due:
		time.Sleep(delay)
	case <-p.exited:
	case <-time.After(patience):
		t.Error("the follower asks for no blocks")
	}
	_ = p.Process.Kill() // fails if it has ended
	<-p.exited
	if p.ProcessState.Exited() {
		require.NoError(t, p.err)
	}
	return !p.ProcessState.Exited()
}

// digestAfter is that of a database which took the events and was never killed.
func digestAfter(t *testing.T, events []chain.Event[cometbft.Block]) string {
	t.Helper()
	db := memory.New()
	runner, err := follower.Open(t.Context(), db, cometindex.New(), follower.Config{})
	require.NoError(t, err)
	require.NoError(t, runner.Apply(events...))
	digest, _, err := follower.Digest(t.Context(), db)
	require.NoError(t, err)
	return digest
}
