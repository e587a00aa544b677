package pgclient

import (
	"context"
	"math"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// A Session is one connection at a time, so that a transaction can span several calls.
type Session struct {
	pool *pgxpool.Pool
	conn *pgxpool.Conn // nil until the next call of Do
}

// NewSession checks a URL, and does not connect yet.
func NewSession(url string) (*Session, error) {
	config, _, err := Parse(url)
	if err != nil {
		return nil, err
	}
	config.MinConns, config.MinIdleConns, config.MaxConns = 0, 0, 1
	config.ConnConfig.RuntimeParams["client_encoding"] = "UTF8"
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec // a pooler may keep no prepared statements
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	return &Session{pool: pool}, err
}

// Do makes some round trips, for as long as the server works on them. It takes any error
// of do for the server's or the connection's, and returns it without credentials.
func (s *Session) Do(ctx context.Context, do Exchange) (err error) {
	if s.conn == nil {
		if s.conn, err = Acquire(ctx, AcquireTimeout, s.pool); err != nil {
			return err
		}
	}
	return CallOn(ctx, time.Duration(math.MaxInt64), s.conn, do)
}

// HangUp ends the connection, and with it any transaction. The next call of Do makes another.
func (s *Session) HangUp() {
	if s.conn != nil {
		_ = socketOf(s.conn.Hijack()).Close() // it may be closed already
		s.conn = nil
	}
}

// Close ends the session without waiting for the server.
func (s *Session) Close() {
	s.HangUp()
	s.pool.Close()
}
