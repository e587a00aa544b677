package api

import (
	"slices"
	"strings"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/store"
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
		{path: "/tables/{table}/rows", params: fields(bounds...), write: t.rows, paged: true},
	}
}

type tableInfo struct {
	Name       string   `json:"name"`
	KeyFields  []string `json:"key_fields"`
	KeyCodec   string   `json:"key_codec"`
	ValueCodec string   `json:"value_codec"`
}

func (t tables) list(*backend.View, *Request) ([]tableInfo, error) {
	infos := make([]tableInfo, len(t))
	for i, table := range t {
		key, value := table.Codecs()
		infos[i] = tableInfo{table.Name(), table.KeyFields(), key, value}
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

// A cursor is a key after this mark, as a key may be empty and a cursor may not.
const cursorMark = ">"

var keyLabel, valueLabel, rowEnd = []byte(`{"key":`), []byte(`,"value":`), []byte("}")

func (t tables) rows(v *backend.View, r *Request, out []byte) ([]byte, string, error) {
	table, err := t.find(r)
	if err != nil {
		return nil, "", err
	}
	keys, err := keyRange(table, r)
	if err != nil {
		return nil, "", err
	}
	w := rowWriter{out: out, maxRows: r.page.Limit, maxBytes: r.pageBytes}
	var last []byte
	for key, value := range table.RawRows(v, keys) {
		if !w.full() {
			row, err := table.Row(key, value)
			if err != nil {
				return nil, "", err
			}
			if w.add(keyLabel, row.Key, valueLabel, row.Value, rowEnd) {
				last = key
				continue
			}
		}
		return w.out, cursorMark + string(last), nil
	}
	return w.out, "", nil
}

// bounds are named after the methods of [backend.Scan].
var bounds = []string{"prefix", "from", "after", "before", "through"}

func keyRange(table backend.AnyTable, r *Request) (store.Range, error) {
	keys := store.Range{Reverse: r.page.Reverse}
	for _, name := range bounds {
		if fields, ok := r.query[name]; ok {
			bound, err := parseBound(table, name, fields)
			if err != nil {
				return keys, BadRequest("%s: %v", name, err)
			}
			keys = keys.Intersect(bound)
		}
	}
	if last, ok := strings.CutPrefix(r.page.After, cursorMark); ok {
		keys = keys.After([]byte(last))
	}
	return keys, nil
}

func parseBound(table backend.AnyTable, name string, fields []string) (store.Range, error) {
	key, err := table.ParseKey(fields...)
	// The first fields of a tuple stand for all keys that start with them.
	named := store.Prefix(key)
	if name != "prefix" && len(fields) == len(table.KeyFields()) {
		named.End = append(slices.Clip(key), 0)
	}
	switch {
	case name == "from":
		return store.Range{Start: key}, err
	case name == "before":
		return store.Range{End: key}, err
	case name == "through":
		return store.Range{End: named.End}, err
	case name == "after" && named.End == nil: // no key is higher
		return store.Range{End: []byte{}}, err
	case name == "after":
		return store.Range{Start: named.End}, err
	default:
		return named, err
	}
}
