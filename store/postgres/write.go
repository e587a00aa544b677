package postgres

import (
	"context"
	"iter"

	"github.com/jackc/pgx/v5"

	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/internal/guard"
)

const (
	// A commit is sent in parts of about this weight. Most need one round trip.
	partWeight = 4 << 20
	// Clear deletes this many rows in a transaction.
	clearRows = 10_000
)

// A statement is SQL with its arguments, and the weight of those.
type statement struct {
	sql    string
	args   []any
	weight int
}

func (w *writer) Check() error { return context.Cause(w.life) }

func (w *writer) Commit(b store.Batch, _ string) error {
	return w.transact(func(yield func(statement) bool) {
		for c, writes := range b {
			for len(writes) > 0 {
				var statements []statement
				statements, writes = take(w.schema.table(store.Column(c)), writes)
				for _, s := range statements {
					if !yield(s) {
						return
					}
				}
			}
		}
	})
}

// take turns one part's worth of writes into statements on arrays. COPY would be
// no faster: it cannot replace rows, so it would have to go through another table.
func take(table string, writes []store.Write) (statements []statement, rest []store.Write) {
	var deleted, keys, values [][]byte
	weight := 0
	for ; len(writes) > 0 && weight < partWeight; writes = writes[1:] {
		weight += guard.Weight(writes[:1])
		if w := writes[0]; w.Value == nil {
			deleted = append(deleted, w.Key)
		} else {
			keys, values = append(keys, w.Key), append(values, w.Value)
		}
	}
	if deleted != nil {
		statements = append(statements, statement{sql: `DELETE FROM ` + table + ` WHERE key = ANY ($1::bytea[])`, args: []any{deleted}})
	}
	if keys != nil {
		statements = append(statements, statement{sql: `
			INSERT INTO ` + table + ` (key, value) SELECT * FROM unnest($1::bytea[], $2::bytea[])
			ON CONFLICT (key) DO UPDATE SET value = excluded.value`, args: []any{keys, values}})
	}
	statements[len(statements)-1].weight = weight
	return statements, writes
}

// transact runs statements behind the fence, in one transaction. A failure ends
// the writer, which no longer knows what the database holds.
func (w *writer) transact(statements iter.Seq[statement]) (err error) {
	defer func() {
		if refused(err, notNullViolation) {
			err = errReplaced
		}
		if err != nil {
			w.end(err)
		}
	}()
	conn, err := acquire(w.life, acquireTimeout, w.db.writes)
	if err != nil {
		return err
	}
	defer conn.Release() // which drops a connection that is left in a transaction

	part, weight := new(pgx.Batch), 0
	part.Queue(`BEGIN`)
	// A failed comparison stores NULL, which the table refuses. That stops the
	// statements behind it without a round trip to learn the outcome.
	part.Queue(w.schema.sql(`
		UPDATE @.fence SET commits = CASE WHEN epoch = $1 AND holder = $2 AND commits = $3 THEN commits + 1 END
		WHERE id = 1`), w.epoch, w.db.holder, w.commits)
	for s := range statements {
		if weight >= partWeight {
			if err := callOn(w.life, replyTimeout, conn, send(part)); err != nil {
				return err
			}
			part, weight = new(pgx.Batch), 0
		}
		part.Queue(s.sql, s.args...)
		weight += s.weight
	}
	part.Queue(`COMMIT`)
	if err := callOn(w.life, replyTimeout, conn, send(part)); err != nil {
		return err
	}
	w.commits++
	return nil
}

func (w *writer) Clear(ctx context.Context, c store.Column, r store.Range) error {
	table, steps := w.schema.table(c), 0
	for r = guard.Closed(r); !r.Empty(); steps++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		end := r.End
		if err := w.query(`SELECT key, ''::bytea FROM `+table+` WHERE key >= $1 AND key < $2 ORDER BY key LIMIT 1 OFFSET $3`,
			[]any{r.Start, r.End, clearRows}, func(key, _ []byte) { end = append([]byte{}, key...) }); err != nil {
			return err
		}
		if err := w.transact(func(yield func(statement) bool) {
			yield(statement{sql: `DELETE FROM ` + table + ` WHERE key >= $1 AND key < $2`, args: []any{r.Start, end}})
		}); err != nil {
			return err
		}
		r.Start = end
	}
	if steps > 1 {
		vacuum, cancel := context.WithCancel(w.life)
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		_ = call(vacuum, replyTimeout, w.db.writes, execute(`VACUUM `+table)) // failing that, the server frees the space in its own time
	}
	return nil
}
