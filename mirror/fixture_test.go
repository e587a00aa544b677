package mirror_test

import (
	"context"
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/mirror"
	"github.com/chainfollow/chainfollow/mirror/sink"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
	"github.com/chainfollow/chainfollow/store/postgres/pgtest"
)

// A payment adds to an account, or closes it if the amount is 0.
type payment struct {
	Account string `json:"account"`
	Amount  int64  `json:"amount"`
}

var (
	balances = backend.NewTable("balances", backend.String, backend.BigInt)
	payments = backend.NewTable("payments", backend.Uint64, backend.Struct[payment]())
	_        = backend.NewIndex(payments, "by_account", backend.String, func(_ uint64, p payment) string { return p.Account })

	ledger = backend.New(backend.Schema{Name: "ledger", Tables: backend.Tables(balances, payments)}, pay)
)

func pay(tx *backend.Tx, b chain.Block[payment]) error {
	payments.Put(tx, b.Slot, b.Body)
	if b.Body.Amount == 0 {
		balances.Delete(tx, b.Body.Account)
	} else {
		balances.Update(tx, b.Body.Account, func(n *big.Int) *big.Int { return n.Add(n, big.NewInt(b.Body.Amount)) })
	}
	return nil
}

// A world is a source whose chain a test grows and forks, and a model of every block's state.
type world struct {
	mu      sync.Mutex
	random  *rand.Rand
	blocks  []chain.Block[payment]
	states  map[string]string // by the text of a hash
	changed chan struct{}
}

func newWorld() *world {
	return &world{random: rand.New(rand.NewPCG(1, 2)), states: map[string]string{"": "/"}, changed: make(chan struct{})}
}

// fork replaces the newest blocks with n others.
func (w *world) fork(depth, n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.blocks = slices.Clone(w.blocks[:len(w.blocks)-depth])
	for range n {
		b := chain.Block[payment]{Slot: uint64(len(w.blocks) + 1), Hash: chain.Hash(fmt.Sprint("h", len(w.states)))}
		b.Body = payment{fmt.Sprint("a", w.random.IntN(40)), w.random.Int64N(5)}
		w.blocks = append(w.blocks, b)
		w.states[b.Hash.String()] = model(w.blocks)
	}
	close(w.changed)
	w.changed = make(chan struct{})
}

func (w *world) grow(n int) { w.fork(0, n) }

// model and stateQuery give the same text for the same state.
func model(blocks []chain.Block[payment]) string {
	sums := map[string]int64{}
	var paid, held []string
	for _, b := range blocks {
		sums[b.Body.Account] += b.Body.Amount
		if b.Body.Amount == 0 {
			delete(sums, b.Body.Account)
		}
		paid = append(paid, fmt.Sprint(b.Slot, b.Body.Account, "+", b.Body.Amount))
	}
	for _, account := range slices.Sorted(maps.Keys(sums)) {
		held = append(held, fmt.Sprint(account, "=", sums[account]))
	}
	return strings.Join(held, " ") + "/" + strings.Join(paid, " ")
}

const (
	hashQuery  = `SELECT coalesce(hash, '') FROM chainfollow_block`
	stateQuery = `SELECT concat((SELECT string_agg(key || '=' || value, ' ' ORDER BY key) FROM balances), '/',
		(SELECT string_agg(key || x.index_key || '+' || amount, ' ' ORDER BY key) FROM payments FULL JOIN payments_by_account x USING (key)))`
)

func (w *world) stateAt(hash string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.states[hash]
}

func (w *world) tip() chain.Point {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.blocks[len(w.blocks)-1].Point()
}

func (w *world) Identity(context.Context) (chain.Identity, error) {
	return chain.Identity{Kind: "test", ID: "test"}, nil
}

func (w *world) Stream(ctx context.Context, req chain.Request, emit func(...chain.Event[payment]) error) error {
	for held := slices.Clone(req.Points); ; {
		w.mu.Lock()
		blocks, changed := w.blocks, w.changed
		w.mu.Unlock()
		req.Report(chain.Health{Head: uint64(len(blocks))})
		shared := slices.IndexFunc(held, func(p chain.Point) bool {
			return p.IsOrigin() || int(p.Slot) <= len(blocks) && blocks[p.Slot-1].Hash == p.Hash
		})
		if shared < 0 {
			return &chain.DeepForkError{MayResync: true}
		}
		held = held[shared:]
		events := []chain.Event[payment]{chain.RollBack[payment](held[0])}
		for _, b := range blocks[held[0].Slot:] {
			events, held = append(events, chain.Forward(b, held[0].Hash, uint64(len(blocks))-b.Slot)), slices.Insert(held, 0, b.Point())
		}
		held = held[:min(len(held), req.Window+1)]
		if err := emit(events...); err != nil || req.Until != (chain.Until{}) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changed:
		}
	}
}

// A rig is a chain, a database that follows it, and the URL of its mirror.
type rig struct {
	*world
	t        *testing.T
	db       store.Store
	backend  backend.Backend[payment]
	url      string
	location string
	options  follower.Options
}

func newRig(t *testing.T, server *pgtest.Server) *rig {
	return &rig{world: newWorld(), t: t, db: memory.New(), backend: ledger, url: server.Location(), location: "here", options: follower.Options{Window: 20}}
}

func (r *rig) open() (sink.Mirror, *follower.Reader) {
	m, err := mirror.Open(r.url)
	require.NoError(r.t, err)
	r.t.Cleanup(m.Close)
	reader, err := follower.NewReader(r.db, r.backend)
	require.NoError(r.t, err)
	return m, reader
}

func (r *rig) follow(ctx context.Context, o follower.Options) error {
	return follower.Follow(ctx, r.db, r.backend, r.world, o)
}

func (r *rig) untilHead() follower.Options {
	o := r.options
	o.Until = chain.UntilHead()
	return o
}

func (r *rig) trySync() (sink.Status, error) {
	m, reader := r.open()
	defer m.Close()
	err := m.Follow(r.t.Context(), sink.Database{Reader: reader, Location: r.location}, r.untilHead(), r.follow)
	return m.Status(), err
}

// sync follows to the head with the mirror, checks it, and returns how many copies that took.
func (r *rig) sync() (copies int) {
	r.t.Helper()
	status, err := r.trySync()
	require.NoError(r.t, err)
	r.requireEqual()
	return status.Copies
}

func (r *rig) syncWithoutMirror() { require.NoError(r.t, r.follow(r.t.Context(), r.untilHead())) }

// start follows until stop is called, which requires that nothing else has stopped it.
func (r *rig) start() (m sink.Mirror, stop func()) {
	m, reader := r.open()
	ctx, cancel := context.WithCancel(r.t.Context())
	ended := make(chan error, 1)
	go func() {
		ended <- m.Follow(ctx, sink.Database{Reader: reader, Location: r.location}, r.options, r.follow)
	}()
	stop = sync.OnceFunc(func() {
		cancel()
		require.ErrorIs(r.t, <-ended, context.Canceled)
		m.Close()
	})
	r.t.Cleanup(stop)
	return m, stop
}

func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	require.Eventually(r.t, holds, 2*time.Minute, 2*time.Millisecond, what)
}

func (r *rig) awaitMirror(m sink.Mirror) {
	r.t.Helper()
	r.eventually("the mirror is at the tip", func() bool { return m.Status().State == sink.Following && m.Status().Tip == r.tip() })
}

func (r *rig) awaitDatabase() {
	r.t.Helper()
	r.eventually("the database is at the tip", func() bool {
		status, _ := follower.Inspect(r.db)
		return status.Tip == r.tip()
	})
}

// connect returns a user's connection, with the mirror's schema on its path.
func connect(location string) (*pgx.Conn, error) {
	return pgx.Connect(context.Background(), strings.Replace(location, "&schema=", "&search_path=", 1))
}

func (r *rig) connect() *pgx.Conn {
	conn, err := connect(r.url)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { conn.Close(context.Background()) })
	return conn
}

func (r *rig) schema() string {
	u, err := url.Parse(r.url)
	require.NoError(r.t, err)
	return u.Query().Get("schema")
}

func (r *rig) exec(sql string) {
	r.t.Helper()
	conn := r.connect()
	defer conn.Close(r.t.Context())
	_, err := conn.Exec(r.t.Context(), sql)
	require.NoError(r.t, err)
}

func (r *rig) ask(query string) string {
	r.t.Helper()
	conn := r.connect()
	defer conn.Close(r.t.Context())
	return askOn(r.t, conn, query)
}

func askOn(t *testing.T, conn *pgx.Conn, query string) (answer string) {
	t.Helper()
	require.NoError(t, conn.QueryRow(t.Context(), query).Scan(&answer))
	return answer
}

func (r *rig) requireEqual() {
	r.t.Helper()
	hash := r.tip().Hash.String()
	require.Equal(r.t, hash, r.ask(hashQuery))
	require.Equal(r.t, r.stateAt(hash), r.ask(stateQuery))
}

func (r *rig) verify() (differences []string, _ error) {
	m, reader := r.open()
	defer m.Close()
	_, err := m.Verify(r.t.Context(), reader, func(d sink.Difference) error {
		differences = append(differences, fmt.Sprintf("%s %s|%s", d.Table, d.Database, d.SQL))
		return nil
	})
	return differences, err
}

// onServer runs each test with a rig of its own, and all on one server.
func onServer(t *testing.T, tests map[string]func(*testing.T, *rig)) {
	server := pgtest.Start(t)
	for _, name := range slices.Sorted(maps.Keys(tests)) {
		t.Run(name, func(t *testing.T) { tests[name](t, newRig(t, server)) })
	}
}
