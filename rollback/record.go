// Package rollback keeps the inverse-op column: for each followed block, what
// takes it back and a checksum that proves it was taken back.
//
// The follower drives it. Programs use only [Entry] and the errors: the rest is
// exported for the follower alone, and may change.
package rollback

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/core/advice"
	"github.com/chainfollow/chainfollow/internal/core/wire"
	"github.com/chainfollow/chainfollow/store"
)

var (
	// ErrTooDeep refuses a point older than any that the database holds.
	ErrTooDeep = errors.New("it is deeper than the rollback window")
	// ErrNotHeld refuses a point that is not on the database's chain.
	ErrNotHeld = errors.New("it is not on the chain that the database holds")
	// ErrMismatch refuses a rollback that would not restore the earlier state.
	ErrMismatch = errors.New("its inverse ops do not cancel its changes")
	// ErrWrongInverse refuses a block whose hand-written inverse is wrong.
	ErrWrongInverse = errors.New("ApplyInverse does not take back what Follow did")
)

// An Entry is the rollback point of one followed block.
type Entry struct {
	Point chain.Point `json:"point"`
	// Meta is what the backend gave to SetMeta.
	Meta map[string]string `json:"meta,omitempty"`

	number uint64 // counts followed blocks along the chain
	sum    sum
}

// Each entry has two rows, so that listing points reads no ops. In the terms of
// package wire, and both sealed with the entry's number as the seed:
//
//	'p' number(word)  point, sum(2 words), then name(bytes) value(bytes) in name order
//	'o' number(word)  one section for each part of the backend; see [Recorder]
const (
	opsRow   = 'o'
	pointRow = 'p'
)

func rowKey(row byte, number uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 9), row), number)
}

func (e Entry) encode() []byte {
	b := e.sum.append(wire.AppendPoint(make([]byte, 0, 48+len(e.Point.Hash)), e.Point))
	if len(e.Meta) > 0 {
		for _, name := range slices.Sorted(maps.Keys(e.Meta)) {
			b = wire.AppendBytes(wire.AppendBytes(b, name), e.Meta[name])
		}
	}
	return wire.Seal(b, e.number)
}

func decodeEntry(number uint64, record []byte) (Entry, error) {
	r := wire.Unseal(record, number)
	e := Entry{Point: r.Point(), number: number, sum: sum{r.Word(), r.Word()}}
	if r.More() {
		e.Meta = map[string]string{}
	}
	for r.More() {
		name := string(r.Bytes())
		e.Meta[name] = string(r.Bytes())
	}
	return e, r.End()
}

// A Span says which entries a database holds. The cursor records it, so that no
// read walks over the tombstones of pruned ones.
type Span struct {
	// Base is the point before the oldest entry, and Tip that of the newest. With
	// no entries they are the same.
	Base, Tip chain.Point
	// First is the number of the oldest entry.
	First, Count uint64
}

func (s Span) end() uint64 { return s.First + s.Count }

// Walk calls yield for each stored entry, newest first, until it returns false.
func (s Span) Walk(from store.Reader, yield func(Entry) bool) error {
	if s.Count == 0 {
		return nil
	}
	left, stopped := s.Count, false
	rows := store.Range{Start: rowKey(pointRow, s.First), End: rowKey(pointRow, s.end()), Reverse: true}
	err := from.Scan(store.Inverse, rows, func(_, record []byte) bool {
		e, err := decodeEntry(s.First+left-1, record)
		if err != nil || left == 0 {
			return false
		}
		left--
		stopped = !yield(e)
		return !stopped
	})
	if err == nil && !stopped && left > 0 {
		damaged := fmt.Errorf("the rollback point %d blocks below tip %s: %w", s.Count-left, s.Tip, wire.ErrDamaged)
		return advice.Append(damaged, ": restore a backup, or reset the database")
	}
	return err
}

// Until walks down from the tip to the first point that stop accepts, or else to the
// base. It returns that point, and the entries after it, newest first.
func (s Span) Until(from store.Reader, stop func(chain.Point) bool) (p chain.Point, later []Entry, err error) {
	p = s.Base
	err = s.Walk(from, func(e Entry) bool {
		if stop(e.Point) {
			p = e.Point
			return false
		}
		later = append(later, e)
		return true
	})
	return p, later, err
}

// Points returns the stored entries' points, newest first, and then the base.
func (s Span) Points(from store.Reader) (points []chain.Point, err error) {
	err = s.Walk(from, func(e Entry) bool {
		points = append(points, e.Point)
		return true
	})
	return append(points, s.Base), err
}

// TooDeep returns [ErrTooDeep] with the span's bounds.
func (s Span) TooDeep() error { return fmt.Errorf("%w, which reaches back to %s", ErrTooDeep, s.Base) }

// NotHeld returns [ErrNotHeld] with the span's bounds.
func (s Span) NotHeld() error { return fmt.Errorf("%w, from %s to %s", ErrNotHeld, s.Base, s.Tip) }
