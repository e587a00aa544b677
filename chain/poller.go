package chain

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"time"
)

// A Poller makes the decisions of the source that [Poll] returns: what to ask each
// node, and which events follow from the answers. It is a state machine with no
// clock, goroutine or I/O of its own, so the same inputs always give the same
// outputs. Only a simulation needs to drive one itself.
//
// The caller's duties, in order:
//
//  1. Call [Poller.Advance] with the time, and ask each [Question] that it returns.
//  2. If [Poller.Take] returns events, apply them and go back to 1.
//  3. Stop if [Poller.Done] says so.
//  4. Wait for an answer or for [Poller.Deadline]. Hand an answer to
//     [Poller.Receive], and go back to 1.
//
// Each question gets exactly one answer, in any order. Times count from any fixed
// moment. A Poller is not safe for concurrent use.
type Poller[B any] struct {
	opts      PollOptions
	req       Request
	log       *slog.Logger
	callers   []*caller[B]
	endpoints []*endpoint

	// trail is the follower's points, once it has applied all that Take has returned.
	trail Trail
	// rollBackDue says that the trail has been cut, and Take has yet to say so.
	rollBackDue bool
	// tipSeenUnder is the head of the chain in which the tip was last found. It is the
	// origin until that has happened during this stream.
	tipSeenUnder Point
	// start is the lowest slot to deliver. A pruned node may not know where the chain
	// begins, so the highest answer counts.
	start uint64

	now, deadline time.Duration
	questions     []Question[B]
	lastID        uint64

	// In each round, every endpoint is asked afresh for its chain and its head. The
	// first round opens the stream, and each sign of a fork begins another.
	round   int
	roundAt time.Duration

	choice choice
	search forkSearch
	queue[B]
	progress progress

	done bool
	err  error
}

// NewPoller returns the state machine for one stream from nodes, at the given time.
// The request's Chain must be set, and its Report is not called.
func NewPoller[B any](now time.Duration, opts PollOptions, req Request, nodes ...Node[B]) (*Poller[B], error) {
	source := newPollSource(opts, nodes)
	if err := cmp.Or(source.check(), req.check()); err != nil {
		return nil, err
	}
	return source.newPoller(now, req), nil
}

func (s *pollSource[B]) newPoller(now time.Duration, req Request) *Poller[B] {
	p := &Poller[B]{
		opts: s.opts, req: req, log: req.logger(), callers: s.callers,
		trail: NewTrail(req.Points), start: req.Chain.Start, now: now, round: 1, roundAt: now,
	}
	p.opts.Interval = cmp.Or(req.PollInterval, p.opts.Interval)
	p.req.Points = nil // a large window's are worth freeing
	for i, c := range s.callers {
		e := &endpoint{index: i, name: c.name, maxFetches: 1, comparisons: make([]comparison, i)}
		p.endpoints = append(p.endpoints, e)
	}
	p.dropFetched()
	return p
}

// Advance returns the questions to ask now. The slice is valid until the next Advance.
func (p *Poller[B]) Advance(now time.Duration) []Question[B] {
	p.now, p.deadline, p.questions = now, math.MaxInt64, p.questions[:0]
	if !p.done {
		p.decide()
		p.watchProgress()
	}
	if p.done {
		return nil
	}
	for _, e := range p.endpoints {
		p.pollHead(e)
	}
	return p.questions
}

// Deadline returns the time by which Advance has to be called again.
func (p *Poller[B]) Deadline() time.Duration { return p.deadline }

// Receive takes the answer to a question.
func (p *Poller[B]) Receive(now time.Duration, a Answer[B]) {
	if p.done {
		return
	}
	p.now = now
	e := p.endpoints[a.endpoint]
	e.quietSince = now
	switch a.purpose {
	case toPollHead:
		p.receiveHead(e, &a)
	case toFetch:
		p.receiveBlocks(e, &a)
	case toCompare:
		p.receiveComparison(e, &a)
	case toFindFork:
		p.receiveSearch(e, &a)
	case toConfirmDeepFork:
		p.receiveDeepFork(e, &a)
	case toTryStart:
		p.receiveStart(e, &a)
	}
}

// Done reports whether the stream has ended, and with what error. Ask only when Take
// has nothing more to give.
func (p *Poller[B]) Done() (bool, error) { return p.done, p.err }

func (p *Poller[B]) stop(err error) { p.done, p.err = true, err }

// decide picks the branch to follow, and does the next thing on the way along it.
func (p *Poller[B]) decide() {
	p.stopIfHopeless()
	if p.done || p.rollBackDue {
		return
	}
	p.confirmDeepForks()
	p.choice = p.chooseBranch()
	if p.search.active {
		p.advanceSearch()
		return
	}
	leader := p.choice.leader
	if leader == nil {
		return
	}
	p.dropOutdated(leader)
	switch {
	case leader.up && p.tipInDoubt(leader):
		p.beginSearch(nil)
	case leader.up && p.untilReached():
		p.stop(nil)
	default:
		p.schedule()
	}
}

// tipInDoubt reports whether the leader may lack the tip, and no block that is about
// to be fetched would show that.
func (p *Poller[B]) tipInDoubt(leader *endpoint) bool {
	tip := p.trail.Tip()
	switch {
	case p.ruledOut(leader) > 0:
		return true
	case tip.IsOrigin() || leader.head.Slot <= tip.Slot:
		return false
	case len(p.spans) > 0 && p.next() < p.confirmedEnd(leader):
		return false
	case p.tipSeenUnder.IsOrigin():
		return true
	}
	// The blocks after the tip are held back until they are confirmed, which may be long.
	heldBack := len(p.spans) > 0 && p.confirmedEnd(leader) < leader.end()
	return heldBack && tip.Slot >= p.finalBelow() && p.tipSeenUnder != leader.head.Point()
}

// untilReached reports whether everything that the request asks for has been delivered.
func (p *Poller[B]) untilReached() bool {
	if slot, ok := p.req.Until.Slot(); ok {
		return len(p.spans) == 0 && p.confirmedEnd(p.choice.leader) > slot
	}
	return p.req.Until.Head() && !p.lacksFinality() && p.next() >= p.confirmedEnd(p.choice.best) && p.roundComplete()
}

// confirmedEnd returns the slot after the last of e's that has the confirmations which
// the request asks for.
func (p *Poller[B]) confirmedEnd(e *endpoint) uint64 {
	if p.req.Confirmations.Finalized() {
		return min(e.end(), p.finalBelow())
	}
	return e.end() - min(e.end(), p.req.Confirmations.Blocks())
}

// finalBelow returns the slot below which an endpoint on the chosen branch calls it final.
func (p *Poller[B]) finalBelow() (slot uint64) {
	for _, e := range p.endpoints {
		slot = max(slot, min(e.finalBelow, p.sharedEnd(e, p.choice.best)))
	}
	return slot
}

func (p *Poller[B]) lacksFinality() bool {
	return p.req.Confirmations.Finalized() && p.finalBelow() == 0
}

// due reports whether t has come. If not, it makes sure that Advance is called then.
func (p *Poller[B]) due(t time.Duration) bool {
	if p.now >= t {
		return true
	}
	p.deadline = min(p.deadline, t)
	return false
}

// ask adds c to the questions that Advance returns, and returns its id.
func (p *Poller[B]) ask(e *endpoint, c call) uint64 {
	p.lastID++
	c.id, c.endpoint, c.epoch, c.at = p.lastID, e.index, e.epoch, p.now
	caller, req := p.callers[e.index], &p.req
	p.questions = append(p.questions, func(ctx context.Context) Answer[B] { return caller.answer(ctx, c, req) })
	return c.id
}

// after returns the lowest slot that can follow point.
func (p *Poller[B]) after(point Point) uint64 {
	if point.IsOrigin() {
		return p.start
	}
	return point.Slot + 1
}
