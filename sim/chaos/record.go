package chaos

import (
	"context"
	"log/slog"
	"slices"
)

// A record is what the checks know of a follower's circumstances. It comes from the
// simulation alone, and nothing in it from the poller's own view.
type record struct {
	startedAt, movedAt int
	links              []linkRecord // one for each of its endpoints
	// outvotedAt is the last step in which two endpoints had last shown it a dead branch.
	outvotedAt int
	// muteFor is for how many steps no endpoint has told it anything.
	muteFor int
	// sickFor is for how many steps it has reported trouble, though it was served.
	sickFor int
	// shown has the branches that it was answered from since it last moved.
	shown []branch
	// warned says that its log's last word is that it is held back.
	warned bool
	// changed says that its database has not been checked since it was last touched.
	changed bool
}

// A linkRecord is what a follower has had from one endpoint.
type linkRecord struct {
	// linkedSince is the step from which no partition has hidden it.
	linkedSince int
	// downFor is for how many steps it has not answered.
	downFor int
	// aheadFor is for how many steps it has shown a head that goes beyond the
	// follower's tip.
	aheadFor int
	// last is the branch that it last answered from during this stream, or nil.
	// Polled is the one that it last gave its status from.
	last, polled branch
}

func (n *node[B]) restartRecord() {
	n.startedAt, n.movedAt, n.sickFor, n.shown, n.warned, n.changed = n.sim.step, n.sim.step, 0, nil, false, true
	for i := range n.links {
		n.links[i].last, n.links[i].polled = nil, nil
	}
}

// observe brings the record up to this step.
func (n *node[B]) observe() {
	mute, dead := true, 0
	for i, e := range n.endpoints {
		l := &n.links[i]
		if n.cut(i) {
			l.linkedSince = n.sim.step + 1
		}
		l.downFor = countIf(n.cut(i) || e.down(), l.downFor)
		if n.cut(i) || e.mute() {
			l.polled = nil
		}
		l.aheadFor = countIf(!e.has(Flap) && l.polled.extends(n.tip()), l.aheadFor)
		mute = mute && (n.cut(i) || e.mute())
		if l.last != nil && !n.sim.canonical.has(l.last.tip()) {
			dead++
		}
	}
	if dead > 1 {
		n.outvotedAt = n.sim.step
	}
	n.muteFor = countIf(mute, n.muteFor)
}

// countIf counts the steps in a row in which something has held.
func countIf(holds bool, steps int) int {
	if holds {
		return steps + 1
	}
	return 0
}

// show notes that endpoint i has answered from br.
func (n *node[B]) show(i int, br branch) {
	n.links[i].last = br
	// A branch rules out all that a beginning of it does.
	for i, known := range n.shown {
		if br.has(known.tip()) {
			n.shown[i] = br
		}
		if n.shown[i].has(br.tip()) {
			return
		}
	}
	n.shown = append(n.shown, br)
}

// healthySince returns how many of the follower's endpoints have offered it the
// canonical chain from that step on.
func (n *node[B]) healthySince(step int) (count int) {
	for i, e := range n.endpoints {
		if e.fault == nil && max(e.wellSince, n.links[i].linkedSince) <= step {
			count++
		}
	}
	return count
}

// served reports whether, for long enough, the canonical chain has led and an endpoint
// has offered it to the follower. Two others on one dead branch are given their time to
// advance, which takes as long again.
func (n *node[B]) served() bool {
	since := n.sim.step - grace
	if n.outvotedAt > max(0, since) {
		since -= grace
	}
	return n.sim.leadingSince <= since && n.healthySince(since) > 0
}

// hasMajority reports whether two healthy endpoints have long shown the follower a
// chain that advances, and has not just forked.
func (n *node[B]) hasMajority() bool {
	s := n.sim
	since := s.step - grace
	steady := s.growingSince <= since && s.step-s.grewAt <= idleSteps && s.step-s.lastFork > 2
	return n.startedAt <= since && steady && n.healthySince(since) > 1
}

// flaps reports whether the follower has lately seen two branches at one address,
// which can mislead it for a while.
func (n *node[B]) flaps() bool {
	return slices.ContainsFunc(n.endpoints, func(e *endpoint) bool {
		leftChain := (e.has(Strand) || e.has(Diverge)) && n.sim.step-e.changedAt <= 1
		return leftChain || e.has(Flap) || n.sim.step-e.lastFlap < grace
	})
}

// knowsBetter reports whether giving up b is wrong whatever else the follower was shown.
func (n *node[B]) knowsBetter(b *block) bool {
	return n.sim.canonical.has(b) && n.served() && !n.flaps()
}

// forksFrom reports whether br is a branch of this chain that has gone another way than to b.
func (n *node[B]) forksFrom(br branch, b *block) bool {
	return br != nil && br[0] == n.sim.canonical[0] && br.excludes(b)
}

// heldBackLog is a log that only notes whether the follower says that it is held back.
type heldBackLog struct{ warned *bool }

func (l heldBackLog) Handle(_ context.Context, r slog.Record) error {
	switch r.Message {
	case "the follower is held back":
		*l.warned = true
	case "the follower is no longer held back":
		*l.warned = false
	}
	return nil
}

func (l heldBackLog) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo
}
func (l heldBackLog) WithAttrs([]slog.Attr) slog.Handler { return l }
func (l heldBackLog) WithGroup(string) slog.Handler      { return l }
