package chaos

import (
	"context"
	"errors"
	"slices"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
)

// checkEvents checks what the poller asks for, before it is done.
func (n *node[B]) checkEvents(events []chain.Event[*block]) error {
	s, tip := n.sim, n.tip()
	if n.muteFor > 2*int(callTimeout/stepTime) {
		return s.fail(Isolation, "it moves from %s, though no endpoint has served it for %d steps", tip, n.muteFor)
	}
	if events[0].IsRollBack {
		return n.checkRollBack(tip.ancestorAt(events[0].Point()))
	}
	for _, e := range events {
		switch b := e.Body; {
		case b != s.blocks[b.Hash] && s.blocks[b.Hash] != nil:
			return s.fail(State, "it is given block %s with some of its logs missing", b)
		case b.parent != tip || e.Parent != tip.Hash || e.Point() != b.Point():
			return s.fail(State, "it is given block %s, which is not a child of its tip %s", b, tip)
		case e.Irreversible(s.window) && b.depth+s.window > s.deepest:
			return s.fail(Finality, "it restores block %s, which at most %d blocks follow, with a window of %d", b, s.deepest-b.depth, s.window)
		}
		tip = e.Body
	}
	return nil
}

func (n *node[B]) checkRollBack(to *block) error {
	s, tip := n.sim, n.tip()
	if to == nil || to == tip || to.depth < n.floor().depth {
		return s.fail(Fallback, "it is told to roll back from %s to a point that is not below that in its window", tip)
	}
	lost := tip.ancestor(to.depth + 1)
	longer := slices.ContainsFunc(n.shown, func(br branch) bool { return n.forksFrom(br, tip) && br.tip().Slot > tip.Slot })
	unheard := slices.IndexFunc(n.links, func(l linkRecord) bool { return l.downFor > 2*int(callTimeout/stepTime) && !n.forksFrom(l.last, tip) })
	switch {
	case !slices.ContainsFunc(n.shown, func(br branch) bool { return n.forksFrom(br, lost) }):
		return s.fail(Fallback, "it gives up block %s, though no endpoint has shown a branch without it", lost)
	case n.knowsBetter(lost):
		return s.fail(Fallback, "it gives up block %s for a stale branch, though a healthy endpoint is further on", lost)
	case !longer && unheard >= 0 && !n.flaps():
		return s.fail(Fallback, "it gives up block %s for a branch that is no longer, though %s is only down", lost, n.endpoints[unheard].name)
	case s.canonical.has(lost) && n.hasMajority():
		return s.fail(Majority, "it gives up block %s, which two healthy endpoints build on", lost)
	}
	return nil
}

func (n *node[B]) checkStop(why error) error {
	if _, deep := errors.AsType[*chain.DeepForkError](why); !deep {
		if why == nil || n.served() {
			return n.sim.fail(Stopping, "it has a healthy endpoint, and yet stops: %w", why)
		}
		return nil
	}
	floor := n.floor()
	if n.knowsBetter(floor) {
		return n.sim.fail(Stopping, "it can roll back to %s, which is good, and yet stops: %w", floor, why)
	}
	for i, l := range n.links {
		if e := n.endpoints[i]; !n.forksFrom(l.last, floor) && n.sim.step-e.changedAt > recheckSteps && !n.flaps() {
			return n.sim.fail(Stopping, "%s has shown no branch without %s, and yet it stops: %w", e.name, floor, why)
		}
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
	if n.poller == nil {
		return nil
	}
	health, _ := n.poller.Health()
	behind := slices.IndexFunc(n.links, func(l linkRecord) bool {
		return l.aheadFor > reportSteps && l.polled.extends(n.tip()) && l.last.extends(n.tip())
	})
	switch sick := health.Err; {
	case behind >= 0 && s.step-n.movedAt > reportSteps && (sick == nil || !n.warned):
		return s.fail(Health, "it has stayed at %s for %d steps while %s was ahead, and has not said why", n.tip(), reportSteps, n.endpoints[behind].name)
	case s.step-n.startedAt < grace:
	case n.muteFor >= grace:
		if s.report.CutOff++; sick == nil {
			return s.fail(Health, "it calls itself healthy, though no endpoint has served it for %d steps", n.muteFor)
		}
	case !s.canonical.has(n.floor()):
		// It cannot reach the chain, and may stop only once every endpoint says so.
		if since := s.step - grace; max(s.leadingSince, s.lastFork) <= since && n.healthySince(since) == len(n.endpoints) {
			return s.fail(Stopping, "all its endpoints have lacked %s for %d steps, and yet it goes on; it reports: %v", n.floor(), grace, sick)
		}
	case n.served():
		s.report.Served++
		if settled := s.settled(); n.tip().ancestor(settled.depth) != settled {
			return s.fail(Progress, "it is at %s, though a healthy endpoint has had block %s for %d steps; it reports: %v", n.tip(), settled, grace, sick)
		}
		// A reply that a fork has spoilt counts against a node until it is next of use.
		n.sickFor = countIf(sick != nil, n.sickFor)
		if n.sickFor >= grace/2 {
			return s.fail(Health, "it has a healthy endpoint, and yet has reported for %d steps: %w", n.sickFor, sick)
		}
	}
	return nil
}

func (n *node[B]) checkState() error {
	if err := n.db.Commit(); err != nil { // as the driver does each second
		return err
	}
	tip := n.tip()
	if points := n.db.Points(); points[0] != tip.Point() || points[len(points)-1] != n.floor().Point() {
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
func (s *sim[B]) notice(f *fault, q request, got *reply) {
	if f == nil || f.felt {
		return
	}
	if want := honest(s.canonical, q); !same(got, &want) {
		s.feel(f)
	}
	idle := (f.Kind == Garble || f.Kind == Withhold || f.Kind == Shorten) && q.method != getBlocks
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
