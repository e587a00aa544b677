package follower

import (
	"fmt"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/rollback"
	"github.com/chainfollow/chainfollow/store"
)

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
func (at At) find(from store.Reader, cur cursor) (p chain.Point, later []rollback.Entry, err error) {
	span := cur.span
	switch {
	case at.kind == atFinalized && cur.finalBelow == 0:
		return p, nil, ErrNoFinality
	case at.kind == atFinalized:
		return AtSlot(min(cur.finalBelow-1, span.Tip.Slot)).find(from, cur)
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
