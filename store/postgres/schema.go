package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/chainfollow/chainfollow/internal/pgclient"
	"github.com/chainfollow/chainfollow/store"
)

// format is the version of the layout below.
const format = 1

// A column is a table. The lease and the fence have one row each, and are apart
// because a commit locks the fence for as long as it runs, while the lease has
// to be renewed. The room left in state's pages lets most updates skip the index.
const layout = `
	CREATE TABLE @.state (key bytea PRIMARY KEY, value bytea NOT NULL) WITH (fillfactor = 85);
	CREATE TABLE @.inverse (key bytea PRIMARY KEY, value bytea NOT NULL);
	CREATE TABLE @.lease (id int PRIMARY KEY, epoch bigint NOT NULL, holder text NOT NULL, expires timestamptz NOT NULL);
	CREATE TABLE @.fence (id int PRIMARY KEY, format int NOT NULL, epoch bigint NOT NULL, holder text NOT NULL, commits bigint NOT NULL);
	INSERT INTO @.lease VALUES (1, 0, '', '2000-01-01');
	INSERT INTO @.fence VALUES (1, %d, 0, '', 0);`

// A schema is a name of letters, digits and underscores.
type schema string

// sql puts the schema in place of each @.
func (s schema) sql(text string) string {
	return strings.ReplaceAll(text, "@", pgx.Identifier{string(s)}.Sanitize())
}

func (s schema) table(c store.Column) string {
	return s.sql([...]string{store.State: "@.state", store.Inverse: "@.inverse"}[c])
}

// prepare makes sure that the schema holds a database which suits mode.
func (s schema) prepare(ctx context.Context, pool *pgxpool.Pool, mode store.Mode) error {
	var readOnly, exists bool
	if err := pgclient.Call(ctx, replyTimeout, pool, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, `SELECT current_setting('transaction_read_only') = 'on',
			EXISTS (SELECT 1 FROM pg_namespace WHERE nspname = $1)`, string(s)).Scan(&readOnly, &exists)
	}); err != nil {
		return err
	}
	if readOnly && mode != store.Read {
		return errors.New("the server is read-only, as a replica is: write to the primary")
	}
	err := s.check(ctx, pool)
	if mode != store.Create || !errors.Is(err, store.ErrNotExist) {
		return err
	}

	script := fmt.Sprintf(layout, format)
	if !exists { // even with IF NOT EXISTS this needs a privilege that a schema's owner may lack
		script = "CREATE SCHEMA @;" + script
	}
	err = pgclient.Call(ctx, replyTimeout, pool, pgclient.Execute(s.sql(script))) // one transaction
	switch {
	case err == nil || s.check(ctx, pool) == nil: // another process may have been first
		return nil
	case pgclient.Refused(err, pgclient.DuplicateTable):
		return s.foreign()
	}
	return err
}

func (s schema) check(ctx context.Context, pool *pgxpool.Pool) error {
	var found int
	err := pgclient.Call(ctx, replyTimeout, pool, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, s.sql(`SELECT coalesce(max(format), 0) FROM @.fence WHERE id = 1`)).Scan(&found)
	})
	switch {
	case pgclient.Refused(err, pgclient.NoSuchSchema, pgclient.NoSuchTable):
		return store.ErrNotExist
	case pgclient.Refused(err, pgclient.NoSuchColumn), err == nil && found == 0:
		return s.foreign()
	case err == nil && found != format:
		return fmt.Errorf("the tables have format %d and this program knows %d: use a newer chainfollow", found, format)
	}
	return err
}

func (s schema) foreign() error {
	return fmt.Errorf("the schema %s holds tables that are not a chainfollow database: name another with ?schema=NAME", s)
}
