package mirror

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/chainfollow/chainfollow/internal/pgclient"
	"github.com/chainfollow/chainfollow/store"
)

// A server is the mirror's schema, and the connection to it.
type server struct {
	session *pgclient.Session
	schema  string
	// badge marks this mirror's transactions, by an advisory lock that they hold.
	badge int32
}

// badgeClass is the first half of that lock's key: "chfo".
const badgeClass = 0x6368666f

var errMoved = errors.New("something else has written to it, or its server has gone back in time")

// in returns the quoted name of one of the schema's tables.
func (s server) in(table string) string { return pgx.Identifier{s.schema, table}.Sanitize() }

// do makes some round trips.
func (s server) do(ctx context.Context, exchange func(context.Context, *pgx.Conn) error) error {
	err := s.session.Do(ctx, exchange)
	if errors.Is(err, store.ErrUnavailable) {
		return outage{err}
	}
	return err
}

// An outage is [store.ErrUnavailable] in words that cannot be taken to mean the mirrored database.
type outage struct{ error }

func (o outage) Error() string {
	return strings.Replace(o.error.Error(), store.ErrUnavailable.Error(), "its server is unavailable", 1)
}

func (o outage) Unwrap() error { return o.error }

// exec runs statements. Without arguments there may be several.
func (s server) exec(ctx context.Context, sql string, args ...any) error {
	return s.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sql, args...)
		return err
	})
}

// send runs a batch of statements in one round trip.
func (s server) send(ctx context.Context, b *pgx.Batch) error {
	return s.do(ctx, func(ctx context.Context, conn *pgx.Conn) error { return conn.SendBatch(ctx, b).Close() })
}

// each runs a query, and calls row whenever it has scanned one into the targets.
func (s server) each(ctx context.Context, sql string, args, targets []any, row func() error) error {
	var own error // which is not to be taken for the server's
	err := s.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		rows, _ := conn.Query(ctx, sql, args...) // its error shows in the rows
		_, err := pgx.ForEachRow(rows, targets, func() error {
			pgclient.Aside(conn, func() { own = row() })
			return own
		})
		return err
	})
	if own != nil {
		return own
	}
	return err
}

// one runs a query of one row at most, and leaves the targets alone if there is none.
func (s server) one(ctx context.Context, sql string, args []any, targets ...any) error {
	return s.each(ctx, sql, args, targets, func() error { return nil })
}

// The planner's settings for a few rows, each found by its key, and for whole tables. A nested
// loop over those, which stale statistics can make look cheap, would take rows² steps.
const (
	planByKey = `SELECT set_config(name, 'off', true) FROM unnest('{enable_hashjoin,enable_mergejoin}'::text[]) name`
	planWhole = `SELECT set_config('enable_seqscan', 'on', true), set_config('enable_sort', 'on', true), set_config('enable_nestloop', 'off', true)`
)

// begin starts a transaction. It fails with errMoved unless the server still holds r, and
// keeps any other writer out until its end. So two writers can never mix their rows.
func (s server) begin(ctx context.Context, r *record, plan string) error {
	var b pgx.Batch
	b.Queue("BEGIN")
	b.Queue(plan)
	// The two settings free the tables if this machine dies between two statements, or within one.
	b.Queue(`SELECT pg_advisory_xact_lock($1::int, $2::int),
		set_config('idle_in_transaction_session_timeout', '1min', true), set_config('tcp_keepalives_idle', '1min', true)`, badgeClass, s.badge)
	held, turn := !r.exists, rand.Int64()
	if r.exists {
		b.Queue(fmt.Sprintf(`UPDATE %s SET turn = $1 WHERE turn = $2 AND coalesce(instance, '') = $3 RETURNING true`, s.in(stateTable)), turn, r.turn, r.instance).
			Query(func(rows pgx.Rows) error {
				held = rows.Next()
				return nil
			})
	}
	if err := s.send(ctx, &b); err != nil {
		return err
	}
	if !held {
		return errMoved
	}
	r.turn = turn
	return nil
}

// bequeath lets a database of this lineage take the tables, also in a later run.
func (s server) bequeath(ctx context.Context, r *record, lineage string) error {
	held := false
	err := s.one(ctx, `UPDATE `+s.in(stateTable)+` SET lineage = $1 WHERE instance = $2 RETURNING true`, []any{lineage, r.instance}, &held)
	if err != nil {
		return err
	}
	if !held {
		return errMoved
	}
	r.lineage = lineage
	return nil
}

// check fails unless the server answers, and still holds r.
func (s server) check(ctx context.Context, r *record) error {
	if !r.exists {
		return s.exec(ctx, "SELECT")
	}
	held := false
	err := s.one(ctx, fmt.Sprintf(`SELECT turn = $1 AND coalesce(instance, '') = $2 FROM %s`, s.in(stateTable)), []any{r.turn, r.instance}, &held)
	if err == nil && !held {
		return errMoved
	}
	return err
}

// endAbandoned ends a transaction of this mirror that the server does not know to be
// over, as after a swallowed connection. It would hold its locks for ever.
func (s server) endAbandoned(ctx context.Context) error {
	return s.exec(ctx, `SELECT pg_terminate_backend(pid) FROM pg_locks
		WHERE locktype = 'advisory' AND classid = $1::int::oid AND objid = $2::int::oid AND objsubid = 2`, badgeClass, s.badge)
}
