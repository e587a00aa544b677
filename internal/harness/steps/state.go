package steps

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"slices"
	"sort"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/store"
)

// A Row is a row of a table, encoded.
type Row struct {
	Table      backend.AnyTable
	Key, Value string
}

// Decode returns the key and value as dump writes them, or as hexadecimal if
// their codecs refuse them.
func (r Row) Decode() (key, value string) {
	row, err := r.Table.Row([]byte(r.Key), []byte(r.Value))
	if err != nil {
		return hex.EncodeToString([]byte(r.Key)), hex.EncodeToString([]byte(r.Value))
	}
	return string(row.Key), string(row.Value)
}

func (r Row) compare(o Row) int {
	return cmp.Or(cmp.Compare(r.Table.Name(), o.Table.Name()), cmp.Compare(r.Key, o.Key))
}

// A State is all rows of a backend, in order of table name and key.
type State []Row

// Snapshot returns the rows of the tables and of their indexes. If that fails, so does the view.
func Snapshot(v *backend.View, tables []backend.AnyTable) State {
	tables = backend.WithIndexes(tables)
	slices.SortFunc(tables, func(a, b backend.AnyTable) int { return cmp.Compare(a.Name(), b.Name()) })
	var s State
	for _, t := range tables {
		for key, value := range t.RawRows(v, store.Range{}) {
			s = append(s, Row{t, string(key), string(value)})
		}
	}
	return s
}

// Equal reports whether both states have the same bytes.
func (s State) Equal(o State) bool {
	return slices.EqualFunc(s, o, func(a, b Row) bool { return a.Value == b.Value && a.compare(b) == 0 })
}

// Table returns the rows of one table.
func (s State) Table(name string) State {
	start := sort.Search(len(s), func(i int) bool { return s[i].Table.Name() >= name })
	return s[start:sort.Search(len(s), func(i int) bool { return s[i].Table.Name() > name })]
}

// changes calls yield for each row that differs. An absent row is nil.
func changes(from, to State, yield func(from, to *Row)) {
	for len(from)+len(to) > 0 {
		order := len(to) - len(from) // right if either is used up
		if len(from) > 0 && len(to) > 0 {
			order = from[0].compare(to[0])
		}
		switch {
		case order < 0:
			yield(&from[0], nil)
			from = from[1:]
		case order > 0:
			yield(nil, &to[0])
			to = to[1:]
		default:
			if from[0].Value != to[0].Value {
				yield(&from[0], &to[0])
			}
			from, to = from[1:], to[1:]
		}
	}
}

// Absent stands for the value of a row that is not there. No JSON looks like it.
const Absent = "(absent)"

// A Difference is a row that is not as it should be, decoded.
type Difference struct{ Table, Key, Want, Got string }

// Differences are the rows in which two states differ.
type Differences []Difference

// Diff returns the rows in which got differs from want.
func Diff(want, got State) (all Differences) {
	changes(want, got, func(want, got *Row) {
		d := Difference{Table: cmp.Or(want, got).Table.Name(), Want: Absent, Got: Absent}
		if want != nil {
			d.Key, d.Want = want.Decode()
		}
		if got != nil {
			d.Key, d.Got = got.Decode()
		}
		if d.Want == d.Got { // the codec has two spellings of one value
			d.Want, d.Got = fmt.Sprintf("bytes %x", want.Value), fmt.Sprintf("bytes %x", got.Value)
		}
		all = append(all, d)
	})
	return all
}
