package poll

import (
	"fmt"
	"math"
	"time"
)

// A probe is one look at an endpoint's head: a Status, and then Lookups until a
// block has really been fetched. That is one if the node tells the truth, and a
// search for its real head if it claims more than it has.
type probeState struct {
	probing bool // a call is under way
	woken   bool
	pollAt  time.Duration
	// asked and heard are the rounds in which the latest probe began, and in
	// which the latest one that succeeded did.
	asked, heard int
	quietSince   time.Duration
	search       headSearch
}

// A headSearch knows that the head is below hi, and is best or at least lo.
type headSearch struct {
	active       bool
	next         uint64 // the slot to look up
	lo, hi, step uint64
	best         Header
}

func (m *Machine[P]) probe(e *endpoint) {
	switch {
	case e.probing:
		return
	case e.search.active:
		// A leap of the head makes blocks irreversible, so it must be this chain's.
		leap := e.search.next > e.head.Slot+uint64(m.cfg.Window)
		m.ask(e, Call{Kind: Lookup, From: e.search.next, Identify: leap, probe: true})
	case m.wantsProbe(e):
		m.ask(e, Call{Kind: Status, Identify: !e.identified || e.asked < m.round, probe: true})
		e.asked, e.woken = m.round, false
	default:
		return
	}
	e.probing, e.quietSince = true, m.now
}

func (m *Machine[P]) wantsProbe(e *endpoint) bool {
	switch {
	case e.asked < m.round && m.due(max(m.roundAt, e.heldUntil)):
		return true
	case !e.up:
		return m.due(e.pollAt)
	case m.requested() >= e.end():
		return e.woken || m.due(e.pollAt)
	case e.end()-m.requested() > uint64(m.cfg.Window):
		// Far from the head, a provider's allowance is better spent on blocks.
		return m.due(e.pollAt + 9*m.cfg.Interval)
	}
	return m.due(e.pollAt)
}

func (m *Machine[P]) answerProbe(e *endpoint, c Call, r *Reply[P]) {
	e.probing, e.search.active = false, false
	if c.Kind == Lookup {
		checkLookup(c, r)
	}
	missing := c.Kind == Lookup && (r.Fault == NotReady || r.Fault == Pruned)
	switch {
	case r.Fault != None && !missing:
		if c.Identify {
			e.identified = false
		}
		m.fail(e, c, r.Fault, r.Err, r.After)
	case c.epoch != e.epoch:
		// It has failed meanwhile. A new probe follows the pause.
		e.identified = e.identified && !c.Identify
	case c.Kind == Status:
		e.identified = e.identified || c.Identify
		e.earliest, m.start = r.Earliest, max(m.start, r.First)
		if e.up && !r.Head.isOrigin() && r.Head == e.head.Point {
			m.heard(e, e.head)
			return
		}
		claim := min(r.Head.Slot, math.MaxUint64-1)
		e.search = headSearch{active: true, next: claim, lo: min(claim, max(r.First, r.Earliest)), hi: claim + 1, step: 1}
	default:
		if e.search.narrow(r.Fault, r.Header, e.head); !e.search.active {
			m.heard(e, e.search.best)
		}
	}
}

// narrow takes the outcome of a Lookup. The node's former head is the best guess.
func (s *headSearch) narrow(fault Fault, found, former Header) {
	switch fault {
	case None:
		s.best, s.lo = found, found.Slot+1
	case Pruned:
		s.lo = s.next + 1
	default:
		s.hi = s.next
	}
	if s.active = s.lo < s.hi; !s.active {
		return
	}
	if !former.isOrigin() && s.lo <= former.Slot && former.Slot < s.hi {
		s.next = former.Slot
		return
	}
	s.next = s.lo + min(s.step-1, (s.hi-s.lo)/2)
	s.step = min(s.step, math.MaxUint64/2) * 2
}

func (m *Machine[P]) heard(e *endpoint, head Header) {
	if head.Slot < e.head.Slot {
		e.identified = false // the address may now lead to a younger chain
	}
	e.head, e.heard = head, e.asked
	e.up, e.fatal = true, false
	e.pollAt = m.now + m.cfg.Interval
	// With nothing to fetch from it, a head is all that can be asked of a node.
	if !e.atWork || e.end() <= m.after(m.trail.Tip()) && !m.conflicts(e) {
		m.mend(e)
	}
}

// checkLookup turns an answer that makes no sense into a failure.
func checkLookup[P any](c Call, r *Reply[P]) {
	if h := r.Header; r.Fault == None && (h.Hash == "" || h.Slot < c.From || h.Slot == math.MaxUint64) {
		r.Fault = Failed
		r.Err = fmt.Errorf("asked for block %d, it answered with block %d of hash %.32x", c.From, h.Slot, h.Hash)
	}
}
