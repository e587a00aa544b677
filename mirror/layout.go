package mirror

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/chainfollow/chainfollow/backend"
)

// PostgreSQL's limits. A row of many more columns might not fit in a page.
const (
	maxName       = 63
	maxKeyColumns = 32
	maxColumns    = 200
)

// layOut returns a SQL table for each of the backend's, and for each index that is not
// simply on some of its table's columns.
func layOut(sources []backend.AnyTable) []*table {
	taken := namespace{blockTable: true, stateTable: true, journalTable: true}
	var tables, entries []*table
	for _, source := range sources {
		tables = append(tables, newTable(source, taken.claim(source.Name(), ""), nil))
	}
	for _, t := range tables {
		for _, index := range t.source.Indexes() {
			columns := t.columnsOf(index.Describe())
			if columns == nil {
				entries = append(entries, newTable(index.Entries(), taken.claim(t.source.Name()+"_"+index.Name(), ""), t))
			} else {
				t.indexes = append(t.indexes, columns)
			}
		}
	}
	return append(tables, entries...)
}

// A namespace is the names that are taken, of tables or of one table's columns.
type namespace map[string]bool

func columnNamespace() namespace {
	return namespace{"tableoid": true, "xmin": true, "cmin": true, "xmax": true, "cmax": true, "ctid": true} // which every table has
}

// claim returns the name if it is free and fits, and else the name after the prefix. Failing
// that too, it ends the start of the name with a hash of the whole.
func (n namespace) claim(name, prefix string) string {
	usable := func(name string) bool {
		return name != "" && len(name) <= maxName && !n[name] && name == printable(name)
	}
	claimed := name
	if !usable(claimed) {
		claimed = prefix + name
	}
	for hash := sha256.Sum256([]byte(name)); !usable(claimed); hash = sha256.Sum256(hash[:]) {
		claimed = fmt.Sprintf("%s_%x", printable(name[:min(len(name), maxName-9)]), hash[:4])
	}
	n[claimed] = true
	return claimed
}

func printable(name string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(name, ""), "\x00", "")
}

// newTable is given the indexed table if the source holds the entries of an index.
func newTable(source backend.AnyTable, name string, indexed *table) *table {
	d := source.Describe()
	t := &table{source: source, name: name, appendRow: source.RowAppender()}
	key, value := t.addField("key", "", d.Key, true), field{}
	keys := len(t.columns)
	if d.Value.Kind == backend.KindObject && len(d.Value.Fields) <= maxColumns {
		value = field{label: labelOf("value"), column: -1}
		for _, f := range d.Value.Fields {
			value.members = append(value.members, t.addField(f.Name, f.Name, f.Type, false))
		}
	} else {
		value = t.addField("value", "value", d.Value, false)
	}
	t.row = field{column: -1, members: []field{key, value}}

	taken := columnNamespace()
	if indexed != nil {
		t.nameEntries(taken, indexed)
	} else {
		for i := range t.columns {
			c := &t.columns[i]
			if c.inKey {
				c.name = taken.claim(c.field, "key_")
			} else {
				c.name = taken.claim(c.field, "value_")
			}
		}
	}
	if t.primary = t.columns[:keys]; !tellsRowsApart(t.primary, source) {
		if keys > 0 && keys <= maxKeyColumns && !slices.ContainsFunc(t.primary, column.isJSON) {
			t.indexes = append(t.indexes, t.primary)
		}
		t.columns = slices.Insert(slices.Clone(t.columns), 0, column{name: taken.claim("_key", "_"), kind: backend.KindBytes, inKey: true})
		t.primary, t.hasRawKey = t.columns[:1], true
	}
	return t
}

// addField adds the column of a member of a row's JSON. A struct in a key gives one for each
// of its fields, at any depth.
func (t *table) addField(member, path string, typ backend.Type, inKey bool) field {
	f := field{label: labelOf(member), column: -1}
	if inKey && typ.Kind == backend.KindObject {
		for _, inner := range typ.Fields {
			f.members = append(f.members, t.addField(inner.Name, strings.TrimPrefix(path+"."+inner.Name, "."), inner.Type, true))
		}
		return f
	}
	if path == "" {
		path = member
	}
	f.column = len(t.columns)
	t.columns = append(t.columns, column{field: path, kind: typ.Kind, bits: typ.Bits, inKey: inKey})
	return f
}

// nameEntries gives the columns of the row's key the names that they have in the indexed
// table, so that the two join with USING.
func (t *table) nameEntries(taken namespace, indexed *table) {
	rowKey := slices.DeleteFunc(slices.Clone(indexed.columns), func(c column) bool { return !c.inKey || c.field == "" })
	own := len(t.columns) - len(rowKey)
	for i, c := range rowKey {
		t.columns[own+i].name = taken.claim(c.name, "")
	}
	for i, c := range t.columns[:own] {
		name, isField := strings.CutPrefix(c.field, "index.")
		if !isField {
			name = "key"
		}
		t.columns[i].name = taken.claim(name, "index_")
	}
}

var endsInBytes = regexp.MustCompile(`\bbytes\d*\)?$`)

// tellsRowsApart reports whether the columns of a key can be the primary key. A field may be
// left out of JSON, and a type's own marshaller may give one text, such as "unknown", for many
// values. One for bytes, as of an address or a hash, is trusted not to.
func tellsRowsApart(key []column, source backend.AnyTable) bool {
	if len(key) == 0 || len(key) > maxKeyColumns || len(key) != len(source.KeyFields()) {
		return false
	}
	codec, _ := source.Codecs()
	for i, format := range strings.Split(codec, ", ") {
		if key[i].isJSON() || key[i].kind == backend.KindText && !endsInBytes.MatchString(format) {
			return false
		}
	}
	return true
}

// columnsOf returns the columns that an index's fields are named after, or nil unless all are.
// A key that is no struct goes by the index's own name, as in "by_volume".
//
// A value's string or bytes do not count: the index's function may cut them short, and
// PostgreSQL refuses a row that is too long for an index.
func (t *table) columnsOf(index backend.IndexDescription) (columns []column) {
	for _, f := range index.KeyFields {
		if f.Name == "key" {
			f.Name = strings.TrimPrefix(index.Name, "by_")
		}
		i := slices.IndexFunc(t.columns, func(c column) bool { return strings.EqualFold(c.field, f.Name) && c.kind == f.Type.Kind })
		if i < 0 || len(columns) == maxKeyColumns {
			return nil
		}
		c := t.columns[i]
		if c.isJSON() || !c.inKey && (c.kind == backend.KindString || c.kind == backend.KindBytes) {
			return nil
		}
		columns = append(columns, c)
	}
	return columns
}
