package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/chainfollow/chainfollow/chain"
)

const (
	// proofLife is how long a node's word is relied on.
	proofLife = 30 * time.Second
	// lookAhead is how many linked segments one question to the node vouches for.
	lookAhead = 512
	// maxSkipped is how many empty slots may lie between two linked segments.
	maxSkipped = 4096
)

var errForked = fmt.Errorf("%w: the chain forked while the archive was being read", chain.ErrNotReady)

// A proof is what one node has confirmed.
//
// A segment is of one branch, so a block that the node confirms vouches for all before it
// in the segment, and for the segments that lead to that one by their parents' hashes.
// Each new confirmation is followed by a second look at the highest one so far, so all of
// them are of one branch too.
type proof struct {
	*shelf
	node  chain.HeaderNode
	began time.Time
	// top is the highest block that it has confirmed, and broken says that it no longer does.
	top    atomic.Pointer[mark]
	broken atomic.Bool

	mu sync.Mutex
	// ends has, for each segment that has been checked, the slot after its confirmed part.
	ends map[segment]uint64
	// dead has, for a segment that leaves the node's chain, a slot from which it is known to.
	dead   map[segment]uint64
	warned bool
}

// A mark is a block as the name of a segment has it.
type mark struct {
	slot uint64
	hash Key
}

func (s *session) proofFor(node chain.HeaderNode) *proof {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.proofs[node]; p == nil || p.broken.Load() || time.Since(p.began) > proofLife {
		s.proofs[node] = &proof{shelf: s.shelf, node: node, began: time.Now(), ends: map[segment]uint64{}, dead: map[segment]uint64{}}
	}
	return s.proofs[node]
}

// Doubt forgets what a node has confirmed. Call it from the node's Identity, which the
// poller calls after any failure or sign of a fork.
func (a *Archive) Doubt(ctx context.Context, node chain.HeaderNode) {
	if s := a.session(ctx); s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.proofs, node)
	}
}

type verdict uint8

const (
	confirmed verdict = iota
	pruned
	absent   // it has no block there yet, or will not say
	replaced // its chain has another block
)

// ask returns what the node says of a block. The block after it will do for a pruned one.
func (p *proof) ask(ctx context.Context, m mark) (verdict, error) {
	h, err := p.node.Header(ctx, m.slot)
	if gone, ok := errors.AsType[*chain.PrunedError](err); ok && gone.Lowest <= m.slot+1 {
		h, err = p.node.Header(ctx, m.slot+1)
		h.Hash = h.Parent
	}
	switch {
	case errors.As(err, new(*chain.PrunedError)):
		return pruned, nil
	case err == nil && hashKey(h.Hash) == m.hash:
		return confirmed, nil
	case err == nil:
		return replaced, nil
	case errors.As(err, new(*chain.RetryError)) || errors.Is(err, chain.ErrBusy) || ctx.Err() != nil:
		return absent, cmp.Or(err, ctx.Err())
	}
	// A node may refuse a block beyond its head in any words, and that must hold nothing up.
	return absent, nil
}

// highest returns the index of the last of the marks, which are of one branch, that the
// node confirms, or -1. Beyond is the index of the first that is not on its chain, and
// isReplaced says that the node has another block in its place.
func (p *proof) highest(ctx context.Context, marks []mark) (found, beyond int, isReplaced bool, err error) {
	found, beyond = -1, len(marks)
	for low, i := 0, len(marks)-1; low < beyond; i = (low + beyond) / 2 {
		v, err := p.ask(ctx, marks[i])
		switch {
		case err != nil:
			return 0, 0, false, err
		case v == confirmed:
			found, low = i, i+1
		case v == pruned:
			low = i + 1
		default:
			beyond, isReplaced = i, v == replaced
		}
	}
	return found, beyond, isReplaced, nil
}

// confirmedEnd returns the slot after the part of seg that is on the node's chain.
func (p *proof) confirmedEnd(ctx context.Context, seg segment) (uint64, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, checked := p.ends[seg]; !checked {
		if err := p.check(ctx, seg); err != nil {
			return 0, err
		}
	}
	return p.ends[seg], nil
}

// check finds out about first and the segments that follow from it.
func (p *proof) check(ctx context.Context, first segment) error {
	var (
		near    []segment // the first stretch, which is all that is remembered
		reached *mark
	)
	// Only where the node has pruned a whole stretch is the next one needed.
	for stretch := p.linked(first); ; {
		if near == nil {
			near = stretch
		}
		m, allPruned, err := p.lastConfirmed(ctx, stretch)
		if err != nil {
			return err
		}
		if reached = m; !allPruned || len(stretch) < lookAhead {
			break
		}
		stretch = p.linked(stretch[len(stretch)-1])
	}
	if reached != nil {
		if err := p.recheck(ctx); err != nil {
			return err
		}
		if top := p.top.Load(); top == nil || reached.slot > top.slot {
			p.top.Store(reached)
		}
	}
	for i, seg := range near {
		end := p.ends[seg]
		switch {
		case reached != nil && (i == 0 || reached.slot > near[i-1].to):
			end = max(end, min(seg.to, reached.slot)+1)
		case i > 0 && seg.from <= near[i-1].to:
			continue // it overlaps the one before, and nothing is known of that part
		}
		p.ends[seg] = end
	}
	if _, dead := p.dead[first]; reached == nil && !dead && !first.recent && !p.warned {
		p.warned = true
		p.logger().Info("the node does not confirm a part of the archive, which is not used", "from", first.from)
	}
	return nil
}

// lastConfirmed returns the newest block of linked segments that the node confirms, if any.
func (p *proof) lastConfirmed(ctx context.Context, stretch []segment) (_ *mark, allPruned bool, _ error) {
	marks := make([]mark, len(stretch))
	for i, seg := range stretch {
		marks[i] = mark{seg.to, seg.last}
	}
	found, beyond, _, err := p.highest(ctx, marks)
	if err != nil || beyond == len(marks) && found < 0 {
		return nil, true, err
	}
	var last *mark
	if found >= 0 {
		last = &marks[found]
	}
	if beyond == len(marks) {
		return last, false, nil
	}
	// The chains may part within this segment. Only its blocks after the segment before
	// lead back to that one.
	b, _ := p.read(stretch[beyond])
	var inside []mark
	for _, r := range b.records {
		if beyond == 0 || r.Slot > stretch[beyond-1].to {
			inside = append(inside, mark{r.Slot, hashKey(r.Hash)})
		}
	}
	found, parted, isReplaced, err := p.highest(ctx, inside)
	if err == nil && found >= 0 {
		last = &inside[found]
	}
	if isReplaced {
		for _, seg := range stretch[beyond:] {
			p.dead[seg] = inside[parted].slot
		}
	}
	return last, false, err
}

// linked returns first, and after each segment one that has the child of its last block.
func (p *proof) linked(first segment) []segment {
	stretch := []segment{first}
	for len(stretch) < lookAhead {
		seg := stretch[len(stretch)-1]
		next := p.within(seg.to+1, seg.to+maxSkipped)
		slices.SortFunc(next, func(a, b segment) int { return cmp.Compare(b.to, a.to) })
		i := slices.IndexFunc(next, func(n segment) bool { return n.parent == seg.last })
		if i < 0 { // one that overlaps it may
			i = slices.IndexFunc(next, func(n segment) bool { return n.from <= seg.to && p.continues(n, seg) })
		}
		if i < 0 {
			break
		}
		stretch = append(stretch, next[i])
	}
	return stretch
}

func (p *proof) continues(next, seg segment) bool {
	b, _ := p.read(next)
	after := b.between(seg.to+1, next.to)
	return len(after) > 0 && hashKey(after[0].Parent) == seg.last
}

// recheck returns nil if the node is still on the branch that it has confirmed, so that
// what it has said since belongs with what the archive holds.
func (p *proof) recheck(ctx context.Context) error {
	top := p.top.Load()
	if top == nil {
		return nil
	}
	v, err := p.ask(ctx, *top)
	if err == nil && v != confirmed {
		p.broken.Store(true)
		return errForked
	}
	return err
}

// deadFrom returns the slot from which a segment that has been checked is of another branch.
func (p *proof) deadFrom(seg segment) (slot uint64, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	slot, ok = p.dead[seg]
	return slot, ok
}

// reject takes a segment out of use.
func (p *proof) reject(seg segment) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ends[seg] = 0
}
