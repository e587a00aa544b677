// Package pgclient is how the PostgreSQL engine and the SQL mirror reach their server. It
// reads URLs, ends calls that are stuck, and returns errors in the terms of package store,
// without credentials.
package pgclient

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// ConnectTimeout limits the making of a connection, unless the URL has connect_timeout.
	ConnectTimeout = 10 * time.Second
	// AcquireTimeout is how long a call waits for one of its pool's connections.
	AcquireTimeout = 30 * time.Second
	// The pool tests a connection that has been idle, and drops it after this long.
	pingTimeout = 3 * time.Second

	defaultSchema      = "chainfollow"
	defaultConnections = 32 // unless the URL has pool_max_conns
)

// tune changes those of a session's settings that the server has.
//
//   - Every query here is best served by the primary key, yet a plan made while a table
//     was small would go on scanning it whole as it grows.
//   - Before PostgreSQL 18, a step that is turned off but needed makes a plan look so
//     costly that JIT would compile it, for 10 ms or more on each run.
//   - To plan for a query's own arguments would weigh each of thousands of keys.
//   - A commit must be durable.
//   - Where values travel as text, pgx reads bytes only as hex, and NULL in an array must be null.
//   - LZ4 compresses large values three times as fast as the default does.
func tune(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, ConnectTimeout)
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
				WHEN name = 'bytea_output' THEN 'hex'
				WHEN name = 'array_nulls' THEN 'on'
				WHEN name = 'default_toast_compression' AND source = 'default' AND 'lz4' = ANY (enumvals) THEN 'lz4'
			END AS wanted FROM pg_settings
		) AS settings WHERE wanted IS NOT NULL;
		COMMIT`); err != nil {
		return err
	}
	return conn.QueryRow(ctx, `SELECT pg_backend_pid()`, pgx.QueryExecModeExec).Scan(&socketOf(conn).session)
}
