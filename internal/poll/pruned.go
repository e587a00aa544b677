package poll

import (
	"fmt"
	"time"
)

// refusalMemory is how long a node is not asked again for what it has pruned.
const refusalMemory = time.Minute

// A refusal is what a node said of pruning when asked, rather than in its status.
type refusal struct {
	// It has refused slot, and is taken to lack everything below floor.
	slot, floor uint64
	// lowest is its earliest block, if it has said.
	lowest uint64
	err    error // its words about slot
	until  time.Duration
}

// floor returns the lowest slot worth asking e for.
func (m *Machine[P]) floor(e *endpoint) uint64 {
	if m.now < e.refused.until {
		return max(e.earliest, e.refused.floor)
	}
	return e.earliest
}

func (m *Machine[P]) refuse(e *endpoint, slot, lowest uint64, err error) {
	r := &e.refused
	if m.now >= r.until || slot <= r.slot || slot == m.spans[0].from {
		r.slot, r.err = slot, err
	}
	r.floor, r.lowest, r.until = max(m.floor(e), lowest, slot+1), lowest, m.now+refusalMemory
}

// lacks returns e's word that it has pruned slot, or nil.
func (m *Machine[P]) lacks(e *endpoint, slot uint64) error {
	switch r := e.refused; {
	case e.earliest > slot:
		return m.cfg.Pruned(slot, e.earliest)
	case m.floor(e) <= slot:
		return nil
	case r.slot == slot:
		return r.err
	case r.lowest > slot:
		return m.cfg.Pruned(slot, r.lowest)
	}
	return nil
}

// checkHope stops the stream if no endpoint can ever give it the next block, and
// notes if only an unreachable one might.
func (m *Machine[P]) checkHope() {
	if len(m.spans) > 0 && m.spans[0].state != wanted {
		m.starved = nil
		return
	}
	hopeless, fed := true, false
	var pruned *endpoint
	for i := range m.ends {
		switch e := &m.ends[i]; {
		case e.fatal:
		case len(m.spans) > 0 && e.up && m.floor(e) > m.next():
			if pruned == nil || m.floor(e) < m.floor(pruned) {
				pruned = e
			}
		default:
			hopeless = false
			fed = fed || m.reachable(e)
		}
	}
	switch {
	case pruned == nil || fed:
		m.starved = nil
	case m.doubtRefusals():
		return
	case m.starved == nil || hopeless:
		m.starved = m.starvation(pruned)
	}
	if hopeless {
		m.stop(m.allErrors())
	}
}

// doubtRefusals forgets those that were about another block than the next, which
// the node may have after all, and reports whether there were any.
func (m *Machine[P]) doubtRefusals() (doubted bool) {
	for i := range m.ends {
		if e := &m.ends[i]; m.floor(e) > m.next() && m.lacks(e, m.next()) == nil {
			e.refused, doubted = refusal{}, true
		}
	}
	return doubted
}

func (m *Machine[P]) starvation(e *endpoint) error {
	what := "start"
	if tip := m.trail.Tip(); !tip.isOrigin() {
		what = fmt.Sprint("go on from block ", tip.Slot)
	}
	return fmt.Errorf("cannot %s: %s: %w; add an endpoint that has it", what, e.name, m.lacks(e, m.next()))
}

// allErrors says on one line why each endpoint is of no use.
func (m *Machine[P]) allErrors() error {
	err := m.starved
	for i := range m.ends {
		switch e := &m.ends[i]; {
		case e.fatal && err == nil:
			err = e.err
		case e.fatal:
			err = fmt.Errorf("%w; %w", err, e.err)
		}
	}
	return err
}
