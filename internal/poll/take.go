package poll

import "slices"

func (m *Machine[P]) links(h Header) bool {
	tip := m.trail.Tip()
	return tip.isOrigin() || h.Parent == tip.Hash
}

// Take returns the next step, if there is one. It holds back once the steps
// since the last [Machine.Applied] weigh a quarter of the budget, so that
// fetching goes on while they are applied.
func (m *Machine[P]) Take() (Step[P], bool) {
	if m.rollBack {
		m.rollBack = false
		return Step[P]{Base: m.trail.Tip()}, true
	}
	for !m.done && len(m.spans) > 0 && m.spans[0].state == ready && m.applying <= m.cfg.Budget/4 {
		s := m.spans[0]
		if len(s.headers) > 0 && !m.links(s.headers[0]) {
			m.suspect(s.server)
			m.deadline = m.now
			break
		}
		if width := s.to - s.from + 1; len(s.headers) == 0 && m.trail.Tip().isOrigin() && width > m.emptyStart {
			// No parent would show if a fork put a block into these slots, so ask
			// for them together with the first block, as long as spans still grow.
			m.emptyStart, m.deadline = width, m.now
			m.rewind()
			break
		}
		m.spans = slices.Delete(m.spans, 0, 1)
		m.applying += s.bytes
		m.noteBlank(&s)
		if len(s.headers) > 0 {
			return m.deliver(&s), true
		}
		m.deadline = m.now
	}
	return Step[P]{}, false
}

func (m *Machine[P]) noteBlank(s *span[P]) {
	from := s.from
	if n := len(s.headers); n > 0 {
		from, m.blanks = s.headers[n-1].Slot+1, nil
	}
	if from <= s.to {
		m.blanks = append(m.blanks, blank{from, s.to, s.server})
	}
}

func (m *Machine[P]) deliver(s *span[P]) Step[P] {
	step := Step[P]{Headers: s.headers, Bodies: s.bodies, Base: m.trail.Tip(), head: s.head, window: uint64(m.cfg.Window)}
	for i, h := range s.headers {
		m.trail.Forward(h.Point, step.Ahead(i))
	}
	if last := s.headers[len(s.headers)-1]; last.Height > 0 && last.Height <= last.Slot {
		m.gap = last.Slot - last.Height
	}
	if m.serving != nil && m.serving != s.server {
		m.cfg.Log.Debug("changed endpoint", "from", m.serving.name, "to", s.server.name)
	}
	m.serving, m.confirmed = s.server, true
	m.mend(s.server)
	return step
}

// Applied says that the steps taken so far no longer hold memory.
func (m *Machine[P]) Applied() {
	m.held -= m.applying
	m.applying = 0
}
