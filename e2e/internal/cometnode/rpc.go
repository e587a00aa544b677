package cometnode

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"

	"github.com/cometbft/cometbft/libs/log"
	"github.com/cometbft/cometbft/node"
	"github.com/cometbft/cometbft/rpc/jsonrpc/server"
)

// An rpcServer serves CometBFT's own handlers. The node's own server would not
// do: it outlives the node on open connections, and lets go of its port.
type rpcServer struct {
	*httptest.Server

	mu      sync.RWMutex // held for reading during a request
	handler http.Handler // nil while the node is down

	sockets sync.Map // the websockets' connections, as keys
}

func newRPCServer() *rpcServer {
	s := new(rpcServer)
	s.Server = httptest.NewUnstartedServer(s)
	s.Config.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateHijacked {
			s.sockets.Store(conn, nil)
		}
	}
	s.Start()
	return s
}

func (s *rpcServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.RLock()
	handler := s.handler
	if r.URL.Path == "/websocket" {
		s.mu.RUnlock() // it ends only when detach closes it
	} else {
		defer s.mu.RUnlock()
	}
	if handler == nil {
		panic(http.ErrAbortHandler) // hang up
	}
	handler.ServeHTTP(w, r)
}

func (s *rpcServer) attach(n *node.Node) error {
	env, err := n.ConfigureRPC()
	if err != nil {
		return err
	}
	routes, mux, logger := env.GetRoutes(), http.NewServeMux(), log.NewNopLogger()
	server.RegisterRPCFuncs(mux, routes, logger)
	sockets := server.NewWebsocketManager(routes, server.OnDisconnect(func(client string) {
		_ = n.EventBus().UnsubscribeAll(context.Background(), client) // it may have had none
	}))
	mux.HandleFunc("/websocket", sockets.WebsocketHandler)
	limits := server.DefaultConfig()
	limits.MaxRequestBatchSize = n.Config().RPC.MaxRequestBatchSize

	s.mu.Lock()
	defer s.mu.Unlock()
	s.handler = server.PreChecksHandler(server.RecoverAndLogHandler(mux, logger), limits)
	return nil
}

func (s *rpcServer) detach() {
	s.CloseClientConnections()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handler = nil
	for conn := range s.sockets.Range {
		_ = conn.(net.Conn).Close()
		s.sockets.Delete(conn)
	}
}
