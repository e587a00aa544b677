package follower

import (
	"context"
	"fmt"
	"path"
	"runtime"
	"strings"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/core/state"
	"github.com/chainfollow/chainfollow/rollback"
)

// A program calls a backend's code, and turns its panics into errors.
type program[B any] struct {
	*schema
	parts    []backend.Backend[B]
	restores []func(*backend.Tx, chain.Block[B]) error
	session  *state.Session
	recorder rollback.Recorder
}

func newProgram[B any](b backend.Backend[B]) (*program[B], error) {
	s, err := newSchema(b)
	if err != nil {
		return nil, err
	}
	p := &program[B]{schema: s, parts: backend.Parts(b), session: state.NewSession(s.layout)}
	for _, part := range p.parts {
		restore := part.Apply
		if fast, ok := part.(backend.Restorer[B]); ok {
			restore = fast.Restore
		}
		p.restores = append(p.restores, restore)
	}
	return p, nil
}

// guard calls a backend's code and ends the session. A table's error comes
// first, since what the code did after it was based on rows that it did not get.
func guard(s *state.Session, call func(*state.Session) error) (meta map[string]string, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("the backend panicked at %s: %v", panicSite(), value)
		}
		var first error
		if meta, first = s.End(); first != nil {
			err = first
		}
	}()
	return nil, call(s)
}

// panicSite returns where the panic being recovered from was raised, and the
// calls that led there from the backend's entry point.
func panicSite() string {
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	var sites []string
	for more := true; more && len(sites) < 4; {
		var f runtime.Frame
		f, more = frames.Next()
		if strings.Contains(f.Function, "chainfollow/follower.") && len(sites) > 0 {
			break
		}
		if !strings.HasPrefix(f.Function, "runtime.") && !strings.Contains(f.Function, "chainfollow/backend.") {
			sites = append(sites, fmt.Sprintf("%s:%d", path.Base(f.File), f.Line))
		}
	}
	return strings.Join(sites, " in ")
}

func (p *program[B]) restore(b *state.Buffer, block *chain.Block[B]) error {
	p.session.Begin(b)
	_, err := guard(p.session, func(s *state.Session) error {
		for _, restore := range p.restores {
			if err := restore((*backend.Tx)(s), *block); err != nil {
				return err
			}
		}
		return nil
	})
	return err
}

// follow leaves the block's inverse ops in the recorder.
func (p *program[B]) follow(b *state.Buffer, block *chain.Block[B]) (meta map[string]string, err error) {
	p.recorder.Reset()
	p.session.Begin(b)
	return guard(p.session, func(s *state.Session) error {
		for i := range p.parts {
			if err := p.followPart(i, (*backend.Tx)(s), b, block); err != nil {
				return err
			}
		}
		return nil
	})
}

func (p *program[B]) followPart(i int, tx *backend.Tx, b *state.Buffer, block *chain.Block[B]) error {
	before := b.Mark()
	if p.inverses[i] == nil {
		if err := p.parts[i].Apply(tx, *block); err != nil {
			return err
		}
		return p.recorder.Displaced(b, before)
	}
	own, _ := p.parts[i].(backend.Inverter[B])
	inverse, err := own.Follow(tx, *block)
	if err != nil {
		return err
	}
	wrong, err := p.recorder.Own(b, before, inverse, func(stored []byte) error { return p.invert(b, i, stored) })
	if wrong != nil {
		return fmt.Errorf("backend %s: %w: %s", p.parts[i].Schema().Name, rollback.ErrWrongInverse, p.describe(wrong))
	}
	return err
}

// genesis calls spill whenever b is full.
func (p *program[B]) genesis(ctx context.Context, b *state.Buffer, spill func() error) error {
	return p.run(b, func(s *state.Session) error {
		s.SpillWith(spill)
		for _, part := range p.parts {
			if seeder, ok := part.(backend.Seeder); ok {
				if err := seeder.Genesis(ctx, (*backend.Tx)(s)); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func (p *program[B]) init(b *state.Buffer, tip chain.Point, phase backend.Phase) error {
	for _, part := range p.parts {
		if memory, ok := part.(backend.Initializer); ok {
			session := state.NewSession(p.layout)
			session.BeginUncached(b)
			session.SetPoint(tip)
			_, err := guard(session, func(s *state.Session) error { return memory.Init((*backend.View)(s), phase) })
			if err != nil {
				return fmt.Errorf("backend %s: Init at %s: %w", part.Schema().Name, tip, err)
			}
		}
	}
	return nil
}
