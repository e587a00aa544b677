package chain

import "time"

// Spans near the tip, deep spans and sparse spans cost a node such different amounts
// that each kind has a length of its own.
const (
	nearSpans = iota
	deepSpans
	sparseSpans
	spanKinds
)

const (
	maxDenseSlots  = 2048
	maxSparseSlots = 1 << 20
	// Sparse spans cost little for their length. They begin with firstSparseSlots, and
	// may grow from there to cheapSparseSlots in one step.
	firstSparseSlots, cheapSparseSlots = 64, 4096
	// Spans grow gently if a run takes longer than quickRun, and not at all beyond slowRun.
	quickRun = time.Second
	slowRun  = 10 * time.Second
)

func (e *endpoint) sizer(span Span) *sizer {
	switch {
	case span.Sparse:
		return &e.sizes[sparseSpans]
	case span.Deep:
		return &e.sizes[deepSpans]
	}
	return &e.sizes[nearSpans]
}

// spanLength returns how many slots to ask e for, of a span that reaches as far as it can.
func (p *Poller[B]) spanLength(e *endpoint, span Span) uint64 {
	s := e.sizer(span)
	if span.Sparse && s.slots == 0 {
		s.slots = firstSparseSlots
	}
	if span.Deep {
		return s.size()
	}
	// The window is the last of a sync, so it is shared out among the workers.
	share := max(max(uint64(p.req.Window), span.To-span.From)/uint64(p.opts.Workers)+1, fewBlocks)
	if s.slots == 0 && p.blockBytes > 0 { // deep spans have shown what blocks weigh
		s.slots = min(share, uint64(p.runBytes()/p.blockBytes), maxDenseSlots, max(e.sizes[deepSpans].slots, e.sizes[sparseSpans].slots))
	}
	return min(s.size(), share)
}

// A sizer finds how many slots to ask an endpoint for at once. It starts at one, since
// nothing is known of what a block weighs.
type sizer struct {
	slots uint64
	// refusedAt is the length that the node last refused, until one as long has come whole.
	refusedAt uint64
	// holdFor is how many more runs must succeed before spans grow again. A refusal sets
	// it to hold, which doubles with each refusal in a row.
	holdFor, hold int
}

func (s *sizer) size() uint64 { return max(1, s.slots) }

func (s *sizer) shrink(slots uint64) { s.slots = max(1, min(s.slots, slots)) }

// refused notes that the node gave only covered of width slots.
func (s *sizer) refused(width, covered uint64) {
	if slots := max(covered, width/2); slots < s.size() {
		s.hold = min(max(4, 2*s.hold), 128)
		s.slots, s.refusedAt, s.holdFor = slots, width, s.hold
	}
}

// adapt notes a run that weighs load times as much as a run should.
func (s *sizer) adapt(span Span, through uint64, load float64, took time.Duration) {
	width, covered := span.To-span.From+1, through-span.From+1
	most := uint64(maxDenseSlots)
	if span.Sparse {
		most = maxSparseSlots
	}
	if fit := float64(covered) / load; fit < float64(most) {
		most = uint64(fit)
	}
	switch {
	case covered < width:
		s.refused(width, covered)
	case s.holdFor > 0:
		s.holdFor--
	case took < slowRun:
		if width >= s.refusedAt {
			s.refusedAt, s.hold = 0, 0
		}
		s.slots = max(s.slots, min(s.grown(width, took, span.Sparse), most))
	}
	if load > 1 {
		s.shrink(most)
	}
}

func (s *sizer) grown(width uint64, took time.Duration, sparse bool) uint64 {
	switch {
	case took >= quickRun:
		return width + width/4 + 1
	case s.refusedAt > 0:
		return 2 * width
	case sparse:
		return max(16*width, min(firstSparseSlots*width, cheapSparseSlots))
	}
	return 4 * width
}
