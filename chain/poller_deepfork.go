package chain

import (
	"fmt"
	"slices"
	"time"
)

// A deepFork says that an endpoint's chain holds none of the follower's points. The
// poller goes on without that endpoint, and keeps checking whether it is still so.
// Only when it is so of every endpoint does the stream stop.
type deepFork struct {
	found bool
	// confirmed says that it has been asked again and still lacked the oldest point: in
	// this round, with this epoch, and at this time.
	confirmed    bool
	round, epoch int
	at           time.Duration
	asking       bool
	// noStart is why it cannot serve the start block, which a resync would need.
	noStart error
}

func (p *Poller[B]) foundDeepFork(e *endpoint) {
	e.deepFork = deepFork{found: true}
	p.recovered(e)
	if len(p.endpoints) == 1 {
		return // the stream is about to stop, and say why
	}
	p.log.Warn("endpoint is on a branch that parts from the database's below the window, and is not used",
		"endpoint", e.name, "head", e.head.Point(), "oldest", p.trail.Oldest())
}

func (p *Poller[B]) deepForkOf(e *endpoint) error {
	return fmt.Errorf("%s is on a branch that lacks block %s, the oldest that the database can roll back to", e.name, p.trail.Oldest())
}

// confirmDeepForks asks again each endpoint on which a deep fork has been found. Once
// all endpoints have confirmed one, it finds out whether a resync could succeed.
func (p *Poller[B]) confirmDeepForks() {
	unanimous, oldest := true, p.trail.Oldest()
	for _, e := range p.endpoints {
		d := &e.deepFork
		if d.found && (e.end() <= oldest.Slot || p.onTrail(e)) {
			*d = deepFork{}
		}
		fresh := d.confirmed && d.round == p.round && d.epoch == e.epoch && !p.due(d.at+maxBackoff)
		if d.found && !fresh && !d.asking && e.up {
			d.asking = true
			p.ask(e, call{method: getHeader, purpose: toConfirmDeepFork, span: Span{From: oldest.Slot}, wanted: oldest, checkChain: true})
		}
		unanimous = unanimous && fresh && !d.asking
	}
	if unanimous {
		p.tryStart()
	}
}

func (p *Poller[B]) receiveDeepFork(e *endpoint, a *Answer[B]) {
	d := &e.deepFork
	d.asking = false
	switch kind := faultOf(a.err); {
	case !d.found:
	case kind == noFault && a.header.Point() != a.wanted, kind == pruned && !d.confirmed:
		// A node that has pruned the point cannot confirm it, so the search that has just
		// ended counts in its place, but only once.
		d.confirmed, d.round, d.epoch, d.at = true, p.round, a.epoch, p.now
	case kind == noFault || kind == pruned || kind == notReady:
		*d = deepFork{}
	default:
		p.fail(e, a.call, a.err)
	}
}

// tryStart asks one more endpoint for the start block, and stops the stream if none is
// left to ask. Only fetching it shows that a node has the body as well as the header.
func (p *Poller[B]) tryStart() {
	var next *endpoint
	for _, e := range p.endpoints {
		d := &e.deepFork
		if err := p.hasPruned(e, p.start); err != nil {
			d.noStart = fmt.Errorf("%s: %w", e.name, err)
		}
		if d.noStart == nil && (next == nil || e.avoidUntil < next.avoidUntil) {
			next = e
		}
	}
	if next == nil {
		p.stop(&DeepForkError{Oldest: p.trail.Oldest(), NoResync: p.endpoints[0].deepFork.noStart})
		return
	}
	next.deepFork.asking = true
	p.ask(next, call{method: getBlocks, purpose: toTryStart, span: Span{From: p.start, To: p.start, MaxBytes: p.runBytes()}, checkChain: true})
}

func (p *Poller[B]) receiveStart(e *endpoint, a *Answer[B]) {
	e.deepFork.asking = false
	switch faultOf(a.err) {
	case noFault:
		if !slices.ContainsFunc(p.endpoints, func(e *endpoint) bool { return !e.deepFork.confirmed }) {
			p.stop(&DeepForkError{Oldest: p.trail.Oldest(), MayResync: true})
		}
	case failed, throttled:
		p.fail(e, a.call, a.err)
	default:
		e.deepFork.noStart = fmt.Errorf("%s: %w", e.name, a.err)
	}
}
