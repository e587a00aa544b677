package chain

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"slices"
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
	// tipFoundIn is the head of the last chain that was seen to hold the tip. It is the
	// origin until one has been, during this stream.
	tipFoundIn Point
	// checkingTip says that a leader has been asked whether it still has the tip.
	checkingTip bool
	// start is the lowest slot to deliver. A pruned node may not know where the chain
	// begins, so the highest answer counts.
	start uint64

	now, deadline time.Duration
	questions     []Question[B]
	lastID        uint64

	// In each round, every endpoint is asked afresh for its chain and its head. The
	// first round opens the stream, and each sign of a fork begins another. Ordinary
	// polls go on within a round, so one may last for days.
	round   int
	roundAt time.Duration

	choice choice
	search forkSearch
	queue[B]
	chase    chase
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
	case toCheckTip:
		p.receiveTip(e, &a)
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
	p.countLap()
	switch {
	case leader.up && p.tipInDoubt(leader):
		p.beginSearch(nil)
	case leader.up && p.untilReached():
		p.stop(nil)
	default:
		p.checkTip(leader)
		p.schedule()
	}
}

// confirmedEnd returns the slot after the last of e's that has the confirmations which
// the request asks for.
func (p *Poller[B]) confirmedEnd(e *endpoint) uint64 {
	if p.req.Confirmations.Finalized() {
		return min(e.end(), p.finalBelow())
	}
	return e.end() - min(e.end(), p.req.Confirmations.Blocks())
}

// finalBelow returns the slot below which the chosen branch is final, going by whichever
// of its endpoints says most.
func (p *Poller[B]) finalBelow() (slot uint64) {
	for _, e := range p.endpoints {
		slot = max(slot, min(e.finalBelow, p.sharedEnd(e, p.choice.best)))
	}
	return slot
}

// lacksFinality reports whether the request waits for final blocks, and no endpoint that
// answers says which they are.
func (p *Poller[B]) lacksFinality() bool {
	tells := func(e *endpoint) bool { return e.finalBelow > 0 && !p.down(e) }
	return p.req.Confirmations.Finalized() && (p.finalBelow() == 0 || !slices.ContainsFunc(p.endpoints, tells))
}

// due reports whether t has come. If not, it makes sure that Advance is called then, so
// any condition on time that uses it wakes the poller when its outcome changes.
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
