package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/internal/harness/casefile"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
)

// A player turns the steps of a case into those of a run.
type player[B any] struct {
	*steps.Run[B]
	options
	hashes casefile.Hashes[B]
	// skipped are the slots that an advance leaves out, and wanted those whose
	// states the results ask for.
	skipped, wanted map[uint64]bool
	budget          *budget
	line            int // of what is being done
}

func (s Suite[B]) run(ctx context.Context, lined casefile.Lined[casefile.Case], o options, spent *budget) error {
	c, config := lined.Value, lined.Value.Config.Value
	switch {
	case len(c.Steps) == 0 && c.Results.Line == 0:
		return casefile.Errorf(lined.Line, "the case has no steps and no results")
	case config.Memory < 0 || config.Memory > follower.DefaultMemory:
		return casefile.Errorf(c.Config.Line, "memory is a number of bytes, from 1 to %d", follower.DefaultMemory)
	}
	if err := cmp.Or(spent.spendSteps(len(c.Steps)), spent.spendRows(0)); err != nil {
		return &casefile.Error{Line: lined.Line, Err: err}
	}
	window, err := windowOf(config.Window)
	if err != nil {
		return &casefile.Error{Line: c.Config.Line, Err: err}
	}
	s.setup.Config, s.setup.Place = follower.Config{Window: window, Memory: config.Memory}, *cmp.Or(o.place, &s.setup.Place)
	s.setup.Spend = spent.spendRows
	p := &player[B]{options: o, hashes: casefile.Hashes[B]{}, skipped: map[uint64]bool{}, wanted: map[uint64]bool{}, budget: spent, line: lined.Line}
	for _, slot := range config.SkipSlots {
		p.skipped[slot] = true
	}
	for _, state := range c.Results.Value.States {
		if state.Value.Slot == nil {
			return casefile.Errorf(state.Line, "a state needs a slot")
		}
		p.wanted[state.Value.Slot.N] = true
	}
	p.Run, err = steps.Play(ctx, s.setup, func(r *steps.Run[B]) error {
		p.Run = r
		return p.play(lined)
	})
	if p.dump != nil {
		for _, b := range p.Chain {
			fmt.Fprintf(p.dump, "%d %s %s\n", b.Slot, b.Hash, steps.Printable(casefile.BodiesOf(p.Backend).Line(b)))
		}
	}
	return p.explain(err)
}

func windowOf(n *int) (int, error) {
	if n == nil {
		return 0, nil
	}
	if *n < 1 || *n > follower.MaxWindow {
		return 0, fmt.Errorf("the window is %d blocks, and must be from 1 to %d", *n, follower.MaxWindow)
	}
	return *n, nil
}

// explain gives an error its line, and a failure its rows and likely culprit.
func (p *player[B]) explain(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	line := p.line
	if placed, ok := errors.AsType[*casefile.Error](err); ok {
		line, err = placed.Line, placed.Err
	}
	text := steps.PrintableLines(err.Error()) // a body's type or a codec may have quoted the file
	if failure, ok := errors.AsType[*steps.Failure](err); ok {
		if culprit, ok := p.Blame(failure); ok {
			text += "\n" + culprit.String()
		}
	}
	return &casefile.Error{Line: line, Err: errors.New(text)}
}

func (p *player[B]) play(lined casefile.Lined[casefile.Case]) error {
	c := lined.Value
	if err := p.Check(); err != nil {
		return err
	}
	for _, step := range c.Steps {
		p.line = step.Line
		if err := p.step(step); err != nil {
			return err
		}
		p.log.Debug("took a step", "line", step.Line, "tip", p.Tip(), "rollback_points", len(p.Chain)-p.Floor)
	}
	p.line = cmp.Or(c.Results.Line, lined.Line)
	if err := p.Commit(); err != nil {
		return err
	}
	if err := p.expect(c.Results.Value.Expect); err != nil {
		return err
	}
	if err := p.Finish(); err != nil {
		return err
	}
	p.log.Info("the state equals a clean restore", "tip", p.Tip(), "blocks", len(p.Chain))
	return p.results(c.Results.Value)
}

func (p *player[B]) step(s casefile.Step) error {
	switch {
	case s.Forward != nil:
		return p.forward(*s.Forward)
	case s.Advance != nil:
		return p.advance(*s.Advance)
	case s.Rollback != nil:
		return p.rollBack(*s.Rollback)
	case s.Restart != nil:
		window, err := windowOf(s.Restart.Window)
		if err != nil {
			return err
		}
		return p.Do(steps.Step[B]{Kind: steps.Restart, Window: window})
	case s.Crash != nil:
		return p.Do(steps.Step[B]{Kind: steps.Crash, CatchUp: s.Crash.CatchUp})
	case s.Reset != nil:
		return p.do(steps.Step[B]{Kind: steps.Reset}, s.Reset.Fail)
	case s.NewDatabase != nil:
		return p.Do(steps.Step[B]{Kind: steps.NewDatabase})
	default:
		return p.expect(*s.Expect)
	}
}

// do insists that a commit which is to fail exists, so that no fault is a no-op.
func (p *player[B]) do(s steps.Step[B], fail *casefile.Fail) error {
	if fail == nil {
		return p.Do(s)
	}
	s.Fail = steps.Fault{Write: int(*cmp.Or(fail.Commit, new(uint16(1)))), Landed: fail.Landed}
	before := p.Stats.FailedCommits
	if err := p.Do(s); err != nil || p.Stats.FailedCommits > before {
		return err
	}
	return fmt.Errorf("the step has no commit %d to fail", s.Fail.Write)
}

func (p *player[B]) block(slot uint64, body B, d casefile.Delivery) steps.Step[B] {
	b := chain.Block[B]{Slot: slot, Hash: p.hashes.Of(p.Tip().Hash, slot, body), Body: body}
	return steps.Step[B]{Kind: steps.Forward, Block: b, Restored: d.Restore, Staged: d.Commit != nil && !*d.Commit, Background: d.Background}
}

// above refuses a slot that the next block cannot have.
func (p *player[B]) above(slot *uint64, key string) error {
	switch tip := p.Tip(); {
	case slot == nil:
		return fmt.Errorf("the step needs the key %q", key)
	case !tip.IsOrigin() && *slot <= tip.Slot:
		return fmt.Errorf("slot %d is not above the tip, which is at %d: roll back first", *slot, tip.Slot)
	}
	return nil
}

func (p *player[B]) forward(f casefile.Forward) (err error) {
	// The block is compared with each of its siblings, which costs as much as a row.
	if err := cmp.Or(p.above(f.Slot, "slot"), p.budget.spendRows(len(p.hashes[p.Tip().Hash]))); err != nil {
		return err
	}
	var body B
	if f.Body != nil {
		if body, err = casefile.BodiesOf(p.Backend).Decode(*f.Slot, f.Body); err != nil {
			return err
		}
	}
	s := p.block(*f.Slot, body, f.Delivery)
	s.Hash, s.Empty = cmp.Or(f.Hash, s.Hash), f.Empty
	return p.do(s, f.Fail)
}

// advance checks the state at its end, and where the results ask for it.
func (p *player[B]) advance(a casefile.Advance) error {
	if err := p.above(a.To, "to"); err != nil {
		return err
	}
	var first uint64
	if !p.Tip().IsOrigin() {
		first = p.Tip().Slot + 1
	}
	more := min(*a.To-first, maxSteps) // than the one slot that the step itself counts for
	if err := p.budget.spendSteps(int(more)); err != nil {
		return err
	}
	var empty B
	for i := range more + 1 {
		var err error
		switch slot := first + i; {
		case p.skipped[slot]:
		case p.wanted[slot]:
			err = p.Do(p.block(slot, empty, a.Delivery))
		default:
			err = p.Take(p.block(slot, empty, a.Delivery))
		}
		if err != nil {
			return err
		}
	}
	return p.Check()
}

// height returns how many blocks of the chain are at or below a slot.
func (p *player[B]) height(slot casefile.Slot) int {
	if slot.Origin {
		return 0
	}
	n, found := slices.BinarySearchFunc(p.Chain, slot.N, func(b chain.Block[B], slot uint64) int { return cmp.Compare(b.Slot, slot) })
	if found {
		n++
	}
	return n
}

func (p *player[B]) rollBack(r casefile.Rollback) error {
	s := steps.Step[B]{Kind: steps.RollBack, Refused: steps.Refusal(strings.ToLower(strings.ReplaceAll(string(r.Refused), "_", "-")))}
	switch {
	case r.To == nil:
		return errors.New(`the step needs the key "to"`)
	case s.Refused != "" && s.Refused != steps.TooDeep && s.Refused != steps.NotHeld:
		return fmt.Errorf("refused is %.40q, and must be %s or %s", r.Refused, steps.TooDeep, steps.NotHeld)
	}
	switch held := p.Point(p.height(*r.To)); {
	case r.Hash != "":
		s.Slot, s.Hash = r.To.N, r.Hash
	case casefile.SlotOf(held) == *r.To:
		s.Slot, s.Hash = held.Slot, held.Hash
	case s.Refused != "":
		s.Slot, s.Hash = r.To.N, steps.Stranger
	default:
		return fmt.Errorf("the chain has no block at slot %s to roll back to", r.To)
	}
	return p.do(s, r.Fail)
}
