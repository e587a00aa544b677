package guard

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"sync"

	"github.com/chainfollow/chainfollow/store"
)

// An Iterator hands over a range's rows a page at a time. The user's code then
// runs on a copy, with no lock held, and is free to call anything.
type Iterator interface {
	// Fill appends the next rows to an empty page, and reports whether there may
	// be more. It stops after limit rows or at about PageBytes, unless each call
	// costs a round trip.
	Fill(page Page, limit int) (filled Page, more bool, err error)
	Close() error
}

// A Page is a run of rows, with lengths in the machine's byte order:
//
//	key length (4) | value length (4) | key | value
type Page []byte

// PageBytes is the size at which a page is full. One row may exceed it.
const PageBytes = 128 << 10

// Append adds a row.
func (p Page) Append(key, value []byte) Page {
	p = binary.NativeEndian.AppendUint32(p, uint32(len(key)))
	p = binary.NativeEndian.AppendUint32(p, uint32(len(value)))
	return append(append(p, key...), value...)
}

// each reports whether yield took every row.
func (p Page) each(yield func(key, value []byte) bool) bool {
	for len(p) > 0 {
		k := 8 + int(binary.NativeEndian.Uint32(p))
		v := k + int(binary.NativeEndian.Uint32(p[4:]))
		if !yield(p[8:k:k], p[k:v:v]) {
			return false
		}
		p = p[v:]
	}
	return true
}

var pages = sync.Pool{New: func() any { return new(Page) }}

// A reader is a View that is used only while its scope is open.
type reader struct {
	view  View
	scope *scope
}

func (r reader) enter(c store.Column) error {
	if err := c.Validate(); err != nil {
		return err
	}
	return r.scope.enter()
}

func (r reader) Get(c store.Column, key []byte) ([]byte, error) {
	if err := r.enter(c); err != nil {
		return nil, err
	}
	defer r.scope.leave()
	return r.view.Get(c, key)
}

func (r reader) GetMany(c store.Column, keys [][]byte) ([][]byte, error) {
	if err := r.enter(c); err != nil {
		return nil, err
	}
	defer r.scope.leave()
	return r.view.GetMany(c, keys)
}

func (r reader) Scan(c store.Column, rows store.Range, yield func(key, value []byte) bool) (err error) {
	it, life, err := r.iterate(c, rows)
	if it == nil {
		return err
	}
	page := pages.Get().(*Page)
	defer func() {
		if closeErr := life.close(); err == nil {
			err = closeErr
		}
		if cap(*page) <= 2*PageBytes {
			pages.Put(page)
		}
	}()
	// Pages start at one row and grow, so that a scan which stops early has not
	// paid for rows, or deleted rows, far beyond those that it wanted.
	for limit, more := 1, true; more; limit = min(2*limit, PageBytes) {
		if err := life.enter(); err != nil {
			return err
		}
		*page, more, err = it.Fill((*page)[:0], limit)
		life.leave()
		if err != nil || !page.each(yield) {
			return err
		}
	}
	return nil
}

// iterate returns no iterator for an empty range.
func (r reader) iterate(c store.Column, rows store.Range) (Iterator, *scope, error) {
	if err := r.enter(c); err != nil {
		return nil, nil, err
	}
	defer r.scope.leave()
	if rows.Empty() {
		return nil, nil, nil
	}
	it, err := r.view.Iterate(c, rows)
	if err != nil {
		return nil, nil, err
	}
	return it, r.scope.child(it.Close), nil
}

// FirstRows returns a copy of the first n rows in r, or of all if there are fewer.
func FirstRows(v View, c store.Column, r store.Range, n int) (rows []store.Write, err error) {
	if r.Empty() {
		return nil, nil
	}
	it, err := v.Iterate(c, r)
	if err != nil {
		return nil, err
	}
	for more := true; more && err == nil && len(rows) < n; {
		var page Page
		page, more, err = it.Fill(nil, n-len(rows))
		page.each(func(key, value []byte) bool {
			rows = append(rows, store.Write{Key: key, Value: value})
			return len(rows) < n
		})
	}
	return rows, cmp.Or(err, it.Close())
}

// Closed returns the same keys as a range of its own, with no nil bound.
func Closed(r store.Range) store.Range {
	if r.End == nil {
		r.End = pastEveryKey
	} else {
		r.End = bytes.Clone(r.End)
	}
	r.Start = append([]byte{}, r.Start...)
	return r
}

var pastEveryKey = bytes.Repeat([]byte{0xff}, store.MaxKey+1)
