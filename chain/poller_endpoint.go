package chain

import (
	"errors"
	"fmt"
	"time"
)

// An endpoint is what the poller knows of one node.
type endpoint struct {
	index int
	name  string

	// up says that it has shown its head since it last failed, so it may be asked for more.
	up bool
	// chainChecked says that it has named the right chain, and not failed since.
	chainChecked bool
	// head is its newest block that has really been fetched, and not only claimed.
	head Header
	// earliest and finalBelow are from its latest [Status].
	earliest, finalBelow uint64

	headPoll
	failure
	pace        pace
	comparisons []comparison // with each endpoint that is listed before it
	deepFork    deepFork
	refusal     refusal
	// awaited runs from when a restore first waits for it, until it has those blocks too.
	awaited stopwatch

	fetches, maxFetches int // how many are under way, and how many may be
	sizes               [spanKinds]sizer
}

// A failure is what has gone wrong with an endpoint lately.
type failure struct {
	// err is the latest error. It stays until the endpoint has been of use again, so
	// one that shows its head and serves no blocks does not look well.
	err          error
	failingSince time.Duration
	failures     int  // in a row, for the backoff
	fatal        bool // asking again will not help
	// headUnknown says that a poll of its head has failed, or has to wait out a long Retry-After.
	headUnknown bool
	// Since it was last of use, a call other than a poll of its head has failed, and an
	// error was worse than a block that was not ready.
	otherCallFailed, serious bool
	// epoch rises with each failure. Calls that were under way together carry the same
	// epoch, and count as one failure.
	epoch int
	// heldUntil is when its Retry-After ends. Until avoidUntil other endpoints are preferred.
	heldUntil, avoidUntil time.Duration
	// cannotServe says that it has failed since the last block was delivered, and not for
	// an outage or a rate limit.
	cannotServe bool
}

// A stopwatch tells since when something has been so. The zero value is stopped.
type stopwatch struct {
	running bool
	since   time.Duration
}

// start does nothing if the stopwatch is running.
func (s *stopwatch) start(now time.Duration) {
	if !s.running {
		*s = stopwatch{true, now}
	}
}

// runIf starts the stopwatch if something holds, and otherwise stops it.
func (s *stopwatch) runIf(holds bool, now time.Duration) {
	if holds {
		s.start(now)
	} else {
		s.stop()
	}
}

func (s *stopwatch) stop() { *s = stopwatch{} }

// hasRun reports whether s has been running for at least d.
func (p *Poller[B]) hasRun(s stopwatch, d time.Duration) bool { return s.running && p.due(s.since+d) }

// end returns the slot after its head, and 0 if it has no blocks.
func (e *endpoint) end() uint64 {
	if e.head.Point().IsOrigin() {
		return 0
	}
	return e.head.Slot + 1
}

// silent reports whether e has left a poll of its head unanswered for long, and
// answered nothing else meanwhile.
func (p *Poller[B]) silent(e *endpoint) bool { return e.polling && p.due(e.quietSince+reportAfter) }

// reachable reports whether e can be asked now, or is likely to be in a moment.
func (p *Poller[B]) reachable(e *endpoint) bool {
	return !p.silent(e) && (e.up || e.err == nil || !e.fatal && !p.due(e.failingSince+shortOutage))
}

// down reports whether e does not even show its head.
func (p *Poller[B]) down(e *endpoint) bool {
	return !p.reachable(e) && (e.headUnknown || e.fatal || p.silent(e))
}

// trouble returns why e is of no use, and nil if it may be.
func (p *Poller[B]) trouble(e *endpoint) error {
	if e.err == nil && p.silent(e) {
		return fmt.Errorf("%s has answered nothing for %s", e.name, reportAfter)
	}
	return e.err
}

// fail takes e out of use until, after a pause, it has shown its head again.
func (p *Poller[B]) fail(e *endpoint, c call, err error) {
	kind := faultOf(err)
	if kind == throttled {
		e.heldUntil = max(e.heldUntil, p.now+retryAfter(err))
	} else if kind != notReady {
		e.chainChecked = false
	}
	// A timeout of the poller's own is doubled for the next attempt, which may succeed.
	e.cannotServe = c.purpose != toPollHead && p.now >= e.heldUntil && !errors.Is(err, ErrBusy) && !errors.Is(err, errTimeout)
	if errors.Is(err, errOtherChain) {
		e.head, e.heardIn, e.pace = Header{}, 0, pace{} // it may have been of that chain
	}
	// A call that was under way when another failed changes nothing, unless a Retry-After
	// may have made the pause longer.
	repeated := c.epoch != e.epoch
	if repeated && p.now >= e.heldUntil {
		return
	}

	pause := backoff(e.failures)
	switch kind {
	case notReady:
		pause /= 10
	case fatal:
		pause = maxBackoff
	default:
		e.maxFetches = max(1, e.maxFetches/2)
		// A node that hangs costs a timeout each time, so prefer others for long.
		e.avoidUntil = p.now + pause + 10*(p.now-c.at)
	}
	if e.err == nil {
		e.failingSince = c.at
	}
	e.err = fmt.Errorf("%s: %w", e.name, err)
	e.up, e.fatal = false, kind == fatal
	e.headUnknown = c.purpose == toPollHead || e.heldUntil > p.now+shortOutage
	e.otherCallFailed = e.otherCallFailed || c.purpose != toPollHead
	e.serious = e.serious || kind != notReady
	e.pollAt = max(p.now+pause, e.heldUntil)
	e.epoch++
	if repeated {
		return
	}
	e.failures++
	if kind != notReady {
		p.log.Warn("endpoint failed", "endpoint", e.name, "error", err, "retry_in", e.pollAt-p.now)
	}
}

// blame fails e for something that was found out after its answer had been accepted.
func (p *Poller[B]) blame(e *endpoint, err error) {
	p.fail(e, call{purpose: toFindFork, epoch: e.epoch, at: p.now}, err)
}

// recovered notes that e has been of use.
func (p *Poller[B]) recovered(e *endpoint) {
	e.failures = 0
	if !e.up {
		return
	}
	if e.serious {
		p.log.Info("endpoint recovered", "endpoint", e.name)
	}
	e.err, e.otherCallFailed, e.serious, e.cannotServe = nil, false, false, false
}
