package poll

import (
	"cmp"
	"fmt"
)

// A verdict decides whether a fork that is too deep justifies a resync. It asks
// each reachable endpoint whether it lacks the oldest point, and then one after
// another for the start block. The witness is asked again like the others.
type verdict struct {
	judging bool
	turn    int // counts through the endpoints twice
	// unserved is why no endpoint has served the start block so far.
	unserved error
}

func (m *Machine[P]) advanceVerdict() {
	s := &m.survey
	s.judging = true
	for ; s.turn < 2*len(m.ends); s.turn++ {
		e := &m.ends[s.turn%len(m.ends)]
		switch {
		case !e.up && m.reachable(e):
			return
		case !e.up && m.now < e.heldUntil:
			m.condemn(fmt.Errorf("%s limits requests and could not be asked about the fork", e.name))
		case !e.up:
		case s.turn < len(m.ends):
			m.askAgreement(e)
		default:
			m.askStart(e)
		}
		if m.done || s.call != 0 || !s.judging {
			return
		}
	}
	m.condemn(cmp.Or(s.unserved, fmt.Errorf("no endpoint has the start block %d", m.start)))
}

func (m *Machine[P]) askAgreement(e *endpoint) {
	switch oldest := m.trail.points[0]; {
	case e.end() <= oldest.Slot:
		m.dissent(e, "is too far behind to confirm the fork")
	case e.head.Point == oldest:
		m.dissent(e, "still has the block")
	case e.head.Slot > oldest.Slot:
		m.survey.call = m.ask(e, Call{Kind: Lookup, From: oldest.Slot + 1, Identify: true})
	}
}

func (m *Machine[P]) askStart(e *endpoint) {
	switch err := m.lacks(e, m.start); {
	case err != nil:
		m.survey.unserved = fmt.Errorf("%s: %w", e.name, err)
	case e.end() > m.start:
		// Only fetching it shows that the node has the body as well as the header.
		m.survey.call = m.ask(e, Call{Kind: Fetch, From: m.start, To: m.start, Identify: true, MaxBytes: m.runBytes()})
	}
}

func (m *Machine[P]) answerVerdict(e *endpoint, c Call, r *Reply[P]) {
	s := &m.survey
	switch {
	case r.Fault == Failed || r.Fault == Throttled || c.Kind == Lookup && (r.Fault == NotReady || r.Fault == Fatal):
		m.fail(e, c, r.Fault, r.Err, r.After)
		if e == s.witness || m.reachable(e) {
			return
		}
		if c.Kind == Lookup {
			m.dissent(e, "shows its head, but does not answer about the fork")
		}
	case c.Kind == Fetch && r.Fault == None:
		m.condemn(nil)
	case c.Kind == Fetch:
		s.unserved = fmt.Errorf("%s: %w", e.name, r.Err)
	case r.Fault != None:
		// It has pruned the block, but may be on the very branch of the witness.
		if e.head != s.witness.head {
			m.dissent(e, "cannot confirm the fork")
		}
	case r.Header.Parent == m.trail.points[0].Hash:
		m.dissent(e, "still has the block")
	}
	if s.judging {
		s.turn++
	}
}

func (m *Machine[P]) dissent(e *endpoint, how string) {
	if e == m.survey.witness {
		m.suspect(nil) // the chain has changed again
		return
	}
	m.condemn(fmt.Errorf("the endpoints disagree: %s %s", e.name, how))
}

func (m *Machine[P]) condemn(noResync error) {
	m.stop(&DeepForkError{Oldest: m.trail.points[0], NoResync: noResync})
}
