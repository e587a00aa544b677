package jsonrpc

import (
	"sync"
	"time"
)

const (
	// maxBatch is what geth takes.
	maxBatch = 1000
	// relearn is how long a refusal counts, since it may have been an accident.
	relearn = time.Minute
	// maxThrottled is how many rate limits in a row count as a refusal, if no
	// batch as large has ever got through.
	maxThrottled = 3
)

// A batchLimit bisects for the largest batch that an endpoint takes.
type batchLimit struct {
	mu        sync.Mutex
	good, bad int // the largest size accepted and the smallest refused
	until     time.Time
	throttles int // rate limits in a row, of batches larger than good
}

func (l *batchLimit) next() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.known() {
		return maxBatch
	}
	return (max(l.good, 1) + l.bad) / 2
}

func (l *batchLimit) refuses(n int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.known() && n >= l.bad
}

func (l *batchLimit) accepted(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n > l.good && (!l.known() || n < l.bad) {
		l.good, l.throttles = n, 0
	}
}

// throttled notes a rate limit. Waiting cures most, but not for a batch with more
// calls than the endpoint ever allows at once.
func (l *batchLimit) throttled(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n <= max(l.good, 1) {
		return
	}
	l.throttles++
	if l.throttles >= maxThrottled {
		l.throttles = 0
		l.lower(n)
	}
}

func (l *batchLimit) refused(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lower(n)
}

func (l *batchLimit) lower(n int) {
	if !l.known() || n < l.bad {
		l.bad, l.until = n, time.Now().Add(relearn)
	}
	if l.good >= l.bad {
		l.good = 0
	}
}

func (l *batchLimit) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.until = time.Time{}
}

func (l *batchLimit) known() bool { return time.Now().Before(l.until) }
