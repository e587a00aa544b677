package state

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
)

// A Table is a table's name and the names of its codecs.
type Table struct{ Name, Key, Value string }

// A Layout places tables in the State column. A row's key there is
//
//	table  2 bytes, big-endian: the table's place in name order, from 1
//	key    as the table's codec wrote it
//
// Table 0 holds the follower's own records.
type Layout struct {
	tables []Table
	ids    map[string]uint16
}

const (
	// PrefixSize is the length of the part of a key that names its table.
	PrefixSize = 2
	maxTables  = 4096
)

var tableName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$`)

// NewLayout refuses tables whose names clash or are unfit for a URL.
func NewLayout(tables []Table) (*Layout, error) {
	if len(tables) > maxTables {
		return nil, fmt.Errorf("%d tables are more than the limit of %d", len(tables), maxTables)
	}
	l := &Layout{tables: slices.Clone(tables), ids: make(map[string]uint16, len(tables))}
	slices.SortFunc(l.tables, func(a, b Table) int { return cmp.Compare(a.Name, b.Name) })
	for i, t := range l.tables {
		if !tableName.MatchString(t.Name) {
			return nil, fmt.Errorf("table name %q is not 1 to 64 letters, digits and, after the first, any of _.-", t.Name)
		}
		if l.ids[t.Name] != 0 {
			return nil, fmt.Errorf("two tables are named %q", t.Name)
		}
		l.ids[t.Name] = uint16(i + 1)
	}
	return l, nil
}

// Tables returns the tables in name order.
func (l *Layout) Tables() []Table { return l.tables }

func (l *Layout) id(t *Table) (uint16, error) {
	id := l.ids[t.Name]
	if id == 0 {
		return 0, fmt.Errorf("table %q is not in the backend's Schema.Tables", t.Name)
	}
	if l.tables[id-1] != *t {
		return 0, fmt.Errorf("table %q has other codecs than the one in the backend's Schema.Tables", t.Name)
	}
	return id, nil
}

// Prefix returns the start of the keys of the table at this index in name order.
func Prefix(index int) []byte { return binary.BigEndian.AppendUint16(nil, uint16(index+1)) }

// Split returns the name of the table that a key is in, and its key there.
func (l *Layout) Split(key []byte) (table string, rest []byte) {
	return l.tables[tableOf(key)-1].Name, key[PrefixSize:]
}

func tableOf(key []byte) uint16 { return binary.BigEndian.Uint16(key) }
