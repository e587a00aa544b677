// Package mirror keeps typed PostgreSQL tables equal to a database of any engine. Name
// [Open] in a cli.Program to give it the flag --sql, or call it beside follower.Follow.
//
// The mirror only reads the database, on a goroutine of its own. Each SQL transaction takes
// the tables from one block to the database's tip, in one of two ways:
//
//   - An update writes the rows that may differ, with the values that a snapshot has for them.
//     The database knows their keys for the blocks in its window, and a follower.Tracker for
//     restored ones. For blocks that a fork has taken back they are in the journal: a SQL
//     table with the keys of the newest blocks that the mirror has written.
//   - A copy sends every row. It is for when those keys are not known.
package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/url"
	"strings"
	"sync"

	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/internal/pgclient"
	"github.com/chainfollow/chainfollow/mirror/sink"
)

// Open returns the mirror at a postgres:// URL, in the schema that its parameter "schema"
// names, or else in "public". It checks the URL, and does not connect yet.
func Open(location string) (sink.Mirror, error) {
	if !strings.HasPrefix(location, "postgres://") && !strings.HasPrefix(location, "postgresql://") {
		return nil, failure(errors.New("its URL must start with postgres://"))
	}
	session, err := pgclient.NewSession(location)
	if err != nil {
		return nil, failure(err)
	}
	_, query, _ := strings.Cut(location, "?")
	parameters, _ := url.ParseQuery(query) // NewSession has checked them
	s := server{session: session, schema: cmp.Or(parameters.Get("schema"), "public"), badge: rand.Int32()}
	return &mirror{server: s, status: sink.Status{State: sink.Standby}}, nil
}

func failure(err error) error { return fmt.Errorf("the SQL mirror: %w", err) }

type mirror struct {
	server server

	mu     sync.Mutex
	status sink.Status
}

func (m *mirror) Status() sink.Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status
}

func (m *mirror) note(change func(*sink.Status)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.status)
}

func (m *mirror) Close() { m.server.session.Close() }

func (m *mirror) Follow(ctx context.Context, db sink.Database, o follower.Options, follow func(context.Context, follower.Options) error) error {
	k := &keeper{mirror: m, db: db, tables: layOut(db.Reader.Tables()), log: cmp.Or(o.Log, slog.New(slog.DiscardHandler))}
	o = k.observe(o)
	both, stop := context.WithCancel(ctx)
	defer stop()
	finished, kept := make(chan struct{}), make(chan error, 1)
	go func() {
		kept <- k.run(both, finished)
		stop()
	}()
	err := follow(both, o)
	if err == nil {
		close(finished)
		return <-kept
	}
	stoppedByMirror := both.Err() != nil && ctx.Err() == nil
	stop()
	refusal := <-kept
	if stoppedByMirror {
		return refusal
	}
	return err
}
