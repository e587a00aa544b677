package pgclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/chainfollow/chainfollow/store"
)

// A proxy or a firewall can swallow one connection and keep it open, while all
// others work. Time alone cannot tell that from a server that is slow. So when a
// connection has been quiet for a while, a new one asks what its session is doing.
const (
	quietLimit = 10 * time.Second
	askTimeout = 5 * time.Second
)

// A socket counts the bytes that it has moved.
type socket struct {
	net.Conn
	moved   atomic.Int64
	aside   atomic.Bool // see Aside
	session int32       // the server's process id, which a pooler does not pass on by itself
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	s.moved.Add(int64(n))
	return n, err
}

// Write takes a large message in pieces, so that a slow link shows progress.
func (s *socket) Write(p []byte) (written int, _ error) {
	for piece := range slices.Chunk(p, 256<<10) {
		n, err := s.Conn.Write(piece)
		s.moved.Add(int64(n))
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

func socketOf(conn *pgx.Conn) *socket {
	c := conn.PgConn().Conn()
	if encrypted, ok := c.(interface{ NetConn() net.Conn }); ok {
		c = encrypted.NetConn()
	}
	return c.(*socket) //nolint:forcetypeassert // every connection is dialled as one
}

// Aside does some work of the client's own during an exchange, such as making the next
// rows or printing the last. The connection is not stuck meanwhile, however long it is quiet.
func Aside(conn *pgx.Conn, work func()) {
	s := socketOf(conn)
	s.aside.Store(true)
	defer s.aside.Store(false)
	work()
}

// An Exchange is some round trips on one connection.
type Exchange func(context.Context, *pgx.Conn) error

// Call runs an exchange on one of a pool's connections.
func Call(life context.Context, limit time.Duration, pool *pgxpool.Pool, do Exchange) error {
	conn, err := Acquire(life, min(limit, AcquireTimeout), pool)
	if err != nil {
		return err
	}
	defer conn.Release()
	return CallOn(life, limit, conn, do)
}

// Acquire waits for one of a pool's connections, which the caller releases.
func Acquire(life context.Context, limit time.Duration, pool *pgxpool.Pool) (*pgxpool.Conn, error) {
	ctx, cancel := context.WithTimeout(life, limit)
	defer cancel()
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return nil, cmp.Or(context.Cause(life), translate(fmt.Errorf("no connection: %w", err)))
	}
	return conn, nil
}

// CallOn runs an exchange, ends it if it is stuck, and puts its error in the
// store's terms.
func CallOn(life context.Context, limit time.Duration, pooled *pgxpool.Conn, do Exchange) error {
	conn := pooled.Conn()
	limited, cancel := context.WithTimeoutCause(life, limit, errNoReply)
	defer cancel()
	ctx, giveUp := context.WithCancelCause(limited)
	defer giveUp(nil)
	// Nearly every exchange is over long before this starts a goroutine.
	s := socketOf(conn)
	watching := time.AfterFunc(time.Second, func() {
		if stuck := watch(ctx, conn.Config(), s); stuck != nil {
			giveUp(stuck)
			s.Close() // or pgx would wait for the server to hang up
		}
	})
	defer watching.Stop()

	if err := do(ctx, conn); err != nil {
		return cmp.Or(context.Cause(ctx), translate(err))
	}
	return nil
}

var (
	errNoReply   = fmt.Errorf("%w: the server has not answered in time: see whether it is overloaded, or waits for a synchronous replica", store.ErrUnavailable)
	errSwallowed = fmt.Errorf("%w: a connection has been silent for %s, and the server is not working on it: check any proxy or firewall between them", store.ErrUnavailable, quietLimit)
	errBlocked   = fmt.Errorf("%w: another session has held a lock on its tables for %s: see pg_stat_activity", store.ErrUnavailable, quietLimit)
)

// watch returns why an exchange is stuck, or nil once it is over.
func watch(ctx context.Context, config *pgx.ConnConfig, s *socket) error {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for moved, since := s.moved.Load(), time.Now(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
		}
		waiting := func() bool { return s.moved.Load() == moved && !s.aside.Load() }
		if waiting() && time.Since(since) < quietLimit {
			continue
		}
		if waiting() {
			stuck := diagnose(ctx, config, s.session)
			if stuck != nil && ctx.Err() == nil && waiting() { // or the reply came meanwhile
				return stuck
			}
		}
		moved, since = s.moved.Load(), time.Now()
	}
}

// diagnose returns nil if a session is at work, or if the server will not say.
func diagnose(ctx context.Context, config *pgx.ConnConfig, session int32) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var waitsFor string
	conn, err := pgx.ConnectConfig(ctx, config)
	if err == nil {
		defer conn.Close(ctx)
		if err = tune(ctx, conn); err == nil {
			err = conn.QueryRow(ctx, `SELECT coalesce(wait_event_type, '') FROM pg_stat_activity WHERE pid = $1`, session).Scan(&waitsFor)
		}
	}
	switch {
	case errors.Is(err, pgx.ErrNoRows), waitsFor == "Client":
		return errSwallowed
	case waitsFor == "Lock":
		return errBlocked
	case err == nil || Refused(translate(err), ""):
		return nil
	default:
		return translate(fmt.Errorf("a connection has been silent for %s, and a new one fails: %w", quietLimit, err))
	}
}

// Send returns the exchange that runs a batch of statements in one round trip.
func Send(b *pgx.Batch) Exchange {
	return func(ctx context.Context, conn *pgx.Conn) error { return conn.SendBatch(ctx, b).Close() }
}

// Execute returns the exchange that runs SQL whose rows are not wanted.
func Execute(sql string, args ...any) Exchange {
	return func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sql, args...)
		return err
	}
}
