package api

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/core/wire"
)

// A token says where the next page starts, and in which state. It needs nothing
// of the server that made it, so it outlasts a restart and works on any replica.
// In the terms of package wire, and then in base64:
//
//	point after(bytes) seal(seed: the question)
type token struct {
	point chain.Point
	after string
}

func (t token) append(out []byte, question uint64) []byte {
	record := wire.AppendBytes(wire.AppendPoint(nil, t.point), t.after)
	return base64.RawURLEncoding.AppendEncode(out, wire.Seal(record, question))
}

func decodeToken(text string, question uint64) (token, error) {
	record, err := base64.RawURLEncoding.DecodeString(text)
	r := wire.Unseal(record, question)
	t := token{r.Point(), string(r.Bytes())}
	if err != nil || r.End() != nil {
		return token{}, BadRequest("page is not the next of a reply to this query: from page to page, only limit may change")
	}
	return t, nil
}

// question is a hash of what all pages of one list have in common.
func (r *Request) question(route *Route) uint64 {
	text := strconv.AppendBool(wire.AppendBytes(make([]byte, 0, 256), r.http.URL.Path), r.page.Reverse)
	for _, p := range route.params {
		text = binary.AppendUvarint(text, uint64(len(r.query[p.name])))
		for _, value := range r.query[p.name] {
			text = wire.AppendBytes(text, value)
		}
	}
	return xxh3.Hash(text)
}

var errOverLimit = errors.New("the route returned more rows than the page's Limit")

// A rowWriter fills a page.
type rowWriter struct {
	out               []byte
	rows              int
	maxRows, maxBytes int
}

func (w *rowWriter) full() bool { return w.rows == w.maxRows }

// add appends a row, unless the page has no room.
func (w *rowWriter) add(row []byte) bool {
	if w.rows > 0 {
		if w.full() || len(w.out)+len(row) >= w.maxBytes {
			return false
		}
		w.out = append(w.out, ',')
	}
	w.out = append(w.out, row...)
	w.rows++
	return true
}
