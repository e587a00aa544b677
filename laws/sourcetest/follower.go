package sourcetest

import (
	"fmt"
	"slices"
	"sync"

	"github.com/chainfollow/chainfollow/chain"
)

// A Follower checks a source's events against a model, and holds the points that
// a real follower would. [Check] uses one; it serves tests of your own as well.
// Set its fields before first use. Its methods are safe for concurrent use.
type Follower[B any] struct {
	// Model is any branch of the tree that the source is served from.
	Model Chain
	// Window and Sparse are those of the request, and Start that of the identity.
	Window int
	Sparse bool
	Start  uint64
	// Data returns the [Block.Data] that a body carries. Nil skips that check.
	Data func(B) string

	mu     sync.Mutex
	points []chain.Point // oldest first
}

func (f *Follower[B]) lock() (unlock func()) {
	f.mu.Lock()
	if f.points == nil {
		f.points = []chain.Point{{}}
	}
	return f.mu.Unlock
}

// Tip returns the point that the events have led to.
func (f *Follower[B]) Tip() chain.Point {
	defer f.lock()()
	return f.points[len(f.points)-1]
}

// Request returns a request that goes on from the tip.
func (f *Follower[B]) Request(id chain.Identity) chain.Request {
	defer f.lock()()
	points := slices.Clone(f.points)
	slices.Reverse(points)
	return chain.Request{Chain: id, Points: points, Window: f.Window, Sparse: f.Sparse}
}

// Emit applies events, and stops at the first that breaks the contract.
func (f *Follower[B]) Emit(events ...chain.Event[B]) error {
	defer f.lock()()
	for _, e := range events {
		apply := f.forward
		if e.IsRollBack {
			apply = f.rollBack
		}
		if err := apply(e); err != nil {
			return fmt.Errorf("%s: %w", e, err)
		}
	}
	return nil
}

func (f *Follower[B]) rollBack(e chain.Event[B]) error {
	i := slices.Index(f.points, e.Point())
	if i < 0 {
		return fmt.Errorf("the follower does not hold that point; its oldest is %s", f.points[0])
	}
	f.points = f.points[:i+1]
	return nil
}

func (f *Follower[B]) forward(e chain.Event[B]) error {
	tip := f.points[len(f.points)-1]
	b, ahead := f.Model.tree.find(e.Hash)
	switch {
	case b == nil || b.Slot != e.Slot:
		return fmt.Errorf("the node never had a block of that hash at slot %d", e.Slot)
	case e.Parent != tip.Hash:
		return fmt.Errorf("its parent %.12s is not the tip, %s", e.Parent, tip)
	case e.Slot < f.Start:
		return fmt.Errorf("it is before the start, %d", f.Start)
	case e.Ahead > ahead:
		return fmt.Errorf("it claims %d blocks ahead, but at most %d ever followed it", e.Ahead, ahead)
	case f.Data != nil && f.Data(e.Body) != b.Data:
		return fmt.Errorf("its body holds %q, but the block holds %q", f.Data(e.Body), b.Data)
	}
	restored := e.Ahead >= uint64(f.Window)
	if err := f.checkGap(tip, b, restored); err != nil {
		return err
	}
	if restored {
		f.points = f.points[:0]
	}
	f.points = append(f.points, e.Point())
	f.points = f.points[max(0, len(f.points)-f.Window-1):]
	return nil
}

// checkGap checks that b descends from tip, and that the blocks between them may
// be left out.
func (f *Follower[B]) checkGap(tip chain.Point, b *entry, restored bool) error {
	first := f.Start
	if !tip.IsOrigin() {
		first = tip.Slot + 1
	}
	var illegal error
	e := b.parent
	for ; e != nil && e.Slot >= first; e = e.parent {
		switch {
		case !f.Sparse:
			illegal = fmt.Errorf("block %s was left out of a stream that is not sparse", e.Point())
		case e.Data != "":
			illegal = fmt.Errorf("block %s was left out, but holds data", e.Point())
		case !restored:
			illegal = fmt.Errorf("block %s was left out, but the window does not follow this one", e.Point())
		}
	}
	if !tip.IsOrigin() && (e == nil || e.Point() != tip) {
		return fmt.Errorf("it does not descend from the tip, %s", tip)
	}
	return illegal
}
