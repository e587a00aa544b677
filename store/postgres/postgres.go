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
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/internal/guard"
)

const (
	name          = "postgres"
	defaultSchema = "chainfollow"

	writerConnections   = 6
	snapshotConnections = 32 // unless the URL has pool_max_conns

	connectTimeout = 10 * time.Second
	// A server that takes longer over one round trip is taken for lost.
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
	d := &database{schema: schema, holder: rand.Text()}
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

var (
	// If a password holds a bare @, / or ?, part of it is taken for a host or a
	// name, and would be repeated in errors.
	unambiguous = regexp.MustCompile(`^\w+://([^@/?#]*@)?[^@]*$`)
	schemaName  = regexp.MustCompile(`^\w{1,63}$`)
)

func parse(url string) (*pgxpool.Config, schema, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil || !unambiguous.MatchString(url) {
		// pgx's own message may quote the URL.
		return nil, "", errors.New("the URL is not valid: write postgres://user:password@host:port/name?option=value, " +
			"percent-encode any @ / ? # or % in a password, and check each option and the files that it names")
	}
	conn := config.ConnConfig
	name := cmp.Or(conn.RuntimeParams["schema"], defaultSchema)
	if !schemaName.MatchString(name) {
		return nil, "", errors.New("the schema's name must be 1 to 63 letters, digits and underscores")
	}
	delete(conn.RuntimeParams, "schema")
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "chainfollow")
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, connectTimeout)
	if !strings.Contains(url, "pool_max_conns=") {
		config.MaxConns = snapshotConnections
	}
	config.AfterConnect = tune
	return config, schema(name), nil
}

// tune changes those of a session's settings that the server has. Every query
// here is best served by the primary key, yet a plan made while a table was
// small would go on scanning it whole as it grows. And a commit must be durable.
func tune(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, `
		SELECT set_config(name, 'off', false) FROM pg_settings
		WHERE name IN ('enable_seqscan', 'enable_bitmapscan', 'enable_sort', 'jit')
		UNION ALL
		SELECT set_config(name, 'on', false) FROM pg_settings WHERE name = 'synchronous_commit' AND setting = 'off'`)
	return err
}

func (d *database) Close() error {
	if d.writer != nil {
		d.writer.Resign()
	}
	d.snapshots.Close()
	d.writes.Close()
	return nil
}

// call runs one exchange with the server, and puts its error in the store's terms.
func call(life context.Context, limit time.Duration, exchange func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(life, limit)
	defer cancel()
	if err := exchange(ctx); err != nil {
		return cmp.Or(context.Cause(life), translate(err))
	}
	return nil
}

// A sender is a connection or a pool.
type sender interface {
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
}

// send runs a batch of statements in one round trip.
func send(life context.Context, to sender, b *pgx.Batch) error {
	return call(life, replyTimeout, func(ctx context.Context) error { return to.SendBatch(ctx, b).Close() })
}
