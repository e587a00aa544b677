package postgres_test

import (
	"bytes"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/postgres"
	"github.com/chainfollow/chainfollow/store/postgres/pgtest"
	"github.com/chainfollow/chainfollow/store/storetest"
)

const patience, poll = time.Minute, 50 * time.Millisecond

func open(t *testing.T, location string, mode store.Mode) store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), location, mode, postgres.Engine())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s
}

// lead asks for a writer until it gets one, as a follower does.
func lead(t *testing.T, s store.Store) (w store.Writer) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		var err error
		w, err = s.Writer(t.Context())
		assert.NoError(c, err)
	}, patience, poll)
	return w
}

func set(key, value string) store.Batch {
	return store.Batch{store.State: {{Key: []byte(key), Value: []byte(value)}}}
}

func get(t require.TestingT, r store.Reader, key string) string {
	value, err := r.Get(store.State, []byte(key))
	require.NoError(t, err)
	return string(value)
}

func connect(t *testing.T, server *pgtest.Server) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), server.URL())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.PgConn().Conn().Close() })
	return conn
}

func run(t *testing.T, conn *pgx.Conn, sql string) {
	t.Helper()
	_, err := conn.Exec(t.Context(), sql)
	require.NoError(t, err)
}

func TestContract(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	storetest.Run(t, postgres.Engine(), func(testing.TB) string { return server.Location() })
}

func BenchmarkEngine(b *testing.B) {
	server := pgtest.Start(b)
	storetest.Benchmark(b, postgres.Engine(), func(testing.TB) string { return server.Location() })
}

func TestOneServer(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	admin := connect(t, server)

	t.Run("schemas are apart", func(t *testing.T) {
		a, b := lead(t, open(t, server.URL(), store.Create)), lead(t, open(t, server.URL()+"&schema=Other", store.Create))
		require.NoError(t, a.Commit(set("key", "a")))
		require.NoError(t, b.Commit(set("key", "b")))
		assert.Equal(t, "ab", get(t, a, "key")+get(t, b, "key"))
	})

	t.Run("processes may create a database at once", func(t *testing.T) {
		location := server.Location()
		var all errgroup.Group
		for range 6 {
			all.Go(func() error {
				s, err := postgres.Open(location)
				if err != nil {
					return err
				}
				return s.Close()
			})
		}
		require.NoError(t, all.Wait())
	})

	t.Run("a schema's owner needs no other privilege", func(t *testing.T) {
		run(t, admin, `CREATE USER tenant PASSWORD 'p@ss/word'; CREATE SCHEMA rented AUTHORIZATION tenant`)
		u, err := url.Parse(server.URL() + "&schema=rented")
		require.NoError(t, err)
		u.User = url.UserPassword("tenant", "p@ss/word")
		require.NoError(t, lead(t, open(t, u.String(), store.Create)).Commit(set("key", "value")))
	})

	t.Run("commits are durable whatever the default", func(t *testing.T) {
		w := lead(t, open(t, server.URL()+"&schema=durable&synchronous_commit=off", store.Create))
		run(t, admin, `ALTER TABLE durable.state ADD CHECK (current_setting('synchronous_commit') = 'on')`)
		require.NoError(t, w.Commit(set("key", "value")))
	})

	t.Run("a commit that fails in its last part leaves nothing", func(t *testing.T) {
		s := open(t, server.URL()+"&schema=failing", store.Create)
		run(t, admin, `ALTER TABLE failing.state ADD CHECK (key <> 'z')`)
		require.ErrorContains(t, lead(t, s).Commit(severalParts()), "check constraint")
		snap, err := s.Snapshot()
		require.NoError(t, err)
		assert.Empty(t, get(t, snap, "a"))
	})

	t.Run("snapshots do not starve the writer", func(t *testing.T) {
		s := open(t, server.Location()+"&pool_max_conns=2", store.Create)
		for range 2 {
			_, err := s.Snapshot()
			require.NoError(t, err)
		}
		require.NoError(t, lead(t, s).Commit(set("key", "value")))
	})

	t.Run("refusals are one line without credentials", func(t *testing.T) {
		require.NoError(t, open(t, server.URL()+"&schema=future", store.Create).Close())
		run(t, admin, `UPDATE future.fence SET format = 2; CREATE SCHEMA taken; CREATE TABLE taken.inverse (x int)`)
		u, err := url.Parse(server.URL())
		require.NoError(t, err)
		password, _ := u.User.Password()
		for location, want := range map[string]string{
			server.URL() + "&schema=future":                             "use a newer chainfollow",
			server.URL() + "&schema=taken":                              "not a chainfollow database",
			server.URL() + "&schema=a%22b":                              "letters, digits",
			strings.Replace(server.URL(), "/postgres?", "/absent?", 1):  "createdb",
			"postgres://secret:secret@" + u.Host + "/postgres":          "refused the login",
			"postgres://" + u.Host + "/postgres?user=x&password=secret": "refused the login",
			"postgres://u:secret@" + u.Host + "/postgres?sslmode=what":  "not valid",
			"postgres://u:secret@secret@" + u.Host + "/postgres":        "percent-encode",
			"postgres://u:secret%zz@" + u.Host + "/postgres":            "percent-encode",
			"postgres://" + u.Host + "/secret@" + u.Host + "/postgres":  "percent-encode",
		} {
			_, err := postgres.Open(location)
			require.ErrorContains(t, err, want)
			assert.NotRegexp(t, "\n|secret|"+password, err.Error())
		}
	})
}

// severalParts is a batch from "a" to "z" that takes more than one round trip.
func severalParts() store.Batch {
	return store.Batch{store.State: {
		{Key: []byte("a"), Value: []byte("large")},
		{Key: []byte("m"), Value: bytes.Repeat([]byte{1}, 5<<20)},
		{Key: []byte("z"), Value: []byte("large")},
	}}
}

func TestServerRestart(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	s := open(t, server.URL(), store.Create)
	old := lead(t, s)
	require.NoError(t, old.Commit(set("key", "before")))
	snap, err := s.Snapshot()
	require.NoError(t, err)

	server.Stop()
	assert.ErrorIs(t, old.Commit(set("key", "lost")), store.ErrUnavailable)
	_, err = s.Writer(t.Context())
	assert.ErrorIs(t, err, store.ErrUnavailable)
	_, err = s.Snapshot()
	assert.ErrorIs(t, err, store.ErrUnavailable)
	_, err = postgres.Open(server.URL())
	require.ErrorIs(t, err, store.ErrUnavailable)
	assert.NotRegexp(t, "\n|user=", err.Error())

	require.NoError(t, server.Resume())
	_, err = snap.Get(store.State, []byte("key"))
	assert.ErrorIs(t, err, store.ErrUnavailable, "a snapshot must not move on to a newer state")
	w := lead(t, s)
	assert.Equal(t, "before", get(t, w, "key"))
	require.NoError(t, w.Commit(set("key", "after")))
	assert.ErrorIs(t, old.Commit(set("key", "stale")), store.ErrFenced)
	snap, err = s.Snapshot()
	require.NoError(t, err)
	assert.Equal(t, "after", get(t, snap, "key"))
}

func TestReplica(t *testing.T) {
	t.Parallel()
	primary := pgtest.Start(t)
	w := lead(t, open(t, primary.URL(), store.Create))
	require.NoError(t, w.Commit(set("key", "first")))
	replica := primary.Replica(t)

	_, err := postgres.Open(replica.URL())
	require.ErrorContains(t, err, "write to the primary")
	s := open(t, replica.URL(), store.Read)
	held, err := s.Snapshot()
	require.NoError(t, err)

	require.NoError(t, w.Commit(set("key", "second")))
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		snap, err := s.Snapshot()
		require.NoError(c, err)
		defer snap.Close()
		assert.Equal(c, "second", get(c, snap, "key"))
	}, patience, poll)
	assert.Equal(t, "first", get(t, held, "key"))
}
