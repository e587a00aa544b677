package poll

import "time"

// Runs near the tip, deep runs and sparse runs cost a node such different
// amounts that each has a length of its own.
const (
	near = iota
	deep
	sparse
	modes
)

const (
	maxDense  = 2048
	maxSparse = 1 << 20
	// A run that takes longer than quick grows gently, and longer than slow not at all.
	quick = time.Second
	slow  = 10 * time.Second
)

func (e *endpoint) sizer(c Call) *sizer {
	switch {
	case c.Sparse:
		return &e.sizes[sparse]
	case c.Deep:
		return &e.sizes[deep]
	}
	return &e.sizes[near]
}

// length returns how many slots to ask e for in c. The first run in the
// window need not start at one block if deep runs have shown what blocks weigh.
func (m *Machine[P]) length(e *endpoint, c Call) uint64 {
	s := e.sizer(c)
	if !c.Deep && s.slots == 0 && m.blockBytes > 0 {
		share := min(m.cfg.Window/m.cfg.Workers+1, m.runBytes()/m.blockBytes, maxDense)
		s.slots = min(uint64(share), max(e.sizes[deep].slots, e.sizes[sparse].slots))
	}
	return s.size()
}

// A sizer finds how many slots to ask an endpoint for at once. It starts at one,
// since nothing is known of what a block weighs.
type sizer struct {
	slots uint64
	// After a refusal it waits for calm successes before it grows. The wait
	// doubles until a run as long as the refused one has come whole.
	refused    uint64
	calm, wait int
}

func (s *sizer) size() uint64 { return max(1, s.slots) }

func (s *sizer) shrink(slots uint64) { s.slots = max(1, min(s.slots, slots)) }

// refuse notes that the node gave only covered of width slots.
func (s *sizer) refuse(width, covered uint64) {
	if slots := max(covered, width/2); slots < s.size() {
		s.wait = min(max(4, 2*s.wait), 128)
		s.slots, s.refused, s.calm = slots, width, s.wait
	}
}

// adapt notes a run that weighs load times as much as a run should.
func (s *sizer) adapt(c Call, through uint64, load float64, took time.Duration) {
	width, covered := c.To-c.From+1, through-c.From+1
	most := uint64(maxDense)
	if c.Sparse {
		most = maxSparse
	}
	if fit := float64(covered) / load; fit < float64(most) {
		most = uint64(fit)
	}
	switch {
	case covered < width:
		s.refuse(width, covered)
	case s.calm > 0:
		s.calm--
	case took < slow:
		if width >= s.refused {
			s.refused, s.wait = 0, 0
		}
		s.slots = max(s.slots, min(s.grown(width, took, c.Sparse), most))
	}
	if load > 1 {
		s.shrink(most)
	}
}

func (s *sizer) grown(width uint64, took time.Duration, sparse bool) uint64 {
	switch {
	case took >= quick:
		return width + width/4 + 1
	case s.refused > 0:
		return 2 * width
	case sparse: // whose cost depends little on its length
		return 16 * width
	}
	return 4 * width
}
