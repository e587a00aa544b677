package sourcetest

import (
	"fmt"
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

	mu    sync.Mutex
	trail chain.Trail
}

// Tip returns the point that the events have led to.
func (f *Follower[B]) Tip() chain.Point {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.trail.Tip()
}

// Request returns a request that goes on from the tip.
func (f *Follower[B]) Request(id chain.Identity) chain.Request {
	f.mu.Lock()
	defer f.mu.Unlock()
	return chain.Request{Chain: id, Points: f.trail.Points(), Window: f.Window, Sparse: f.Sparse}
}

// Emit applies events, and stops at the first that breaks the contract.
func (f *Follower[B]) Emit(events ...chain.Event[B]) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, e := range events {
		if !e.IsRollBack {
			if err := f.checkForward(e); err != nil {
				return fmt.Errorf("%s: %w", e, err)
			}
		}
		if !chain.Track(&f.trail, e, f.Window) {
			return fmt.Errorf("%s: the follower does not hold that point; its oldest is %s", e, f.trail.Oldest())
		}
	}
	return nil
}

func (f *Follower[B]) checkForward(e chain.Event[B]) error {
	tip := f.trail.Tip()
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
	return f.checkGap(tip, b, e.Irreversible(f.Window))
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
