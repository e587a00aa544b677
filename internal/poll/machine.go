package poll

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"time"
)

// A Machine decides what to ask the endpoints and what to tell the follower. It
// is not safe for concurrent use.
type Machine[P any] struct {
	cfg   Config
	ends  []endpoint
	trail Trail
	// start is the lowest slot to deliver. A pruned node may not know where the
	// chain begins, so the highest answer counts.
	start uint64

	now, deadline time.Duration
	calls         []Call
	lastID        uint64

	// In each round every endpoint is identified and looked at afresh. The first
	// opens the stream, and each suspicion of a fork begins another.
	round   int
	roundAt time.Duration
	survey  survey
	// rollBack says that the trail has been cut and the follower not yet told.
	rollBack bool
	// confirmed says that the tip has been seen on the chain during this stream.
	confirmed bool

	queue[P]

	starved error // no reachable endpoint has the next block
	done    bool
	err     error
}

// New returns a machine at the given time. Times count from any fixed moment.
func New[P any](cfg Config, now time.Duration) *Machine[P] {
	cfg.Interval = cmp.Or(cfg.Interval, 500*time.Millisecond)
	cfg.Workers = cmp.Or(cfg.Workers, 8)
	cfg.Budget = cmp.Or(cfg.Budget, 64<<20)
	if cfg.Log == nil {
		cfg.Log = slog.New(slog.DiscardHandler)
	}
	if cfg.Pruned == nil {
		cfg.Pruned = func(slot, lowest uint64) error {
			return fmt.Errorf("block %d has been pruned, and the earliest available is %d", slot, lowest)
		}
	}
	m := &Machine[P]{cfg: cfg, trail: NewTrail(cfg.Points, cfg.Window), start: cfg.Start, now: now, round: 1, roundAt: now}
	m.cfg.Points = nil
	m.ends = make([]endpoint, len(cfg.Endpoints))
	for i, name := range cfg.Endpoints {
		m.ends[i] = endpoint{index: i, name: name, limit: 1}
	}
	m.rewind()
	return m
}

// Advance returns the calls to make now. The slice is valid until the next Advance.
func (m *Machine[P]) Advance(now time.Duration) []Call {
	m.now, m.deadline, m.calls = now, math.MaxInt64, m.calls[:0]
	if m.done {
		return nil
	}
	m.decide()
	if m.done {
		return nil
	}
	for i := range m.ends {
		m.probe(&m.ends[i])
	}
	_, _, _ = m.Health() // so that Deadline covers the moment at which it changes
	return m.calls
}

// Deadline returns the time by which Advance has to be called again.
func (m *Machine[P]) Deadline() time.Duration { return m.deadline }

// Answer takes the reply to a call.
func (m *Machine[P]) Answer(now time.Duration, c Call, r Reply[P]) {
	m.now = now
	e := &m.ends[c.Endpoint]
	e.quietSince = now
	switch {
	case m.done:
	case c.probe:
		m.answerProbe(e, c, &r)
	case c.id == m.survey.call:
		m.answerSurvey(e, c, &r)
	case c.Kind == Fetch:
		m.answerFetch(e, c, &r)
	}
}

// Wake says that an endpoint's head may have changed.
func (m *Machine[P]) Wake(endpoint int) { m.ends[endpoint].woken = true }

// Pending reports whether Take or Done may have something to say.
func (m *Machine[P]) Pending() bool {
	return m.done || m.rollBack || len(m.spans) > 0 && m.spans[0].state == ready
}

// Done reports whether the stream has ended, and with what error. Ask only when
// Take has nothing more to give.
func (m *Machine[P]) Done() (bool, error) { return m.done, m.err }

// Health returns the highest head that has been checked, and why the stream
// cannot make progress. It is not known until some endpoint has replied.
func (m *Machine[P]) Health() (head uint64, known bool, err error) {
	healthy := false
	for i := range m.ends {
		e := &m.ends[i]
		head = max(head, e.head.Slot)
		switch {
		case e.err != nil && (e.heard == 0 || e.fatal || m.due(e.sickAt())):
			err = cmp.Or(err, e.err)
		case e.probing && m.due(e.quietSince+Silence):
			err = cmp.Or(err, e.silent())
		case e.heard > 0:
			healthy = true
		}
	}
	if healthy {
		return head, true, m.starved
	}
	return head, err != nil, err
}

func (m *Machine[P]) decide() {
	if m.checkHope(); m.done || m.rollBack {
		return
	}
	if m.survey.active {
		if m.advanceSurvey(); m.survey.active || m.rollBack || m.done {
			return
		}
	}
	leader := m.leader()
	if leader == nil || m.opening() {
		return
	}
	m.align(leader)
	switch {
	case leader.up && m.conflicts(leader):
		m.suspect(nil)
	case leader.up && m.reached(leader):
		m.finish(leader)
	default:
		m.schedule(leader)
	}
}

// leader returns the reachable endpoint with the highest checked head. Among
// equals, one that agrees with the follower wins, so that two nodes on branches
// of one length do not pull it to and fro.
func (m *Machine[P]) leader() (best *endpoint) {
	for i := range m.ends {
		e := &m.ends[i]
		if e.heard == 0 || !m.reachable(e) {
			continue
		}
		if best == nil || e.end() > best.end() || e.end() == best.end() && m.merit(e) > m.merit(best) {
			best = e
		}
	}
	return best
}

func (m *Machine[P]) merit(e *endpoint) (merit int) {
	if !m.conflicts(e) {
		merit += 2
	}
	if e.up {
		merit++
	}
	return merit
}

// opening reports whether to wait for an endpoint's first reply, lest the
// quickest one lead the follower down a stale branch.
func (m *Machine[P]) opening() bool {
	for i := range m.ends {
		if e := &m.ends[i]; e.heard == 0 && e.err == nil && m.round == 1 {
			return !m.due(m.roundAt + Patience)
		}
	}
	return false
}

// settled reports whether each endpoint has either shown its head in this round
// or proved unreachable.
func (m *Machine[P]) settled() bool {
	for i := range m.ends {
		e := &m.ends[i]
		if e.heard == m.round {
			continue
		}
		tried := e.asked == m.round && !e.probing
		if m.reachable(e) || !tried && !m.due(m.roundAt+Patience) {
			return false
		}
	}
	return true
}

// reached reports whether everything that was asked for has been delivered.
func (m *Machine[P]) reached(leader *endpoint) bool {
	if until := m.cfg.UntilSlot; until != nil {
		return len(m.spans) == 0 && leader.end() > *until
	}
	return m.cfg.UntilHead && leader.end() <= m.after(m.trail.Tip()) && m.settled()
}

// finish ends the stream, unless its tip may have been orphaned before it began.
func (m *Machine[P]) finish(leader *endpoint) {
	tip := m.trail.Tip()
	if !m.confirmed && !tip.isOrigin() && leader.head.Slot > tip.Slot {
		m.suspect(nil)
		return
	}
	m.done = true
}

func (m *Machine[P]) stop(err error) { m.done, m.err = true, err }

// due reports whether t has come, and otherwise asks to be advanced then.
func (m *Machine[P]) due(t time.Duration) bool {
	if m.now >= t {
		return true
	}
	m.deadline = min(m.deadline, t)
	return false
}

// ask queues c for e and returns its id.
func (m *Machine[P]) ask(e *endpoint, c Call) uint64 {
	m.lastID++
	c.id, c.Endpoint, c.epoch, c.at = m.lastID, e.index, e.epoch, m.now
	m.calls = append(m.calls, c)
	return c.id
}

// after returns the lowest slot that can follow p.
func (m *Machine[P]) after(p Point) uint64 {
	if p.isOrigin() {
		return m.start
	}
	return p.Slot + 1
}
