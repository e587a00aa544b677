package postgres_test

import (
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/postgres"
	"github.com/chainfollow/chainfollow/store/postgres/pgtest"
)

// ends returns the error of a call that must not wait for ever.
func ends(t *testing.T, call func() error) error {
	t.Helper()
	ended := make(chan error, 1)
	go func() { ended <- call() }()
	select {
	case err := <-ended:
		return err
	case <-time.After(patience):
		require.FailNow(t, "the call is stuck")
		return nil
	}
}

func TestStuckCalls(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	// These only wait, so all run at once, however few the processors.
	var all sync.WaitGroup
	defer all.Wait()
	test := func(name string, body func(t *testing.T, schema string)) {
		all.Go(func() { t.Run(name, func(t *testing.T) { body(t, strings.ReplaceAll(name, " ", "_")) }) })
	}

	for name, c := range map[string]struct {
		batch     store.Batch
		trigger   string
		delivered bool
		want      string
	}{
		"a swallowed commit":                 {set("a", "swallow"), "swallow", false, "before"},
		"a commit with a swallowed reply":    {set("a", "swallow"), "swallow", true, "swallow"},
		"a commit swallowed while it writes": {severalParts(), strings.Repeat("\x01", 64), true, "before"},
		"a commit swallowed while it copies": {manyRows(50_000, 1, "copied"), "copied", true, "before"},
	} {
		test(name, func(t *testing.T, schema string) {
			proxy := server.Proxy(t)
			w := lead(t, open(t, proxy.URL+"&schema="+schema, store.Create))
			require.NoError(t, w.Commit(set("a", "before")))
			proxy.Swallow(c.trigger, c.delivered)
			err := ends(t, func() error { return w.Commit(c.batch) })
			require.ErrorIs(t, err, store.ErrUnavailable)
			assert.ErrorContains(t, err, "proxy or firewall")

			standby := lead(t, open(t, server.URL()+"&schema="+schema, store.ReadWrite))
			assert.Equal(t, c.want, get(t, standby, "a"))
			require.NoError(t, standby.Commit(set("a", "standby")))
		})
	}

	test("swallowed reads", func(t *testing.T, schema string) {
		proxy := server.Proxy(t)
		s := open(t, proxy.URL+"&schema="+schema, store.Create)
		snap, err := s.Snapshot()
		require.NoError(t, err)
		var reading sync.WaitGroup
		for _, r := range []store.Reader{snap, lead(t, s)} {
			swallowed := proxy.Swallow("wanted", false)
			reading.Go(func() {
				_, err := r.Get(store.State, []byte("wanted"))
				assert.ErrorIs(t, err, store.ErrUnavailable)
			})
			<-swallowed
		}
		require.NoError(t, ends(t, func() error { reading.Wait(); return nil }))
	})

	test("an idle writer that is replaced", func(t *testing.T, schema string) {
		w := lead(t, open(t, server.URL()+"&schema="+schema, store.Create))
		require.NoError(t, w.Commit(store.Batch{}))
		run(t, connect(t, server), `UPDATE `+schema+`.lease SET epoch = epoch + 1`)
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			assert.ErrorIs(c, w.Commit(store.Batch{}), store.ErrFenced)
		}, patience, poll)
	})

	test("a commit behind a lock", func(t *testing.T, schema string) {
		w := lead(t, open(t, server.URL()+"&schema="+schema, store.Create))
		admin := connect(t, server)
		run(t, admin, `BEGIN; LOCK `+schema+`.state`)
		err := ends(t, func() error { return w.Commit(set("key", "value")) })
		require.ErrorIs(t, err, store.ErrUnavailable)
		assert.ErrorContains(t, err, "held a lock")
		await(t, admin, `SELECT expires < clock_timestamp() FROM `+schema+`.lease`)
	})

	test("a slow commit is not stuck", func(t *testing.T, schema string) {
		w := lead(t, open(t, server.URL()+"&schema="+schema, store.Create))
		run(t, connect(t, server), `ALTER TABLE `+schema+`.state ADD CHECK (pg_sleep(14) IS NOT NULL)`)
		require.NoError(t, w.Commit(set("key", "value")))
	})
}

func TestServerLimitsAreNamedAndRetried(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	admin := connect(t, server)
	for _, setting := range []string{"statement_timeout", "transaction_timeout"} {
		t.Run(setting, func(t *testing.T) {
			location := server.URL() + "&schema=" + setting
			require.NoError(t, open(t, location, store.Create).Close())
			var known bool
			require.NoError(t, admin.QueryRow(t.Context(), `SELECT current_setting($1, true) IS NOT NULL`, setting).Scan(&known))
			stall := `RAISE SQLSTATE '25P04'` // as version 17 and later do
			if known {
				location, stall = location+"&"+setting+"=2s", `PERFORM pg_sleep(60)`
			}
			run(t, admin, `SET search_path = `+setting+`;
				CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN `+stall+`; END $$;
				CREATE TRIGGER stall BEFORE INSERT ON state FOR EACH ROW WHEN (NEW.key = 'slow') EXECUTE FUNCTION stall()`)

			s := open(t, location, store.ReadWrite)
			err := lead(t, s).Commit(set("slow", "value"))
			require.ErrorIs(t, err, store.ErrUnavailable)
			assert.ErrorContains(t, err, "raise the server's "+setting)
			require.NoError(t, lead(t, s).Commit(set("quick", "value")))
		})
	}
}

func TestParametersOfLibpq(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	u, err := url.Parse(server.URL())
	require.NoError(t, err)
	for _, location := range []string{
		server.URL() + "&keepalives=1&keepalives_idle=30&keepalives_interval=10&keepalives_count=3&tcp_user_timeout=9000",
		server.URL() + "&keepalives=0&gssencmode=disable&load_balance_hosts=disable",
		server.URL() + "&gssencmode=prefer&load_balance_hosts=random&sslcompression=0&fallback_application_name=x",
		strings.Replace(server.URL(), u.Host, "localhost:"+u.Port(), 1) + "&hostaddr=127.0.0.1",
		strings.Replace(server.URL(), u.Host, "", 1) + "&hostaddr=127.0.0.1&port=" + u.Port(),
	} {
		s := open(t, location, store.Create)
		require.NoError(t, lead(t, s).Commit(set("key", "value")))
		require.NoError(t, s.Close())
	}
	for location, want := range map[string]string{
		server.URL() + "&keepalives_idle=soon":         "keepalives_idle must be",
		server.URL() + "&gssencmode=require":           "gssencmode must be",
		server.URL() + "&hostaddr=name":                "hostaddr must hold",
		server.URL() + "&hostaddr=127.0.0.1,127.0.0.1": "hostaddr must have",
		server.URL() + "&sslcrl=list":                  `"sslcrl".*remove it from the URL`,
		strings.Replace(server.URL(), u.Host, u.Host+",localhost:"+u.Port(), 1) + "&load_balance_hosts=random": "load_balance_hosts must be",
	} {
		_, err := postgres.Open(location)
		require.Error(t, err)
		assert.Regexp(t, want, err.Error())
	}
}

func TestSerializableByDefault(t *testing.T) {
	t.Parallel()
	primary := pgtest.Start(t)
	run(t, connect(t, primary), `ALTER ROLE test SET default_transaction_isolation = 'serializable'`)
	require.NoError(t, lead(t, open(t, primary.URL(), store.Create)).Commit(set("key", "value")))
	snap, err := open(t, primary.Replica(t).URL(), store.Read).Snapshot()
	require.NoError(t, err)
	assert.Equal(t, "value", get(t, snap, "key"))
}
