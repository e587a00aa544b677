package laws

import (
	"math"
	"time"
)

// growsWithSlot reports whether a chain takes far longer if it starts at a high slot, as
// with a backend that goes through every epoch since the first. A loop cannot be stopped
// once it runs, so the slot is raised by steps, each of which costs a few times the last.
//
// This is the only thing that the laws time. If a busy machine misleads it, chains
// start at low slots, and no law fails for that.
func growsWithSlot[B any](s Suite[B]) bool {
	compose := newComposer(0)
	compose.repeat(move{kind: addBlock}, 30, 6)
	r := compose.finish(recipe{window: maxWindow})
	fastest := func(tries int, enough time.Duration) time.Duration {
		least := time.Duration(math.MaxInt64)
		for ; tries > 0 && least > enough; tries-- {
			start := time.Now()
			_ = law[B]{}.checkBuilt(build(&s, r), new(tally)) // the laws report a failure
			least = min(least, time.Since(start))
		}
		return least
	}
	limit := 4*fastest(3, 0) + 20*time.Millisecond
	for shift := 9; shift < 64; shift += 3 {
		r.first = 1 << shift
		if fastest(5, limit) > limit {
			return true
		}
	}
	return false
}
