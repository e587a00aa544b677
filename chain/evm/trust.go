package evm

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

const (
	// firstDistrust is how long an endpoint is asked block by block after it has
	// failed a check. That doubles with each relapse, up to maxDistrust.
	firstDistrust = time.Minute
	maxDistrust   = 24 * time.Hour
	// probation is how many blocks of an endpoint's first ranges without logs are
	// checked against all their headers. Such short ranges make headers cheap.
	probation = 128
)

// trust is what an endpoint's answers have shown about it so far.
type trust struct {
	mu sync.Mutex

	distrustedUntil time.Time
	distrustFor     time.Duration
	probationServed uint64

	// The endpoint has shown a log or a receipt of block shownAt, if shown. Nodes
	// prune from the oldest block on, so it has those of all later blocks too.
	shown   bool
	shownAt uint64

	// lowest is the lowest slot that it has been asked for, if asked.
	asked  bool
	lowest uint64

	landmark landmark

	// Two of the heads that it has claimed. The older is at least patience old.
	older, newer headAt
}

type headAt struct {
	end  uint64 // the number after the head
	time time.Time
}

// A landmark is a log that is known to exist, of any contract. A range query
// that does not find it has been cut.
type landmark struct {
	Log
	slot uint64
	// room is how far a range can reach to either side of it, and 0 if there is none.
	room uint64
}

// distrust notes that the endpoint has failed a check. The landmark is dropped,
// in case it was the landmark that was wrong.
func (t *trust) distrust() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Now().After(t.distrustedUntil) {
		t.distrustFor = min(max(firstDistrust, 2*t.distrustFor), maxDistrust)
	}
	t.distrustedUntil, t.landmark = time.Now().Add(t.distrustFor), landmark{}
}

func (t *trust) distrusted() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Now().Before(t.distrustedUntil)
}

// serveProbation reports whether so many more blocks still fall within it.
func (t *trust) serveProbation(blocks uint64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.probationServed+blocks > probation {
		return false
	}
	t.probationServed += blocks
	return true
}

// show notes that the endpoint has produced a log or a receipt of slot.
func (t *trust) show(slot uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.shown || slot < t.shownAt {
		t.shown, t.shownAt = true, slot
	}
}

// unpruned reports whether the endpoint has shown that it keeps the logs of slot.
func (t *trust) unpruned(slot uint64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.shown && t.shownAt <= slot
}

// offer makes one of the logs of a deep block the landmark, if it would be a far
// better one.
func (t *trust) offer(logs []wireLog, head uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(logs) > 0 && t.room(logs[0].number, head) > 2*t.landmark.room {
		// The more topics a log has, the fewer others a query for it returns.
		log := slices.MaxFunc(logs, func(a, b wireLog) int { return cmp.Compare(len(a.Topics), len(b.Topics)) })
		t.landmark = landmark{Log{Address: log.Address, Topics: log.Topics}, log.number, t.room(log.number, head)}
	}
}

// wouldTake reports whether a log of slot is worth fetching only to offer it.
func (t *trust) wouldTake(slot, head uint64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.room(slot, head) > 4*t.landmark.room
}

// room keeps ranges around a landmark from what the endpoint may have pruned.
func (t *trust) room(slot, head uint64) uint64 {
	return min(slot-min(slot, t.lowest), head-min(head, slot))
}

// ask notes that the poller has asked for slot.
func (t *trust) ask(slot uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.asked || slot < t.lowest {
		t.asked, t.lowest = true, slot
	}
}

func (t *trust) currentLandmark() landmark {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.landmark
}

func (t *trust) dropLandmark() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.landmark = landmark{}
}

func (t *trust) sawHead(head uint64, patience time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.newer.time) >= patience {
		t.older, t.newer = t.newer, headAt{head + 1, time.Now()}
	}
}

// settled reports whether the endpoint has had slot for longer than it may be
// late with a block's logs.
func (t *trust) settled(slot uint64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slot < t.older.end
}

// A way is a method, or a form of its parameters, that an endpoint may not allow.
// One that it has refused, and never answered, is left alone for a minute.
type way struct {
	mu       sync.Mutex
	answered bool
	refusal  error
	until    time.Time
}

// note takes the outcome of a call.
func (w *way) note(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case err == nil:
		w.answered, w.refusal = true, nil
	case refused(err) && !w.answered:
		w.refusal, w.until = err, time.Now().Add(time.Minute)
	}
}

// closed returns the endpoint's refusal, or nil if the way is worth trying.
func (w *way) closed() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Now().After(w.until) {
		return nil
	}
	return w.refusal
}

func (w *way) everAnswered() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.answered
}

func (w *way) reopen() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.refusal = nil
}
