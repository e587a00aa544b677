package chain

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"time"
)

// An obstacle is what holds a stream back. The zero value is none.
type obstacle struct {
	// endpoint is the one to look at first.
	endpoint *endpoint
	cause    error
	// urgent has it reported at once. Others may pass before anybody needs to know.
	urgent bool
}

// add joins one more endpoint's cause to o, on one line.
func (o *obstacle) add(e *endpoint, cause error) {
	switch {
	case cause == nil:
	case o.cause == nil:
		o.endpoint, o.cause = e, cause
	default:
		o.cause = fmt.Errorf("%w; %w", o.cause, cause)
	}
}

// progress is how the stream is getting on.
type progress struct {
	// stalled runs while the stream has something to wait for and delivers nothing.
	stalled stopwatch
	// unusable runs while it is stalled, and no outage or rate limit is to blame.
	unusable stopwatch
	health   Health
	// known says that some endpoint has answered or failed, so health means something.
	known bool
	log   obstacleLog
}

// Health returns how the stream is doing, and false until that is known.
func (p *Poller[B]) Health() (Health, bool) { return p.progress.health, p.progress.known }

// madeProgress notes that the stream has moved on by a block.
func (p *Poller[B]) madeProgress() {
	p.progress.stalled.stop()
	for _, e := range p.endpoints {
		e.cannotServe = false
	}
}

// watchProgress makes sure that nothing holds the stream back unnoticed, whatever it is.
func (p *Poller[B]) watchProgress() {
	g := &p.progress
	g.health.Head = p.answeringHead()
	g.known = g.known || slices.ContainsFunc(p.endpoints, func(e *endpoint) bool { return e.heardIn > 0 })
	if p.done {
		return
	}
	waiting := p.waitingFor()
	g.stalled.runIf(waiting.cause != nil, p.now)
	shown := p.outage()
	if shown.cause == nil && (waiting.urgent || p.hasRun(g.stalled, reportAfter)) {
		shown = waiting
	}
	g.health.Err, g.known = shown.cause, g.known || shown.cause != nil
	name := ""
	if shown.endpoint != nil {
		name = shown.endpoint.name
	}
	g.log.note(p.log, p.now, p.next(), name, shown.cause)

	p.giveUpIfUnusable(waiting.cause)
}

// waitingFor returns what the stream needs in order to go on. That is nothing at the
// head of the chain, and while the follower has blocks to apply.
func (p *Poller[B]) waitingFor() obstacle {
	if p.followerBusy || p.rollBackDue {
		return obstacle{}
	}
	if pruned := p.prunedEverywhere(); pruned.cause != nil {
		return pruned
	}
	best, leader := p.choice.best, p.choice.leader
	switch {
	case p.choice.obstacle.cause != nil || best == nil:
		return p.choice.obstacle
	case p.lacksFinality():
		e := cmp.Or(leader, best)
		why := obstacle{endpoint: e, cause: fmt.Errorf("%s does not say which blocks are final: use a number of confirmations", e.name)}
		why.add(e, p.failures())
		return why
	case p.search.active || p.ruledOut(best) > 0:
		e := cmp.Or(p.search.searched, best)
		return obstacle{endpoint: e, cause: cmp.Or(p.failures(), fmt.Errorf("the search for a fork on %s has not ended", e.name))}
	case len(p.spans) > 0 && p.next() < p.confirmedEnd(best):
		e := best
		if p.spans[0].state != wanted {
			e = p.spans[0].server
		}
		return obstacle{endpoint: e, cause: cmp.Or(p.trouble(e), p.failures(), error(&notSentError{e.name, p.next()}))}
	case leader != nil && p.poorStandIn(leader):
		return obstacle{endpoint: leader, cause: fmt.Errorf("%s is behind the database, at block %d, and %w", leader.name, leader.head.Slot, p.failures())}
	}
	return obstacle{}
}

// poorStandIn reports whether e is behind the follower, while another endpoint, which may
// not be, is in trouble.
func (p *Poller[B]) poorStandIn(e *endpoint) bool {
	return e.end() <= p.trail.Tip().Slot && p.failures() != nil
}

// A notSentError is formatted only when it is shown: a stream waits for blocks all the time.
type notSentError struct {
	endpoint string
	slot     uint64
}

func (e *notSentError) Error() string {
	return fmt.Sprintf("%s has not sent block %d", e.endpoint, e.slot)
}

// failures returns the trouble of each endpoint that has some, on one line.
func (p *Poller[B]) failures() error {
	var all obstacle
	for _, e := range p.endpoints {
		all.add(e, p.trouble(e))
	}
	return all.cause
}

// outage returns an obstacle if every endpoint is failing or silent.
func (p *Poller[B]) outage() (first obstacle) {
	for _, e := range p.endpoints {
		// A fork, or an application that is slow over a block, makes a sound node say
		// for some seconds that the block is not ready.
		grace := reportAfter
		if e.serious {
			grace = shortOutage
		}
		switch failing := e.err != nil && (e.heardIn == 0 || e.fatal || p.due(e.failingSince+grace)); {
		case (failing || p.silent(e)) && first.cause == nil:
			first.add(e, p.trouble(e))
		case !failing && !p.silent(e):
			return obstacle{}
		}
	}
	return first
}

// answeringHead returns [Health.Head].
func (p *Poller[B]) answeringHead() uint64 {
	var end uint64
	for _, e := range p.endpoints {
		if !p.down(e) && !e.deepFork.found && (p.choice.best == nil || !apart(e, p.choice.best)) {
			end = max(end, p.confirmedEnd(e))
		}
	}
	return max(end, 1) - 1
}

// An obstacleLog logs what holds a stream back: at once, and then once a minute.
type obstacleLog struct{ logged stopwatch }

func (l *obstacleLog) note(log *slog.Logger, now time.Duration, block uint64, endpoint string, cause error) {
	switch {
	case cause != nil && (!l.logged.running || now >= l.logged.since+time.Minute):
		l.logged = stopwatch{true, now}
		log.Warn("the follower is held back", "block", block, "endpoint", endpoint, "cause", cause)
	case cause == nil && l.logged.running:
		l.logged.stop()
		log.Info("the follower is no longer held back")
	}
}
