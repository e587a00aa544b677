// Package postgres keeps a database in a schema of a PostgreSQL server.
//
// A location is a connection URL. Its parameter "schema" names the schema, so
// that one server can hold many databases:
//
//	postgres://user:password@host/name?schema=mainnet
//
// Any number of processes may open a database, also on a streaming replica if
// they only read. One at a time gets a writer; see [store.ErrLocked].
package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/internal/guard"
)

const (
	name          = "postgres"
	defaultSchema = "chainfollow"

	// However many reads wait, the writer has a connection for a commit and one for its lease.
	writerConnections = writerReads + 2
	writerReads       = 4

	snapshotConnections = 32 // unless the URL has pool_max_conns

	connectTimeout = 10 * time.Second
	// The pool tests a connection that has been idle, and drops it after this long.
	pingTimeout = 3 * time.Second
	// How long a call waits for one of its pool's connections.
	acquireTimeout = 30 * time.Second
	// A server that works for longer on one round trip is taken for lost.
	replyTimeout = 5 * time.Minute
)

// Open opens the database at a URL for writing, and creates its schema if need be.
func Open(url string) (store.Store, error) {
	return store.Open(context.Background(), url, store.Create, Engine())
}

// Engine returns the engine, for [store.Open].
func Engine() store.Engine {
	return store.Engine{Name: name, Schemes: []string{"postgres", "postgresql"}, Open: open}
}

type database struct {
	schema schema
	holder string // tells this store's lease from others'

	// A snapshot holds a connection, so the writer has a pool of its own.
	snapshots, writes *pgxpool.Pool
	// The writer's reads that are under way, and the calls of GetMany among them.
	reads, bulkReads *semaphore.Weighted

	life   context.Context // ends when the store is closed
	end    context.CancelCauseFunc
	writer *writer
}

// interruptible is a store whose Close does not wait for a silent server.
type interruptible struct {
	store.Store
	db *database
}

func (s interruptible) Close() error {
	s.db.end(store.ErrClosed)
	return s.Store.Close()
}

func open(ctx context.Context, url string, mode store.Mode) (store.Store, error) {
	config, schema, err := parse(url)
	if err != nil {
		return nil, err
	}
	d := &database{schema: schema, holder: rand.Text(), reads: semaphore.NewWeighted(writerReads), bulkReads: semaphore.NewWeighted(writerReads - 1)}
	if d.snapshots, err = pgxpool.NewWithConfig(context.Background(), config); err != nil {
		return nil, err
	}
	config = config.Copy()
	config.MaxConns = writerConnections
	if d.writes, err = pgxpool.NewWithConfig(context.Background(), config); err != nil {
		d.snapshots.Close()
		return nil, err
	}
	d.life, d.end = context.WithCancelCause(context.Background())

	s := interruptible{guard.New(name, mode, d), d}
	if err := schema.prepare(ctx, d.snapshots, mode); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// tune changes those of a session's settings that the server has.
//
//   - Every query here is best served by the primary key, yet a plan made while a table
//     was small would go on scanning it whole as it grows.
//   - Before PostgreSQL 18, a step that is turned off but needed makes a plan look so
//     costly that JIT would compile it, for 10 ms or more on each run.
//   - To plan for a query's own arguments would weigh each of thousands of keys.
//   - A commit must be durable.
//   - LZ4 compresses large values three times as fast as the default does.
func tune(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	// The level is named because a replica runs no query at all under a default of
	// serializable. The lease and the fence are written for this level too.
	if _, err := conn.Exec(ctx, `
		BEGIN ISOLATION LEVEL READ COMMITTED;
		SET default_transaction_isolation = 'read committed';
		SELECT set_config(name, wanted, false) FROM (
			SELECT name, CASE
				WHEN name IN ('enable_seqscan', 'enable_bitmapscan', 'enable_sort', 'jit') THEN 'off'
				WHEN name = 'plan_cache_mode' THEN 'force_generic_plan'
				WHEN name = 'synchronous_commit' AND setting = 'off' THEN 'on'
				WHEN name = 'default_toast_compression' AND source = 'default' AND 'lz4' = ANY (enumvals) THEN 'lz4'
			END AS wanted FROM pg_settings
		) AS settings WHERE wanted IS NOT NULL;
		COMMIT`); err != nil {
		return err
	}
	return conn.QueryRow(ctx, `SELECT pg_backend_pid()`, pgx.QueryExecModeExec).Scan(&socketOf(conn).session)
}

func (d *database) Close() error {
	if d.writer != nil {
		d.writer.Resign()
	}
	d.snapshots.Close()
	d.writes.Close()
	return nil
}
