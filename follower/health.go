package follower

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/store"
)

// stuckAfter is how many seconds one block or one commit may take, before the
// follower warns of it and reports itself unhealthy.
const stuckAfter = 5

var errNoWord = errors.New("the follower has not heard from its source yet")

// A monitor joins the source's health and the follower's own, for [Options.OnHealth].
// It is safe for concurrent use.
type monitor struct {
	log      *slog.Logger
	onHealth func(chain.Health) // may be nil
	// runner and commit are what the driver's two goroutines are doing.
	runner, commit activity
	// seconds gets a value each second, unless it holds one already.
	seconds chan struct{}

	mu                sync.Mutex
	source            chain.Health // as last reported
	standingBy, stuck error
}

// watch is the follower's clock. It runs until stop is closed.
func (m *monitor) watch(stop <-chan struct{}) {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for {
		select {
		case <-stop:
			return
		case <-tick.C:
		}
		// A stuck commit comes first, since it holds up the Runner too.
		m.note(&m.stuck, cmp.Or(m.commit.age(), m.runner.age()), "stuck")
		select {
		case m.seconds <- struct{}{}:
		default:
		}
	}
}

// ticked takes the value from seconds, and reports whether there was one.
func (m *monitor) ticked() bool {
	select {
	case <-m.seconds:
		return true
	default:
		return false
	}
}

// standBy records why the follower stands by, or with nil that it no longer does.
func (m *monitor) standBy(reason error) { m.note(&m.standingBy, reason, "standing by") }

// note sets one of the follower's own troubles, and makes it known if it has changed.
func (m *monitor) note(trouble *error, reason error, state string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch was := *trouble; {
	case reason == nil && was == nil, reason != nil && was != nil && reason.Error() == was.Error():
		return
	case reason == nil:
		m.log.Info("no longer " + state)
	default:
		m.log.Warn(state, "reason", reason.Error())
	}
	*trouble = reason
	m.publish()
}

// report is the [chain.Request.Report] of the source.
func (m *monitor) report(h chain.Health) {
	// These two would be taken for the state of the follower's own database.
	if errors.Is(h.Err, store.ErrLocked) || errors.Is(h.Err, store.ErrUnavailable) {
		h.Err = errors.New(h.Err.Error())
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.source = h
	m.publish()
}

func (m *monitor) publish() {
	if m.onHealth != nil {
		m.onHealth(chain.Health{Head: m.source.Head, Err: cmp.Or(m.stuck, m.standingBy, m.source.Err)})
	}
}

// forgetSource is for when no stream is open.
func (m *monitor) forgetSource() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.source = chain.Health{Err: errNoWord}
}

// emitted records that the source has delivered events, and returns its head.
func (m *monitor) emitted() (head uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if errors.Is(m.source.Err, errNoWord) {
		m.source.Err = nil
	}
	return m.source.Head
}

// caughtUp reports whether the source is well, and knows of no block after tip.
func (m *monitor) caughtUp(tip chain.Point) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.source.Err == nil && tip.Slot >= m.source.Head
}

// An activity is what one goroutine is doing, and for how long it has been.
type activity struct {
	mu      sync.Mutex
	doing   string // such as "applying block"; empty while idle
	point   chain.Point
	seconds int // ticks of the clock since it began
}

func (a *activity) begin(doing string, p chain.Point) {
	a.mu.Lock()
	a.doing, a.point, a.seconds = doing, p, 0
	a.mu.Unlock()
}

func (a *activity) end() { a.begin("", chain.Point{}) }

// age adds a second, and returns an error if the activity has gone on too long.
func (a *activity) age() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.seconds++
	if a.doing == "" || a.seconds <= stuckAfter {
		return nil
	}
	return fmt.Errorf("%s %s has taken over %d seconds", a.doing, a.point, stuckAfter)
}

// spawn runs f on a new goroutine, and sends its result. F calls the program's code,
// which might end that goroutine with runtime.Goexit: then the result is an error.
func (a *activity) spawn(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() {
		var err error
		returned := false
		defer func() {
			if !returned { // only this goroutine writes the two fields
				err = &BackendError{fmt.Errorf("runtime.Goexit was called while %s %s", a.doing, a.point)}
			}
			a.end()
			result <- err
		}()
		err = f()
		returned = true
	}()
	return result
}
