package chaos

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/chainfollow/chainfollow/internal/harness/steps"
	"github.com/chainfollow/chainfollow/internal/poll"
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
	machine *poll.Machine[[]*block] // nil while it is down
	halted  bool                    // by a fork that is too deep
	now     time.Duration
	flights []flight // in order of arrival

	partition, crash, failWrite *fault
	record
}

// A flight is a call whose reply is on its way.
type flight struct {
	arrives time.Duration
	call    poll.Call
	reply   reply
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
	n.linkedSince = make([]int, len(n.endpoints))
	return n
}

func (n *node[B]) tip() *block { return n.sim.blocks[n.db.Tip().Hash] }

// floor returns the oldest block that the follower can roll back to.
func (n *node[B]) floor() *block { return n.sim.blocks[n.db.Point(n.db.Floor).Hash] }

// start begins a stream.
func (n *node[B]) start() {
	c := poll.Config{Window: n.sim.window, Interval: stepTime}
	for _, p := range n.db.Points() {
		c.Points = append(c.Points, poll.Point{Slot: p.Slot, Hash: string(p.Hash)})
	}
	for _, e := range n.endpoints {
		c.Endpoints = append(c.Endpoints, e.name)
	}
	n.machine, n.halted, n.flights = poll.New[[]*block](c, n.now), false, nil
	n.startedAt, n.sickFor, n.shown, n.changed = n.sim.step, 0, nil, true
}

func (n *node[B]) undergo(a Action) (err error) {
	s, running := n.sim, n.machine != nil
	switch {
	case a.Kind == Stop && running:
		s.feel(s.inject(a))
		n.machine = nil
	case a.Kind == Start && !running:
		if err = n.db.Take(steps.Step[B]{Kind: steps.Restart}); err == nil {
			n.start()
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
	_, err := n.commit(steps.Step[B]{Kind: steps.Reset})
	if err == nil {
		n.start()
	}
	return err
}

// cut reports whether a partition lies between the follower and its endpoint i.
func (n *node[B]) cut(i int) bool {
	return n.partition != nil && (i == 0 || n.partition.Size%2 == 0)
}

// maxTurns is far more than a poller needs in one step, unless it spins.
const maxTurns = 100_000

// runUntil does the duties that package poll lists.
func (n *node[B]) runUntil(end time.Duration) error {
	n.observe()
	for turn := 0; n.machine != nil; turn++ {
		if turn == maxTurns {
			return n.sim.fail(Progress, "the poller has had %d turns in one second", turn)
		}
		for _, c := range n.machine.Advance(n.now) {
			n.call(c)
		}
		moved, err := n.deliver()
		if err != nil {
			return err
		}
		if moved {
			continue
		}
		if done, why := n.machine.Done(); done {
			if err := n.stop(why); err != nil {
				return err
			}
			continue
		}
		next := max(n.now, n.machine.Deadline())
		if len(n.flights) > 0 && n.flights[0].arrives <= min(next, end) {
			f := n.flights[0]
			n.now, n.flights = f.arrives, slices.Delete(n.flights, 0, 1)
			n.machine.Answer(n.now, f.call, f.reply)
		} else if n.now = next; next > end {
			break
		}
	}
	n.now = end
	return nil
}

// call has the endpoint answer at once, and the reply take its time, so that the
// chain can fork while it is on its way.
func (n *node[B]) call(c poll.Call) {
	s, e := n.sim, n.endpoints[c.Endpoint]
	s.report.Calls++
	f := flight{call: c, arrives: n.now + time.Duration(1+n.random.IntN(150))*time.Millisecond}
	if n.cut(c.Endpoint) {
		f.reply = reply{Fault: poll.Failed, Err: errTimeout}
		s.notice(n.partition, c, &f.reply)
	} else {
		if c.Kind == poll.Fetch && n.db.Tip().IsOrigin() {
			s.spring(e)
		}
		br := s.branchOf(e, n.random)
		f.reply = e.answer(br, c, s.window)
		s.notice(e.fault, c, &f.reply)
		n.show(br, &f.reply)
	}
	if errors.Is(f.reply.Err, errTimeout) {
		f.arrives = n.now + callTimeout
	}
	at := len(n.flights)
	for at > 0 && n.flights[at-1].arrives > f.arrives {
		at--
	}
	n.flights = slices.Insert(n.flights, at, f)
}

// deliver applies the poller's next step, and reports whether there was one.
func (n *node[B]) deliver() (moved bool, err error) {
	step, moved := n.machine.Take()
	if !moved {
		return false, nil
	}
	if err := n.checkStep(&step); err != nil {
		return true, err
	}
	n.machine.Applied()
	n.shown, n.changed = n.shown[:0], true
	var died bool
	if len(step.Headers) == 0 {
		died, err = n.rollBack(n.tip().ancestorAt(step.Base))
	} else {
		died, err = n.forward(&step)
	}
	if died && err == nil {
		n.start()
	}
	return true, err
}

func (n *node[B]) rollBack(to *block) (died bool, err error) {
	n.sim.report.RollBacks++
	n.sim.feel(n.tip().orphanedBy)
	n.sim.logf("%s rolls back from %s to %s", n.name, n.tip(), to)
	step := steps.Step[B]{Kind: steps.RollBack}
	step.Slot, step.Hash = to.Slot, to.point().Hash
	return n.commit(step)
}

func (n *node[B]) forward(run *poll.Step[[]*block]) (died bool, err error) {
	for i, b := range run.Bodies {
		step := steps.Step[B]{Kind: steps.Forward, Block: n.sim.whole(b), Ahead: run.Ahead(i)}
		step.Restored = step.Ahead >= uint64(n.sim.window) // for the model, which the Runner is held to
		if i == len(run.Bodies)-1 && n.crash == nil {
			return n.commit(step)
		}
		step.Staged = true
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
	fork, halted := errors.AsType[*poll.DeepForkError](why)
	if n.machine, n.halted, n.changed = nil, halted, true; !halted {
		return nil
	}
	s.report.Halts++
	s.feel(n.floor().orphanedBy)
	if !n.resync || fork.NoResync != nil {
		return nil
	}
	s.report.Resyncs++
	return n.wipe()
}
