package chain

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// roundGap keeps nodes that contradict themselves from causing a busy loop.
const roundGap = 50 * time.Millisecond

// A forkSearch follows any sign of a fork, and nothing is fetched meanwhile. It waits
// for a fresh head from every reachable endpoint, and then searches the leader's chain
// for the newest of the follower's points.
//
// Points are named by their depth: how many blocks below the tip they are.
type forkSearch struct {
	active bool
	// unlinked is the block, if any, that began the search by not linking to the tip.
	unlinked *unlinkedBlock

	// searched is the endpoint whose chain is being searched, and call the question
	// that it has been asked about the point at depth, or 0.
	searched *endpoint
	call     uint64
	depth    int
	// missing is how many of the newest points are known not to be on its chain.
	missing int
	// shared is the depth of the newest point that is known to be, and pruned that of the
	// newest one that it cannot tell about. Until there is one, each is deeper than the trail.
	shared, pruned int
	lowest         uint64 // its earliest block, once it has said
	// proven says that it has shown another block in place of the deepest missing point.
	proven bool
	// noParent says that the block after that point names no parent at all.
	noParent bool
	// stride is how much deeper to look next. Most forks are shallow, so the search
	// goes down from the tip in doubling strides before it bisects.
	stride int
}

// An unlinkedBlock is one that does not name the tip as its parent.
type unlinkedBlock struct {
	Header
	server *endpoint
	// gaps are the slots before it that were passed as empty.
	gaps []stretch
}

// tipInDoubt reports whether the leader may lack the tip, and no block that is about
// to be fetched would show that.
func (p *Poller[B]) tipInDoubt(leader *endpoint) bool {
	return p.ruledOut(leader) > 0 || p.tipFoundIn.IsOrigin() && p.aheadWithNothingToFetch(leader)
}

// aheadWithNothingToFetch reports whether e has blocks after the tip, all of which are
// unconfirmed or beyond the end of the stream.
func (p *Poller[B]) aheadWithNothingToFetch(e *endpoint) bool {
	tip := p.trail.Tip()
	return !tip.IsOrigin() && e.head.Slot > tip.Slot && (len(p.spans) == 0 || p.next() >= p.confirmedEnd(e))
}

// checkTip asks whether the leader's new head still follows from the tip. It may be long
// before the next block is confirmed, and would show a fork by not linking.
func (p *Poller[B]) checkTip(leader *endpoint) {
	tip, head := p.trail.Tip(), leader.head.Point()
	unconfirmed := p.aheadWithNothingToFetch(leader) && p.confirmedEnd(leader) < leader.end()
	if leader.up && unconfirmed && tip.Slot >= p.finalBelow() && p.tipFoundIn != head && !p.checkingTip {
		p.checkingTip = true
		p.ask(leader, call{method: getHeader, purpose: toCheckTip, span: Span{From: tip.Slot}, wanted: tip, head: head})
	}
}

func (p *Poller[B]) receiveTip(e *endpoint, a *Answer[B]) {
	p.checkingTip = false
	switch kind := faultOf(a.err); {
	case kind != noFault && kind != pruned:
		p.fail(e, a.call, a.err)
	case a.wanted != p.trail.Tip() || p.search.active:
	case kind == noFault && a.header.Point() == a.wanted:
		p.tipFoundIn = a.head
	default:
		p.beginSearch(nil)
	}
}

func (p *Poller[B]) beginSearch(unlinked *unlinkedBlock) {
	p.search = forkSearch{active: true, unlinked: unlinked}
	p.roundAt = max(p.now, p.roundAt+roundGap)
	p.round++
	p.dropFetched()
}

func (p *Poller[B]) advanceSearch() {
	s := &p.search
	awaitingAnswer := s.call != 0 && !p.silent(s.searched)
	if awaitingAnswer || !p.pickSearched() {
		return
	}
	// Another chain lacks every point, so each answer must be shown to be this chain's.
	question := call{method: getHeader, purpose: toFindFork, checkChain: true}
	switch known := min(s.shared, s.pruned); {
	case s.missing < known:
		// The block after a point names it as its parent, which works even if the node
		// has pruned the point itself.
		s.depth = min(s.missing+s.stride-1, (s.missing+known)/2)
		question.span.From = p.trail.Below(s.depth).Slot + 1
		s.call = p.ask(s.searched, question)
	case s.missing > 0 && !s.proven:
		// A node may only have garbled a parent, so ask for the point's own slot too.
		question.wanted = p.trail.Below(s.missing - 1)
		question.span.From = question.wanted.Slot
		s.call = p.ask(s.searched, question)
	default:
		p.endSearch()
	}
}

// pickSearched reports whether there is an endpoint to search that can be asked now.
// It keeps one through short failures, and even if another overtakes it, since on a
// growing chain the search might otherwise never end.
func (p *Poller[B]) pickSearched() bool {
	s, leader := &p.search, p.choice.leader
	if leader == nil {
		return false
	}
	if s.searched != nil && p.reachable(s.searched) && !apart(s.searched, leader) {
		return s.searched.up
	}
	if !leader.up || !p.roundComplete() {
		return false
	}
	searched := leader
	for _, e := range p.endpoints {
		// The leader may have failed at this very search, because of what it has pruned.
		if e.up && !p.silent(e) && e.failures < searched.failures && !e.deepFork.found && p.sharedEnd(e, leader) > p.after(p.trail.Tip()) {
			searched = e
		}
	}
	tooDeep, missing := p.trail.Depth()+1, p.ruledOut(searched)
	*s = forkSearch{
		active: true, unlinked: s.unlinked, searched: searched,
		missing: missing, shared: tooDeep, pruned: tooDeep, proven: true, stride: 1,
	}
	switch {
	case missing == 0 && searched.end() <= p.trail.Tip().Slot+1:
		s.shared = 0 // a lower head alone is no fork
	case p.trail.Oldest().IsOrigin():
		s.shared = p.trail.Depth()
	}
	return true
}

func (p *Poller[B]) receiveSearch(e *endpoint, a *Answer[B]) {
	s := &p.search
	if a.id != s.call {
		return
	}
	s.call = 0
	proving := !a.wanted.IsOrigin()
	switch kind := faultOf(a.err); {
	case kind != noFault && kind != pruned:
		p.fail(e, a.call, a.err)
		if kind == notReady {
			s.searched = nil // its chain has become shorter
		}
	case proving && (kind == noFault && a.header.Point() == a.wanted || kind == pruned && s.noParent):
		p.blame(e, fmt.Errorf("%w: the block after %s does not name that one as its parent, and yet the node shows no other in its place",
			ErrNotReady, a.wanted))
		p.search = forkSearch{}
	case proving:
		s.proven = true
	case kind == pruned:
		s.pruned, s.lowest = s.depth, lowestKept(a.err)
	case a.header.Parent == p.trail.Below(s.depth).Hash:
		s.shared = s.depth
		s.unlinked.blameGapAt(a.header.Slot)
	default:
		s.missing, s.proven, s.stride = s.depth+1, false, 2*s.stride
		s.noParent = strings.Trim(string(a.header.Parent), "\x00") == ""
	}
}

// blameGapAt passes the blame on to the endpoint, if any, that called a slot empty
// which holds a block.
func (u *unlinkedBlock) blameGapAt(slot uint64) {
	if u == nil {
		return
	}
	if i := slices.IndexFunc(u.gaps, func(g stretch) bool { return g.from <= slot && slot <= g.to }); i >= 0 {
		u.server = u.gaps[i].server
	}
}

func (p *Poller[B]) endSearch() {
	s := p.search
	p.search = forkSearch{}
	p.due(p.now + 1) // so that Advance is called again, and goes on from the outcome
	switch {
	case s.pruned < s.shared:
		p.endPrunedSearch(s)
		return
	case s.shared > p.trail.Depth():
		p.foundDeepFork(s.searched)
		return
	case s.shared > 0:
		p.trail.Pop(s.shared)
		p.rollBackDue, p.skippedSlots = true, 0
		p.recovered(s.searched)
		p.dropFetched()
	case s.unlinked != nil && !apart(s.unlinked.server, s.searched):
		p.blame(s.unlinked.server, errUnlinked(s.unlinked.Header, p.trail.Tip()))
	}
	if s.searched.end() > p.trail.Tip().Slot {
		p.tipFoundIn = s.searched.head.Point()
	}
}

// endPrunedSearch is for an endpoint that has pruned the blocks where the fork may be.
func (p *Poller[B]) endPrunedSearch(s forkSearch) {
	sameHead := func(e *endpoint) bool { return e.deepFork.found && e.head == s.searched.head }
	if slices.ContainsFunc(p.endpoints, sameHead) {
		p.foundDeepFork(s.searched)
		return
	}
	var err error = &PrunedError{Slot: p.trail.Below(s.pruned).Slot + 1, Lowest: s.lowest}
	if s.missing > 0 {
		err = fmt.Errorf("the chain forked at or before block %d, but %w", p.trail.Below(s.missing-1).Slot, err)
	}
	p.blame(s.searched, Fatal(fmt.Errorf("%w; add an endpoint that has it", err)))
}
