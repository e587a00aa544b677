package jsonrpc

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
)

// subscribe listens until it has been woken n times, or fails.
func subscribe(t *testing.T, c *Client, n int) error {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	return c.Subscribe(ctx, Subscription{Path: "websocket", Method: "subscribe", Params: []string{"heads"}}, func() {
		if n--; n == 0 {
			cancel()
		}
	})
}

// announce sends the messages to a subscriber, and then stays silent.
func announce(t *testing.T, w http.ResponseWriter, r *http.Request, messages ...string) {
	t.Helper()
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = conn.CloseNow() }()
	if _, request, err := conn.Read(r.Context()); err == nil {
		assert.JSONEq(t, `{"jsonrpc":"2.0","id":1,"method":"subscribe","params":["heads"]}`, string(request))
	}
	for _, message := range messages {
		_ = conn.Write(r.Context(), websocket.MessageText, []byte(message))
	}
	_, _, _ = conn.Read(r.Context())
}

func TestSubscribeReconnectsAfterSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var connections atomic.Int32
		c := connectInMemory(t, chain.RPC{Header: http.Header{"X-Key": {"token"}}}, "/key?a=b", func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "/key/websocket?a=b", r.RequestURI)
			assert.Equal(t, "token", r.Header.Get("X-Key"))
			connections.Add(1)
			announce(t, w, r, `{"result":"`+strings.Repeat("x", 1<<20)+`"}`, okReply)
		})
		began := time.Now()
		require.ErrorIs(t, subscribe(t, c, 7), context.Canceled)
		assert.EqualValues(t, 4, connections.Load())
		assert.Equal(t, 3*defaultTimeout, time.Since(began), "a node that has announced a block is not idle")
	})
}

func TestIdleSubscriptionIsCheap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := connectInMemory(t, chain.RPC{}, "", func(w http.ResponseWriter, r *http.Request) { announce(t, w, r, okReply) })
		began := time.Now()
		require.ErrorIs(t, subscribe(t, c, 185), context.Canceled)
		assert.Greater(t, time.Since(began), 24*time.Hour)
	})
}

func TestSubscribeReportsRefusals(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		announce(t, w, r, failure(1, -32603, "too many subscribers at "+r.RequestURI))
	})
	require.EqualError(t, subscribe(t, connect(t, chain.RPC{}, url+"/secret"), 1), "websocket: too many subscribers at ***/websocket")
	require.ErrorContains(t, subscribe(t, connect(t, chain.RPC{}, serve(t, http.NotFound)), 1), "404")
}

func TestSubscribeUsesTheWebsocketURL(t *testing.T) {
	socket := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/ws", r.RequestURI)
		announce(t, w, r, okReply)
	})
	c := connect(t, chain.RPC{}, serve(t, http.NotFound), strings.Replace(socket, "http", "ws", 1)+"/ws")
	require.ErrorIs(t, subscribe(t, c, 1), context.Canceled)
}
