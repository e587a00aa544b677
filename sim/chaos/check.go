package chaos

import (
	"context"
	"errors"
	"slices"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
	"github.com/chainfollow/chainfollow/internal/poll"
)

// A record is what the checks know of a follower's circumstances. It comes from
// the simulation alone, and nothing in it from the poller's own view.
type record struct {
	startedAt int
	// linkedSince has, for each endpoint, the step from which no partition hid it.
	linkedSince []int
	// muteFor is for how many steps no endpoint has told it anything.
	muteFor int
	// sickFor is for how many steps it has reported trouble, though it was served.
	sickFor int
	// shown has the branches that it was answered from since it last moved.
	shown []branch
	// changed says that its database has not been checked since it was last touched.
	changed bool
}

// observe brings the record up to this step.
func (n *node[B]) observe() {
	mute := true
	for i, e := range n.endpoints {
		if n.cut(i) {
			n.linkedSince[i] = n.sim.step + 1
		}
		mute = mute && (n.cut(i) || e.mute())
	}
	if n.muteFor++; !mute {
		n.muteFor = 0
	}
}

func (n *node[B]) show(br branch, r *reply) {
	if r.Fault != poll.None {
		return
	}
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

// served reports whether, for grace steps, the canonical chain has led and one
// endpoint has offered it to the follower.
func (n *node[B]) served() bool {
	s := n.sim
	for i, e := range n.endpoints {
		if e.fault == nil && s.step-max(e.wellSince, n.linkedSince[i], s.leadingSince) >= grace {
			return true
		}
	}
	return false
}

// knowsBetter reports whether giving up b is wrong whatever else the follower was
// shown. One that sees two branches at one address can be misled for a while.
func (n *node[B]) knowsBetter(b *block) bool {
	flaps := func(e *endpoint) bool { return e.has(Flap) || n.sim.step-e.lastFlap < grace }
	return n.sim.canonical.has(b) && n.served() && !slices.ContainsFunc(n.endpoints, flaps)
}

// sawFork reports whether a branch of this chain that lacks b was shown.
func (n *node[B]) sawFork(b *block) bool {
	return slices.ContainsFunc(n.shown, func(br branch) bool { return br[0] == n.sim.canonical[0] && br.excludes(b) })
}

// ancestorAt returns b or the ancestor of it that is at p, or nil.
func (b *block) ancestorAt(p poll.Point) *block {
	for b != nil && b.Point != p {
		b = b.parent
	}
	return b
}

// checkStep checks what the poller asks for, before it is done.
func (n *node[B]) checkStep(step *poll.Step[[]*block]) error {
	s, tip := n.sim, n.tip()
	if n.muteFor > 2*int(callTimeout/stepTime) {
		return s.fail(Isolation, "it moves from %s, though no endpoint has served it for %d steps", tip, n.muteFor)
	}
	if len(step.Headers) == 0 {
		return n.checkRollBack(tip.ancestorAt(step.Base))
	}
	for i, b := range step.Bodies {
		switch {
		case b.parent != tip || step.Parent(i) != tip.Hash || step.Headers[i] != b.Header:
			return s.fail(State, "it is given block %s, which is not a child of its tip %s", b, tip)
		case step.Ahead(i) >= uint64(s.window) && b.depth+s.window > s.deepest:
			return s.fail(Finality, "it restores block %s, which at most %d blocks follow, with a window of %d", b, s.deepest-b.depth, s.window)
		}
		tip = b
	}
	return nil
}

func (n *node[B]) checkRollBack(to *block) error {
	s, tip := n.sim, n.tip()
	if to == nil || to == tip || to.depth < n.floor().depth {
		return s.fail(Fallback, "it is told to roll back from %s to a point that is not below that in its window", tip)
	}
	switch lost := tip.ancestor(to.depth + 1); {
	case !n.sawFork(lost):
		return s.fail(Fallback, "it gives up block %s, though no endpoint has shown a branch without it", lost)
	case n.knowsBetter(lost):
		return s.fail(Fallback, "it gives up block %s for a stale branch, though a healthy endpoint is further on", lost)
	}
	return nil
}

func (n *node[B]) checkStop(why error) error {
	_, deep := errors.AsType[*poll.DeepForkError](why)
	switch floor := n.floor(); {
	case deep && (!n.sawFork(floor) || n.knowsBetter(floor)):
		return n.sim.fail(Stopping, "it can roll back to %s, which is good, and yet stops: %w", floor, why)
	case !deep && (why == nil || n.served()):
		return n.sim.fail(Stopping, "it has a healthy endpoint, and yet stops: %w", why)
	}
	return nil
}

// check is made after each step. That followers at one point agree follows from
// each having the state of that point.
func (n *node[B]) check() error {
	s := n.sim
	if n.changed {
		n.changed, n.db.Steps = false, n.db.Steps[:0]
		if err := n.checkState(); err != nil {
			return err
		}
	}
	if n.machine == nil || s.step-n.startedAt < grace {
		return nil
	}
	switch _, _, sick := n.machine.Health(); {
	case n.muteFor >= grace:
		if s.report.CutOff++; sick == nil {
			return s.fail(Health, "it calls itself healthy, though no endpoint has served it for %d steps", n.muteFor)
		}
	case n.served():
		s.report.Served++
		if settled := s.settled(); n.tip().ancestor(settled.depth) != settled {
			return s.fail(Progress, "it is at %s, though a healthy endpoint has had block %s for %d steps", n.tip(), settled, grace)
		}
		// A reply that a fork has spoilt counts against a node until it is next of use.
		if n.sickFor++; sick == nil {
			n.sickFor = 0
		}
		if n.sickFor >= grace/2 {
			return s.fail(Health, "it has a healthy endpoint, and yet has reported for %d steps: %w", n.sickFor, sick)
		}
	}
	return nil
}

func (n *node[B]) checkState() error {
	tip := n.tip()
	if points := n.db.Points(); points[0] != tip.point() || points[len(points)-1] != n.floor().point() {
		return n.sim.fail(State, "its Runner holds the points from %s to %s, not from %s to %s",
			steps.Name(points[len(points)-1]), steps.Name(points[0]), n.floor(), tip)
	}
	if sum, err := digest(n.db); err != nil || sum == tip.digest {
		return err
	}
	want, err := steps.Restore(context.Background(), n.sim.workload.New, n.sim.path(tip))
	if err != nil {
		return err
	}
	return n.db.Peek(func(v *backend.View) error {
		rows := steps.Diff(want, steps.Snapshot(v, n.db.Schema().Tables))
		if len(rows) == 0 {
			return n.sim.fail(State, "two clean restores of the chain up to %s give different states", tip)
		}
		return n.sim.fail(State, "its state at %s is not what a clean restore of its chain gives\n%s", tip, rows)
	})
}

// notice compares a reply under a fault with the one that a healthy endpoint gives.
func (s *sim[B]) notice(f *fault, c poll.Call, got *reply) {
	if f == nil || f.felt {
		return
	}
	if want := honest(s.canonical, c); !same(got, &want) {
		s.feel(f)
	}
	idle := (f.Kind == Garble || f.Kind == Withhold) && c.Kind != poll.Fetch
	if !idle && f.lastChance < s.step {
		f.chances, f.lastChance = f.chances+1, s.step
	}
}

// maxChances is so many that the chain has grown and a flap has gone both ways.
const maxChances = 50

// checkEffects finds a fault that followers keep meeting and never feel.
func (s *sim[B]) checkEffects() error {
	idle := func(f *fault) bool { return f != nil && !f.felt && f.chances >= maxChances }
	for _, e := range s.endpoints {
		if idle(e.fault) {
			return s.fail(Effect, "%s has answered as a healthy one would in %d steps of %s", e.name, maxChances, e.fault.Kind)
		}
	}
	for _, n := range s.nodes {
		if idle(n.partition) {
			return s.fail(Effect, "the partition of %s has changed no reply in %d steps", n.name, maxChances)
		}
	}
	return nil
}
