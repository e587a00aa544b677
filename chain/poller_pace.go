package chain

import "time"

// This file tells a frozen endpoint, whose branch has died, from one on a slow chain.

// A pace tells when an endpoint's head last rose, and how often it does.
type pace struct {
	movedAt time.Duration // 0 if it has not been seen to
	gaps    [2]time.Duration
	highest uint64 // the highest slot that its head has had
}

// blockTime is 0 until the head has risen three times. The shorter of the last two gaps
// leaves out a single outage.
func (c *pace) blockTime() time.Duration { return min(c.gaps[0], c.gaps[1]) }

// patience returns how long the endpoint may stand still without seeming frozen: a few
// of its block times.
func (c *pace) patience() time.Duration {
	gap := c.blockTime()
	if gap == 0 {
		return 20 * time.Second
	}
	return min(max(4*gap, 10*time.Second), 50*time.Second)
}

func patienceOf(a, b *endpoint) time.Duration { return max(a.pace.patience(), b.pace.patience()) }

// A standstill is that of one of two endpoints on different branches, while the other advances.
type standstill struct {
	of *endpoint
	// used is the share of their patience that has passed.
	used float64
}

// mostUsedPerMove makes it take four moves or more to freeze an endpoint. A dead branch
// may gain a block or two, however long the live one has been idle.
const mostUsedPerMove = 0.3

// frozen reports whether e has stood still for too long while other has kept advancing.
func frozen(e, other *endpoint) bool {
	s := comparisonOf(e, other).standstill
	return s.of == e && s.used >= 1
}

// noteMove notes that the head of mover has risen.
func (p *Poller[B]) noteMove(mover *endpoint) {
	for _, e := range p.endpoints {
		if !apart(e, mover) || frozen(e, mover) {
			continue
		}
		c := comparisonOf(e, mover)
		// A node that has been down gets its full time once it is back.
		if c.standstill.of != e || p.down(e) {
			c.standstill = standstill{of: e}
		}
		took := p.now - max(mover.pace.movedAt, c.apart.since)
		c.standstill.used += min(took.Seconds()/patienceOf(e, mover).Seconds(), mostUsedPerMove)
	}
	c := &mover.pace
	if c.movedAt > 0 {
		c.gaps = [2]time.Duration{c.gaps[1], p.now - c.movedAt}
	}
	c.movedAt = p.now
}
