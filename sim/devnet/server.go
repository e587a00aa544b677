package devnet

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"reflect"
	"strings"
	"time"

	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/config"
	cstypes "github.com/cometbft/cometbft/consensus/types"
	cmtjson "github.com/cometbft/cometbft/libs/json"
	"github.com/cometbft/cometbft/libs/log"
	cmtnet "github.com/cometbft/cometbft/libs/net"
	"github.com/cometbft/cometbft/mempool"
	"github.com/cometbft/cometbft/p2p"
	"github.com/cometbft/cometbft/rpc/core"
	rpcserver "github.com/cometbft/cometbft/rpc/jsonrpc/server"
	"github.com/cometbft/cometbft/types"
	"github.com/cometbft/cometbft/version"
)

// subscriptionBuffer is how many events a subscriber may fall behind. A real
// node allows 200, which Advance would overrun in a blink.
const subscriptionBuffer = 10_000

func listen(ctx context.Context, address string) (net.Listener, error) {
	network, rest := cmtnet.ProtocolAndAddress(address)
	if network == "http" {
		network = "tcp"
	}
	if network == "tcp" && strings.HasPrefix(rest, ":") {
		rest = "127.0.0.1" + rest
	}
	listener, err := new(net.ListenConfig).Listen(ctx, network, rest)
	if err != nil {
		return nil, fmt.Errorf("cannot serve the RPC on %q: %w; choose a free address of the form host:port", address, err)
	}
	return listener, nil
}

type connKey struct{}

// serve answers each request from the node that is current when it arrives.
func (d *Net) serve() {
	limits := rpcserver.DefaultConfig()
	current := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { d.node.Load().rpc.ServeHTTP(w, r) })
	// There is no write timeout, since advance_blocks takes as long as the application does.
	d.server = &http.Server{
		Handler:        rpcserver.PreChecksHandler(rpcserver.RecoverAndLogHandler(current, log.NewNopLogger()), limits),
		ReadTimeout:    limits.ReadTimeout,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: limits.MaxHeaderBytes,
		ConnContext:    func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) },
	}
	d.running.Go(func() { d.stop(fmt.Errorf("the RPC server failed: %w", d.server.Serve(d.listener))) })
}

// route gives a node CometBFT's routes and the devnet's own.
func (d *Net) route(n *node) error {
	env := d.environment(n)
	if err := env.InitGenesisChunks(); err != nil {
		return err
	}
	routes := env.GetRoutes()
	maps.Copy(routes, d.steeringRoutes())
	mux := http.NewServeMux()
	rpcserver.RegisterRPCFuncs(mux, routes, env.Logger)

	sockets := rpcserver.NewWebsocketManager(routes,
		rpcserver.ReadLimit(env.Config.MaxBodyBytes),
		rpcserver.WriteChanCapacity(env.Config.WebSocketWriteBufferSize),
		rpcserver.OnDisconnect(func(client string) {
			_ = d.bus.UnsubscribeAll(context.Background(), client) // it may have had no subscription
		}))
	// A websocket is bound to these routes, so it must not outlive the node.
	serving, retire := context.WithCancel(d.life)
	mux.HandleFunc("/websocket", func(w http.ResponseWriter, r *http.Request) {
		if conn, ok := r.Context().Value(connKey{}).(net.Conn); ok {
			defer context.AfterFunc(serving, func() { _ = conn.Close() })()
		}
		sockets.WebsocketHandler(w, r)
	})
	n.rpc, n.retire = mux, retire
	return nil
}

func (d *Net) environment(n *node) *core.Environment {
	first := n.apps.members[0]
	engine := standIn{node: n, info: p2p.DefaultNodeInfo{
		ProtocolVersion: p2p.NewProtocolVersion(version.P2PProtocol, n.state.Version.Consensus.Block, n.state.Version.Consensus.App),
		DefaultNodeID:   p2p.PubKeyToID(first.key.PubKey()),
		Network:         n.state.ChainID,
		Version:         version.TMCoreSemVer,
		Moniker:         "devnet",
		Other:           p2p.DefaultNodeInfoOther{TxIndex: "on", RPCAddress: d.URL()},
	}}
	env := &core.Environment{
		ProxyAppQuery: first.query, ProxyAppMempool: n.checker,
		StateStore: n.states, BlockStore: n.blocks, EvidencePool: n.evidence.Pool,
		TxIndexer: n.txIndex, BlockIndexer: n.blockIndex,
		Mempool: intake{n.mempool.Mempool, d}, EventBus: d.bus,
		ConsensusState: engine, ConsensusReactor: engine, P2PTransport: engine,
		P2PPeers: p2p.NewSwitch(config.DefaultP2PConfig(), nil), // never started, so it has no peers
		PubKey:   first.key.PubKey(), GenDoc: d.cfg.Genesis,
		Logger: log.NewNopLogger(), Config: *config.DefaultRPCConfig(),
	}
	env.Config.SubscriptionBufferSize = subscriptionBuffer
	// CometBFT 0.40 needs this field and 0.38 lacks it. The user's go.mod picks the version.
	if field := reflect.ValueOf(env).Elem().FieldByName("MempoolReactor"); field.IsValid() {
		field.Set(reflect.ValueOf(engine))
	}
	return env
}

// intake is the mempool as the broadcast routes see it.
type intake struct {
	mempool.Mempool
	net *Net
}

// CheckTx gives the transaction to the current node, even if the request began before a fork.
func (in intake) CheckTx(tx types.Tx, callback func(*abci.ResponseCheckTx), info mempool.TxInfo) error {
	return in.net.steer(context.Background(), func(n *node) error {
		if err := n.mempool.CheckTx(tx, callback, info); err != nil {
			return err
		}
		return in.net.drain(n)
	})
}

// standIn answers for the consensus engine and the network, which a devnet lacks.
type standIn struct {
	core.Consensus // nil: the routes call only the two methods below
	node           *node
	info           p2p.DefaultNodeInfo
}

func (s standIn) NodeInfo() p2p.NodeInfo { return s.info }
func (standIn) Listeners() []string      { return []string{} }
func (standIn) IsListening() bool        { return false }
func (standIn) WaitSync() bool           { return false }

func (s standIn) GetRoundStateJSON() ([]byte, error) {
	round, err := s.roundState()
	if err != nil {
		return nil, err
	}
	return cmtjson.Marshal(round)
}

func (s standIn) GetRoundStateSimpleJSON() ([]byte, error) {
	round, err := s.roundState()
	if err != nil {
		return nil, err
	}
	return cmtjson.Marshal(round.RoundStateSimple())
}

// roundState is that of a real node that waits to begin the next height.
func (s standIn) roundState() (*cstypes.RoundState, error) {
	state, err := s.node.states.Load()
	if err != nil {
		return nil, err
	}
	round := &cstypes.RoundState{
		Height: nextHeight(state), Step: cstypes.RoundStepNewHeight,
		StartTime: state.LastBlockTime, CommitTime: state.LastBlockTime,
		LockedRound: -1, ValidRound: -1, CommitRound: -1,
		Validators: state.Validators, LastValidators: state.LastValidators,
		Votes: cstypes.NewHeightVoteSet(state.ChainID, nextHeight(state), state.Validators),
	}
	if commit := s.node.blocks.LoadSeenCommit(state.LastBlockHeight); commit != nil {
		round.LastCommit = commit.ToVoteSet(state.ChainID, state.LastValidators)
	}
	return round, nil
}
