package chain

import (
	"errors"
	"fmt"
	"math"
	"time"
)

// A headPoll is the state of the poller's looks at one endpoint's head. Each look asks
// for the status, and then for headers until one has really arrived. That takes one
// header if the node tells the truth, and a search if it claims more than it has.
type headPoll struct {
	polling bool // a call is under way
	pollAt  time.Duration
	// quietSince is when it last answered anything, or the call under way was made.
	quietSince time.Duration
	// askedIn is the round in which the latest look began, and heardIn that of the
	// latest one that succeeded. Both are 0 at first.
	askedIn, heardIn int
	headSearch       headSearch

	// woken says that its subscription has announced a block since the last look began.
	// announced says that such an announcement came before that look.
	woken, announced bool
	// subscribed runs while its subscription is open and has missed no block.
	subscribed stopwatch
}

// A headSearch finds the real head of a node that may claim more than it has. That head
// is best, the highest header so far, unless there is a block from slot lo to below hi.
type headSearch struct {
	active       bool
	claimed      Point
	next         uint64 // the slot to ask for
	lo, hi, step uint64
	best         Header
}

// fewBlocks is more than even a fast chain gains between two looks at its head.
const fewBlocks = 32

const (
	// A subscription is relied on once it has missed no block for this long. Polls then
	// come slowPolls times as far apart, but at least every maxSlowPoll.
	subscriptionProof = 30 * time.Second
	slowPolls         = 20
	maxSlowPoll       = 10 * time.Second
)

// wake notes a message on e's subscription.
func (p *Poller[B]) wake(e *endpoint, now time.Duration) {
	e.woken = true
	e.subscribed.start(now)
}

func (p *Poller[B]) pollHead(e *endpoint) {
	switch {
	case e.polling:
		return
	case e.headSearch.active:
		// If the head jumps by more than a window, the next blocks are restored with no
		// way back, so check the endpoint's chain first.
		slot := e.headSearch.next
		p.ask(e, call{method: getHeader, span: Span{From: slot}, checkChain: slot > e.head.Slot+uint64(p.req.Window)})
	case p.pollDue(e):
		p.ask(e, call{method: getStatus, checkChain: !e.chainChecked || e.askedIn < p.round})
		e.askedIn, e.announced, e.woken = p.round, e.woken, false
	default:
		return
	}
	e.polling, e.quietSince = true, p.now
	p.due(p.now + reportAfter) // when it would count as silent
}

func (p *Poller[B]) pollDue(e *endpoint) bool {
	interval, end, requested := p.opts.Interval, p.confirmedEnd(e), p.requestedEnd()
	switch {
	case e.askedIn < p.round && p.due(max(p.roundAt, e.heldUntil)):
		return true
	case !e.up:
		return p.due(e.pollAt)
	case p.choice.leader != nil && end > requested && end-requested > uint64(p.req.Window):
		// Far from the head, a provider's allowance is better spent on blocks.
		return p.due(e.pollAt + 9*interval)
	case e.woken && (end <= requested || p.choice.leader == nil):
		return true
	case !e.woken && p.hasRun(e.subscribed, subscriptionProof):
		return p.due(e.pollAt + max(0, min(slowPolls*interval, maxSlowPoll)-interval))
	}
	return p.due(e.pollAt)
}

func (p *Poller[B]) receiveHead(e *endpoint, a *Answer[B]) {
	e.polling, e.headSearch.active = false, false
	kind := faultOf(a.err)
	noSuchBlock := a.method == getHeader && (kind == notReady || kind == pruned)
	switch {
	case a.err != nil && !noSuchBlock:
		e.chainChecked = e.chainChecked && !a.checkChain
		p.fail(e, a.call, a.err)
	case a.epoch != e.epoch:
		// Another call has failed meanwhile. A new look follows the pause.
		e.chainChecked = e.chainChecked && !a.checkChain
	case a.method == getStatus:
		e.chainChecked = e.chainChecked || a.checkChain
		p.receiveStatus(e, a.status)
	default:
		e.headSearch.narrow(kind, a.header, e.head)
		switch s := &e.headSearch; {
		case s.active:
		case s.best == Header{} && !s.claimed.IsOrigin():
			p.fail(e, a.call, fmt.Errorf("%w: it claims the head %s, and shows no block", ErrNotReady, s.claimed))
		default:
			p.setHead(e, s.best)
		}
	}
}

func (p *Poller[B]) receiveStatus(e *endpoint, s Status) {
	e.earliest, e.finalBelow, p.start = s.Earliest, s.FinalBelow, max(p.start, s.First)
	if e.up && !s.Head.IsOrigin() && s.Head == e.head.Point() {
		p.setHead(e, e.head)
		return
	}
	claim := min(s.Head.Slot, math.MaxUint64-1)
	e.headSearch = headSearch{active: true, claimed: s.Head, next: claim, lo: min(claim, max(s.First, s.Earliest)), hi: claim + 1, step: 1}
}

// narrow takes the outcome of asking for a header, and picks the next slot to ask for.
// The node's former head is the best guess.
func (s *headSearch) narrow(outcome fault, found, former Header) {
	switch outcome {
	case noFault:
		s.best, s.lo = found, found.Slot+1
	case pruned:
		s.lo = s.next + 1
	default:
		s.hi = s.next
	}
	s.active = s.lo < s.hi
	switch {
	case !s.active:
	case !former.Point().IsOrigin() && s.lo <= former.Slot && former.Slot < s.hi:
		s.next = former.Slot
	default:
		s.next = s.lo + min(s.step-1, (s.hi-s.lo)/2)
		s.step = min(s.step, math.MaxUint64/2) * 2
	}
}

// setHead ends a look at e's head that has succeeded.
func (p *Poller[B]) setHead(e *endpoint, head Header) {
	switch {
	case head.Slot < e.head.Slot:
		e.chainChecked = false // the address may now lead to a younger chain
	case head.Slot > e.head.Slot && e.heardIn > 0:
		p.noteMove(e)
	}
	if head != e.head && !e.announced && !e.woken {
		e.subscribed.stop() // it has missed this block
	}
	e.head, e.heardIn, e.pace.highest = head, e.askedIn, max(e.pace.highest, head.Slot)
	e.up, e.fatal, e.headUnknown = true, false, false
	e.pollAt = p.now + p.opts.Interval
	// A head shows that the node is well again only if its head was all that failed, or
	// is all that can be asked of it.
	nothingToFetch := p.confirmedEnd(e) <= p.after(p.trail.Tip()) && p.ruledOut(e) == 0
	if !e.otherCallFailed || errors.Is(e.err, errOtherChain) || nothingToFetch {
		p.recovered(e)
	}
}

// awaitingFirstHeads reports whether to wait a moment longer for an endpoint's first
// answer, so that the quickest one cannot lead the follower down a stale branch.
func (p *Poller[B]) awaitingFirstHeads() bool {
	const attempts = 3 // so that one lost request decides nothing
	for _, e := range p.endpoints {
		if p.round == 1 && e.heardIn == 0 && !e.fatal && e.failures < attempts {
			return !p.due(p.roundAt + shortOutage)
		}
	}
	return false
}

// roundComplete reports whether each endpoint has either shown its head in this round,
// or has had its chance and is unreachable.
func (p *Poller[B]) roundComplete() bool {
	for _, e := range p.endpoints {
		if e.heardIn == p.round {
			continue
		}
		tried := e.askedIn == p.round && !e.polling && !e.headSearch.active
		if p.reachable(e) || !tried && !p.due(p.roundAt+shortOutage) {
			return false
		}
	}
	return true
}
