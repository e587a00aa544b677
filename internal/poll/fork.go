package poll

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// roundGap keeps nodes that contradict themselves from causing a busy loop.
const roundGap = 50 * time.Millisecond

var errUnlinked = errors.New("its blocks do not link to those before them")

// A survey settles a suspicion of a fork. Nothing is fetched meanwhile. It waits
// for a fresh head from every reachable endpoint, and searches the chain of the
// one that leads for the newest of the follower's points.
type survey struct {
	active bool
	call   uint64    // the id of the one call under way
	blame  *endpoint // whose block did not link, if that began the survey
	// blanks are those before that block. One that held a block is to blame instead.
	blanks []blank
	// witness is the endpoint whose chain is searched. It has the points up to
	// index on, lacks those from off, and has pruned those up to blind.
	witness        *endpoint
	on, off, blind int
	index, step    int // the point being asked about, and the next stride
	lowest         uint64
	verdict
}

// conflicts reports whether e's head alone shows that it lacks the tip.
func (m *Machine[P]) conflicts(e *endpoint) bool { return m.firstConflict(e) < len(m.trail.points) }

// firstConflict returns the index of the first point that e's head rules out.
func (m *Machine[P]) firstConflict(e *endpoint) int {
	points := m.trail.points
	if e.head.isOrigin() {
		return len(points)
	}
	i := m.trail.floor(e.head.Slot)
	switch {
	case i < 0 || points[i] == e.head.Point:
	case !points[i].isOrigin() && points[i].Slot == e.head.Slot:
		return i
	case !m.cfg.Sparse && e.head.Slot >= m.after(points[i]):
		// It has a block at a slot that the follower's chain skips. In a sparse
		// stream that block may only have been left out.
		return i + 1
	}
	return len(points)
}

func (m *Machine[P]) suspect(blame *endpoint) {
	m.survey = survey{active: true, blame: blame, blanks: m.blanks}
	m.roundAt = max(m.now, m.roundAt+roundGap)
	m.round++
	for i := range m.ends {
		m.ends[i].vouched = 0
	}
	m.rewind()
}

func (m *Machine[P]) advanceSurvey() {
	s := &m.survey
	if s.call != 0 || !m.chooseWitness() {
		return
	}
	known := max(s.on, s.blind)
	switch {
	case known+1 < s.off:
		// Most forks are shallow, so stride back from the tip before bisecting.
		// The block after a point names it as its parent, which works even if the
		// node has pruned the point itself.
		// Another chain lacks every point, so each answer must be this one's.
		s.index = max(s.off-s.step, (known+s.off)/2)
		s.call = m.ask(s.witness, Call{Kind: Lookup, From: m.trail.points[s.index].Slot + 1, Identify: true})
	case s.blind > s.on:
		err := m.cfg.Pruned(m.trail.points[s.blind].Slot+1, s.lowest)
		if s.off < len(m.trail.points) {
			err = fmt.Errorf("the chain forked at or before block %d, but %w", m.trail.points[s.off].Slot, err)
		}
		m.blame(s.witness, Fatal, fmt.Errorf("%w; add an endpoint that has it", err))
		s.witness = nil
		m.due(m.now + 1) // another may lead now
	case s.on < 0:
		m.advanceVerdict()
	default:
		m.conclude()
	}
}

// chooseWitness reports whether the survey has a witness that can be asked now.
// It keeps one through passing failures, and though another overtakes it, since
// on a growing chain the search might otherwise never end.
func (m *Machine[P]) chooseWitness() bool {
	s := &m.survey
	if s.witness != nil && m.reachable(s.witness) {
		return s.witness.up
	}
	leader := m.leader()
	if !m.settled() || leader == nil || !leader.up {
		return false
	}
	*s = survey{active: true, blame: s.blame, blanks: s.blanks, witness: leader, on: -1, blind: -1, off: m.firstConflict(leader), step: 1}
	switch tip := m.trail.Tip(); {
	case s.off == len(m.trail.points) && leader.end() <= tip.Slot+1:
		s.on = s.off - 1 // a lower head alone means wait
	case m.trail.points[0].isOrigin():
		s.on = 0
	}
	return true
}

func (m *Machine[P]) answerSurvey(e *endpoint, c Call, r *Reply[P]) {
	s := &m.survey
	s.call = 0
	if c.Kind == Lookup {
		checkLookup(c, r)
	}
	switch {
	case s.judging:
		m.answerVerdict(e, c, r)
	case r.Fault == Pruned:
		s.blind, s.lowest = s.index, r.Earliest
	case r.Fault != None:
		m.fail(e, c, r.Fault, r.Err, r.After)
		if r.Fault == NotReady {
			s.witness = nil // its chain has become shorter
		}
	case r.Header.Parent == m.trail.points[s.index].Hash:
		s.on = s.index
		if i := slices.IndexFunc(s.blanks, func(b blank) bool { return b.from <= r.Header.Slot && r.Header.Slot <= b.to }); i >= 0 {
			s.blame = s.blanks[i].server
		}
	default:
		s.off, s.step = s.index, s.step*2
		e.failures = 0
	}
}

func (m *Machine[P]) conclude() {
	s := m.survey
	m.survey = survey{}
	m.confirmed = s.witness.end() > m.trail.Tip().Slot
	if s.on < len(m.trail.points)-1 {
		m.trail.RollBack(m.trail.points[s.on])
		m.rollBack, m.gap = true, 0
		m.mend(s.witness)
		m.rewind()
	} else if s.blame != nil {
		m.blame(s.blame, NotReady, errUnlinked)
	}
}

// blame fails e for something other than the reply to a call.
func (m *Machine[P]) blame(e *endpoint, fault Fault, err error) {
	m.fail(e, Call{epoch: e.epoch, at: m.now}, fault, err, 0)
}
