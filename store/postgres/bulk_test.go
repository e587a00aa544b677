package postgres_test

import (
	"bytes"
	"context"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/postgres/pgtest"
)

func numbered(i int) []byte { return fmt.Appendf(nil, "%08d", i) }

// manyRows gives one value to every step'th key below a limit.
func manyRows(limit, step int, value string) store.Batch {
	var rows []store.Write
	for i := 0; i < limit; i += step {
		rows = append(rows, store.Write{Key: numbered(i), Value: []byte(value)})
	}
	return store.Batch{store.State: rows}
}

func count(t require.TestingT, conn *pgx.Conn, sql string) (n int) {
	require.NoError(t, conn.QueryRow(context.Background(), sql).Scan(&n))
	return n
}

func TestBulk(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	admin := connect(t, server)

	t.Run("a commit copies its new rows, and replaces or deletes the others", func(t *testing.T) {
		w := lead(t, open(t, server.URL()+"&schema=mixed", store.Create))
		const rows = 12_000
		require.NoError(t, w.Commit(manyRows(rows, 3, "old")))
		run(t, admin, `ALTER TABLE mixed.state ADD copied boolean; ALTER TABLE mixed.state ALTER copied SET DEFAULT current_query() LIKE 'COPY%'`)

		b := manyRows(rows, 1, "")
		var want []store.Write
		added := 0
		for i := range b[store.State] {
			row := &b[store.State][i]
			if i%5 == 0 {
				row.Value = nil
				continue
			}
			row.Value = bytes.Repeat([]byte{byte(i), 0, '\n', '\\'}, i%300) // more than one part in all, and some are empty
			want = append(want, *row)
			if i%3 != 0 {
				added++
			}
		}
		require.NoError(t, w.Commit(b))
		var got []store.Write
		require.NoError(t, w.Scan(store.State, store.Range{}, func(key, value []byte) bool {
			got = append(got, store.Write{Key: bytes.Clone(key), Value: append([]byte{}, value...)})
			return true
		}))
		require.Equal(t, want, got)
		assert.Equal(t, added, count(t, admin, `SELECT count(*) FROM mixed.state WHERE copied`))
	})

	t.Run("a commit that fails after a copy leaves nothing", func(t *testing.T) {
		w := lead(t, open(t, server.URL()+"&schema=failing", store.Create))
		run(t, admin, `ALTER TABLE failing.inverse ADD CHECK (false)`)
		b := manyRows(5000, 1, "new")
		b[store.Inverse] = b[store.State]
		require.ErrorContains(t, w.Commit(b), "check constraint")
		assert.Zero(t, count(t, admin, `SELECT count(*) FROM failing.state`))
	})

	t.Run("a writer that has been replaced copies nothing", func(t *testing.T) {
		w := lead(t, open(t, server.URL()+"&schema=fenced", store.Create))
		run(t, admin, `UPDATE fenced.fence SET epoch = epoch + 1`)
		require.ErrorIs(t, w.Commit(manyRows(5000, 1, "stale")), store.ErrFenced)
		assert.Zero(t, count(t, admin, `SELECT count(*) FROM fenced.state`))
	})

	t.Run("plans from an empty table still go by the key when it has grown", func(t *testing.T) {
		s := open(t, server.URL()+"&schema=growing", store.Create)
		w := lead(t, s)
		run(t, admin, `ALTER TABLE growing.state SET (autovacuum_enabled = off)`)
		run(t, admin, `VACUUM ANALYZE growing.state`)
		const rounds, rows = 10, 20_000
		use := func() {
			keys := [][]byte{numbered(1), numbered(2)}
			for range rounds { // the server settles on a plan after five
				_, err := w.GetMany(store.State, keys)
				require.NoError(t, err)
				get(t, w, "absent")
				require.NoError(t, w.Scan(store.State, store.Range{Start: keys[1]}, func(_, _ []byte) bool { return false }))
				require.NoError(t, w.Commit(store.Batch{store.State: {{Key: keys[0]}}}))
			}
		}
		use()
		require.NoError(t, w.Commit(manyRows(rows, 1, "value")))
		use()
		require.NoError(t, s.Close()) // a session reports its counts as it ends
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			assert.Equal(c, rows, count(c, admin, `SELECT n_tup_ins FROM pg_stat_user_tables WHERE relid = 'growing.state'::regclass`))
			assert.Zero(c, count(c, admin, `SELECT count(*) FROM pg_stat_activity WHERE application_name = 'chainfollow'`))
		}, patience, poll)
		assert.Less(t, count(t, admin, `SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relid = 'growing.state'::regclass`), rows/10)
	})

	t.Run("slow calls of GetMany hold up no commit and no Get", func(t *testing.T) {
		w := lead(t, open(t, server.URL()+"&schema=busy", store.Create))
		locker := connect(t, server)
		run(t, locker, `BEGIN; LOCK busy.inverse`)
		var slow errgroup.Group
		for range 20 {
			slow.Go(func() error {
				_, err := w.GetMany(store.Inverse, [][]byte{numbered(1)})
				return err
			})
		}
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			assert.GreaterOrEqual(c, count(c, admin, `SELECT count(*) FROM pg_locks WHERE NOT granted`), 3)
		}, patience, poll)
		require.NoError(t, w.Commit(set("key", "value")))
		assert.Equal(t, "value", get(t, w, "key"))
		run(t, locker, `COMMIT`)
		require.NoError(t, slow.Wait(), "none has had to give up its connection")
	})

	t.Run("large values are compressed with LZ4, unless the URL says otherwise", func(t *testing.T) {
		if count(t, admin, `SELECT count(*) FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)`) == 0 {
			t.Skip("this server has no LZ4")
		}
		for method, parameter := range map[string]string{"lz4": "", "pglz": "&default_toast_compression=pglz"} {
			require.NoError(t, lead(t, open(t, server.URL()+"&schema="+method+parameter, store.Create)).Commit(severalParts()))
			assert.Equal(t, 1, count(t, admin, fmt.Sprintf(`SELECT count(*) FROM %s.state WHERE pg_column_compression(value) = '%[1]s'`, method)))
		}
	})
}
