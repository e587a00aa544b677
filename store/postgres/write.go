package postgres

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/chainfollow/chainfollow/internal/pgclient"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/internal/guard"
)

const (
	// A commit is sent in parts of about this weight. Most need one round trip.
	partWeight = 4 << 20
	// COPY adds a row in half the time of an upsert, but cannot replace one. From so many
	// rows in a part, it pays for the round trips that find the new ones and copy them.
	copyRows = 2048
	// Clear deletes this many rows in a transaction.
	clearRows = 10_000
)

func (w *writer) Check() error { return context.Cause(w.life) }

func (w *writer) Commit(b store.Batch, _ string) error {
	return w.transact(func(t *transaction) error {
		for c, writes := range b {
			for len(writes) > 0 {
				n := 0
				for weight := 0; n < len(writes) && weight < partWeight; n++ {
					weight += guard.Weight(writes[n : n+1])
				}
				if err := t.write(w.schema.table(store.Column(c)), writes[:n]); err != nil {
					return err
				}
				writes = writes[n:]
			}
		}
		return nil
	})
}

// A transaction collects statements, so as to send many in one round trip.
type transaction struct {
	life   context.Context
	conn   *pgxpool.Conn
	batch  pgx.Batch
	weight int // of the writes in the batch
}

// transact runs a transaction behind the fence. A failure ends the writer, which
// no longer knows what the database holds.
func (w *writer) transact(fill func(*transaction) error) (err error) {
	defer func() {
		if pgclient.Refused(err, pgclient.NotNullViolation) {
			err = errReplaced
		}
		if err != nil {
			w.end(err)
		}
	}()
	conn, err := pgclient.Acquire(w.life, pgclient.AcquireTimeout, w.db.writes)
	if err != nil {
		return err
	}
	defer conn.Release() // which drops a connection that is left in a transaction

	t := &transaction{life: w.life, conn: conn}
	t.batch.Queue(`BEGIN`)
	// A failed comparison stores NULL, which the table refuses. That stops the
	// statements behind it without a round trip to learn the outcome.
	t.batch.Queue(w.schema.sql(`
		UPDATE @.fence SET commits = CASE WHEN epoch = $1 AND holder = $2 AND commits = $3 THEN commits + 1 END
		WHERE id = 1`), w.epoch, w.db.holder, w.commits)
	if err := fill(t); err != nil {
		return err
	}
	t.batch.Queue(`COMMIT`)
	if err := t.flush(); err != nil {
		return err
	}
	w.commits++
	return nil
}

func (t *transaction) flush() error {
	err := pgclient.CallOn(t.life, replyTimeout, t.conn, pgclient.Send(&t.batch))
	t.batch, t.weight = pgx.Batch{}, 0
	return err
}

// write takes one part of a commit.
func (t *transaction) write(table string, part []store.Write) (err error) {
	if t.weight >= partWeight {
		if err := t.flush(); err != nil {
			return err
		}
	}
	var deleted [][]byte
	puts := make([]store.Write, 0, len(part))
	for _, w := range part {
		if w.Value == nil {
			deleted = append(deleted, w.Key)
		} else {
			puts = append(puts, w)
		}
	}
	if deleted != nil {
		t.batch.Queue(`DELETE FROM `+table+` WHERE key = ANY ($1::bytea[])`, deleted)
		t.weight += guard.Weight(part) - guard.Weight(puts)
	}
	if len(puts) >= copyRows {
		if puts, err = t.copyNew(table, puts); err != nil {
			return err
		}
	}
	if len(puts) > 0 {
		keys, values := unzip(puts)
		t.batch.Queue(`
			INSERT INTO `+table+` (key, value) SELECT * FROM unnest($1::bytea[], $2::bytea[])
			ON CONFLICT (key) DO UPDATE SET value = excluded.value`, keys, values)
		t.weight += guard.Weight(puts)
	}
	return nil
}

func unzip(rows []store.Write) (keys, values [][]byte) {
	keys, values = make([][]byte, len(rows)), make([][]byte, len(rows))
	for i, row := range rows {
		keys[i], values[i] = row.Key, row.Value
	}
	return keys, values
}

// copyNew adds those of the rows that the table lacks, and returns the others. The fence
// is locked by then, so no other writer can add one in between.
func (t *transaction) copyNew(table string, rows []store.Write) (others []store.Write, err error) {
	keys, _ := unzip(rows)
	present := make([]bool, len(rows))
	ask(&t.batch, `SELECT key, ''::bytea FROM `+table+` WHERE key = ANY ($1::bytea[])`, []any{keys}, func(key, _ []byte) {
		i, _ := slices.BinarySearchFunc(keys, key, bytes.Compare)
		present[i] = true
	})
	if err := t.flush(); err != nil {
		return nil, err
	}
	data := append(make([]byte, 0, guard.Weight(rows)), copyHeader...)
	for i, row := range rows {
		if present[i] {
			others = append(others, row)
		} else {
			data = appendCopyRow(data, row)
		}
	}
	if len(others) == len(rows) {
		return others, nil
	}
	data = append(data, copyTrailer...)
	return others, pgclient.CallOn(t.life, replyTimeout, t.conn, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.PgConn().CopyFrom(ctx, bytes.NewReader(data), `COPY `+table+` (key, value) FROM STDIN (FORMAT binary)`)
		return err
	})
}

// COPY's binary format starts with a signature, flags and an extension's length.
const (
	copyHeader  = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	copyTrailer = "\xff\xff"
)

// appendCopyRow writes the number of fields, and each after its length.
func appendCopyRow(data []byte, row store.Write) []byte {
	data = binary.BigEndian.AppendUint16(data, 2)
	data = append(binary.BigEndian.AppendUint32(data, uint32(len(row.Key))), row.Key...)
	return append(binary.BigEndian.AppendUint32(data, uint32(len(row.Value))), row.Value...)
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
		if err := w.transact(func(t *transaction) error {
			t.batch.Queue(`DELETE FROM `+table+` WHERE key >= $1 AND key < $2`, r.Start, end)
			return nil
		}); err != nil {
			return err
		}
		r.Start = end
	}
	if steps > 1 {
		vacuum, cancel := context.WithCancel(w.life)
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		_ = pgclient.Call(vacuum, replyTimeout, w.db.writes, pgclient.Execute(`VACUUM `+table)) // failing that, the server frees the space in its own time
	}
	return nil
}
