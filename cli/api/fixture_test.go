package api_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/cli/api"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience, often = time.Minute, 2 * time.Millisecond

type cell struct {
	Owner string `json:"owner"`
	N     uint8  `json:"n"`
}

var (
	words = backend.NewTable("words", backend.String, backend.String)
	cells = backend.NewTable("cells", backend.Ordered[cell](), backend.Uint64)

	cellsByValue = backend.NewIndex(cells, "by_value", backend.Uint64, func(_ cell, value uint64) uint64 { return value })
)

// A script is a block's body: what the block does.
type script = func(*backend.Tx)

var scripted = backend.New(backend.Schema{Name: "scripted", Version: 1, Tables: backend.Tables(words, cells)},
	func(tx *backend.Tx, b chain.Block[script]) error {
		b.Body(tx)
		return nil
	})

// put sets each word to value.
func put(value string, keys ...string) script {
	return func(tx *backend.Tx) {
		for _, key := range keys {
			words.Put(tx, key, value)
		}
		tx.SetMeta("value", value)
	}
}

// A server is a handler on a loopback port, and the writer of its database.
type server struct {
	testing.TB
	*api.Handler
	*follower.Runner[script]
	url    string
	dial   dialFunc
	client *http.Client
	stop   func()
	router routers.Router
	blocks int
}

func start(t testing.TB, window int, c api.Config) *server {
	return startOn(t, memory.New(), window, c)
}

// startOn opens no writer if window is 0.
func startOn(t testing.TB, db store.Store, window int, c api.Config) *server {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return serveOn(t, l, new(net.Dialer).DialContext, db, window, c)
}

// inBubble runs a test on a fake clock, with a server whose connections are pipes.
func inBubble(t *testing.T, window int, c api.Config, test func(*testing.T, *server)) {
	synctest.Test(t, func(t *testing.T) {
		l := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
		test(t, serveOn(t, l, l.dial, memory.New(), window, c))
	})
}

type pipeListener struct {
	conns   chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func (*pipeListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 80} }

func (l *pipeListener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	l.conns <- far
	return near, nil
}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

func serveOn(t testing.TB, l net.Listener, dial dialFunc, db store.Store, window int, c api.Config) *server {
	t.Helper()
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	s := &server{TB: t, dial: dial, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 128, DialContext: dial}}}
	var err error
	if window > 0 {
		s.Runner, err = follower.Open(t.Context(), db, scripted, follower.Config{Window: window})
		require.NoError(t, err)
	}
	s.Handler, err = api.New(db, scripted, c)
	require.NoError(t, err)
	s.url = "http://" + l.Addr().String()
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- s.Serve(ctx, l) }()
	s.stop = sync.OnceFunc(func() {
		s.client.CloseIdleConnections()
		cancel()
		assert.NoError(t, <-served)
	})
	t.Cleanup(s.stop)

	s.router, err = legacy.NewRouter(s.description())
	require.NoError(t, err)
	return s
}

func (s *server) description() *openapi3.T {
	_, body, err := s.fetch("/openapi.json")
	require.NoError(s, err)
	description, err := openapi3.NewLoader().LoadFromData(body)
	require.NoError(s, err)
	return description
}

func (s *server) next(slot uint64, do script) chain.Block[script] {
	s.blocks++
	return chain.Block[script]{Slot: slot, Hash: chain.Hash("#" + strconv.Itoa(s.blocks)), Body: do}
}

func (s *server) apply(slot uint64, do script, ahead uint64) chain.Point {
	require.NoError(s, s.Apply(chain.Forward(s.next(slot, do), s.Tip().Hash, ahead)))
	return s.Tip()
}

func (s *server) follow(do script) chain.Point  { return s.apply(s.Tip().Slot+1, do, 0) }
func (s *server) restore(do script) chain.Point { return s.apply(s.Tip().Slot+1, do, 1<<40) }

// A fetched is a response whose body has been read and closed.
type fetched struct{ *http.Response }

func (s *server) fetch(target string) (fetched, []byte, error) {
	response, err := s.client.Get(s.url + target)
	if err != nil {
		return fetched{}, nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return fetched{response}, body, err
}

type answer struct {
	status int
	body   string
	Point  chain.Point
	Value  json.RawMessage
	Rows   []backend.Row
	Next   string
	Error  struct{ Code, Message string }
}

// get checks each reply against the server's own description of it.
func (s *server) get(format string, args ...any) answer {
	s.Helper()
	response, body, err := s.fetch(fmt.Sprintf(format, args...))
	require.NoError(s, err)
	assert.Equal(s, "nosniff", response.Header.Get("X-Content-Type-Options"))
	route, wildcards, err := s.router.FindRoute(response.Request)
	require.NoError(s, err)
	request := &openapi3filter.RequestValidationInput{Request: response.Request, PathParams: wildcards, Route: route}
	require.NoError(s, openapi3filter.ValidateResponse(s.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: request, Status: response.StatusCode, Header: response.Header, Body: io.NopCloser(bytes.NewReader(body)),
	}))
	if response.StatusCode == http.StatusOK {
		for name := range response.Request.URL.Query() {
			assert.NotNil(s, route.Operation.Parameters.GetByInAndName("query", name), "%s is not described", name)
		}
	}
	a := answer{status: response.StatusCode, body: string(body)}
	_ = json.Unmarshal(body, &a) // the metrics are not JSON, and a huge slot is not a number
	return a
}

func (a answer) refusal() string { return fmt.Sprintf("%d %s", a.status, a.Error.Code) }

func (a answer) keys() (keys []string) {
	for _, row := range a.Rows {
		keys = append(keys, string(row.Key))
	}
	return keys
}

func text(p chain.Point) string {
	if p.IsOrigin() {
		return "origin"
	}
	return fmt.Sprintf("%d:%s", p.Slot, p.Hash)
}
