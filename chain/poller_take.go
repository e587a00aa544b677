package chain

import "slices"

// maxBatch is the number of events beyond which no more runs join a batch.
const maxBatch = 4096

// hasEvents reports whether Take may have something to return.
func (p *Poller[B]) hasEvents() bool {
	return p.rollBackDue || len(p.spans) > 0 && p.spans[0].state == arrived
}

// Take appends the next events to buffer, and returns it. Those of the call before must
// have been applied by now. A batch weighs at most about a quarter of the budget, so
// that fetching goes on while it is applied.
func (p *Poller[B]) Take(buffer []Event[B]) []Event[B] {
	if p.followerBusy || p.applying > 0 || p.hasEvents() {
		p.deadline = p.now // there is room in the budget, or the queue is about to change
	}
	p.held -= p.applying
	p.applying, p.taken, p.followerBusy = 0, p.taken[:0], p.rollBackDue
	if p.rollBackDue {
		p.rollBackDue = false
		return append(buffer, RollBack[B](p.trail.Tip()))
	}
	for !p.done && p.hasEvents() && p.applying <= p.opts.Budget/4 && len(buffer) < maxBatch {
		s, tip := p.spans[0], p.trail.Tip()
		if len(s.blocks) > 0 && !tip.IsOrigin() && s.blocks[0].Parent != tip.Hash {
			p.beginSearch(&unlinkedBlock{Header: s.blocks[0].Header, server: s.server, gaps: p.gaps})
			break
		}
		if width := s.to - s.from + 1; len(s.blocks) == 0 && tip.IsOrigin() && width > p.emptyStart {
			// No parent would show if a fork put a block into these slots. So ask for
			// them again together with the first block, as long as spans still grow.
			p.emptyStart = width
			p.dropFetched()
			break
		}
		p.spans = slices.Delete(p.spans, 0, 1)
		p.applying += s.bytes
		p.noteGap(&s)
		if len(s.blocks) > 0 {
			buffer = p.deliver(buffer, &s)
		}
	}
	return buffer
}

// noteGap remembers the empty slots at the end of s, in case they turn out not to be.
func (p *Poller[B]) noteGap(s *queuedSpan[B]) {
	from := s.from
	if n := len(s.blocks); n > 0 {
		from, p.gaps = s.blocks[n-1].Slot+1, nil
	}
	if from <= s.to {
		p.gaps = append(p.gaps, stretch{from, s.to, s.server})
	}
}

func (p *Poller[B]) deliver(events []Event[B], s *queuedSpan[B]) []Event[B] {
	for i := range s.blocks {
		b := &s.blocks[i]
		e := Forward(Block[B]{Slot: b.Slot, Hash: b.Hash, Body: b.Body}, p.trail.Tip().Hash, p.ahead(s, i))
		e.FinalBelow = s.finalBelow
		Track(&p.trail, e, p.req.Window)
		events = append(events, e)
	}
	if last := s.blocks[len(s.blocks)-1].Header; last.Height > 0 && last.Height <= last.Slot {
		p.skippedSlots = last.Slot - last.Height
	}
	if p.lastServer != nil && p.lastServer != s.server {
		p.log.Debug("changed endpoint", "from", p.lastServer.name, "to", s.server.name)
	}
	p.lastServer, p.tipFoundIn, p.followerBusy = s.server, s.head.Point(), true
	p.taken = append(p.taken, stretch{s.from, s.to, s.server})
	p.madeProgress()
	p.recovered(s.server)
	return events
}

// ahead returns [Event.Ahead] for block i of s.
func (p *Poller[B]) ahead(s *queuedSpan[B], i int) uint64 {
	inRun, h := uint64(len(s.blocks)-1-i), &s.blocks[i].Header
	if h.Height > s.head.Height || h.Height == 0 && h.Slot > 0 {
		return inRun
	}
	// Inside the window, the head may have been on another branch than the block.
	if toHead := min(s.head.Height-h.Height, s.head.Slot-h.Slot); irreversible(toHead, p.req.Window) {
		return max(toHead, inRun)
	}
	return inRun
}

// nodesWith returns the nodes that a [Map] function can ask about a block that the
// latest Take has returned, the one that served it first.
func (p *Poller[B]) nodesWith(block Point) (found nodeList) {
	i := slices.IndexFunc(p.taken, func(s stretch) bool { return block.Slot <= s.to })
	if i < 0 {
		return found
	}
	server := p.taken[i].server
	for _, e := range p.endpoints {
		node := namedNode{name: e.name, node: p.callers[e.index].node}
		shares := p.sharedEnd(e, server) > block.Slot || p.onTrail(e) && e.head.Slot >= block.Slot
		switch {
		case e == server && !p.down(e):
			found.usable = slices.Insert(found.usable, 0, node)
		case e == server || e.up && shares:
			found.usable = append(found.usable, node)
		case e.fatal || e.deepFork.found || apart(e, server):
		case e.up:
			found.someBehind = true
		default:
			found.someDown = true
		}
	}
	return found
}
