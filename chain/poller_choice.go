package chain

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// This file decides which branch to follow when the endpoints are on different ones.
//
//   - The longest branch wins, unless more endpoints advance on another.
//   - An endpoint has no vote while it stands still and the other side advances.
//   - An endpoint that is down keeps its last head and its vote, since it may come back.
//   - A branch that is no longer than the follower's own waits for those that are down,
//     or are syncing again from below the fork.

// A choice is the branch that has won. With no leader, the follower stays where it is.
type choice struct {
	// best has the highest head on the winning branch. It may be down.
	best *endpoint
	// leader is the reachable endpoint with the highest head on that branch.
	leader *endpoint
	// obstacle says why there is no leader.
	obstacle obstacle
}

var errComparing = errors.New("waiting for the endpoints to show which branch each is on")

func (p *Poller[B]) chooseBranch() choice {
	comparing := p.compareEndpoints()
	// With two endpoints the longer branch wins whatever a comparison shows.
	if p.awaitingFirstHeads() || comparing && len(p.endpoints) > 2 {
		wait := choice{best: p.choice.best, obstacle: p.choice.obstacle}
		wait.obstacle.cause = cmp.Or(wait.obstacle.cause, errComparing)
		return wait
	}
	ranked := p.ranked()
	i := slices.IndexFunc(ranked, func(e *endpoint) bool { return !e.deepFork.found })
	if i < 0 {
		return choice{obstacle: p.whyNoLeader(nil)}
	}
	best, undecided := p.vote(ranked[i], ranked)
	if undecided.cause != nil {
		return choice{obstacle: undecided}
	}
	p.logOtherBranches(best)
	i = slices.IndexFunc(ranked, func(e *endpoint) bool { return p.reachable(e) && !apart(e, best) && !e.deepFork.found })
	if i < 0 || best.deepFork.found {
		return choice{best: best, obstacle: p.whyNoLeader(best)}
	}
	if wait := p.reasonToWait(ranked[i]); wait.cause != nil {
		return choice{best: best, obstacle: wait}
	}
	return choice{best: best, leader: ranked[i]}
}

// ranked returns the endpoints that have shown a head, the highest first. Among equals
// one that agrees with the follower comes first, so that two branches of one length do
// not pull it to and fro.
func (p *Poller[B]) ranked() []*endpoint {
	ranked := slices.DeleteFunc(slices.Clone(p.endpoints), func(e *endpoint) bool { return e.heardIn == 0 })
	slices.SortStableFunc(ranked, func(a, b *endpoint) int {
		return cmp.Or(cmp.Compare(b.end(), a.end()), trueFirst(p.ruledOut(a) == 0, p.ruledOut(b) == 0), trueFirst(a.up, b.up))
	})
	return ranked
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// vote returns the highest endpoint on the winning branch, or why it is too early to say.
func (p *Poller[B]) vote(longest *endpoint, ranked []*endpoint) (winner *endpoint, undecided obstacle) {
	for _, rival := range ranked {
		if !apart(longest, rival) {
			continue
		}
		t := p.tally(longest, rival)
		switch {
		case t.advancing > t.forLongest:
			return rival, obstacle{}
		case t.advancing+t.idle <= t.forLongest || p.needsRollBack(rival):
			// Endpoints that do not advance can keep the follower where it is, but
			// never take it to another branch.
		case t.timeIsUp:
			return rival, obstacle{}
		default:
			return nil, obstacle{endpoint: longest, cause: fmt.Errorf(
				"%s is ahead at block %d, but more endpoints are on the branch of %s; waiting to see which branch advances",
				longest.name, longest.head.Slot, rival.name)}
		}
	}
	return longest, obstacle{}
}

// needsRollBack reports whether the follower would have to roll back to get to e's head.
func (p *Poller[B]) needsRollBack(e *endpoint) bool {
	tip := p.trail.Tip()
	return !tip.IsOrigin() && e.head.Slot <= tip.Slot && !p.onTrail(e)
}

// A tally counts the votes between the longest branch and a rival. An endpoint whose
// head is below the fork is on both, and is left out.
type tally struct {
	forLongest int
	// advancing are the rival's endpoints that have moved since the two parted. Idle
	// ones have not, but the chain may just be slow.
	advancing, idle int
	// timeIsUp says that the idle ones have had long enough to move.
	timeIsUp bool
}

func (p *Poller[B]) tally(longest, rival *endpoint) (t tally) {
	parted := comparisonOf(longest, rival).apart.since
	t.timeIsUp = p.due(parted + patienceOf(longest, rival))
	for _, e := range p.endpoints {
		switch {
		case e.heardIn == 0 || apart(e, longest) == apart(e, rival):
		case apart(e, rival):
			if !frozen(e, rival) {
				t.forLongest++
			}
		case e.pace.movedAt > parted:
			if !frozen(e, longest) {
				t.advancing++
			}
		case !t.timeIsUp || !p.down(e) && !p.overtaken(e, longest):
			t.idle++
		}
	}
	return t
}

// overtaken reports whether e, which is idle, gives way to the longest branch. That this
// has moved more lately is enough, unless following it would leave no way back.
func (p *Poller[B]) overtaken(e, longest *endpoint) bool {
	if p.farAhead(longest) {
		return frozen(e, longest)
	}
	return e.pace.movedAt < longest.pace.movedAt
}

// reasonToWait returns why the follower should not go where the leader is yet.
func (p *Poller[B]) reasonToWait(leader *endpoint) obstacle {
	tip := p.trail.Tip()
	behind := !tip.IsOrigin() && leader.end() <= tip.Slot
	atTip, beyondTip := 0, 0
	for _, e := range p.endpoints {
		switch {
		case p.ruledOut(leader) > 0 && p.mightDispute(e, leader):
			absent := fmt.Errorf("an endpoint that is down: %w", p.trouble(e))
			if !p.down(e) {
				absent = fmt.Errorf("an endpoint to catch up: %s has gone back to block %d", e.name, e.head.Slot)
			}
			return obstacle{endpoint: leader, urgent: p.down(e), cause: fmt.Errorf(
				"%s is at block %d on another branch, which is no longer than the database's; waiting for %w",
				leader.name, leader.head.Slot, absent)}
		case e.deepFork.found && behind && p.ruledOut(leader) == 0:
			return obstacle{endpoint: e, cause: fmt.Errorf("%w, and %s is too far behind to confirm that", p.deepForkOf(e), leader.name)}
		case e.head.Point() == tip && e.pace.movedAt > 0 && !p.due(e.pace.movedAt+e.pace.patience()):
			atTip++
		case e.head.Slot > tip.Slot:
			beyondTip++
		}
	}
	// Blocks that are a window below the leader's head would be restored, with no way
	// back. If most endpoints are at the tip, their next block will show whether the
	// leader is on their branch.
	if p.farAhead(leader) && atTip > beyondTip {
		return obstacle{endpoint: leader, cause: fmt.Errorf(
			"%s has jumped to block %d; waiting for the next block of the other endpoints", leader.name, leader.head.Slot)}
	}
	return p.reasonNotToRestore(leader)
}

// mightDispute reports whether e could speak against the leader's branch, but cannot now:
// it is down, or has lost its newest blocks and is below the fork. One that was last seen
// on the leader's side would not, and a node of another chain has no say.
func (p *Poller[B]) mightDispute(e, leader *endpoint) bool {
	if p.ruledOut(e) > 0 && !apart(e, leader) || errors.Is(e.err, errOtherChain) {
		return false
	}
	wentBack := e.head.Slot < e.pace.highest && e.head.Slot < leader.head.Slot && !apart(e, leader)
	return p.down(e) || wentBack
}

// whyNoLeader explains why no endpoint can lead on the branch of best, which is nil if
// none is left to win.
func (p *Poller[B]) whyNoLeader(best *endpoint) (why obstacle) {
	for _, e := range p.endpoints {
		switch {
		case e.deepFork.found:
			why.add(e, p.deepForkOf(e))
		case !p.reachable(e):
			why.add(e, p.trouble(e))
		case best != nil && best.deepFork.found:
			why.add(e, fmt.Errorf("%s does not agree: repair it, or leave it out", e.name))
		case best != nil:
			why.add(e, fmt.Errorf("%s is at block %d on another branch than %s", e.name, e.head.Slot, best.name))
			why.urgent = p.down(best)
		}
	}
	return why
}

// logOtherBranches names each endpoint that has stayed on another branch than best for
// longer than an ordinary fork takes to spread.
func (p *Poller[B]) logOtherBranches(best *endpoint) {
	for _, e := range p.endpoints {
		if e == best {
			continue
		}
		if c := comparisonOf(e, best); !c.logged && p.hasRun(c.apart, shortOutage) {
			c.logged = true
			p.log.Warn("endpoint is on another branch, and is not used", "endpoint", e.name, "head", e.head.Point(), "instead_of", best.name)
		}
	}
}
