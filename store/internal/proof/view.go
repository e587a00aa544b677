package proof

import (
	"errors"
	"io"
	"slices"

	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/internal/guard"
)

// A view leaves the stamps out of its scans.
type view struct{ guard.View }

type snapshot struct {
	view
	io.Closer
}

func (v view) Iterate(c store.Column, r store.Range) (guard.Iterator, error) {
	if r.Intersect(stampKeys).Empty() {
		return v.View.Iterate(c, r)
	}
	var parts sequence
	for _, part := range aroundStamps(r) {
		it, err := v.View.Iterate(c, part)
		if err != nil {
			return nil, errors.Join(err, parts.Close())
		}
		parts.iterators = append(parts.iterators, it)
	}
	return &parts, nil
}

// aroundStamps returns the parts of r below and above the stamps, in r's direction.
func aroundStamps(r store.Range) []store.Range {
	parts := []store.Range{r.Intersect(store.Range{End: stampKeys.Start}), r.Intersect(store.Range{Start: stampKeys.End})}
	if r.Reverse {
		slices.Reverse(parts)
	}
	return slices.DeleteFunc(parts, store.Range.Empty)
}

// A sequence is one iterator after another.
type sequence struct {
	iterators []guard.Iterator
	finished  int
}

func (s *sequence) Fill(page guard.Page, limit int) (_ guard.Page, more bool, err error) {
	for len(page) == 0 && err == nil && s.finished < len(s.iterators) {
		page, more, err = s.iterators[s.finished].Fill(page, limit)
		if !more {
			s.finished++
		}
	}
	return page, s.finished < len(s.iterators), err
}

func (s *sequence) Close() (err error) {
	for _, it := range s.iterators {
		err = errors.Join(err, it.Close())
	}
	return err
}
