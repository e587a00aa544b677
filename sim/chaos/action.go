package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

// An Action is plain data, and every value of a known Kind is valid in every
// state, so any list of them is a program.
type Action struct {
	Kind Kind
	// Target picks a follower or an endpoint, modulo their number.
	Target uint16
	// Size says how many or how much, modulo what the kind allows.
	Size uint8
}

// A Kind is what an action does.
type Kind uint8

// The kinds come in three groups. The first acts on the chain. The second acts on 1+Size
// followers from Target on, up to a quarter of them. The third acts on endpoint Target, and
// replaces its earlier fault once a follower has met that.
const (
	Wait      Kind = iota // do nothing
	Fork                  // replace 1+Size blocks, up to the window, by more
	ShortFork             // the same, by no more
	DeepFork              // replace more than the window
	Ambush                // have a healthy endpoint turn Foreign just as it is asked for a first block
	BadBlock              // have every endpoint get the next block wrong for a while

	Stop      // stop cleanly, and stay down
	Start     // start, if down
	Reset     // wipe and start, if halted by a fork that is too deep
	Crash     // die with blocks uncommitted, and start again
	FailWrite // have a write fail, before or after it lands, and start again
	Partition // lose the way to the first endpoint if Size is odd, and otherwise to all
	Heal      // end a partition, once a follower has met it

	Refuse    // refuse connections
	Silence   // answer nothing
	Throttle  // ask callers to stay away for some seconds
	Lag       // stay 1+Size blocks behind, up to two windows
	Freeze    // stay at this block, on what may become a stale branch
	Flap      // answer from there or from the tip, as a load balancer might
	Overclaim // claim a head that is far beyond the real one
	Garble    // send runs with a block missing or out of place
	Withhold  // show headers, but serve no blocks
	Shorten   // leave logs out of answers, and report success
	Prune     // keep only the newest blocks
	Foreign   // serve another, longer chain
	Strand    // stop on a dead branch that is no longer than the chain, while the next endpoint refuses
	Diverge   // leave the chain for a longer branch of its own
	Repair    // heal the first faulty endpoint from Target on

	kinds
)

// traits has each kind's name, and its share of a random program. Repairs about
// match the faults, which so pile up and recede again.
var traits = [kinds]struct {
	name   string
	weight int
}{
	Wait: {"wait", 170}, Fork: {"fork", 50}, ShortFork: {"short-fork", 6}, DeepFork: {"deep-fork", 3}, Ambush: {"ambush", 4},
	BadBlock: {"bad-block", 2}, Shorten: {"shorten", 2}, Strand: {"strand", 3}, Diverge: {"diverge", 3},
	Stop: {"stop", 10}, Start: {"start", 40}, Reset: {"reset", 40}, Crash: {"crash", 15}, FailWrite: {"fail-write", 20},
	Partition: {"partition", 8}, Heal: {"heal", 30},
	Refuse: {"refuse", 2}, Silence: {"silence", 3}, Throttle: {"throttle", 2}, Lag: {"lag", 3}, Freeze: {"freeze", 5},
	Flap: {"flap", 2}, Overclaim: {"overclaim", 3}, Garble: {"garble", 3}, Withhold: {"withhold", 2}, Prune: {"prune", 2},
	Foreign: {"foreign", 3}, Repair: {"repair", 30},
}

func (k Kind) String() string {
	if k >= kinds {
		return fmt.Sprintf("kind %d", uint8(k))
	}
	return traits[k].name
}

// The streams of random numbers that one seed gives. Each follower has its own,
// from followerStream on.
const (
	programStream = iota
	chainStream
	followerStream
)

// programOf returns the program of a seed. A shorter one is a beginning of a longer.
func programOf(seed uint64, steps int) []Action {
	random := rand.New(rand.NewPCG(seed, programStream))
	var urn []Kind
	for k, t := range traits {
		for range t.weight {
			urn = append(urn, Kind(k))
		}
	}
	actions := make([]Action, steps)
	for i := range actions {
		actions[i] = Action{urn[random.IntN(len(urn))], uint16(random.Uint32()), uint8(random.Uint32())}
	}
	return actions
}

// Decode makes a program of any bytes, four for each action, for a fuzzer.
func Decode(data []byte) (actions []Action) {
	for ; len(data) >= 4; data = data[4:] {
		actions = append(actions, Action{Kind(data[0]) % kinds, uint16(data[1])<<8 | uint16(data[2]), data[3]})
	}
	return actions
}

// A fault is an action that should change what some follower gets or does.
type fault struct {
	Action
	felt bool
	// chances counts the steps in which it should have, up to step lastChance.
	chances, lastChance int
}

// act does what a says.
func (s *sim[B]) act(a Action) error {
	switch {
	case a.Kind == Wait:
		return nil
	case a.Kind <= DeepFork:
		return s.fork(a)
	case a.Kind == Ambush:
		if s.ambush == nil {
			s.ambush = s.inject(a)
		}
		return nil
	case a.Kind == BadBlock:
		return s.addBadBlock(a)
	case a.Kind >= Refuse:
		return s.afflict(a)
	}
	for i := range 1 + int(a.Size)%max(1, len(s.nodes)/4) {
		if err := s.nodes[(int(a.Target)+i)%len(s.nodes)].undergo(a); err != nil {
			return err
		}
	}
	return nil
}

func (s *sim[B]) fork(a Action) error {
	drop := 1 + int(a.Size)%s.window
	if a.Kind == DeepFork {
		drop += s.window
	}
	drop = min(drop, s.canonical.tip().depth)
	s.lastFork = s.step
	s.logf("the chain forks %d blocks deep", drop)
	if err := s.drop(drop, s.inject(a)); err != nil {
		return err
	}
	if a.Kind == ShortFork {
		return s.grow(1 + int(a.Target)%drop)
	}
	for !s.leads() {
		if err := s.grow(1); err != nil {
			return err
		}
	}
	return nil
}

// badSteps is how long a bad block lasts: longer than a follower may take to report it.
const badSteps = 2 * reportSteps

func (s *sim[B]) addBadBlock(a Action) error {
	if s.bad != nil {
		return nil
	}
	err := s.grow(1)
	s.bad = &badBlock{s.inject(a), s.canonical.tip(), s.step + badSteps}
	s.logf("block %s is bad on every endpoint", s.bad.block)
	return err
}

// afflict leaves a fault in place until it has been felt, so that none is lost.
func (s *sim[B]) afflict(a Action) error {
	for i := range s.endpoints {
		switch e := s.endpoints[(int(a.Target)+i)%len(s.endpoints)]; {
		case e.fault != nil && !e.fault.felt, e.fault == nil && a.Kind == Repair:
			continue
		case a.Kind == Repair:
			s.repair(e)
		case a.Kind == Strand || a.Kind == Diverge:
			return s.leaveChain(e, a)
		default:
			s.spoil(e, a)
		}
		break
	}
	return nil
}

func (s *sim[B]) spoil(e *endpoint, a Action) {
	s.repair(e)
	e.fault, e.own, e.changedAt = s.inject(a), s.canonical, s.step
	s.logf("%s: %s", e.name, a.Kind)
}

// leaveChain puts e on a branch of its own, which parts up to two windows below the tip.
func (s *sim[B]) leaveChain(e *endpoint, a Action) (err error) {
	s.spoil(e, a)
	below := min(1+int(a.Size)%(2*s.window), s.canonical.tip().depth)
	length := max(1, below-int(a.Target)%3)
	if a.Kind == Diverge {
		length = below + 3 + int(a.Target)%(2*s.window)
	}
	e.own, err = s.sideBranch(below, length)
	if err != nil || a.Kind == Diverge {
		return err
	}
	return s.afflict(Action{Kind: Refuse, Target: uint16(slices.Index(s.endpoints, e) + 1)})
}

// spring is for an endpoint that is being asked for a follower's first block. It
// has been identified already, and no parent will show that block to be foreign.
func (s *sim[B]) spring(e *endpoint) {
	if s.ambush != nil && e.fault == nil {
		s.feel(s.ambush)
		s.ambush = nil
		s.spoil(e, Action{Kind: Foreign})
	}
}

func (s *sim[B]) repair(e *endpoint) {
	if e.fault == nil {
		return
	}
	s.logf("%s: repaired", e.name)
	e.wellSince, e.changedAt = max(e.wellSince, s.step), s.step
	switch e.fault.Kind {
	case Prune: // the poller believes a refusal for a minute
		e.wellSince = s.step + 60
	case Flap:
		e.lastFlap = s.step
	}
	e.fault = nil
}

func (s *sim[B]) inject(a Action) *fault {
	t := s.report.Faults[a.Kind]
	t.Injected++
	s.report.Faults[a.Kind] = t
	return &fault{Action: a}
}

func (s *sim[B]) feel(f *fault) {
	if f == nil || f.felt {
		return
	}
	t := s.report.Faults[f.Kind]
	t.Felt++
	f.felt, s.report.Faults[f.Kind] = true, t
}
