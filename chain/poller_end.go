package chain

import (
	"cmp"
	"fmt"
	"slices"
)

// This file decides when a stream ends, other than for a deep fork.

// A chase is a run to the head. In each lap it gets to what was the head when the lap
// began. A chain that gains a block during every fetch is never quite caught, so after
// maxLaps it is enough to be within a few blocks.
type chase struct {
	laps   int
	lapEnd uint64
}

const maxLaps = 8

// untilReached reports whether everything that the request asks for has been delivered.
func (p *Poller[B]) untilReached() bool {
	if slot, ok := p.req.Until.Slot(); ok {
		return len(p.spans) == 0 && p.confirmedEnd(p.choice.leader) > slot
	}
	if !p.req.Until.Head() || p.lacksFinality() || !p.roundComplete() || p.headMayBeStale() {
		return false
	}
	end := p.confirmedEnd(p.choice.best)
	return p.next() >= end || p.chase.laps > maxLaps && end-p.next() <= fewBlocks
}

// countLap begins the next lap, if the follower has finished one and the head has moved on.
func (p *Poller[B]) countLap() {
	c, end := &p.chase, p.confirmedEnd(p.choice.best)
	if c.lapEnd <= p.next() && p.next() < end {
		c.laps, c.lapEnd = c.laps+1, end
	}
}

// headMayBeStale reports whether the leader may be stuck, far below an endpoint that
// cannot say so now. Unless the leader is behind the follower, that is worth only a short
// wait: a dead spare must not keep a run from ending.
func (p *Poller[B]) headMayBeStale() bool {
	leader := p.choice.leader
	return slices.ContainsFunc(p.endpoints, func(e *endpoint) bool {
		if e.fatal || p.trouble(e) == nil {
			return false
		}
		return p.poorStandIn(leader) || e.heardIn == 0 && leader.pace.movedAt == 0 && !p.due(e.failingSince+reportAfter)
	})
}

// stopIfHopeless stops the stream if each endpoint either refuses for good or has
// pruned the next block.
func (p *Poller[B]) stopIfHopeless() {
	if len(p.spans) > 0 && p.spans[0].state != wanted {
		return
	}
	why := p.prunedEverywhere()
	for _, e := range p.endpoints {
		if !e.fatal && !p.nextIsPruned(e) {
			return
		}
	}
	for _, e := range p.endpoints {
		if e.fatal {
			why.add(e, e.err)
		}
	}
	p.stop(why.cause)
}

// unusableEverywhere reports whether each endpoint has either answered and failed to
// serve the next block, or is well and has none to offer.
func (p *Poller[B]) unusableEverywhere() bool {
	for _, e := range p.endpoints {
		offers := p.canServe(e, p.next()) && p.next() < p.confirmedEnd(e)
		if !e.fatal && (!e.cannotServe || p.silent(e)) && (offers || e.heardIn == 0 || p.trouble(e) != nil) {
			return false
		}
	}
	return true
}

// giveUpIfUnusable ends a stream that has an end, once it has been held back for a minute
// by anything but an outage or a rate limit.
func (p *Poller[B]) giveUpIfUnusable(heldBackBy error) {
	unusable := &p.progress.unusable
	unusable.runIf(heldBackBy != nil && p.unusableEverywhere(), p.now)
	if p.req.Until == (Until{}) || !p.hasRun(*unusable, giveUpAfter) {
		return
	}
	// A fetch that began within the minute may only be slow.
	if len(p.spans) > 0 && p.spans[0].state != wanted && p.spans[0].askedAt < unusable.since+giveUpAfter {
		return
	}
	p.stop(errGaveUp(p.next(), cmp.Or(p.failures(), heldBackBy)))
}

func errGaveUp(slot uint64, cause error) error {
	return fmt.Errorf("no endpoint has been able to serve block %d for a minute: %w", slot, cause)
}
