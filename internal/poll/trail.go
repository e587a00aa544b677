package poll

import (
	"slices"
	"sort"
)

// A Trail mirrors the points that a follower can roll back to.
type Trail struct {
	points []Point // oldest first, never empty
	window int
}

// NewTrail returns the trail of a follower that holds points, its tip first.
func NewTrail(points []Point, window int) Trail {
	t := Trail{points: slices.Clone(points), window: window}
	slices.Reverse(t.points)
	return t
}

// Points returns the points, the tip first.
func (t *Trail) Points() []Point {
	points := slices.Clone(t.points)
	slices.Reverse(points)
	return points
}

// Tip returns the newest point.
func (t *Trail) Tip() Point { return t.points[len(t.points)-1] }

// Forward adds p. A block with a whole window ahead of it leaves no way back.
func (t *Trail) Forward(p Point, ahead uint64) {
	if ahead >= uint64(t.window) {
		t.points = t.points[:0]
	}
	t.points = append(t.points, p)
	t.points = t.points[max(0, len(t.points)-t.window-1):]
}

// RollBack drops the points after p, and reports whether it holds p. If not,
// nothing changes.
func (t *Trail) RollBack(p Point) bool {
	i := 0
	if !p.isOrigin() {
		i = t.floor(p.Slot)
	}
	if i < 0 || t.points[i] != p {
		return false
	}
	t.points = t.points[:i+1]
	return true
}

// floor returns the index of the newest point at or below slot, or -1.
func (t *Trail) floor(slot uint64) int {
	return sort.Search(len(t.points), func(i int) bool { return t.points[i].Slot > slot }) - 1
}
