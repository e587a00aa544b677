package poll

import (
	"fmt"
	"time"
)

// An endpoint is what the machine knows of one node.
type endpoint struct {
	index int
	name  string

	// up says that it has been looked at since it last failed, and may be used.
	up         bool
	identified bool
	// head is its newest block that has really been fetched.
	head     Header
	earliest uint64
	refused  refusal
	// vouched is the slot below which it is known to be on the leader's branch.
	vouched uint64

	probeState
	failureState

	busy, limit int // fetches under way, and how many may be
	sizes       [modes]sizer
}

type failureState struct {
	// err is its latest failure. It stays until the endpoint has been of use
	// again, so one that shows its head and serves no blocks does not look well.
	err          error
	failingSince time.Duration
	failures     int
	fatal        bool
	logged       bool
	atWork       bool // some failure was not in a look at the head
	faulty       bool // some failure was worse than a block that was not ready
	// epoch rises with each failure, so that the calls that were under way
	// together count as one.
	epoch        int
	heldUntil    time.Duration // Retry-After
	shunnedUntil time.Duration
	silence      error
}

// end returns the slot after its head, and 0 if it has no blocks.
func (e *endpoint) end() uint64 {
	if e.head.isOrigin() {
		return 0
	}
	return e.head.Slot + 1
}

func (e *endpoint) silent() error {
	if e.silence == nil {
		e.silence = fmt.Errorf("%s has answered nothing for %s", e.name, Silence)
	}
	return e.silence
}

// sickAt returns when its failures begin to count against the stream's health.
// A fork, or an application that is slow over a block, makes a sound node say
// for some seconds that the block is not ready.
func (e *endpoint) sickAt() time.Duration {
	if e.faulty {
		return e.failingSince + Patience
	}
	return e.failingSince + Silence
}

func (m *Machine[P]) reachable(e *endpoint) bool {
	return e.up || e.err == nil || !e.fatal && !m.due(e.failingSince+Patience)
}

// fail takes e out of use until it has been looked at again, after a pause.
func (m *Machine[P]) fail(e *endpoint, c Call, fault Fault, err error, after time.Duration) {
	if fault == Throttled {
		e.heldUntil = max(e.heldUntil, m.now+min(after, MaxRetryAfter))
	} else if fault != NotReady {
		e.identified = false
	}
	if c.epoch != e.epoch && m.now >= e.heldUntil {
		return
	}

	pause := Backoff(e.failures)
	switch fault {
	case NotReady:
		pause /= 10
	case Fatal:
		pause = MaxBackoff
	default:
		e.limit = max(1, e.limit/2)
		// A node that hangs costs a timeout each time, so prefer others for long.
		e.shunnedUntil = m.now + pause + 10*(m.now-c.at)
	}
	if e.err == nil {
		e.failingSince = c.at
	}
	e.err = fmt.Errorf("%s: %w", e.name, err)
	e.up, e.fatal, e.atWork = false, fault == Fatal, e.atWork || !c.probe
	e.faulty = e.faulty || fault != NotReady
	e.pollAt = max(m.now+pause, e.heldUntil)
	if c.epoch == e.epoch {
		e.failures++
		if fault != NotReady {
			e.logged = true
			m.cfg.Log.Warn("endpoint failed", "endpoint", e.name, "error", err, "retry_in", e.pollAt-m.now)
		}
	}
	e.epoch++
}

// mend notes that e has been of use.
func (m *Machine[P]) mend(e *endpoint) {
	if e.failures = 0; !e.up {
		return
	}
	if e.logged {
		m.cfg.Log.Info("endpoint recovered", "endpoint", e.name)
	}
	e.err, e.atWork, e.faulty, e.logged = nil, false, false, false
}
