package backend

import (
	"github.com/chainfollow/chainfollow/internal/core/paging"
	"github.com/chainfollow/chainfollow/store"
)

// A Page picks a part of a scan. Its zero value is the first 100 rows.
type Page struct {
	// After is empty at first, and then the cursor that came with the page before.
	After string
	// Limit is the most rows to return, up to 1,000.
	Limit int
	// Reverse asks for the opposite of the scan's order.
	Reverse bool
}

// A Pair is a row of a table.
type Pair[K, V any] struct {
	Key   K `json:"key"`
	Value V `json:"value"`
}

func (t *Table[K, V]) page(r Reader, positions store.Range, p Page, order Order) (rows []Pair[K, V], next string, _ error) {
	positions, err := paging.Rest(positions, p.After, p.Reverse)
	if err != nil {
		return nil, "", err
	}
	var last []byte
	limit := paging.Rows(p.Limit)
	for raw := range order.Rows(r, positions, limit+1) { // one more tells that there is a next page
		if len(rows) == limit {
			return rows, paging.CursorAt(last), nil
		}
		k, v, err := t.decodeRow(raw.Key, raw.Value)
		if r.session().Check(&t.def, err) {
			rows, last = append(rows, Pair[K, V]{k, v}), append(last[:0], raw.Position...)
		}
	}
	return rows, "", r.Err()
}
