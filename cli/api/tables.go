package api

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/internal/core/paging"
)

// tables has the routes that every backend gets.
type tables []backend.AnyTable

// A key is given in the query, one parameter for each field, since a path cannot
// carry every string: not "", nor "..".
func tableRoutes(t tables) []Route {
	fields := func(names ...string) (params []param) {
		for _, name := range names {
			params = append(params, param{name: name, repeated: true})
		}
		return params
	}
	return []Route{
		Value("/tables", "", t.list),
		{path: "/tables/{table}/row", params: fields("key"), write: t.row},
		{path: "/tables/{table}/rows", params: append(fields(bounds...), param{name: "index"}), write: t.rows, paged: true},
	}
}

type tableInfo struct {
	Name       string   `json:"name"`
	KeyFields  []string `json:"key_fields"`
	KeyCodec   string   `json:"key_codec"`
	ValueCodec string   `json:"value_codec"`
	// Types is a [backend.TableDescription], without the fields that are empty.
	Types json.RawMessage `json:"types"`
}

func (t tables) list(*backend.View, *Request) ([]tableInfo, error) {
	infos := make([]tableInfo, len(t))
	for i, table := range t {
		key, value := table.Codecs()
		types, err := json.Marshal(table.Describe())
		if err != nil {
			return nil, err
		}
		infos[i] = tableInfo{table.Name(), table.KeyFields(), key, value, types}
	}
	return infos, nil
}

func (t tables) find(r *Request) (backend.AnyTable, error) {
	name := r.Param("table")
	i := slices.IndexFunc(t, func(table backend.AnyTable) bool { return table.Name() == name })
	if i < 0 {
		// Not a 404, which a client would take for the absence of its row.
		return nil, BadRequest("there is no table %.80q: /tables lists them", name)
	}
	return t[i], nil
}

func (t tables) row(v *backend.View, r *Request, out []byte) ([]byte, string, error) {
	table, err := t.find(r)
	if err != nil {
		return nil, "", err
	}
	if fields := table.KeyFields(); len(r.query["key"]) != len(fields) {
		return nil, "", BadRequest("give key once for each field of the keys of table %s: %s", table.Name(), strings.Join(fields, ", "))
	}
	key, err := table.ParseKey(r.query["key"]...)
	if err != nil {
		return nil, "", BadRequest("%v", err)
	}
	value := table.Raw(v, key)
	if value == nil {
		return nil, "", NotFound("table %s has no row with that key", table.Name())
	}
	row, err := table.Row(key, value)
	return append(out, row.Value...), "", err
}

// bounds are named after the fields of [backend.Bounds].
var bounds = []string{"prefix", "from", "after", "before", "through"}

func (t tables) rows(v *backend.View, r *Request, out []byte) ([]byte, string, error) {
	table, err := t.find(r)
	if err != nil {
		return nil, "", err
	}
	q := r.query
	order, ok := table.OrderBy(q.Get("index"))
	if !ok {
		return nil, "", BadRequest("table %s has no index %.80q: /tables lists them", table.Name(), q.Get("index"))
	}
	positions, err := order.Range(backend.Bounds{Prefix: q["prefix"], From: q["from"], After: q["after"], Before: q["before"], Through: q["through"]})
	if err != nil {
		return nil, "", BadRequest("%v", err)
	}
	if positions, err = paging.Rest(positions, r.page.After, r.page.Reverse); err != nil {
		return nil, "", err
	}
	w := rowWriter{out: out, maxRows: r.page.Limit, maxBytes: r.pageBytes}
	appendRow := table.RowAppender()
	var row, last []byte
	for raw := range order.Rows(v, positions, w.maxRows+1) { // one more tells that there is a next page
		if !w.full() {
			if row, err = appendRow(row[:0], raw.Key, raw.Value); err != nil {
				return nil, "", err
			}
			if w.add(row) {
				last = append(last[:0], raw.Position...)
				continue
			}
		}
		return w.out, paging.CursorAt(last), nil
	}
	return w.out, "", nil
}
