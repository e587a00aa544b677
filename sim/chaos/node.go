package chaos

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
)

// A node is one follower: a real Runner on a database in memory, fed by a real
// poller. It stands in for their driver, which has goroutines and a clock.
type node[B any] struct {
	sim       *sim[B]
	name      string
	random    *rand.Rand
	endpoints []*endpoint
	memory    int
	resync    bool

	db      *steps.Run[B]
	poller  *chain.Poller[*block] // nil while it is down
	halted  bool                  // by a fork that is too deep
	now     time.Duration
	flights []flight // in order of arrival
	// timedOut says that the question that is being answered has met silence.
	timedOut bool

	partition, crash, failWrite *fault
	record
}

// A flight is an answer that is on its way.
type flight struct {
	arrives time.Duration
	answer  chain.Answer[*block]
}

func newNode[B any](s *sim[B], i int) *node[B] {
	random := rand.New(rand.NewPCG(s.Seed, followerStream+uint64(i)))
	n := &node[B]{sim: s, name: fmt.Sprint("follower ", i), random: random, resync: random.IntN(2) == 0}
	for _, e := range random.Perm(len(s.endpoints))[:1+random.IntN(3)] {
		n.endpoints = append(n.endpoints, s.endpoints[e])
	}
	if random.IntN(8) == 0 {
		n.memory = 1 // so that it caches nothing, and a rollback takes a commit for each block
	}
	n.links = make([]linkRecord, len(n.endpoints))
	return n
}

func (n *node[B]) tip() *block { return n.sim.blocks[n.db.Tip().Hash] }

// floor returns the oldest block that the follower can roll back to.
func (n *node[B]) floor() *block { return n.sim.blocks[n.db.Point(n.db.Floor).Hash] }

// start begins a stream.
func (n *node[B]) start() (err error) {
	var nodes []chain.Node[*block]
	for i, e := range n.endpoints {
		nodes = append(nodes, link{e, func(q request) reply { return n.ask(i, q) }})
	}
	req := chain.Request{Chain: ourChain, Points: n.db.Points(), Window: n.sim.window, Log: slog.New(heldBackLog{&n.warned})}
	n.poller, err = chain.NewPoller(n.now, chain.PollOptions{Interval: stepTime, Timeout: chain.NoTimeout}, req, nodes...)
	n.halted, n.flights = false, nil
	n.restartRecord()
	return err
}

func (n *node[B]) undergo(a Action) (err error) {
	s, running := n.sim, n.poller != nil
	switch {
	case a.Kind == Stop && running:
		s.feel(s.inject(a))
		n.poller = nil
	case a.Kind == Start && !running:
		if err = n.db.Take(steps.Step[B]{Kind: steps.Restart}); err == nil {
			err = n.start()
		}
	case a.Kind == Reset && n.halted:
		err = n.wipe()
	case a.Kind == Crash && n.crash == nil:
		n.crash = s.inject(a)
	case a.Kind == FailWrite && n.failWrite == nil:
		n.failWrite = s.inject(a)
	case a.Kind == Partition && n.partition == nil:
		n.partition = s.inject(a)
	case a.Kind == Heal && n.partition != nil && n.partition.felt:
		n.partition = nil
	default:
		return nil
	}
	s.logf("%s: %s", n.name, a.Kind)
	return err
}

func (n *node[B]) wipe() error {
	if _, err := n.commit(steps.Step[B]{Kind: steps.Reset}); err != nil {
		return err
	}
	return n.start()
}

// cut reports whether a partition lies between the follower and its endpoint i.
func (n *node[B]) cut(i int) bool {
	return n.partition != nil && (i == 0 || n.partition.Size%2 == 0)
}

// maxTurns is far more than a poller needs in one step, unless it spins.
const maxTurns = 100_000

// runUntil does the duties that [chain.Poller] lists.
func (n *node[B]) runUntil(end time.Duration) error {
	n.observe()
	for turn := 0; n.poller != nil; turn++ {
		if turn == maxTurns {
			return n.sim.fail(Progress, "the poller has had %d turns in one second", turn)
		}
		for _, q := range n.poller.Advance(n.now) {
			n.send(q)
		}
		moved, err := n.deliver()
		if err != nil {
			return err
		}
		if moved {
			continue
		}
		if done, why := n.poller.Done(); done {
			if err := n.stop(why); err != nil {
				return err
			}
			continue
		}
		next := max(n.now, n.poller.Deadline())
		if len(n.flights) > 0 && n.flights[0].arrives <= min(next, end) {
			f := n.flights[0]
			n.now, n.flights = f.arrives, slices.Delete(n.flights, 0, 1)
			n.poller.Receive(n.now, f.answer)
		} else if n.now = next; next > end {
			break
		}
	}
	n.now = end
	return nil
}

// send has the endpoint answer at once, and the answer take its time, so that the
// chain can fork while it is on its way.
func (n *node[B]) send(q chain.Question[*block]) {
	n.sim.report.Calls++
	n.timedOut = false
	f := flight{arrives: n.now + time.Duration(1+n.random.IntN(150))*time.Millisecond, answer: q(context.Background())}
	if n.timedOut {
		f.arrives = n.now + callTimeout
	}
	at := len(n.flights)
	for at > 0 && n.flights[at-1].arrives > f.arrives {
		at--
	}
	n.flights = slices.Insert(n.flights, at, f)
}

// ask returns the reply of the follower's endpoint i.
func (n *node[B]) ask(i int, q request) (r reply) {
	s, e := n.sim, n.endpoints[i]
	defer func() { n.timedOut = errors.Is(r.err, errTimeout) }()
	if n.cut(i) {
		r = reply{err: errTimeout}
		s.notice(n.partition, q, &r)
		return r
	}
	if q.method == getBlocks && n.db.Tip().IsOrigin() {
		s.spring(e)
	}
	br := s.branchOf(e, n.random)
	r = e.answer(br, q, s.window)
	s.notice(e.fault, q, &r)
	if s.bad != nil && s.bad.spoil(&r) {
		s.feel(s.bad.fault)
	}
	if r.err == nil && q.method != getIdentity {
		n.show(i, br)
	}
	if r.err == nil && q.method == getStatus {
		n.links[i].polled = br
	}
	return r
}

// deliver applies the poller's next events, and reports whether there were any.
func (n *node[B]) deliver() (moved bool, err error) {
	events := n.poller.Take(nil)
	if len(events) == 0 {
		return false, nil
	}
	if err := n.checkEvents(events); err != nil {
		return true, err
	}
	n.shown, n.changed, n.movedAt = n.shown[:0], true, n.sim.step
	var died bool
	if events[0].IsRollBack {
		died, err = n.rollBack(n.tip().ancestorAt(events[0].Point()))
	} else {
		died, err = n.forward(events)
	}
	if died && err == nil {
		err = n.start()
	}
	return true, err
}

func (n *node[B]) rollBack(to *block) (died bool, err error) {
	n.sim.report.RollBacks++
	n.sim.feel(n.tip().orphanedBy)
	n.sim.logf("%s rolls back from %s to %s", n.name, n.tip(), to)
	step := steps.Step[B]{Kind: steps.RollBack}
	step.Slot, step.Hash = to.Slot, to.Hash
	return n.commit(step)
}

func (n *node[B]) forward(events []chain.Event[*block]) (died bool, err error) {
	for i, e := range events {
		step := steps.Step[B]{Kind: steps.Forward, Block: n.sim.whole(e.Body), Ahead: e.Ahead, Restored: e.Irreversible(n.sim.window)}
		if i == len(events)-1 && n.crash == nil {
			// As if the source went idle. The commit stays in flight beside the next blocks.
			step.Background = n.failWrite == nil
			return n.commit(step)
		}
		step.Staged, step.Background = true, true // only the Runner's own policy starts a commit
		if err := n.db.Take(step); err != nil {
			return false, err
		}
	}
	staged := n.tip()
	if err := n.db.Take(steps.Step[B]{Kind: steps.Crash}); err != nil {
		return true, err
	}
	n.sim.logf("%s crashes at %s, and opens at %s", n.name, staged, n.tip())
	n.sim.feel(n.crash)
	n.crash = nil
	return true, nil
}

// commit takes a step that writes. If a write fails, the executor checks what the
// database holds then, and takes the step again with a new Runner.
func (n *node[B]) commit(step steps.Step[B]) (died bool, err error) {
	f := n.failWrite
	if f == nil {
		return false, n.db.Take(step)
	}
	step.Fail = steps.Fault{Write: 1 + n.random.IntN(3), Landed: n.random.IntN(2) == 0}
	failed := n.db.Stats.FailedCommits
	if err := n.db.Take(step); err != nil {
		return true, fmt.Errorf("%s: %w", step, err)
	}
	switch {
	case n.db.Stats.FailedCommits > failed:
		n.sim.logf("%s: %s", n.name, step)
		n.sim.feel(f)
		n.failWrite = nil
		return true, nil
	case step.Fail.Write == 1:
		return false, n.sim.fail(Effect, "no write failed in the step to %s", step)
	}
	return false, nil
}

// stop ends the stream, as the poller has asked.
func (n *node[B]) stop(why error) error {
	s := n.sim
	s.logf("%s stops: %v", n.name, why)
	if err := n.checkStop(why); err != nil {
		return err
	}
	fork, halted := errors.AsType[*chain.DeepForkError](why)
	if n.poller, n.halted, n.changed = nil, halted, true; !halted {
		return nil
	}
	s.report.Halts++
	s.feel(n.floor().orphanedBy)
	if !n.resync || !fork.MayResync {
		return nil
	}
	s.report.Resyncs++
	return n.wipe()
}
