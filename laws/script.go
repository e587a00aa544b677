package laws

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
)

// A plan is one case of a law, as plain data.
type plan[B any] struct {
	follower.Config
	steps []steps.Step[B]
}

// bodies returns text that changes if a body does. JSON sees behind pointers, and
// fmt into unexported fields.
func (p plan[B]) bodies() string {
	var text strings.Builder
	_ = steps.Guard(func() error { // a body need not be fit for JSON
		for _, s := range p.steps {
			fmt.Fprint(&text, s.Body)
			_ = json.NewEncoder(&text).Encode(s.Body)
		}
		return nil
	})
	return text.String()
}

// A script writes a plan, and keeps a model of where its steps lead.
type script[B any] struct {
	steps.Model[B]
	plan  plan[B]
	suite *Suite[B]
	// pick makes a choice from 0 to n-1. Zero is the plainest, which a failing
	// case shrinks towards.
	pick func(n int) int
}

// maxWindow is small, so that short chains are pruned and forks reach its edge.
const maxWindow = 4

// memories are the default, one that has the Runner commit and drop its cache at
// every block, and one that has it do so now and then.
var memories = []int{0, 0, 1, 4 << 10}

// newScript returns a script whose window, unless the suite sets one, is k.
func newScript[B any](s *Suite[B], k int, pick func(int) int) *script[B] {
	c := follower.Config{Window: s.setup.Window, Memory: memories[pick(len(memories))]}
	if c.Window == 0 {
		c.Window = max(k, 1)
	}
	return &script[B]{steps.Model[B]{Window: c.Window}, plan[B]{Config: c}, s, pick}
}

// windowFor returns the least window that takes the events.
func windowFor[B any](events []chain.Event[B]) (k int) {
	m, highest := steps.Model[B]{Window: math.MaxInt}, 0
	for _, e := range events {
		m.Do(stepOf(e))
		highest = max(highest, len(m.Chain))
		k = max(k, highest-len(m.Chain))
	}
	return k
}

func stepOf[B any](e chain.Event[B]) steps.Step[B] {
	if e.IsRollBack {
		return steps.Step[B]{Kind: steps.RollBack, Block: e.Block}
	}
	return steps.Step[B]{Kind: steps.Forward, Block: e.Block}
}

func (s *script[B]) add(step steps.Step[B]) {
	s.plan.steps = append(s.plan.steps, step)
	s.Do(step)
}

func (s *script[B]) last() *steps.Step[B] { return &s.plan.steps[len(s.plan.steps)-1] }

func (s *script[B]) do(k steps.Kind) { s.add(steps.Step[B]{Kind: k}) }

func (s *script[B]) maybe() bool { return s.pick(2) == 1 }

func (s *script[B]) follow(blocks ...chain.Block[B]) {
	for _, b := range blocks {
		s.add(steps.Step[B]{Kind: steps.Forward, Block: b})
	}
}

// deliver restores or follows blocks, with commits wherever they are picked.
func (s *script[B]) deliver(restored bool, blocks ...chain.Block[B]) {
	for _, b := range blocks {
		// Commit, do not, commit in the background, leave that to the policy, or commit.
		manner := s.pick(5)
		s.add(steps.Step[B]{Kind: steps.Forward, Block: b, Restored: restored, Staged: manner%2 == 1, Background: manner/2 == 1})
	}
}

// commitLast has the last step commit, and wait for that.
func (s *script[B]) commitLast() { s.last().Staged, s.last().Background = false, false }

// rollBack goes back to so many blocks, or is refused if that is too deep.
func (s *script[B]) rollBack(height int) {
	step := stepOf(chain.RollBack[B](s.Point(height)))
	if height < s.Floor {
		step.Refused = steps.TooDeep
	}
	s.add(step)
}

// refusals asks for the first point below the window, and for one off the chain.
func (s *script[B]) refusals() {
	if s.Floor > 0 {
		s.rollBack(s.Floor - 1)
	}
	stranger := stepOf(chain.RollBack[B](chain.Point{Slot: s.Tip().Slot, Hash: steps.Stranger}))
	stranger.Refused = steps.NotHeld
	s.add(stranger)
}

// walk follows events. A fork that is too deep is refused, and met by a resync.
func (s *script[B]) walk(events ...chain.Event[B]) {
	for _, e := range events {
		height := s.Height(e.Point())
		if !e.IsRollBack || height < 0 || height >= s.Floor {
			s.add(stepOf(e))
			continue
		}
		kept := s.Chain[:height]
		s.rollBack(height)
		s.do(steps.Reset)
		s.deliver(true, kept...)
	}
}

// fail has one of the first few writes of the last step fail, or none.
func (s *script[B]) fail(writes int) {
	if n := s.pick(2*writes + 1); n > 0 {
		s.commitLast()
		s.last().Fail = steps.Fault{Write: (n + 1) / 2, Landed: n%2 == 0}
	}
}

// resetWrites covers the wipe's two commits and two clears, and two of the genesis.
const resetWrites = 6

// resync wipes the database, perhaps with a crash, and restores blocks into it.
func (s *script[B]) resync(blocks []chain.Block[B]) {
	s.do(steps.Reset)
	s.fail(resetWrites)
	s.deliver(true, blocks...)
}

// disturb does something that must not change the chain.
func (s *script[B]) disturb() {
	switch s.pick(5) {
	case 0:
		s.do(steps.Restart)
	case 1:
		s.add(steps.Step[B]{Kind: steps.Crash, CatchUp: true})
	case 2:
		s.refusals()
	case 3:
		s.resync(s.Chain)
	default:
		if s.suite.setup.Window == 0 {
			s.add(steps.Step[B]{Kind: steps.Restart, Window: 1 + s.pick(maxWindow)})
		}
	}
}

// mixForward puts a block on the tip, in any manner.
func (s *script[B]) mixForward(b chain.Block[B]) {
	s.deliver(s.pick(6) == 5, b)
	if s.pick(4) == 3 {
		s.fail(2) // a commit in flight, and then its own
	}
}

// mixRollBack goes back in any manner.
func (s *script[B]) mixRollBack(height int) {
	if height < s.Floor {
		s.walk(chain.RollBack[B](s.Point(height)))
		return
	}
	if s.rollBack(height); s.pick(3) == 2 {
		s.fail(2)
	}
}
