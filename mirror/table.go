package mirror

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/chainfollow/chainfollow/backend"
)

// A table is the SQL table of one of the database's. It is for one goroutine at a time.
type table struct {
	source  backend.AnyTable
	name    string
	columns []column
	primary []column // the first of the columns
	indexes [][]column
	// hasRawKey says that the first column is the encoded key, which row does not count.
	hasRawKey bool
	row       field

	appendRow func(dst, key, value []byte) ([]byte, error)
	json      []byte // the last row
	lastCells [][]byte
}

type column struct {
	name  string
	field string // its name in dump
	kind  backend.Kind
	bits  int
	inKey bool
}

func (c column) sqlType() string {
	switch c.kind {
	case backend.KindBool:
		return "boolean"
	case backend.KindInt, backend.KindUint:
		bits := c.bits
		if c.kind == backend.KindUint {
			bits++ // SQL's integers have a sign
		}
		switch {
		case bits <= 32:
			return "integer"
		case bits <= 64:
			return "bigint"
		}
		return "numeric"
	case backend.KindBigInt:
		return "numeric"
	case backend.KindFloat:
		return fmt.Sprint("float", c.bits/8)
	case backend.KindString, backend.KindText:
		return "text"
	case backend.KindBytes:
		return "bytea"
	case backend.KindTime:
		return "timestamptz"
	default:
		return "jsonb"
	}
}

func (c column) isJSON() bool { return c.sqlType() == "jsonb" }

func quote(name string) string { return pgx.Identifier{name}.Sanitize() }

func list(items []string) string { return strings.Join(items, ", ") }

// names lists some columns, each after a prefix such as "held.".
func names(prefix string, columns []column) string {
	quoted := make([]string, len(columns))
	for i, c := range columns {
		quoted[i] = prefix + quote(c.name)
	}
	return list(quoted)
}

// columnDefinitions sorts text by its bytes, as the database does, which is also the fastest.
func (t *table) columnDefinitions() string {
	definitions := make([]string, len(t.columns))
	for i, c := range t.columns {
		definitions[i] = quote(c.name) + " " + c.sqlType()
		if c.sqlType() == "text" {
			definitions[i] += ` COLLATE "C"`
		}
		if i < len(t.primary) {
			definitions[i] += " NOT NULL" // or the primary key would read the table once more to check
		}
	}
	return list(definitions)
}

// wideColumns is how many columns of the size of a hash make a row of 2 kB.
const wideColumns = 28

// create returns the statement that makes the table under a name. PostgreSQL would cut a wide
// row down to 2 kB by moving value after value to a row of its own, which makes writes several
// times slower. So such a row may fill a page.
func (t *table) create(name string) string {
	sql := fmt.Sprintf("CREATE TABLE %s (%s)", name, t.columnDefinitions())
	if len(t.columns) >= wideColumns {
		sql += " WITH (toast_tuple_target = 8160)"
	}
	return sql
}

// definition changes whenever the SQL table would be made differently.
func (t *table) definition() string {
	definition := t.columnDefinitions()
	for _, index := range t.indexes {
		definition += "; INDEX " + names("", index)
	}
	return definition
}

// In the statements, "held" is a row that the SQL table has, and "due" one that it should have.

func (t *table) sameKey() string {
	return fmt.Sprintf("(%s) = (%s)", names("held.", t.primary), names("due.", t.primary))
}

func (t *table) differs(other string) string {
	return fmt.Sprintf("(ROW(%s) IS DISTINCT FROM ROW(%s))", names("held.", t.columns), names(other+".", t.columns))
}

// upsert leaves a row alone that is as it should be.
func (t *table) upsert(into, due string) string {
	action := "NOTHING"
	if rest := t.columns[len(t.primary):]; len(rest) > 0 {
		action = fmt.Sprintf("UPDATE SET (%s) = ROW(%s) WHERE %s", names("", rest), names("excluded.", rest), t.differs("excluded"))
	}
	return fmt.Sprintf("INSERT INTO %s AS held (%s) SELECT * FROM %s ON CONFLICT (%s) DO %s", into, names("", t.columns), due, names("", t.primary), action)
}
