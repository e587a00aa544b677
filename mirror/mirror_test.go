package mirror_test

import (
	"encoding/json"
	"math/big"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/mirror"
	"github.com/chainfollow/chainfollow/mirror/sink"
	"github.com/chainfollow/chainfollow/store/memory"
)

// byHand is the ledger with an inverse of its own, which leaves no keys in the window.
type byHand struct{ backend.Backend[payment] }

type inverse struct {
	Slot    uint64
	Account string
	Balance *big.Int
}

func (byHand) Follow(tx *backend.Tx, b chain.Block[payment]) ([]byte, error) {
	before, _ := balances.Get(tx, b.Body.Account)
	if err := pay(tx, b); err != nil {
		return nil, err
	}
	return json.Marshal(inverse{b.Slot, b.Body.Account, before})
}

func (byHand) ApplyInverse(tx *backend.Tx, encoded []byte) error {
	var i inverse
	if err := json.Unmarshal(encoded, &i); err != nil {
		return err
	}
	payments.Delete(tx, i.Slot)
	balances.Put(tx, i.Account, i.Balance)
	if i.Balance.Sign() == 0 {
		balances.Delete(tx, i.Account)
	}
	return nil
}

func TestCatchingUp(t *testing.T) {
	afterAFork := func(t *testing.T, r *rig) {
		r.grow(50)
		r.sync()
		for _, depth := range []int{3, 12, 1} {
			r.fork(depth, depth+1)
			r.syncWithoutMirror()
			assert.Zero(t, r.sync())
		}
	}
	onServer(t, map[string]func(*testing.T, *rig){
		"a database that exists is copied once": func(t *testing.T, r *rig) {
			r.grow(50)
			r.syncWithoutMirror()
			assert.Equal(t, 1, r.sync())
			assert.Zero(t, r.sync())
		},
		"a fork while it was away needs no copy": afterAFork,
		"nor with a hand-written inverse": func(t *testing.T, r *rig) {
			r.backend = byHand{ledger}
			afterAFork(t, r)
		},
		"nor does a rollback": func(t *testing.T, r *rig) {
			r.grow(10)
			r.sync()
			runner, err := follower.Open(t.Context(), r.db, ledger, follower.Config{})
			require.NoError(t, err)
			require.NoError(t, runner.RollBack(chain.Point{}))
			r.fork(10, 4)
			assert.Zero(t, r.sync())
		},
		"nor do restored blocks, after a fork and some blocks that it missed": func(t *testing.T, r *rig) {
			r.grow(50)
			r.sync()
			r.fork(2, 5)
			r.syncWithoutMirror()
			r.fork(4, 300)
			assert.Zero(t, r.sync())
			r.fork(5, 6)
			assert.Zero(t, r.sync())
		},
		"a refill keeps what users have made, and what they are reading": func(t *testing.T, r *rig) {
			r.grow(50)
			r.sync()
			r.exec(`CREATE VIEW rich AS SELECT * FROM balances WHERE value > 3; CREATE INDEX mine ON balances (value);
				GRANT SELECT ON balances TO PUBLIC; ALTER TABLE payments ADD note text DEFAULT 'mine'`)
			reader := r.connect()
			_, err := reader.Exec(t.Context(), "BEGIN ISOLATION LEVEL REPEATABLE READ")
			require.NoError(t, err)
			before := askOn(t, reader, hashQuery)

			r.fork(10, 100)
			r.syncWithoutMirror()
			assert.Equal(t, 1, r.sync())
			assert.Equal(t, r.stateAt(before), askOn(t, reader, stateQuery))
			assert.Equal(t, "t t t t", r.ask(`SELECT concat_ws(' ', EXISTS (SELECT FROM rich), to_regclass('mine') IS NOT NULL,
				has_table_privilege('public', 'balances', 'SELECT'), (SELECT bool_and(note = 'mine') FROM payments))`))
		},
		"a refill joins no table row by row, though the statistics call it empty": func(t *testing.T, r *rig) {
			r.grow(50)
			r.sync()
			r.exec(`UPDATE pg_class SET reltuples = 0, relpages = 1 WHERE oid = 'payments'::regclass;
				CREATE FUNCTION refuse_loops() RETURNS trigger LANGUAGE plpgsql AS $$
				DECLARE plan json;
				BEGIN
					EXECUTE 'EXPLAIN (FORMAT json) ' || split_part(current_query(), ';', 1) INTO plan;
					ASSERT plan::text NOT LIKE '%Nested Loop%', plan::text;
					RETURN NULL;
				END $$;
				CREATE TRIGGER refuse_loops BEFORE DELETE ON payments EXECUTE FUNCTION refuse_loops()`)
			r.grow(100)
			r.syncWithoutMirror()
			assert.Equal(t, 1, r.sync())
		},
		"a reset is followed by a copy, since the same blocks may give other rows": func(t *testing.T, r *rig) {
			r.grow(30)
			r.backend = backend.New(ledger.Schema(), func(tx *backend.Tx, b chain.Block[payment]) error {
				b.Body.Amount++
				return pay(tx, b)
			})
			_, err := r.trySync()
			require.NoError(t, err)
			require.NoError(t, follower.Reset(t.Context(), r.db))
			r.backend = ledger
			assert.Equal(t, 1, r.sync())
		},
		"so is a resync": func(t *testing.T, r *rig) {
			r.grow(60)
			r.options.Resync, r.location = true, ""
			m, _ := r.start()
			r.awaitMirror(m)
			r.fork(40, 45)
			r.awaitMirror(m)
			r.requireEqual()
			assert.Equal(t, 2, m.Status().Copies)
		},
		"a backup takes over with no copy": func(t *testing.T, r *rig) {
			r.grow(30)
			r.sync()
			backup := memory.New()
			_, err := follower.Copy(t.Context(), backup, r.db)
			require.NoError(t, err)
			r.grow(5)
			r.sync()
			r.db, r.location = backup, "elsewhere"
			r.fork(3, 4)
			assert.Zero(t, r.sync())
		},
		"a table that was dropped is made again": func(_ *testing.T, r *rig) {
			r.grow(5)
			m, _ := r.start()
			r.awaitMirror(m)
			r.exec("DROP TABLE balances")
			r.grow(1)
			r.awaitMirror(m)
			r.requireEqual()
		},
	})
}

func TestRefusals(t *testing.T) {
	refused := func(t *testing.T, r *rig, want string) {
		t.Helper()
		_, err := r.trySync()
		require.ErrorContains(t, err, want)
		// A follower that would run for ever learns it at once, too.
		m, reader := r.open()
		require.ErrorContains(t, m.Follow(t.Context(), sink.Database{Reader: reader, Location: r.location}, r.options, r.follow), want)
	}
	onServer(t, map[string]func(*testing.T, *rig){
		"a table that it did not make": func(t *testing.T, r *rig) {
			r.grow(5)
			r.exec("CREATE SCHEMA " + r.schema())
			for _, name := range []string{"balances", "chainfollow_block", "chainfollow_state"} {
				r.exec("CREATE TABLE " + name + " AS SELECT 'mine' AS key")
				refused(t, r, "has a table "+name)
				assert.Equal(t, "mine", r.ask("SELECT key FROM "+name))
				r.exec("DROP TABLE " + name)
			}
			r.sync()
			r.exec("ALTER TABLE balances RENAME TO old; CREATE TABLE balances (LIKE old INCLUDING ALL)")
			refused(t, r, "has a table balances")
		},
		"another database's mirror, until that is handed over": func(t *testing.T, r *rig) {
			r.grow(5)
			r.sync()
			before := r.ask(stateQuery)
			r.db, r.location = memory.New(), "elsewhere"
			r.grow(5)
			refused(t, r, `mirrors another database, of backend "ledger" on chain "test"`)
			assert.Equal(t, before, r.ask(stateQuery))
			r.exec("UPDATE chainfollow_state SET instance = NULL")
			assert.Equal(t, 1, r.sync())
		},
		"tables of another shape": func(t *testing.T, r *rig) {
			r.grow(5)
			r.sync()
			other := backend.NewTable("balances", backend.String, backend.String)
			r.db = memory.New()
			r.backend = backend.New(backend.Schema{Name: "ledger", Tables: backend.Tables(other, payments)}, func(*backend.Tx, chain.Block[payment]) error { return nil })
			refused(t, r, `run: DROP TABLE "`+r.schema()+`"."balances"`)
			r.exec("DROP TABLE balances")
			_, err := r.trySync()
			require.NoError(t, err)
		},
		"a user who may not create tables": func(t *testing.T, r *rig) {
			r.grow(1)
			r.exec("CREATE ROLE analyst; CREATE SCHEMA " + r.schema())
			asOwner := r.url
			r.url += "&role=analyst"
			refused(t, r, "may not create tables")
			r.url = asOwner
			r.exec("GRANT ALL ON SCHEMA " + r.schema() + " TO analyst")
			r.url += "&role=analyst"
			r.sync()
			r.exec("UPDATE chainfollow_state SET instance = NULL")
			assert.Equal(t, 1, r.sync())
		},
		"a wrong password, which it does not repeat": func(t *testing.T, r *rig) {
			r.grow(1)
			r.url = strings.Replace(r.url, "test:", "test:SECRET", 1)
			refused(t, r, "refused the login")
			_, err := r.trySync()
			assert.NotContains(t, err.Error(), "SECRET")
		},
	})
}

func TestBadURLs(t *testing.T) {
	for _, url := range []string{"SECRET", "mysql://u:SECRET@127.0.0.1/db", "postgres://u:SECRET@x@127.0.0.1/db", "postgres://u:SECRET@127.0.0.1/db?schema=a%3Bb"} {
		_, err := mirror.Open(url)
		require.Error(t, err, url)
		assert.NotContains(t, err.Error(), "SECRET")
	}
}

func TestVerify(t *testing.T) {
	onServer(t, map[string]func(*testing.T, *rig){
		"it names each row that differs": func(t *testing.T, r *rig) {
			r.grow(5)
			r.sync()
			r.exec(`INSERT INTO balances VALUES ('nobody', 7); DELETE FROM payments_by_account WHERE key = 2; UPDATE payments SET amount = NULL WHERE key = 1`)
			r.grow(3)
			r.syncWithoutMirror()
			differences, err := r.verify()
			require.NoError(t, err)
			require.Len(t, differences, 3)
			assert.Equal(t, `balances |{"key":"nobody","value":7}`, differences[0])
			assert.Regexp(t, `^payments \{"key":1,.*"amount":\d}\|\{"key":1,.*"amount":null}$`, differences[1])
			assert.Regexp(t, `^payments_by_account \{"index_key":"a\d+","key":2}\|$`, differences[2])

			r.exec("UPDATE chainfollow_state SET instance = NULL")
			assert.Equal(t, 1, r.sync())
			differences, err = r.verify()
			require.NoError(t, err)
			assert.Empty(t, differences)
		},
		"it says why it cannot compare": func(t *testing.T, r *rig) {
			r.grow(5)
			r.syncWithoutMirror()
			_, err := r.verify()
			require.ErrorContains(t, err, "holds none yet")
			r.sync()
			r.exec("UPDATE chainfollow_block SET slot = 4")
			_, err = r.verify()
			require.ErrorContains(t, err, "to say otherwise")
			r.exec("UPDATE chainfollow_block SET slot = 5")
			r.fork(1, 1)
			r.syncWithoutMirror()
			_, err = r.verify()
			require.ErrorContains(t, err, "it is at 5 (6835), where the database cannot be read")
		},
	})
}
