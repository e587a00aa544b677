package chain

// A comparison says whether two endpoints are on one branch, which is so if the chain
// of the one that is ahead includes the head of the other. They are taken to be until
// something shows otherwise.
type comparison struct {
	// apart runs while they are on different branches.
	apart      stopwatch
	standstill standstill
	// These heads were compared last, in this round.
	comparedHeads
	round int
	// While asking, a question about the heads in asked is under way.
	asking bool
	asked  comparedHeads
	logged bool
}

type comparedHeads struct {
	low, high Point
	// heardIn is the sum of the rounds in which the two were shown, so it rises when
	// either endpoint answers in a new round.
	heardIn int
}

func comparisonOf(a, b *endpoint) *comparison {
	if a.index < b.index {
		a, b = b, a
	}
	return &a.comparisons[b.index]
}

// apart reports whether two endpoints are known to be on different branches.
func apart(a, b *endpoint) bool { return a != b && comparisonOf(a, b).apart.running }

// sharedEnd returns the slot below which e is known to have the same blocks as other.
func (p *Poller[B]) sharedEnd(e, other *endpoint) uint64 {
	if other == nil {
		return 0
	}
	if e == other {
		return e.end()
	}
	c := comparisonOf(e, other)
	if c.apart.running || c.round < p.round {
		return 0
	}
	return min(e.end(), c.low.Slot+1)
}

// onTrail reports whether e's head is one of the follower's points.
func (p *Poller[B]) onTrail(e *endpoint) bool {
	_, ok := p.trail.Find(e.head.Point())
	return ok
}

// ruledOut returns how many of the follower's newest points cannot be on e's chain,
// going by e's head alone.
func (p *Poller[B]) ruledOut(e *endpoint) int {
	head := e.head.Point()
	above := p.trail.above(head.Slot)
	switch below := p.trail.Below(above); {
	case head.IsOrigin() || below == head || below.Slot > head.Slot:
		return 0
	case !below.IsOrigin() && below.Slot == head.Slot:
		return above + 1
	case !p.req.Sparse && head.Slot >= p.after(below):
		// It has a block at a slot that the follower's chain skips. In a sparse stream
		// that block may only have been left out.
		return above
	}
	return 0
}

// compareEndpoints brings each pair's comparison up to date. It reports whether an
// answer is due that the choice of a branch has to wait for.
func (p *Poller[B]) compareEndpoints() (pending bool) {
	for i, a := range p.endpoints {
		for _, b := range p.endpoints[:i] {
			high, low := a, b
			if high.end() < low.end() {
				high, low = b, a
			}
			c := comparisonOf(a, b)
			if low.end() == 0 {
				c.apart, c.standstill = stopwatch{}, standstill{}
				continue
			}
			p.compare(c, high, low)
			pending = pending || c.asking && !c.apart.running && p.reachable(high) && p.mayHaveParted(c, high, low)
		}
	}
	return pending
}

// mayHaveParted reports whether there has been a sign of a fork since c was settled, or
// high has jumped by more than can be rolled back. That heads have moved is no reason to
// wait: on a fast chain they always have.
func (p *Poller[B]) mayHaveParted(c *comparison, high, low *endpoint) bool {
	return c.heardIn < high.heardIn+low.heardIn || high.head.Slot > c.high.Slot+uint64(max(p.req.Window, fewBlocks))
}

// compare asks high for a header only if neither the two heads nor the trail can tell.
func (p *Poller[B]) compare(c *comparison, high, low *endpoint) {
	heads := comparedHeads{low: low.head.Point(), high: high.head.Point(), heardIn: high.heardIn + low.heardIn}
	switch {
	case high.head.Slot == low.head.Slot:
		p.settle(c, heads, high.head.Hash == low.head.Hash)
	case p.onTrail(high) && (p.onTrail(low) || p.ruledOut(low) > 0):
		p.settle(c, heads, p.onTrail(low))
	case high.up && !c.asking && p.worthComparing(c, high, low):
		c.asking, c.asked = true, heads
		p.ask(high, call{method: getHeader, purpose: toCompare, span: Span{From: low.head.Slot}, other: low})
	}
}

// worthComparing reports whether asking high could show anything that is not known, and
// that the next blocks will not show for free.
func (p *Poller[B]) worthComparing(c *comparison, high, low *endpoint) bool {
	lowMoved, highMoved := c.low != low.head.Point(), c.high != high.head.Point()
	switch {
	case c.round < p.round:
		return true
	case !lowMoved && !highMoved:
		return false
	case c.apart.running || p.search.active:
		return true
	case c.low.Slot >= p.confirmedEnd(high) && !p.mayHaveParted(c, high, low):
		return false // the last comparison covers every block that is confirmed
	case low.head.Slot <= p.trail.Tip().Slot:
		// If high has left the trail, its next block will not link, and a round will begin.
		return lowMoved && !p.onTrail(low)
	}
	// If high is about to serve the few blocks up to low's head, the trail will tell.
	aboutToServe := !p.farAhead(high) && high.err == nil && p.floor(high) <= p.next() && low.head.Slot < p.confirmedEnd(high)
	return !aboutToServe
}

// farAhead reports whether e's head is more than a window of slots beyond the tip.
func (p *Poller[B]) farAhead(e *endpoint) bool {
	first := p.after(p.trail.Tip())
	return e.end() > first && e.end()-first > uint64(p.req.Window)
}

func (p *Poller[B]) receiveComparison(high *endpoint, a *Answer[B]) {
	c := comparisonOf(high, a.other)
	c.asking = false
	switch faultOf(a.err) {
	case noFault:
		p.settle(c, c.asked, a.header.Point() == c.asked.low)
	case pruned:
		// The other may hold the only copy of the old blocks, and links will check them.
		p.settle(c, c.asked, true)
	default:
		p.fail(high, a.call, a.err)
	}
}

func (p *Poller[B]) settle(c *comparison, heads comparedHeads, oneBranch bool) {
	c.comparedHeads, c.round = heads, p.round
	c.apart.runIf(!oneBranch, p.now)
	if oneBranch {
		c.standstill, c.logged = standstill{}, false
	}
}
