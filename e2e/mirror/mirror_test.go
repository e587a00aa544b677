package mirror

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/big"
	"math/rand/v2"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/e2e/internal/gethnode"
	"github.com/chainfollow/chainfollow/e2e/internal/program"
	"github.com/chainfollow/chainfollow/internal/project/testsize"
	"github.com/chainfollow/chainfollow/store/postgres/pgtest"
)

// A world is a chain with one transfer from the zero address in each block.
type world struct {
	*gethnode.Node
	random *rand.Rand

	mu      sync.Mutex // held while a block is made, so the model is never behind a reader
	amounts []int64    // of the canonical blocks
	states  map[string]string
}

// stateQuery gives the block, and what fork records for it.
const stateQuery = `SELECT hash, concat_ws(' ', (SELECT count(*) FROM transfers), (SELECT sum(amount) FROM transfers),
	(SELECT sum(value) FROM balances WHERE value > 0)) FROM chainfollow_block`

// fork replaces the newest blocks with one.
func (w *world) fork(t *testing.T, depth int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	amount, to := 1+w.random.Int64N(1e12), evm.Address{1, byte(w.random.IntN(8))}
	require.NoError(t, w.Reorg(uint64(depth), []gethnode.Tx{gethnode.Emit(gethnode.Contract(0), gethnode.Transfer(evm.Address{}, to, big.NewInt(amount)))}))
	w.amounts = append(w.amounts[:len(w.amounts)-depth], amount)
	var sum int64
	for _, a := range w.amounts {
		sum += a
	}
	w.states[w.head()] = fmt.Sprint(len(w.amounts), sum, sum)
}

func (w *world) head() string {
	_, hash := w.Head()
	return fmt.Sprintf("%x", hash[:])
}

// look checks the mirror against the model, and returns its block, or nothing in an outage.
func (w *world) look(t *testing.T, location string) (hash string) {
	conn, err := pgx.Connect(context.Background(), location)
	if err != nil {
		return ""
	}
	defer conn.Close(context.Background())
	var state string
	if conn.QueryRow(context.Background(), stateQuery).Scan(&hash, &state) != nil {
		return ""
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	assert.Equal(t, w.states[hash], state, "at block %s", hash)
	return hash
}

func get(t *testing.T, address string) string {
	reply, err := http.Get(address)
	require.NoError(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	return string(body)
}

func TestThroughForksKillsAndRestarts(t *testing.T) {
	server, chainfollow := pgtest.Start(t), program.Build(t)
	node, err := gethnode.Start()
	require.NoError(t, err)
	defer node.Close()
	w := &world{Node: node, random: rand.New(rand.NewPCG(1, 1)), states: map[string]string{}}
	for range 30 {
		w.fork(t, 0)
	}
	db, sql := filepath.Join(t.TempDir(), "db"), server.URL()
	follow := []string{"follow", "--chain", "evm", "--rpc", node.URL(), "--db", db, "--sql", sql, "--poll-interval", "10ms"}
	chainfollow.Run(t, append(follow, "--until", "head")...)
	require.Equal(t, w.head(), w.look(t, sql))

	other := filepath.Join(t.TempDir(), "other")
	assert.Contains(t, chainfollow.Refuse(t, "follow", "--chain", "evm", "--rpc", node.URL(), "--db", other, "--sql", sql), "mirrors another database")

	var reader sync.WaitGroup
	var stop atomic.Bool
	defer reader.Wait()
	defer stop.Store(true)
	reader.Go(func() {
		for ; !stop.Load(); time.Sleep(10 * time.Millisecond) {
			w.look(t, sql)
		}
	})
	eventually := func(what string, holds func() bool) {
		require.Eventually(t, holds, 2*time.Minute, 10*time.Millisecond, what)
	}
	wander := func() {
		for range 5 {
			w.fork(t, max(0, w.random.IntN(8)-4))
			time.Sleep(time.Duration(w.random.IntN(30)) * time.Millisecond) // so that a kill comes at any moment
		}
	}
	settle := func() {
		for range 16 { // no node is believed while its head is below the tip
			w.fork(t, 0)
		}
		eventually("the mirror is at the head", func() bool { return w.look(t, sql) == w.head() })
	}
	process := chainfollow.Serve(t, follow...)
	for round := range testsize.Pick(4, 60) {
		wander()
		if round%2 == 0 {
			require.NoError(t, process.Process.Kill())
			_, _ = process.Process.Wait() // for its lock on the folder
			wander()
			process = chainfollow.Serve(t, follow...)
		} else {
			server.Stop()
			wander()
			eventually("the outage shows", func() bool { return strings.Contains(get(t, process.URL+"/status"), `"sql":{"state":"failing"`) })
			assert.Contains(t, get(t, process.URL+"/metrics"), `chainfollow_sql_state{state="failing"} 1`)
			require.NoError(t, server.Resume())
		}
		settle()
		assert.Contains(t, get(t, process.URL+"/metrics"), "chainfollow_sql_copies_total 0\n")
	}
	eventually("the status has caught up", func() bool { return strings.Contains(get(t, process.URL+"/status"), w.head()+`"},"lag":0}`) })
	parsed, err := url.Parse(sql)
	require.NoError(t, err)
	password, _ := parsed.User.Password()
	assert.Contains(t, process.Log(t), "the SQL mirror is failing")
	assert.NotContains(t, process.Log(t), password)

	conn, err := pgx.Connect(t.Context(), sql)
	require.NoError(t, err)
	defer conn.Close(t.Context())
	for table, query := range map[string]string{
		"balances": `SELECT json_build_object('key', json_build_object('token', token, 'holder', holder), 'value', value::text) FROM balances ORDER BY token, holder`,
		"transfers": `SELECT json_build_object('key', json_build_object('block', block, 'index', index), 'value', json_build_object(
			'token', token, 'from', "from", 'to', "to", 'amount', amount::text, 'tx_hash', tx_hash, 'log_index', log_index)) FROM transfers ORDER BY block, index`,
	} {
		rows, _ := conn.Query(t.Context(), query)
		inSQL, err := pgx.CollectRows(rows, pgx.RowTo[json.RawMessage])
		require.NoError(t, err)
		dumped := slices.Collect(strings.Lines(chainfollow.Run(t, "dump", "--db", db, table)))
		require.Len(t, inSQL, len(dumped))
		for i := range dumped {
			assert.JSONEq(t, dumped[i], string(inSQL[i]))
		}
	}
	verified := chainfollow.Run(t, "verify", "--db", db, "--sql", sql, "--rpc", node.URL())
	assert.Contains(t, verified, "the SQL mirror equals the database at ")
	assert.Contains(t, verified, "the database equals the chain at ")
	stop.Store(true)
	reader.Wait()
	_, err = conn.Exec(t.Context(), "DELETE FROM transfers WHERE block = 3")
	require.NoError(t, err)
	assert.Regexp(t, `differs from the database at .* in 1 row`, chainfollow.Refuse(t, "verify", "--db", db, "--sql", sql))
}
