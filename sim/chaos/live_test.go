package chaos_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend/cometindex"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/cli/api"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/sim/chaos"
	"github.com/chainfollow/chainfollow/sim/devnet"
	"github.com/chainfollow/chainfollow/store/memory"
)

// A network is devnets with one seed, which make the same blocks.
type network struct {
	*testing.T
	nets []*devnet.Net
	urls []string
}

func newNetwork(t *testing.T, size int) *network {
	n := &network{T: t}
	for i := range size {
		net, err := devnet.Start(t.Context(), devnet.Config{Seed: 1, Powers: []int64{1}})
		require.NoError(t, err)
		t.Cleanup(net.Close)
		n.nets, n.urls = append(n.nets, net), append(n.urls, net.URL())
		n.advance(i, 5)
	}
	return n
}

func (n *network) advance(i, blocks int) { require.NoError(n, n.nets[i].Advance(n.Context(), blocks)) }

// between is a log that acts after each step's tips have been read.
type between func()

func (act between) Write(line []byte) (int, error) {
	act()
	return len(line), nil
}

// watch has each devnet make so many blocks in each step.
func (n *network) watch(blocks ...int) (string, error) {
	return n.watchWith(func() {
		for i, count := range blocks {
			if count > 0 {
				n.advance(i, count)
			}
		}
	})
}

func (n *network) watchWith(act between) (string, error) {
	return chaos.Live(n.Context(), chaos.LiveConfig{Endpoints: n.urls, Steps: 6, Interval: time.Millisecond, Log: act})
}

func failed(t *testing.T, err error, check chaos.Check, pattern string) {
	t.Helper()
	var failure *chaos.CheckError
	require.ErrorAs(t, err, &failure)
	assert.Equal(t, check, failure.Check)
	assert.Regexp(t, pattern, err.Error())
}

func TestLivePassesNodesThatAgreeAtDifferentHeights(t *testing.T) {
	n := newNetwork(t, 4)
	n.advance(0, 2)
	n.nets[3].Close()
	summary, err := n.watch(1, 1, 1)
	require.NoError(t, err)
	assert.Equal(t, "3 of 4 endpoints answer, agree and advance, up to height 13", summary)

	n.nets[2].Close()
	_, err = n.watch(1, 1)
	failed(t, err, chaos.Reach, `2 of 4 endpoints answer, and 3 must; endpoint 3 .*; endpoint 4 `)
}

func TestLiveReportsAStalledNode(t *testing.T) {
	_, err := newNetwork(t, 3).watch(1, 0, 1)
	failed(t, err, chaos.Progress, `check: endpoint 2 \S+ is stalled at block 6 \S+$`)
}

func TestLiveReportsANodeThatFallsEverFurtherBehind(t *testing.T) {
	_, err := newNetwork(t, 2).watch(1, 5)
	failed(t, err, chaos.Converged, `endpoint 1 \S+ is at block 11 `)
}

func TestLiveReportsAForkAtOneHeight(t *testing.T) {
	for _, grow := range []int{2, 4} { // at the tips, and below one of them
		n := newNetwork(t, 3)
		require.NoError(t, n.nets[2].Fork(t.Context(), 2, grow, []byte("other=branch")))
		_, err := n.watch(1, 1, 1)
		failed(t, err, chaos.Agreement, `step 1 .*a fork at height 6: endpoint 2 .* and endpoint 3 `)
	}
}

func TestLiveReportsANodeThatFallsBack(t *testing.T) {
	n := newNetwork(t, 1)
	_, err := n.watchWith(func() { require.NoError(t, n.nets[0].Fork(t.Context(), 3, 1)) })
	failed(t, err, chaos.Fallback, `from block 6 \S+ to 4 `)
}

func TestLiveDoesNotPassWhatItCouldNotCompare(t *testing.T) {
	n := newNetwork(t, 2)
	n.advance(1, 2)
	_, err := n.watchWith(func() {
		n.advance(0, 1)
		n.advance(1, 1)
		require.NoError(t, n.nets[1].Prune(t.Context(), n.nets[1].Status().Height))
	})
	failed(t, err, chaos.Agreement, "could not be compared")
}

func TestLiveComparesAFollowerWithANode(t *testing.T) {
	n := newNetwork(t, 2)
	db := memory.New()
	defer db.Close()
	source, err := cometbft.New(cometbft.Config{RPC: chain.RPC{URLs: n.urls[1:]}})
	require.NoError(t, err)
	// The follower stays ahead of the other node, and so is asked about its past.
	lead := func() {
		n.advance(1, 1)
		require.NoError(t, follower.Follow(t.Context(), db, cometindex.New(), source, follower.Options{Until: chain.UntilHead()}))
	}
	lead()
	handler, err := api.New(db, cometindex.New(), api.Config{})
	require.NoError(t, err)
	server := httptest.NewServer(handler)
	defer server.Close()
	n.urls = []string{n.urls[0], server.URL}
	both := func() {
		n.advance(0, 1)
		lead()
	}
	_, err = n.watchWith(both)
	require.NoError(t, err)

	require.NoError(t, n.nets[0].Fork(t.Context(), 1, 1, []byte("other=branch")))
	_, err = n.watchWith(both)
	failed(t, err, chaos.Agreement, "a fork at height 12")
}

func TestLiveOnlyReadsAndKeepsCredentialsToItself(t *testing.T) {
	var (
		mu    sync.Mutex
		asked []string
	)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		_, password, _ := r.BasicAuth()
		asked = append(asked, fmt.Sprintf("%s %s %s", r.Method, r.URL, password))
		http.Redirect(w, r, "/fork", http.StatusFound)
	}))
	address := strings.Replace(server.URL, "//", "//user:secret1@", 1) + "/secret2?key=secret3"
	for _, cause := range []string{"status 302", "refused"} {
		_, err := chaos.Live(context.Background(), chaos.LiveConfig{Endpoints: []string{address}})
		failed(t, err, chaos.Reach, cause)
		assert.NotContains(t, err.Error(), "secret")
		server.Close()
	}
	assert.Equal(t, []string{"GET /secret2/status?key=secret3 secret1"}, asked)
}
