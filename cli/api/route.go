package api

import (
	"reflect"
	"slices"

	"github.com/chainfollow/chainfollow/backend"
)

// A Route answers one path from the tables. The handler gives it a view at the
// point that the client asked for, names that point in the reply, keeps it within
// the limits, and lists it in /openapi.json.
type Route struct {
	path, summary string
	params        []param
	paged         bool
	result        reflect.Type // of the value, or of a row
	// write appends a JSON value, or the rows of a page with commas between.
	write func(v *backend.View, r *Request, out []byte) (_ []byte, next string, _ error)
}

// A param is a parameter in the query.
type param struct {
	name, doc          string
	required, repeated bool
}

// Value returns a route that replies {"point": …, "value": …}, with the value as
// [backend.JSON] writes it. The path may have wildcards, as in "/owners/{name}".
// Errors other than [BadRequest] and [NotFound] are logged, and not shown.
func Value[T any](path, summary string, read func(*backend.View, *Request) (T, error)) Route {
	return Route{path: path, summary: summary, result: reflect.TypeFor[T](), write: func(v *backend.View, r *Request, out []byte) ([]byte, string, error) {
		value, err := read(v, r)
		if err != nil {
			return nil, "", err
		}
		encoded, err := backend.JSON(value)
		return append(out, encoded...), "", err
	}}
}

// A Page is the part of a [List] that a client asks for. Its Limit is at least 1. Its
// After comes from the client, so check it like any parameter.
type Page = backend.Page

// List is [Value] for a reply of {"point": …, "rows": […], "next": …}. Read returns
// the rows of a page, and any text that says where the next one starts, or none
// after the last, as [backend.Scan.Page] does. If the rows take too many bytes, it
// is asked again for fewer.
func List[T any](path, summary string, read func(*backend.View, *Request, Page) (rows []T, next string, err error)) Route {
	return Route{path: path, summary: summary, paged: true, result: reflect.TypeFor[T](), write: func(v *backend.View, r *Request, out []byte) ([]byte, string, error) {
		for page := r.page; ; {
			rows, next, err := read(v, r, page)
			if err != nil {
				return nil, "", err
			}
			w := rowWriter{out: out, maxRows: page.Limit, maxBytes: r.pageBytes}
			for _, row := range rows {
				encoded, err := backend.JSON(row)
				if err != nil {
					return nil, "", err
				}
				if !w.add(encoded) {
					break
				}
			}
			switch w.rows {
			case len(rows):
				return w.out, next, nil
			case page.Limit:
				return nil, "", errOverLimit
			}
			page.Limit = w.rows
		}
	}}
}

// Require returns the route with a query parameter that clients must give.
func (r Route) Require(name, doc string) Route {
	return r.with(param{name: name, doc: doc, required: true})
}

// Allow returns the route with a query parameter that clients may give. Any that
// a route does not declare is refused, so that a misspelt one is never ignored.
func (r Route) Allow(name, doc string) Route { return r.with(param{name: name, doc: doc}) }

func (r Route) with(p param) Route {
	r.params = append(slices.Clip(r.params), p)
	return r
}
