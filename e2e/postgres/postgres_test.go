package postgres

import (
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/e2e/internal/program"
	"github.com/chainfollow/chainfollow/internal/project/testsize"
	"github.com/chainfollow/chainfollow/store/postgres/pgtest"
)

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, 2*time.Minute, 50*time.Millisecond, what)
}

func TestOnPostgreSQL(t *testing.T) {
	server := pgtest.Start(t)
	chainfollow := program.Build(t)
	t.Run("a backup from a folder follows on", func(t *testing.T) { testMove(t, chainfollow, server) })
	t.Run("followers and readers survive failures", func(t *testing.T) { testFailover(t, chainfollow, server) })
	t.Run("a swallowed connection does not stall them", func(t *testing.T) { testSwallowed(t, chainfollow, server) })
}

// syncFolder returns a database on the default engine, which is RocksDB if it is built in.
func syncFolder(t *testing.T, chainfollow program.Program, w *world) string {
	db := filepath.Join(t.TempDir(), "db")
	chainfollow.Run(t, "follow", "--chain", "cometbft", "--rpc", w.URL(), "--db", db, "--window", "10", "--until", "head")
	return db
}

func testMove(t *testing.T, chainfollow program.Program, server *pgtest.Server) {
	w := newWorld(t)
	for range 30 {
		w.step(t, 0)
	}
	folder, moved := syncFolder(t, chainfollow, w), server.Location()
	assert.Contains(t, chainfollow.Refuse(t, "backup", "--db", folder, "--engine", "pebble", moved), "--engine pebble cannot keep")
	chainfollow.Run(t, "backup", "--db", folder, moved)

	// The fork is below the copy's tip, so it needs the rollback points.
	w.step(t, 5)
	chainfollow.Run(t, "follow", "--db", moved, "--rpc", w.URL(), "--until", "head")
	want := chainfollow.Run(t, "digest", "--json", "--db", syncFolder(t, chainfollow, w))
	assert.Equal(t, want, chainfollow.Run(t, "digest", "--json", "--db", moved))
	assert.Contains(t, chainfollow.Run(t, "verify", "--db", moved, "--rpc", w.URL()), "equals the chain at 27 ")

	back := filepath.Join(t.TempDir(), "back")
	chainfollow.Run(t, "backup", "--db", moved, back)
	assert.Equal(t, want, chainfollow.Run(t, "digest", "--json", "--db", back))

	wrong, err := url.Parse(moved)
	require.NoError(t, err)
	wrong.User = url.UserPassword(wrong.User.Username(), "SECRET")
	line := chainfollow.Refuse(t, "status", "--db", wrong.String())
	assert.Contains(t, line, "password")
	assert.NotContains(t, line, "SECRET")
}

func readyAs(t *testing.T, s *program.Server, role string) bool {
	status, code := get[struct {
		Role  string
		Ready bool
	}](t, s.URL+"/status")
	return code == http.StatusOK && status.Role == role && status.Ready
}

func awaitRole(t *testing.T, s *program.Server, role string) {
	t.Helper()
	eventually(t, "a process is ready as "+role, func() bool { return readyAs(t, s, role) })
}

func testSwallowed(t *testing.T, chainfollow program.Program, server *pgtest.Server) {
	const schema = "&schema=swallowed"
	w, proxy := newWorld(t), server.Proxy(t)
	follow := func(db, role string) *program.Server {
		s := chainfollow.Serve(t, "follow", "--chain", "cometbft", "--rpc", w.URL(), "--db", db+schema)
		awaitRole(t, s, role)
		return s
	}
	leader, standby := follow(proxy.URL, "follower"), follow(server.URL(), "standby")
	atTip := func() bool {
		status, _ := get[struct{ Tip chain.Point }](t, standby.URL+"/status")
		return status.Tip == w.chain()[len(w.chain())-1]
	}
	eventually(t, "the leader is at the tip", atTip)

	swallowed := proxy.Swallow("key=1", false) // the next block's transaction
	w.step(t, 0)
	<-swallowed
	since := time.Now()
	eventually(t, "the leader is not ready", func() bool { return !readyAs(t, leader, "follower") })
	t.Logf("not ready after %.1f s", time.Since(since).Seconds())
	eventually(t, "the block is committed", atTip)
	t.Logf("committed after %.1f s", time.Since(since).Seconds())
	require.NoError(t, leader.Process.Signal(syscall.SIGTERM))
	require.NoError(t, leader.Wait())
	assert.Contains(t, leader.Log(t), "proxy or firewall")
}

func testFailover(t *testing.T, chainfollow program.Program, server *pgtest.Server) {
	const schema = "&schema=failover"
	w, db := newWorld(t), server.URL()+schema
	follow := func(role string) *program.Server {
		s := chainfollow.Serve(t, "follow", "--chain", "cometbft", "--rpc", w.URL(), "--db", db)
		awaitRole(t, s, role)
		return s
	}
	leader, standby := follow("follower"), follow("standby")
	assert.Contains(t, chainfollow.Refuse(t, "reset", "--db", db, "--yes"), "another process is using the database")

	servers := []*program.Server{
		chainfollow.Serve(t, "serve", "--db", db),
		chainfollow.Serve(t, "serve", "--db", server.Replica(t).URL()+schema),
	}
	readers := []*reader{{url: servers[0].URL}, {url: servers[1].URL}}
	stopFirst := repeat(t, 50*time.Millisecond, func() { readers[0].read(t, w) })
	stopSecond := repeat(t, 50*time.Millisecond, func() { readers[1].read(t, w) })
	events := &subscriber{url: servers[1].URL}
	repeat(t, 50*time.Millisecond, func() { events.listen(t) })
	stopChain := repeat(t, 150*time.Millisecond, func() { w.wander(t) })

	// survive waits until a block that was made after a failure has reached each reader.
	survive := func(failure string, cause func() error) {
		require.NoError(t, cause())
		since := time.Now()
		for i, where := range []string{"primary", "replica"} {
			eventually(t, "a new block after "+failure, func() bool {
				tip := readers[i].tip.Load()
				if tip == nil {
					return false
				}
				b, _ := w.block(*tip)
				return b.made.After(since)
			})
			t.Logf("%s: a new block is read from the %s after %.1f s", failure, where, time.Since(since).Seconds())
		}
	}
	survive("the start", func() error { return nil })
	for range testsize.Pick(1, 5) {
		survive("kill -9 of the leader", leader.Process.Kill)
		leader, standby = standby, follow("standby")

		survive("SIGSTOP of the leader", func() error { return leader.Process.Signal(syscall.SIGSTOP) })
		survive("SIGCONT of that leader", func() error { return leader.Process.Signal(syscall.SIGCONT) })
		leader, standby = standby, leader
		awaitRole(t, standby, "standby")

		survive("a restart of the server", server.Restart)
		eventually(t, "one of the two leads", func() bool {
			leader, standby = standby, leader
			return readyAs(t, leader, "follower") && readyAs(t, standby, "standby")
		})
	}
	survive("SIGTERM of the leader", func() error { return leader.Process.Signal(syscall.SIGTERM) })
	require.NoError(t, leader.Wait())

	stopChain()
	eventually(t, "the stream is at the tip", func() bool { return slices.Equal(w.chain(), events.chain()) })
	w.step(t, 2) // a fork that the stream cannot miss
	eventually(t, "the stream gives the canonical chain", func() bool { return slices.Equal(w.chain(), events.chain()) })
	want := chainfollow.Run(t, "digest", "--json", "--db", syncFolder(t, chainfollow, w))
	assert.Equal(t, want, chainfollow.Run(t, "digest", "--json", "--db", db))

	stopFirst()
	stopSecond()
	location, err := url.Parse(db)
	require.NoError(t, err)
	password, _ := location.User.Password()
	for _, s := range append(servers, standby) {
		require.NoError(t, s.Process.Signal(syscall.SIGINT))
		require.NoError(t, s.Wait())
		assert.NotContains(t, s.Log(t), password)
	}
	t.Logf("%d blocks with %d forks; replies that were right: %d and %d, refused: %d and %d", len(w.blocks), w.forks,
		readers[0].correct.Load(), readers[1].correct.Load(), readers[0].refused.Load(), readers[1].refused.Load())
}
