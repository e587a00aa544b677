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

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

	"github.com/chainfollow/chainfollow/internal/pgclient"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/internal/guard"
)

const (
	name = "postgres"

	// However many reads wait, the writer has a connection for a commit and one for its lease.
	writerConnections = writerReads + 2
	writerReads       = 4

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
	config, schemaName, err := pgclient.Parse(url)
	if err != nil {
		return nil, err
	}
	d := &database{schema: schema(schemaName), holder: rand.Text(), reads: semaphore.NewWeighted(writerReads), bulkReads: semaphore.NewWeighted(writerReads - 1)}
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
	if err := d.schema.prepare(ctx, d.snapshots, mode); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (d *database) Close() error {
	if d.writer != nil {
		d.writer.Resign()
	}
	d.snapshots.Close()
	d.writes.Close()
	return nil
}
