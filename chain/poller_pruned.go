package chain

import (
	"fmt"
	"time"
)

// refusalMemory is how long a node is not asked again for what it has pruned.
const refusalMemory = time.Minute

// A refusal is a node's answer that it has pruned a block, which its status did not tell.
type refusal struct {
	slot  uint64
	err   error  // what it said about slot
	floor uint64 // it is taken to lack everything below this
	// lowest is its earliest block, if it has said.
	lowest uint64
	until  time.Duration
}

// floor returns the lowest slot worth asking e for.
func (p *Poller[B]) floor(e *endpoint) uint64 {
	if !p.due(e.refusal.until) {
		return max(e.earliest, e.refusal.floor)
	}
	return e.earliest
}

func (p *Poller[B]) noteRefusal(e *endpoint, slot uint64, err error) {
	r := &e.refusal
	// Of several refusals, keep the words about the block that is needed first.
	if p.now >= r.until || slot <= r.slot || slot == p.spans[0].from {
		r.slot, r.err = slot, err
	}
	r.lowest = lowestKept(err)
	r.floor, r.until = max(p.floor(e), r.lowest, slot+1), p.now+refusalMemory
}

// hasPruned returns an error if e has said that it has pruned this very slot.
func (p *Poller[B]) hasPruned(e *endpoint, slot uint64) error {
	switch r := e.refusal; {
	case e.earliest > slot:
		return &PrunedError{Slot: slot, Lowest: e.earliest}
	case p.floor(e) <= slot:
		return nil
	case r.slot == slot:
		return r.err
	case r.lowest > slot:
		return &PrunedError{Slot: slot, Lowest: r.lowest}
	}
	return nil
}

// nextIsPruned reports whether e is up, and is taken to have pruned the next block.
func (p *Poller[B]) nextIsPruned(e *endpoint) bool {
	return len(p.spans) > 0 && p.spans[0].state == wanted && e.up && p.floor(e) > p.next()
}

// prunedEverywhere returns an obstacle if every reachable endpoint has pruned the next
// block. It names the one that has pruned least.
func (p *Poller[B]) prunedEverywhere() obstacle {
	var least *endpoint
	for _, e := range p.endpoints {
		switch {
		case !p.nextIsPruned(e):
			if p.reachable(e) && !e.deepFork.found {
				return obstacle{}
			}
		case p.hasPruned(e, p.next()) == nil:
			// Its refusal was about a later block, so it may have this one after all.
			e.refusal = refusal{}
			return obstacle{}
		case least == nil || p.floor(e) < p.floor(least):
			least = e
		}
	}
	if least == nil {
		return obstacle{}
	}
	what := "start"
	if tip := p.trail.Tip(); !tip.IsOrigin() {
		what = fmt.Sprint("go on from block ", tip.Slot)
	}
	cause := fmt.Errorf("cannot %s: %s: %w; add an endpoint that has it", what, least.name, p.hasPruned(least, p.next()))
	return obstacle{endpoint: least, cause: cause, urgent: true}
}
