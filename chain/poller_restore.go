package chain

import (
	"cmp"
	"fmt"
	"time"
)

// This file guards blocks that are restored, from which there is no way back. A wrong
// choice of branch can be undone anywhere else, but here it costs a resync. So unless most
// endpoints have those blocks, the others get some time to show a better branch.

// restoreWait is how long an endpoint can hold up a restore by being down or standing still.
const restoreWait = 30 * time.Second

// reasonNotToRestore returns why the leader's blocks should not be restored yet.
func (p *Poller[B]) reasonNotToRestore(leader *endpoint) obstacle {
	var inDoubt []*endpoint
	agreeing := 0
	for _, e := range p.endpoints {
		switch {
		case e == leader || !p.restoresBeyond(e, leader):
			agreeing++
			if e.up {
				e.awaited.stop()
			}
		case p.mayKnowBetter(e, leader):
			inDoubt = append(inDoubt, e)
		}
	}
	if agreeing > len(inDoubt) {
		return obstacle{}
	}
	var why obstacle
	for _, e := range inDoubt {
		e.awaited.start(p.now)
		if p.due(restoreDeadline(e, leader)) {
			continue
		}
		cause := cmp.Or(p.trouble(e), fmt.Errorf("%s has not shown which branch it is on", e.name))
		if apart(e, leader) {
			cause = fmt.Errorf("%s is at block %d on another branch", e.name, e.head.Slot)
		}
		why.add(e, cause)
		why.urgent = why.urgent || p.down(e)
	}
	if why.cause != nil {
		why.cause = fmt.Errorf("%s may be on a dead branch, and blocks this far below its head cannot be rolled back; "+
			"waiting about %s for a second opinion: %w", leader.name, restoreWait, why.cause)
	}
	return why
}

// restoresBeyond reports whether following the leader would restore blocks that e is not
// known to have.
func (p *Poller[B]) restoresBeyond(e, leader *endpoint) bool {
	if len(p.spans) == 0 {
		return false
	}
	depth := uint64(p.req.Window)
	if e.heardIn > 0 {
		depth = max(depth, fewBlocks) // or a small window would delay every failover
	}
	end := min(leader.end()-min(leader.end(), depth), p.confirmedEnd(leader), p.spans[len(p.spans)-1].to+1)
	return end > max(p.next(), p.sharedEnd(e, leader))
}

// mayKnowBetter reports whether e, which does not confirm the leader's blocks, could yet
// turn out to be on a branch that wins. One that is merely behind could not.
func (p *Poller[B]) mayKnowBetter(e, leader *endpoint) bool {
	c := comparisonOf(e, leader)
	switch {
	case e.fatal || e.deepFork.found:
		return false
	case e.heardIn == 0:
		return true
	case c.apart.running:
		// The vote has gone to the leader, but nothing shows yet that its branch is alive.
		return leader.pace.movedAt <= c.apart.since
	}
	return p.down(e) || e.end() > 0 && c.round < p.round
}

// restoreDeadline returns when to go on without e.
func restoreDeadline(e, leader *endpoint) time.Duration {
	switch {
	case apart(e, leader):
		// If e keeps advancing, it wins the vote after a few blocks.
		return max(e.awaited.since, e.pace.movedAt) + restoreWait
	case leader.pace.blockTime() > 0:
		return e.awaited.since + min(restoreWait, leader.pace.patience())
	}
	return e.awaited.since + restoreWait
}
