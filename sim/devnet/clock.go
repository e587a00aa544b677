package devnet

import "time"

// endOfTime keeps block times where the status route can report them: it
// passes them through nanoseconds since 1970, which overflow in 2262.
var endOfTime = time.Date(2250, time.January, 1, 0, 0, 0, 0, time.UTC)

// minStep keeps block times rising, as CometBFT demands.
const minStep = time.Microsecond

// A clock gives blocks their times. It never goes back, not even in a fork,
// which is what makes the blocks of a new branch differ from all before them.
type clock struct {
	step  time.Duration // 0 to follow the system clock
	floor time.Time     // the earliest time for the next block

	// The clock read base when the system's read since.
	base, since time.Time
}

func newClock(start time.Time, step time.Duration) clock {
	return clock{step: step, floor: start, base: start, since: time.Now()}
}

// now is the time of the next block, if it is made now.
func (c clock) now() time.Time {
	if t := c.base.Add(time.Since(c.since)); c.step == 0 && t.After(c.floor) {
		return t
	}
	return c.floor
}

// after returns the clock once a block has taken the time t.
func (c clock) after(t time.Time) clock {
	c.floor = t.Add(max(c.step, minStep))
	return c
}

// plus returns the clock after a jump.
func (c clock) plus(jump time.Duration) clock {
	c.floor, c.base = c.floor.Add(jump), c.base.Add(jump)
	return c
}
