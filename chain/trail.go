package chain

import (
	"slices"
	"sort"
)

// A Trail is the newest points of one branch, such as those that a follower can roll
// back to. It is never empty: the zero Trail holds the origin.
type Trail struct {
	oldest Point
	later  []Point // oldest first
}

// NewTrail returns the trail of points, which are in the order of [Request.Points]:
// the tip first.
func NewTrail(points []Point) Trail {
	if len(points) == 0 {
		return Trail{}
	}
	last := len(points) - 1
	t := Trail{oldest: points[last], later: slices.Clone(points[:last])}
	slices.Reverse(t.later)
	return t
}

// Depth returns how many blocks follow the oldest point.
func (t *Trail) Depth() int { return len(t.later) }

// Below returns the point n blocks below the tip, for n from 0 to [Trail.Depth].
func (t *Trail) Below(n int) Point {
	if n == len(t.later) {
		return t.oldest
	}
	return t.later[len(t.later)-1-n]
}

// Tip returns the newest point.
func (t *Trail) Tip() Point { return t.Below(0) }

// Oldest returns the oldest point.
func (t *Trail) Oldest() Point { return t.oldest }

// Points returns all points, the tip first.
func (t *Trail) Points() []Point {
	points := slices.Concat([]Point{t.oldest}, t.later)
	slices.Reverse(points)
	return points
}

// above returns how many of the blocks after the oldest point have a higher slot
// than the given one.
func (t *Trail) above(slot uint64) int {
	return len(t.later) - sort.Search(len(t.later), func(i int) bool { return t.later[i].Slot > slot })
}

// Find returns how many blocks below the tip p is, and whether the trail holds it.
func (t *Trail) Find(p Point) (n int, ok bool) {
	if p == t.oldest {
		return len(t.later), true
	}
	n = t.above(p.Slot)
	return n, t.Below(n) == p
}

// Push makes p the tip.
func (t *Trail) Push(p Point) { t.later = append(t.later, p) }

// Pop removes the newest n blocks, for n from 0 to [Trail.Depth].
func (t *Trail) Pop(n int) { t.later = t.later[:len(t.later)-n] }

// Prune forgets the oldest points, until at most keep blocks follow the one that is
// oldest then.
func (t *Trail) Prune(keep int) {
	if drop := len(t.later) - keep; drop > 0 {
		t.oldest, t.later = t.later[drop-1], t.later[drop:]
	}
}

// Track changes t as e changes the points of a follower with the given window. It
// reports false, and changes nothing, for a RollBack to a point that t does not hold.
func Track[B any](t *Trail, e Event[B], window int) bool {
	if e.IsRollBack {
		n, ok := t.Find(e.Point())
		if ok {
			t.Pop(n)
		}
		return ok
	}
	if e.Irreversible(window) {
		window = 0
	}
	t.Push(e.Point())
	t.Prune(window)
	return true
}
