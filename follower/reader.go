package follower

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/core/state"
	"github.com/chainfollow/chainfollow/rollback"
	"github.com/chainfollow/chainfollow/store"
)

// A Reader reads what has been committed to a database, without blocking its
// writer. It is safe for concurrent use.
type Reader struct {
	store   store.Store
	schema  *schema
	checked atomic.Uint64 // the checksum of an identity that matches the schema
	commit  atomic.Pointer[chan struct{}]
	pasts   pasts
}

// NewReader returns a reader of b's tables in s. It needs no follower. Its views
// are refused with [ErrWrongDatabase] if s is another backend's.
func NewReader[B any](s store.Store, b backend.Backend[B]) (*Reader, error) {
	schema, err := newSchema(b)
	if err != nil {
		return nil, err
	}
	return newReader(s, schema), nil
}

func newReader(s store.Store, schema *schema) *Reader { return &Reader{store: s, schema: schema} }

// atState calls read with a snapshot that holds the schema's tables.
func (r *Reader) atState(read func(store.Reader, head) error) error {
	return atHead(r.store, func(from store.Reader, h head) error {
		if err := h.readable(); err != nil {
			return err
		}
		if r.checked.Load() != h.identity {
			id, err := readIdentity(from, h)
			if err == nil {
				err = id.checkBackend(r.schema.id)
			}
			if err != nil {
				return err
			}
			r.checked.Store(h.identity)
		}
		return read(from, h)
	})
}

// Tables returns the backend's tables in name order.
func (r *Reader) Tables() []backend.AnyTable {
	return slices.SortedFunc(slices.Values(r.schema.declared), func(a, b backend.AnyTable) int { return cmp.Compare(a.Name(), b.Name()) })
}

// History returns the rollback points, oldest first.
func (r *Reader) History() (entries []rollback.Entry, err error) {
	err = r.atState(func(from store.Reader, h head) error {
		return h.span.Walk(from, func(e rollback.Entry) bool {
			entries = append(entries, e)
			return true
		})
	})
	slices.Reverse(entries)
	return entries, err
}

// Points returns the points that a rollback or a view can reach, the tip first, as
// [Runner.Points] does. They are all of one commit.
func (r *Reader) Points() (points []chain.Point, err error) {
	err = r.atState(func(from store.Reader, h head) error {
		points, err = h.span.Points(from)
		return err
	})
	return points, err
}

// View calls read with the state at the newest commit. It returns the view's
// first error if there was one, and otherwise read's.
func (r *Reader) View(read func(*backend.View) error) error { return r.ViewAt(At{}, read) }

// ViewAt is [Reader.View] for any point in the window, whose state it computes
// from the inverse ops, and verifies, at a cost proportional to the changes
// since. It refuses other points with [rollback.ErrTooDeep] or
// [rollback.ErrNotHeld], and changes of over 128 MiB with [ErrTooFarBack].
func (r *Reader) ViewAt(at At, read func(*backend.View) error) error {
	return r.atState(func(from store.Reader, h head) error {
		point, later, err := at.find(from, h)
		var past *state.Buffer
		if err == nil && len(later) > 0 {
			past, err = r.pastOf(from, h, later)
		}
		if err != nil {
			return fmt.Errorf("read at %s: %w", at, err)
		}
		session := state.NewSession(r.schema.layout, point)
		defer session.End()
		if past != nil {
			session.BeginUncached(past)
		} else {
			session.BeginRead(from)
		}
		err = read(state.Attach(new(backend.View), session))
		return cmp.Or(session.Err(), err)
	})
}

// An At picks a point in the window. Its zero value is the tip.
type At struct {
	kind  atKind
	point chain.Point
	depth int
}

type atKind uint8

const (
	atDepth atKind = iota
	atSlot
	atPoint
	atFinalized
)

// AtPoint picks exactly p.
func AtPoint(p chain.Point) At { return At{kind: atPoint, point: p} }

// AtSlot picks the last block at or below a slot that the tip has reached.
func AtSlot(slot uint64) At { return At{kind: atSlot, point: chain.Point{Slot: slot}} }

// AtDepth picks the point that is n blocks below the tip.
func AtDepth(n int) At { return At{depth: n} }

// AtFinalized picks the newest block, at or below the tip, that the source has called
// final. A view of it is refused with [ErrNoFinality] if the source never has, and
// with [rollback.ErrTooDeep] if the block is below the window.
func AtFinalized() At { return At{kind: atFinalized} }

func (at At) String() string {
	switch at.kind {
	case atSlot:
		return fmt.Sprintf("slot %d", at.point.Slot)
	case atPoint:
		return at.point.String()
	case atFinalized:
		return "the finalized block"
	default:
		return fmt.Sprintf("depth %d", at.depth)
	}
}

// reached reports whether p, which is n blocks below the tip, is at or below the
// point that at picks.
func (at At) reached(p chain.Point, n int) bool {
	switch {
	case at.kind == atDepth:
		return n == at.depth
	case p.IsOrigin():
		return true
	case at.kind == atPoint && at.point.IsOrigin():
		return false
	default:
		return p.Slot <= at.point.Slot
	}
}

// find returns the point, and the entries after it, newest first.
func (at At) find(from store.Reader, h head) (p chain.Point, later []rollback.Entry, err error) {
	span := h.span
	switch {
	case at.kind == atFinalized && h.finalBelow == 0:
		return p, nil, ErrNoFinality
	case at.kind == atFinalized:
		return AtSlot(min(h.finalBelow-1, span.Tip.Slot)).find(from, h)
	case at.depth < 0, at.kind == atSlot && (at.point.Slot > span.Tip.Slot || span.Tip.IsOrigin()):
		return p, nil, span.NotHeld()
	case uint64(at.depth) > span.Count, at.kind != atDepth && !at.reached(span.Base, 0):
		return p, nil, span.TooDeep()
	}
	if p = span.Tip; !at.reached(p, 0) {
		depth := -1
		p, later, err = span.Until(from, func(p chain.Point) bool {
			depth++
			return at.reached(p, depth)
		})
	}
	if err == nil && at.kind == atPoint && p != at.point {
		err = span.NotHeld()
	}
	return p, later, err
}
