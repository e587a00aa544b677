package backend

import (
	"iter"

	"github.com/chainfollow/chainfollow/internal/core/paging"
	"github.com/chainfollow/chainfollow/store"
)

// A Page picks a part of a scan, and its zero value the first 100 rows. After is
// empty at first, and then the next of the page before. Limit is the most rows, up
// to 1,000. Reverse asks for the opposite of the scan's order.
type Page = paging.Page

// A Pair is a row of a table.
type Pair[K, V any] struct {
	Key   K `json:"key"`
	Value V `json:"value"`
}

func (t *Table[K, V]) page(r Reader, positions store.Range, p Page, walk func(Reader, store.Range) iter.Seq[RawRow]) (rows []Pair[K, V], next string, _ error) {
	positions, err := paging.Rest(positions, p)
	if err != nil {
		return nil, "", err
	}
	var last []byte
	for raw := range walk(r, positions) {
		if len(rows) == paging.Rows(p) {
			return rows, paging.CursorAt(last), nil
		}
		k, v, err := t.decodeRow(raw.Key, raw.Value)
		if r.session().Check(&t.def, err) {
			rows, last = append(rows, Pair[K, V]{k, v}), append(last[:0], raw.Position...)
		}
	}
	return rows, "", r.Err()
}
