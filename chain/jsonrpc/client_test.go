package jsonrpc

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
)

const okReply = `{"jsonrpc":"2.0","id":1,"result":"ok"}`

func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func always(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func connect(t *testing.T, cfg chain.RPC, urls ...string) *Client {
	t.Helper()
	cfg.URLs = urls
	clients, err := New(cfg)
	require.NoError(t, err)
	t.Cleanup(clients[0].http.CloseIdleConnections)
	return clients[0]
}

// connectInMemory serves over pipes, which lets a synctest bubble keep the time.
func connectInMemory(t *testing.T, cfg chain.RPC, path string, handler http.HandlerFunc) *Client {
	t.Helper()
	pipes := pipeListener{make(chan net.Conn), make(chan struct{})}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Hour}
	go func() { _ = server.Serve(pipes) }()
	t.Cleanup(func() { _ = server.Close() })
	c := connect(t, cfg, "http://127.0.0.1"+path)
	c.http.Transport.(*http.Transport).DialContext = func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		pipes.accepted <- far
		return near, nil
	}
	return c
}

type pipeListener struct {
	accepted chan net.Conn
	closed   chan struct{}
}

func (l pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.accepted:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l pipeListener) Close() error { close(l.closed); return nil }
func (pipeListener) Addr() net.Addr { return new(net.TCPAddr) }

func replyOf(text string) *replyReader {
	r := newReplyReader(defaultMaxReply, defaultTimeout, func() {})
	r.start(strings.NewReader(text))
	return r
}

func ask(t *testing.T, c *Client) error {
	t.Helper()
	var result string
	err := c.Call(t.Context(), "ask", nil, &result)
	if err == nil {
		assert.Equal(t, "ok", result)
	}
	return err
}

func TestRequest(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.JSONEq(t, `{"jsonrpc":"2.0","id":1,"method":"ask","params":[]}`, string(body))
		assert.Equal(t, "POST /v3/key?a=b", r.Method+" "+r.RequestURI)
		user, password, _ := r.BasicAuth()
		assert.Equal(t, "me p/w", user+" "+password)
		assert.Equal(t, "token", r.Header.Get("X-Key"))
		assert.Equal(t, "application/json", r.Header.Get("Content-Type"))
		assert.Empty(t, r.Header.Get("Accept-Encoding"), "gzip only costs time on loopback")
		_, _ = io.WriteString(w, okReply)
	})
	c := connect(t, chain.RPC{Header: http.Header{"x-key": {"token"}}}, strings.Replace(url, "http://", " TCP://me:p%2Fw@", 1)+"/v3/key?a=b\r\n")
	require.NoError(t, ask(t, c))
	assert.Equal(t, url, c.String())
}

func TestBadConfiguration(t *testing.T) {
	one := []string{"http://127.0.0.1"}
	for want, cfg := range map[string]chain.RPC{
		"no RPC URL":          {},
		"number 2 must start": {URLs: append(one, "me:hunter2@127.0.0.1:26657")},
		"is malformed":        {URLs: []string{"http://me:hunter2%zz@127.0.0.1"}},
		"malformed: write":    {URLs: []string{"http:///hunter2"}},
		"an @ after its host": {URLs: []string{"http://hunter2:12/34@127.0.0.1"}},
		"is a websocket":      {URLs: []string{"wss://127.0.0.1/hunter2"}},
		"must be positive":    {URLs: one, Rate: -1},
		"line break":          {URLs: one, Header: http.Header{"Key": {"hunter2\r\n"}}},
		"name of an RPC":      {URLs: one, Header: http.Header{"Bearer hunter2": {""}}},
	} {
		_, err := New(cfg)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestEndpointsOnOneHostHaveDistinctNames(t *testing.T) {
	clients, err := New(chain.RPC{URLs: []string{"https://127.0.0.1/a", "https://127.0.0.1/b"}})
	require.NoError(t, err)
	assert.Equal(t, "[https://127.0.0.1 https://127.0.0.1 (URL 2)]", fmt.Sprint(clients))
}

func TestReplies(t *testing.T) {
	for _, tc := range []struct {
		status     int
		body, want string
	}{
		{200, okReply + "\n", ""},
		{200, `[` + okReply + `]`, ""},
		{200, `{"result":"ok","error":null,"extra":[{}],"id":"1"}`, ""},
		{200, `{"id":1,"result":null}`, "answered null"},
		{200, `{"id":1,"result":null,"error":{"code":-32603,"message":"Internal error","data":"pruned"}}`, "RPC error -32603: Internal error pruned"},
		{200, `{"id":null,"error":{"code":3,"message":"no","data":{"a":1}}}`, `RPC error 3: no {"a":1}`},
		{200, `{"error":"no key"}`, "RPC error 0: no key"},
		{500, `{"id":1,"error":{"code":7,"message":"broken"}}`, "RPC error 7: broken"},
		{502, "no\nupstream\x1b[2J\u202e", "HTTP 502 Bad Gateway: no upstream [2J"},
		{401, `{"id":1,"error":{"code":7,"message":"who"}}`, "HTTP 401"},
		{200, ``, "malformed"},
		{200, `[]`, "malformed"},
		{200, `null`, "malformed"},
		{200, `<html>`, "malformed"},
		{200, `{"id":1}`, "neither a result nor an error"},
		{200, `{"id":2,"result":"ok"}`, "no id of this request"},
		{200, `{"id":1,"result":5}`, "malformed"},
		{200, `{"id":1,"result":"no","result":"ok"}`, "malformed"},
		{200, okReply + okReply, "more after the end"},
		{200, `{"id":1,"x":` + strings.Repeat("[", 1<<20), "malformed"},
	} {
		err := ask(t, connect(t, chain.RPC{}, serve(t, always(tc.status, tc.body))))
		if tc.want == "" {
			require.NoError(t, err, tc.body)
			continue
		}
		require.ErrorContains(t, err, tc.want, "%.80s", tc.body)
		assert.Less(t, len(err.Error()), 400)
	}
}

func TestAGatewaysWebPageIsNotQuoted(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=UTF-8")
		always(502, "<html><title>502 Bad Gateway</title></html>")(w, r)
	})
	assert.Regexp(t, "HTTP 502 Bad Gateway$", ask(t, connect(t, chain.RPC{}, url)).Error())
}

func TestFailuresSayHowLongToWait(t *testing.T) {
	now := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, tc := range []struct {
		status           int
		retryAfter, body string
		want             time.Duration
	}{
		{429, "7", "slow down", 7 * time.Second},
		{503, now.Add(time.Minute).Format(http.TimeFormat), "", time.Minute},
		{429, now.Add(-time.Minute).Format(http.TimeFormat), okReply, 0},
		{429, "-1", "", 0},
		{200, "3", failure("null", -32005, "Rate limit exceeded"), 3 * time.Second},
		{200, "3", "[" + failure(1, 429, "over capacity") + "]", 3 * time.Second},
		{502, "", "", 0},
		{200, "", "<html>", 0},
	} {
		c := connect(t, chain.RPC{}, serve(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Date", now.Format(http.TimeFormat))
			w.Header().Set("Retry-After", tc.retryAfter)
			always(tc.status, tc.body)(w, r)
		}))
		var retry *chain.RetryError
		require.ErrorAs(t, ask(t, c), &retry, tc)
		assert.Equal(t, tc.want, retry.After, tc)
	}

	c := connect(t, chain.RPC{}, serve(t, always(200, failure("null", -32005, "batch rate limit"))))
	require.ErrorAs(t, c.Batch(t.Context(), numbered(4)), new(*chain.RetryError))
	assert.Equal(t, maxBatch, c.MaxBatch(), "a rate limit is no batch limit")
	require.ErrorAs(t, ask(t, connect(t, chain.RPC{}, serve(t, always(401, "")))), new(*chain.FatalError))
}

func TestReplyCutShortIsAnError(t *testing.T) {
	for n := range len(okReply) {
		_, err := decode(replyOf(okReply[:n]), []Call{{Result: new(string)}})
		require.Error(t, err, n)
	}
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "1000")
		_, _ = io.WriteString(w, okReply[:20])
	})
	require.ErrorContains(t, ask(t, connect(t, chain.RPC{}, url)), "cut short")
}

func TestCredentialsStayOutOfErrors(t *testing.T) {
	echo := func(r *http.Request) string {
		user, password, _ := r.BasicAuth()
		return fmt.Sprint(r.RequestURI, " ", r.URL.Query()["k"], r.Header["X-Key"], r.Header["Authorization"], user, " ", strings.ToUpper(password))
	}
	for name, handler := range map[string]http.HandlerFunc{
		"page": func(w http.ResponseWriter, r *http.Request) { http.Error(w, echo(r), http.StatusNotFound) },
		"page cut inside a secret": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, strings.Repeat("x", maxQuote-6)+"pathsecret", http.StatusNotFound)
		},
		"RPC error": func(w http.ResponseWriter, r *http.Request) {
			_, _ = fmt.Fprintf(w, `{"id":1,"error":{"code":1,"message":%q}}`, echo(r))
		},
		"malformed": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"pathsecret":}`) },
		"hang-up":   func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"redirect": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, r.RequestURI, http.StatusTemporaryRedirect)
		},
	} {
		url := strings.Replace(serve(t, handler), "://", "://usersecret:p%2Bq@", 1) + "/v3/pathsecret?k=query%2Fsecret"
		err := ask(t, connect(t, chain.RPC{Header: http.Header{"X-Key": {"Bearer headersecret"}}}, url))
		require.Error(t, err, name)
		assert.NotRegexp(t, `(?i)secret|pathse|query|p\+q|dXNlcn`, fmt.Sprintf("%+v", err), name)
	}
}

func TestPlainWordsAreNoSecrets(t *testing.T) {
	const message = "Archive requests on mainnet 137 require a personal token, see v3"
	c := connect(t, chain.RPC{Header: http.Header{"X-Tier": {"personal"}, "X-Api-Key": {"swordfish"}}},
		"http://requests:hunter@127.0.0.1/v3/137/archive/k3yK3y?network=mainnet&token=opensesam")
	assert.Equal(t, message, c.Quote(message))
	assert.Equal(t, "*** *** *** ***", c.Quote("hunter swordfish k3yK3y opensesam"))
}

func TestRateLimitsAreBusy(t *testing.T) {
	for _, tc := range []struct {
		status int
		body   string
		busy   bool
	}{
		{429, "", true},
		{503, "", true},
		{403, "<h1>You are being rate limited</h1>", true},
		{200, failure(1, 429, "over capacity"), true},
		{200, failure("null", -32005, "Rate limit exceeded"), true},
		{400, failure(1, -32000, "the server is busy"), true},
		{200, failure(1, 3, "execution reverted: rate limit exceeded"), false},
		{500, failure(1, 3, "execution reverted: rate limit exceeded"), false},
		{502, "", false},
	} {
		err := ask(t, connect(t, chain.RPC{}, serve(t, always(tc.status, tc.body))))
		require.Error(t, err)
		assert.Equal(t, tc.busy, errors.Is(err, chain.ErrBusy), tc)
	}
}

func TestRedirects(t *testing.T) {
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the request went to another server") })
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/away":
			http.Redirect(w, r, elsewhere, http.StatusTemporaryRedirect)
		case "/moved":
			http.Redirect(w, r, "/", http.StatusPermanentRedirect)
		default:
			_, _ = io.WriteString(w, okReply)
		}
	})
	cfg := chain.RPC{Header: http.Header{"X-Key": {"token"}}}
	require.ErrorContains(t, ask(t, connect(t, cfg, url+"/away")), "redirects to "+elsewhere)
	require.NoError(t, ask(t, connect(t, cfg, url+"/moved")))
}

func TestSizeLimitCountsInflatedBytes(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		z := gzip.NewWriter(w)
		_, _ = io.WriteString(z, strings.Repeat(" ", 1<<20)+okReply)
		_ = z.Close()
	})
	for limit, want := range map[int]error{1<<20 + len(okReply): nil, 1<<20 + len(okReply) - 1: ErrTooLarge} {
		c := connect(t, chain.RPC{MaxReply: int64(limit)}, url)
		c.http.Transport.(*http.Transport).DisableCompression = false // as for a remote node
		require.ErrorIs(t, ask(t, c), want)
	}
}

func TestConcurrentRequestsKeepTheirConnections(t *testing.T) {
	const workers = 32
	var opened atomic.Int32
	var arrived sync.WaitGroup
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		arrived.Done()
		arrived.Wait()
		_, _ = io.WriteString(w, okReply)
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			opened.Add(1)
		}
	}
	arrived.Add(workers)
	server.Start()
	defer server.Close()
	c := connect(t, chain.RPC{}, server.URL)
	for range 5 {
		var round sync.WaitGroup
		for range workers {
			round.Go(func() { assert.NoError(t, ask(t, c)) })
		}
		round.Wait()
		arrived.Add(workers)
	}
	assert.Less(t, int(opened.Load()), 2*workers)
}
