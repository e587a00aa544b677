package pebble

import (
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/internal/guard"
)

// A view reads the database or a snapshot. Once the disk has failed it refuses
// to, since Pebble may then hold a commit that the disk does not.
type view struct {
	source pebble.Reader
	disk   *disk
}

func (v view) Close() error { return v.source.Close() }

func (v view) Get(c store.Column, key []byte) ([]byte, error) {
	value, closer, err := v.source.Get(appendKey(make([]byte, 0, 1+len(key)), c, key))
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, v.disk.failure()
	}
	if err != nil {
		return nil, v.disk.explain(err)
	}
	value = append([]byte{}, value...)
	return value, v.disk.explain(closer.Close())
}

func (v view) GetMany(c store.Column, keys [][]byte) ([][]byte, error) {
	return guard.GetSorted(keys, func(run [][]byte) ([][]byte, error) { return guard.GetEach(v, c, run) })
}

func (v view) Iterate(c store.Column, r store.Range) (guard.Iterator, error) {
	start, end := bounds(c, r)
	it, err := v.source.NewIter(&pebble.IterOptions{LowerBound: start, UpperBound: end})
	if err != nil {
		return nil, v.disk.explain(err)
	}
	if r.Reverse {
		return &iterator{Iterator: it, disk: v.disk, move: it.Last, next: it.Prev}, nil
	}
	return &iterator{Iterator: it, disk: v.disk, move: it.First, next: it.Next}, nil
}

type iterator struct {
	*pebble.Iterator
	disk       *disk
	move, next func() bool
}

func (it *iterator) Fill(page guard.Page, limit int) (guard.Page, bool, error) {
	for ; limit > 0 && len(page) < guard.PageBytes; limit-- {
		if !it.move() {
			return page, false, it.disk.explain(it.Error())
		}
		it.move = it.next
		value, err := it.ValueAndErr()
		if err != nil {
			return page, false, it.disk.explain(err)
		}
		page = page.Append(it.Key()[1:], value)
	}
	return page, true, it.disk.failure()
}
