package mirror

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/internal/pgclient"
	"github.com/chainfollow/chainfollow/store"
)

// copy makes every table equal to c's, in one transaction, and returns how many rows they have.
func (s server) copy(ctx context.Context, r *record, tables []*table, c *follower.Diff, o owner) (total int, err error) {
	if err := s.begin(ctx, r, planWhole); err != nil {
		return 0, err
	}
	if err := s.create(ctx, r); err != nil {
		return 0, err
	}
	var names, quoted, definitions []string
	for _, t := range tables {
		fill := s.refill
		if slices.Contains(r.missing, t) {
			fill = s.fill
		}
		rows, err := fill(ctx, t, c.View)
		if err != nil {
			return 0, err
		}
		total += rows
		names, quoted, definitions = append(names, t.name), append(quoted, s.in(t.name)), append(definitions, t.definition())
	}
	var b pgx.Batch
	b.Queue(`UPDATE `+s.in(stateTable)+` SET instance = $1, lineage = $2, about = $3, names = $4, tables = $5::text[]::regclass[], definitions = $6`,
		o.instance, o.lineage, o.about, names, quoted, definitions)
	r.exists, r.hasSchema, r.missing, r.owner = true, true, nil, o
	return total, s.commit(ctx, &b, r, c, nil, chain.Point{})
}

// create makes what is missing. The keys and indexes come after all tables, so that the
// server picks names for them that no table needs.
func (s server) create(ctx context.Context, r *record) error {
	var b pgx.Batch
	if !r.hasSchema {
		b.Queue("CREATE SCHEMA " + quote(s.schema))
	}
	for _, t := range r.missing {
		b.Queue(t.create(s.in(t.name)))
	}
	if !r.exists {
		b.Queue(fmt.Sprintf("CREATE TABLE %s (%s)", s.in(blockTable), blockColumns))
		b.Queue(fmt.Sprintf("CREATE TABLE %s (%s)", s.in(stateTable), stateColumns))
		b.Queue(fmt.Sprintf("CREATE TABLE %s (%s)", s.in(journalTable), journalColumns))
		b.Queue(fmt.Sprintf("ALTER TABLE %s ALTER keys SET STORAGE EXTERNAL", s.in(journalTable))) // with no time spent on compression
		b.Queue(fmt.Sprintf("INSERT INTO %s (format, turn) VALUES ($1, $2)", s.in(stateTable)), format, r.turn)
	}
	return s.send(ctx, &b)
}

// fill is for a new table. Its indexes are built last, which is much faster than row by row.
func (s server) fill(ctx context.Context, t *table, v *backend.View) (rows int, err error) {
	if rows, err = s.copyRows(ctx, s.in(t.name), t, v); err != nil {
		return 0, err
	}
	sql := fmt.Sprintf("ALTER TABLE %s ADD PRIMARY KEY (%s)", s.in(t.name), names("", t.primary))
	for _, index := range t.indexes {
		sql += fmt.Sprintf("; CREATE INDEX ON %s (%s)", s.in(t.name), names("", index))
	}
	return rows, s.exec(ctx, sql)
}

// refill writes the rows that differ, as an update does. TRUNCATE would be faster, but it
// blocks readers, and shows an empty table to one whose transaction began before it.
func (s server) refill(ctx context.Context, t *table, v *backend.View) (rows int, err error) {
	if rows, err = s.stage(ctx, t, v); err != nil {
		return 0, err
	}
	table := s.in(t.name)
	differing := fmt.Sprintf("%s due WHERE NOT EXISTS (SELECT FROM %s held WHERE %s AND NOT %s)", staged, table, t.sameKey(), t.differs("due"))
	return rows, s.exec(ctx, fmt.Sprintf("DELETE FROM %s held WHERE NOT EXISTS (SELECT FROM %s due WHERE %s); %s; DROP TABLE %[2]s",
		table, staged, t.sameKey(), t.upsert(table, differing)))
}

// staged is a temporary table of the rows that one table is due to have.
const staged = "pg_temp.chainfollow_due"

func (s server) stage(ctx context.Context, t *table, v *backend.View) (rows int, err error) {
	if err := s.exec(ctx, t.create(staged)); err != nil {
		return 0, err
	}
	return s.copyRows(ctx, staged, t, v)
}

// copyRows sends the rows of t's source, while the server takes in the ones before.
func (s server) copyRows(ctx context.Context, into string, t *table, v *backend.View) (rows int, err error) {
	in, out := io.Pipe()
	sent := make(chan error)
	go func() {
		err := s.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
			_, err := conn.PgConn().CopyFrom(ctx, asideReader{in, conn}, fmt.Sprintf("COPY %s (%s) FROM STDIN", into, names("", t.columns)))
			return err
		})
		in.Close()
		sent <- err
	}()
	rows, err = writeRows(out, t, v)
	out.CloseWithError(err)
	refused := <-sent
	if err == nil || errors.Is(err, io.ErrClosedPipe) {
		return rows, cmp.Or(refused, err)
	}
	return rows, err
}

// An asideReader keeps a wait for the database's rows from counting as one for the server.
type asideReader struct {
	from io.Reader
	conn *pgx.Conn
}

func (r asideReader) Read(p []byte) (n int, err error) {
	pgclient.Aside(r.conn, func() { n, err = r.from.Read(p) })
	return n, err
}

// writeRows writes COPY's text format.
func writeRows(to io.Writer, t *table, v *backend.View) (rows int, err error) {
	w := bufio.NewWriterSize(to, 256<<10)
	var line []byte
	for row := range t.source.Rows(v, store.Range{}, 0) {
		value := row.Value
		if value == nil { // which cells would take for an absent row
			value = []byte{}
		}
		cells, err := t.cells(row.Key, value)
		if err != nil {
			return 0, err
		}
		line = line[:0]
		for _, cell := range cells {
			line = append(appendField(line, cell), '\t')
		}
		line[len(line)-1] = '\n'
		if _, err := w.Write(line); err != nil {
			return 0, err
		}
		rows++
	}
	return rows, cmp.Or(v.Err(), w.Flush())
}

// copyEscapes has the letter that follows a backslash, for the bytes that need one.
var copyEscapes = [256]byte{'\\': '\\', '\n': 'n', '\r': 'r', '\t': 't'}

func appendField(line, cell []byte) []byte {
	if cell == nil {
		return append(line, `\N`...)
	}
	clean := 0 // where the part that has not been appended starts
	for i, b := range cell {
		if letter := copyEscapes[b]; letter != 0 {
			line, clean = append(append(line, cell[clean:i]...), '\\', letter), i+1
		}
	}
	return append(line, cell[clean:]...)
}
