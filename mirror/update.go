package mirror

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/chainfollow/chainfollow/follower"
)

// sendAt is how many bytes of rows are sent at once.
const sendAt = 4 << 20

// update writes the rows that the newest entries of the journal name, so many as have
// forked, and those of the steps that lead from there to c's tip.
func (s server) update(ctx context.Context, r *record, tables []*table, c *follower.Diff, forked int, steps []follower.Step) error {
	if err := s.begin(ctx, r, planByKey); err != nil {
		return err
	}
	takenBack, err := s.journalSteps(ctx, r, forked)
	if err != nil {
		return err
	}
	w := rowWriter{server: s, tables: map[string]*table{}}
	for _, t := range tables {
		w.tables[t.source.Name()] = t
	}
	err = c.Rows(append(takenBack, steps...),
		func(table string, key, value []byte) error { return w.add(ctx, table, key, value) },
		func() error { return w.endStatements(ctx) })
	if err != nil {
		return err
	}
	return s.commit(ctx, &w.batch, r, c, r.journal[:len(r.journal)-forked], r.points()[forked])
}

// A rowWriter turns rows into statements, each with an array for every column.
type rowWriter struct {
	server
	tables map[string]*table // by the name of the source
	batch  pgx.Batch
	bytes  int // in the batch and the arrays

	table        *table // that the arrays are for
	put, deleted [][]byte
}

// add takes a nil value for a row to delete. No key may come twice before endStatements.
func (w *rowWriter) add(ctx context.Context, source string, key, value []byte) error {
	t := w.tables[source]
	if t == nil { // an index that SQL keeps by itself
		return nil
	}
	if t != w.table || w.bytes >= sendAt {
		if err := w.endStatements(ctx); err != nil {
			return err
		}
		w.table, w.put, w.deleted = t, make([][]byte, len(t.columns)), make([][]byte, len(t.primary))
	}
	cells, err := t.cells(key, value)
	if err != nil {
		return err
	}
	arrays := w.put
	if value == nil {
		arrays = w.deleted
	}
	for i := range arrays {
		arrays[i] = appendElement(arrays[i], cells[i])
		w.bytes += len(cells[i]) + 3
	}
	return nil
}

// endStatements adds the arrays to the batch, and sends that if it is large.
func (w *rowWriter) endStatements(ctx context.Context) error {
	t := w.table
	if t == nil {
		return nil
	}
	if w.deleted[0] != nil {
		rows, args := unnest(t.primary, w.deleted)
		w.batch.Queue(fmt.Sprintf("DELETE FROM %s held USING %s WHERE %s", w.in(t.name), rows, t.sameKey()), args...)
	}
	if w.put[0] != nil {
		rows, args := unnest(t.columns, w.put)
		w.batch.Queue(t.upsert(w.in(t.name), rows), args...)
	}
	w.table = nil
	if w.bytes < sendAt {
		return nil
	}
	err := w.send(ctx, &w.batch)
	w.batch, w.bytes = pgx.Batch{}, 0
	return err
}

// unnest returns the SQL for the rows in some arrays, as the relation "due", and its arguments.
func unnest(columns []column, arrays [][]byte) (sql string, args []any) {
	parameters := make([]string, len(columns))
	for i, c := range columns {
		parameters[i], args = fmt.Sprintf("$%d::%s[]", i+1, c.sqlType()), append(args, string(arrays[i])+"}")
	}
	return fmt.Sprintf("unnest(%s) due (%s)", list(parameters), names("", columns)), args
}

// appendElement adds a cell to the text of an array, which still lacks its closing brace.
func appendElement(array, cell []byte) []byte {
	if array == nil {
		array = append(array, '{')
	} else {
		array = append(array, ',')
	}
	if cell == nil {
		return append(array, "NULL"...)
	}
	array = append(array, '"')
	for _, b := range cell {
		if b == '"' || b == '\\' {
			array = append(array, '\\')
		}
		array = append(array, b)
	}
	return append(array, '"')
}
