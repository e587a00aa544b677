package main

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/postgres"
	"github.com/chainfollow/chainfollow/store/postgres/pgtest"
)

func init() {
	for _, w := range workloads {
		groups["storage/6-postgres/"+w.name] = func(ctx context.Context, b *bench) error {
			n := b.pick(min(w.blocks/5, 5000), w.blocks)
			q := queueOf(w.chain(n, deep))
			return b.compare(ctx, fmt.Sprintf("restore on PostgreSQL, %s, %d blocks", w.name, n), onNewServer(func(server *pgtest.Server) side {
				return followed(func(context.Context, string) (store.Store, error) { return postgres.Open(server.Location()) }, q, n)
			}), "SQL per block", onNewServer(func(server *pgtest.Server) side {
				return stepped(func(ctx context.Context, _ string) (indexer, error) { return openUpserter(ctx, server.URL()) }, q, false)
			}))
		}
	}
}

// onNewServer gives each run a server with PostgreSQL's default settings, so that
// none pays for another's vacuum or checkpoint.
func onNewServer(with func(*pgtest.Server) side) side {
	return func(ctx context.Context, dir string) (outcome, error) {
		server, err := pgtest.New()
		if err != nil {
			return outcome{}, err
		}
		defer server.Close()
		return with(server)(ctx, dir)
	}
}

// An upserter is the baseline on PostgreSQL: for each block one query for what it
// reads, and one transaction of batched upserts, in one round trip each.
type upserter struct {
	ctx   context.Context
	conn  *pgx.Conn
	block map[string][]byte
}

func openUpserter(ctx context.Context, url string) (indexer, error) {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return nil, err
	}
	// A plan that was prepared on the empty table would go on scanning all of it. But before
	// PostgreSQL 18, a scan that cannot be avoided, as of tip, then gets so high a cost that
	// JIT compiles it on each run.
	_, err = conn.Exec(ctx, `SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
		CREATE TABLE rows (key bytea PRIMARY KEY, value bytea NOT NULL) WITH (fillfactor = 85);
		CREATE TABLE tip (slot bigint, hash bytea); INSERT INTO tip VALUES (0, '')`)
	return &upserter{ctx, conn, map[string][]byte{}}, err
}

func (u *upserter) get(key []byte) ([]byte, error) { return u.block[string(key)], nil }

func (u *upserter) set(key, value []byte) error {
	u.block[string(key)] = value
	return nil
}

func (u *upserter) each(sql string, args []any, row func(key, value []byte)) error {
	rows, err := u.conn.Query(u.ctx, sql, args...)
	if err != nil {
		return err
	}
	var key, value []byte
	_, err = pgx.ForEachRow(rows, []any{&key, &value}, func() error {
		row(key, value)
		return nil
	})
	return err
}

func (u *upserter) apply(e *chain.Event[work]) error {
	clear(u.block)
	var read, deleted, keys, values [][]byte
	for i := range e.Body.counts {
		read = append(read, keyIn(counterTable, e.Body.counts[i][:]))
	}
	for i := range e.Body.spends {
		read = append(read, keyIn(outputTable, e.Body.spends[i][:]))
	}
	if read != nil {
		err := u.each(`SELECT key, value FROM rows WHERE key = ANY ($1)`, []any{read}, func(key, value []byte) { u.block[string(key)] = value })
		if err != nil {
			return err
		}
	}
	if err := applyByHand(u, &e.Body); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(u.block)) {
		if value := u.block[key]; value == nil {
			deleted = append(deleted, []byte(key))
		} else {
			keys, values = append(keys, []byte(key)), append(values, value)
		}
	}
	var batch pgx.Batch // which is one transaction
	if deleted != nil {
		batch.Queue(`DELETE FROM rows WHERE key = ANY ($1)`, deleted)
	}
	batch.Queue(`INSERT INTO rows SELECT * FROM unnest($1::bytea[], $2::bytea[]) ON CONFLICT (key) DO UPDATE SET value = excluded.value`, keys, values)
	batch.Queue(`UPDATE tip SET slot = $1, hash = $2`, e.Slot, []byte(e.Hash))
	return u.conn.SendBatch(u.ctx, &batch).Close()
}

func (u *upserter) digest() (string, error) {
	d := newDigester()
	err := u.each(`SELECT key, value FROM rows ORDER BY key`, nil, d.add)
	return d.String(), err
}

func (u *upserter) close() { _ = u.conn.Close(u.ctx) } // the server is thrown away next
