package cli

import (
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
)

const (
	drawEvery = 200 * time.Millisecond
	logEvery  = 5 * time.Second
	// rateSpan is how far back a rate looks. Blocks grow along a chain, so the
	// mean since the start would promise too early an end.
	rateSpan = 20 * time.Second
)

// A meter measures a sync. It counts slots, since a source may leave blocks out.
type meter struct {
	mu      sync.Mutex
	first   uint64 // the slot at which this run started
	head    uint64
	limit   uint64 // of the goal
	samples []sample
	cutOff  bool
	// guessed says that first is only a lower bound, as a chain can begin far above 0.
	guessed bool
}

type sample struct {
	at   time.Time
	slot uint64
}

func newMeter(tip chain.Point, from uint64, until chain.Until, now time.Time) *meter {
	first := max(tip.Slot, from)
	m := &meter{first: first, guessed: tip.IsOrigin(), limit: math.MaxUint64, samples: []sample{{now, first}}}
	if slot, ok := until.Slot(); ok {
		m.limit = slot
	}
	return m
}

func (m *meter) reach(slot uint64, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.guessed:
		m.first, m.guessed, m.samples = slot, false, m.samples[:0]
	case slot < m.samples[len(m.samples)-1].slot: // after a rollback or a resync
		m.first, m.samples = min(m.first, slot), m.samples[:0]
	}
	m.samples = append(m.samples, sample{now, slot})
	for len(m.samples) > 2 && now.Sub(m.samples[1].at) > rateSpan {
		m.samples = m.samples[1:]
	}
}

func (m *meter) hear(h chain.Health) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cutOff = h.Err != nil
	if h.Head > 0 {
		m.head = h.Head
	}
}

// A reading is a meter at one moment.
type reading struct {
	slot, goal uint64
	head       uint64  // zero while it is unknown
	done       float64 // from 0 to 1
	rate       float64 // in slots a second
	cutOff     bool
}

func (m *meter) read(now time.Time) reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	oldest, newest := m.samples[0], m.samples[len(m.samples)-1]
	r := reading{slot: newest.slot, goal: min(m.head, m.limit), head: m.head, done: 1, cutOff: m.cutOff}
	if r.goal > r.slot {
		r.done = float64(r.slot-m.first) / float64(r.goal-m.first)
	}
	// Commits come each second, and only a longer silence lowers the rate.
	if took := max(newest.at.Sub(oldest.at), now.Sub(oldest.at)-2*time.Second); took > 0 {
		r.rate = float64(newest.slot-oldest.slot) / took.Seconds()
	}
	return r
}

// caughtUp allows for the newest block, which is heard of before it is committed.
func (r reading) caughtUp() bool { return r.goal > 0 && r.goal-1 <= r.slot }

// beyondNode holds for a node that lags, a network that has started anew, and a
// --from that the chain has not reached.
func (r reading) beyondNode() bool { return r.head > 0 && r.head < r.slot }

func (r reading) left() string {
	const longest = 1000 * time.Hour
	seconds := float64(r.goal-r.slot) / r.rate
	if r.goal < r.slot || !(seconds < longest.Seconds()) {
		return "?"
	}
	return (time.Duration(math.Ceil(seconds)) * time.Second).String()
}

func (r reading) line(width int) string {
	var line string
	switch {
	case r.cutOff:
		line = fmt.Sprintf("waiting at slot %d", r.slot)
	case r.goal == 0:
		line = fmt.Sprintf("starting at slot %d", r.slot)
	case r.beyondNode():
		line = fmt.Sprintf("waiting at slot %d; the node is at %d", r.slot, r.head)
	case r.caughtUp():
		line = fmt.Sprintf("at the head, slot %d", r.slot)
	default:
		line = fmt.Sprintf("%3d%%  %d/%d  %.0f slots/s  %s left", int(100*r.done), r.slot, r.goal, r.rate, r.left())
		// The bar's length depends on the terminal alone, so that it holds still.
		if length := min(40, width-58); length >= 10 {
			full := int(r.done * float64(length))
			line = "[" + strings.Repeat("#", full) + strings.Repeat("-", length-full) + "] " + line
		}
	}
	return line[:min(len(line), width)]
}

// showProgress sets the hooks of o to a meter, and shows it until stop is called:
// as a bar on a terminal, and otherwise in the log.
func (a *app) showProgress(o *follower.Options, tip chain.Point, from uint64) (stop func()) {
	m := newMeter(tip, from, o.Until, time.Now())
	o.OnHealth = m.hear
	o.OnCommit = func(c follower.Commit) {
		if !c.Tip.IsOrigin() {
			m.reach(c.Tip.Slot, time.Now())
		}
	}
	logged, warned, every := uint64(math.MaxUint64), false, logEvery
	warn := func(r reading) { a.log.Warn("the node has not reached this slot", "slot", r.slot, "node", r.head) }
	if o.Confirmations != (chain.Confirmations{}) {
		warn = func(r reading) {
			a.log.Info("waiting for this slot to be confirmed", "slot", r.slot, "confirmed", r.head)
		}
	}
	show := func(r reading) {
		switch {
		case r.slot == logged && r.beyondNode() == warned, r.cutOff: // whatever it waits for has said so
			return
		case r.beyondNode():
			warn(r)
		case r.caughtUp():
			a.log.Info("at the head", "slot", r.slot)
		default:
			a.log.Info("syncing", "slot", r.slot, "goal", r.goal, "slots_per_second", math.Round(r.rate), "left", r.left())
		}
		logged, warned = r.slot, r.beyondNode()
	}
	if a.console.terminal != nil {
		every, show = drawEvery, func(r reading) { a.console.show(r.line(a.console.width())) }
	}

	tick, stopped := time.NewTicker(min(every, time.Second)), make(chan struct{})
	var showing sync.WaitGroup
	showing.Go(func() {
		for {
			select {
			case now := <-tick.C:
				tick.Reset(every)
				show(m.read(now))
			case <-stopped:
				return
			}
		}
	})
	return func() {
		tick.Stop()
		close(stopped)
		showing.Wait()
		a.console.show("")
		if r := m.read(time.Now()); r.beyondNode() && !warned && !tip.IsOrigin() {
			warn(r)
		}
	}
}
