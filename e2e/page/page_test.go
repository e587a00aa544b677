package page

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/cli"
	"github.com/chainfollow/chainfollow/sim/devnet"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/pebble"
)

var (
	scores = backend.NewTable("scores", backend.String, backend.Uint64)
	_      = backend.NewIndex(scores, "by_score", backend.Uint64, func(_ string, score uint64) uint64 { return score })
)

// scorer takes each transaction for NAME=SCORE.
var scorer = backend.New(backend.Schema{Name: "scorer", Tables: backend.Tables(scores)},
	func(tx *backend.Tx, b chain.Block[cometbft.Block]) error {
		for _, t := range b.Body.Txs {
			name, text, _ := strings.Cut(string(t.Bytes), "=")
			score, err := strconv.ParseUint(text, 10, 64)
			if err != nil {
				return err
			}
			scores.Put(tx, name, score)
		}
		return nil
	})

// follow runs that command until stop is called or the test ends, and returns its URL.
func follow(t *testing.T, flags ...string) (url string, stop func()) {
	program := cli.Program{Name: "scorer", Engines: []store.Engine{pebble.Engine()}, Indexers: []cli.Indexer{cli.Index[cometbft.Block]{
		Backend: scorer,
		Source: func(s cli.Setup) (chain.Source[cometbft.Block], error) {
			return cometbft.New(cometbft.Config{RPC: s.RPC, Poll: chain.PollOptions{Interval: 50 * time.Millisecond}})
		},
	}}}
	args := append([]string{"follow", "--db", t.TempDir(), "--listen", "0"}, flags...)
	ctx, cancel := context.WithCancel(t.Context())
	printed, stdout := io.Pipe()
	var running sync.WaitGroup
	running.Go(func() {
		defer stdout.Close()
		assert.Zero(t, program.Run(ctx, args, stdout, t.Output()))
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	line, err := bufio.NewReader(printed).ReadString('\n')
	require.NoError(t, err)
	return strings.TrimSpace(line), stop
}

func serve(t *testing.T, status int) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, "<!doctype html>")
	}))
	t.Cleanup(server.Close)
	return server.URL
}

const (
	markup = "<b>bold</b><script>alert(1)</script>\u202e"
	// The scores are those of 45 players, whose names sort the other way round.
	firstPage  = `^1\|2\|.*\|20$`
	secondPage = `^21\|22\|.*\|40$`
)

func TestThePageInABrowser(t *testing.T) {
	b := openBrowser(t)
	net, err := devnet.Start(t.Context(), devnet.Config{Seed: 1})
	require.NoError(t, err)
	t.Cleanup(net.Close)
	for score := 1; score <= 45; score++ {
		require.NoError(t, net.Commit(t.Context(), fmt.Appendf(nil, "p%d=%d", 100-score, score)))
	}
	friend, stranger, broken := serve(t, http.StatusOK), serve(t, http.StatusOK), serve(t, http.StatusServiceUnavailable)
	url, stop := follow(t, "--rpc", net.URL(), "--rpc", broken+"/SECRET", "--cors", friend)
	part := func(name string, test func(*testing.T, browser)) {
		t.Run(name, func(t *testing.T) { test(t, browser{t, b.ctx}) })
	}

	part("another origin", func(t *testing.T, b browser) {
		const fetch = `fetch(%q, {headers: {"Last-Event-ID": "needs a preflight"}}).then((r) => r.json()).then((s) => s.role, () => "blocked")`
		b.do(chromedp.Navigate(stranger))
		assert.Equal(t, "blocked", evaluate[string](b, fetch, url+"/status"))
		b.do(chromedp.Navigate(friend))
		assert.Equal(t, "follower", evaluate[string](b, fetch, url+"/status"))
	})

	b.do(chromedp.Navigate(url))
	part("status", func(t *testing.T, b browser) {
		b.shows("#state, #tip, #lag, #phase, #left", `^Live\|46\|0\|Following\|None$`)
		b.shows("#endpoints .good", "Healthy46$")
		b.shows("#endpoints .bad", regexp.QuoteMeta(strings.TrimPrefix(broken, "http://"))+".*503")
		assert.NotContains(t, evaluate[string](b, `document.body.textContent`), "SECRET")
		b.shows(".block strong", `\|44\|45\|46$`)
	})

	part("pages of an index", func(t *testing.T, b browser) {
		b.shows("td.value", `^45\|44\|`)
		b.set("#index", "by_score")
		b.shows("td.value", firstPage)
		b.click("#next")
		b.shows("td.value", secondPage)
		require.NoError(t, net.Commit(t.Context(), []byte("late=43")))
		b.shows("#tip", "47")
		b.click("#next")
		b.shows("td.value, #read-at, #next:disabled", `^As of block 46\|41\|42\|43\|44\|45\|Next$`)
		b.click("#previous")
		b.shows("td.value", secondPage)
		b.set("[name=from]", "43")
		b.shows("td.key", `^late\|p57\|p56\|p55$`)
	})

	part("a fork", func(t *testing.T, b browser) {
		require.NoError(t, net.Fork(t.Context(), 3, 4, []byte(markup+"=99")))
		b.shows(".block.dropped strong", `^45\|46\|47$`)
		b.shows(".block.tip strong", `^48$`)
		b.shows("#forks li", `^3 blocks taken backTo block 44[^|]*$`)
		b.shows("td.key", "^p57"+regexp.QuoteMeta(`|<b>bold</b><script>alert(1)</script>\u{202e}`)+"$")
		assert.Zero(t, evaluate[int](b, `document.querySelectorAll("#rows b, #rows script").length`))
	})

	part("an earlier block", func(_ *testing.T, b browser) {
		b.set("[name=from]", "")
		b.set("#reverse", "true")
		b.click(`.block[title^="40:"]`)
		b.shows("#read-at, td.value", `^As of block 40\|39\|38\|`)
		b.set("#at", "49")
		b.shows("#rows-note", "^Read at slot 49")
		b.set("#at", "")
		b.shows("#read-at, td.value", `^As of block 48\|99\|43\|`)
	})

	part("screens", func(_ *testing.T, b browser) {
		b.photograph("light", 1200)
		b.photograph("dark", 1200)
		b.photograph("light", 360)
	})

	part("only its own files", func(t *testing.T, b browser) {
		assert.Empty(t, evaluate[[]string](b, `performance.getEntriesByType("resource").map((e) => e.name).filter((url) => !url.startsWith(origin))`))
		assert.Equal(t, "TypeError", evaluate[string](b, `try { document.createElement("p").innerHTML = "<b>" } catch (e) { e.name }`))
	})

	stop()
	b.shows("#state", "Offline")
}
