package postgres

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/chainfollow/chainfollow/internal/pgclient"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/internal/guard"
)

const (
	keysPerLookup = 1 << 16

	firstPageRows = 16
	maxPageRows   = 4096
	maxPageBytes  = 1 << 20 // of values, plus one more row
)

// A view reads the tables through a function that runs a query and passes on its
// rows, each a key and a value that are valid during that call.
type view struct {
	schema schema
	query  func(sql string, args []any, row func(key, value []byte)) error
}

// ask adds a view's query to a batch, and returns that.
func ask(b *pgx.Batch, sql string, args []any, row func(key, value []byte)) *pgx.Batch {
	b.Queue(sql, args...).Query(func(rows pgx.Rows) error {
		var key, value pgtype.DriverBytes
		_, err := pgx.ForEachRow(rows, []any{&key, &value}, func() error {
			row(key, value)
			return nil
		})
		return err
	})
	return b
}

// read looks at the fence after each query, in the same round trip, so that a
// writer which has been replaced never takes its successor's rows for its own.
func (w *writer) read(sql string, args []any, row func(key, value []byte)) error {
	if err := w.db.reads.Acquire(w.life, 1); err != nil {
		return context.Cause(w.life)
	}
	defer w.db.reads.Release(1)
	var current bool
	b := ask(new(pgx.Batch), sql, args, row)
	b.Queue(w.schema.sql(`SELECT epoch = $1 AND holder = $2 FROM @.fence WHERE id = 1`), w.epoch, w.db.holder).
		QueryRow(func(row pgx.Row) error { return row.Scan(&current) })
	if err := pgclient.Call(w.life, replyTimeout, w.db.writes, pgclient.Send(b)); err != nil || current {
		return err
	}
	return errReplaced
}

// GetMany waits its turn among its like, so that a Get never waits behind them.
func (w *writer) GetMany(c store.Column, keys [][]byte) ([][]byte, error) {
	if err := w.db.bulkReads.Acquire(w.life, 1); err != nil {
		return nil, context.Cause(w.life)
	}
	defer w.db.bulkReads.Release(1)
	return w.view.GetMany(c, keys)
}

func (v view) Get(c store.Column, key []byte) (found []byte, err error) {
	err = v.query(`SELECT ''::bytea, value FROM `+v.schema.table(c)+` WHERE key = $1`, []any{key}, func(_, value []byte) {
		found = append([]byte{}, value...)
	})
	return found, err
}

func (v view) GetMany(c store.Column, keys [][]byte) ([][]byte, error) {
	values := make([][]byte, 0, len(keys))
	for some := range slices.Chunk(keys, keysPerLookup) {
		found := make(map[string][]byte, len(some))
		if err := v.query(`SELECT key, value FROM `+v.schema.table(c)+` WHERE key = ANY ($1::bytea[])`, []any{some}, func(key, value []byte) {
			found[string(key)] = append([]byte{}, value...)
		}); err != nil {
			return nil, err
		}
		for _, key := range some {
			values = append(values, bytes.Clone(found[string(key)])) // a key may be asked for twice
		}
	}
	return values, nil
}

func (v view) Iterate(c store.Column, r store.Range) (guard.Iterator, error) {
	order := "key"
	if r.Reverse {
		order = "key DESC"
	}
	// The running total bounds a page in bytes, whatever the size of its values.
	sql := fmt.Sprintf(`
		SELECT key, value FROM (
			SELECT key, value, sum(octet_length(value)) OVER (ORDER BY %[2]s ROWS UNBOUNDED PRECEDING) AS total
			FROM %[1]s WHERE key >= $1 AND key < $2 ORDER BY %[2]s LIMIT $3
		) AS page WHERE total - octet_length(value) < %[3]d ORDER BY %[2]s`, v.schema.table(c), order, maxPageBytes)
	return &iterator{view: v, sql: sql, rest: guard.Closed(r), limit: firstPageRows}, nil
}

type iterator struct {
	view
	sql   string
	rest  store.Range
	limit int
}

func (it *iterator) Fill(page guard.Page, _ int) (guard.Page, bool, error) {
	var rows, size int
	var last []byte
	err := it.query(it.sql, []any{it.rest.Start, it.rest.End, it.limit}, func(key, value []byte) {
		page, last = page.Append(key, value), append(last[:0], key...)
		rows++
		size += len(value)
	})
	more := rows == it.limit || size >= maxPageBytes
	it.rest, it.limit = it.rest.After(last), min(max(4*rows, firstPageRows), maxPageRows)
	return page, more, err
}

func (*iterator) Close() error { return nil }

// A snapshot is a transaction, on a connection that serves one query at a time.
type snapshot struct {
	view
	life context.Context
	mu   sync.Mutex
	conn *pgxpool.Conn
	lost error
}

func (d *database) Snapshot() (guard.Snapshot, error) {
	conn, err := pgclient.Acquire(d.life, pgclient.AcquireTimeout, d.snapshots)
	if err != nil {
		return nil, err
	}
	// It is the first query that fixes what the transaction sees.
	if err := pgclient.CallOn(d.life, pgclient.AcquireTimeout, conn, pgclient.Execute(`BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; SELECT 1`)); err != nil {
		conn.Release()
		d.snapshots.Reset() // its other connections are probably lost too
		return nil, err
	}
	s := &snapshot{life: d.life, conn: conn}
	s.view = view{d.schema, s.run}
	return s, nil
}

func (s *snapshot) run(sql string, args []any, row func(key, value []byte)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lost == nil { // an error ends the transaction, and the first is the one to tell
		s.lost = pgclient.CallOn(s.life, replyTimeout, s.conn, pgclient.Send(ask(new(pgx.Batch), sql, args, row)))
	}
	return s.lost
}

func (s *snapshot) Close() error {
	defer s.conn.Release()
	ctx, cancel := context.WithTimeout(s.life, pgclient.ConnectTimeout)
	defer cancel()
	_, _ = s.conn.Exec(ctx, `ROLLBACK`) // failing that, Release drops the connection
	return nil
}
