package follower

import (
	"cmp"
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
	tx       *backend.Tx // of session
	recorder rollback.Recorder
}

func newProgram[B any](b backend.Backend[B]) (*program[B], error) {
	s, err := newSchema(b)
	if err != nil {
		return nil, err
	}
	p := &program[B]{schema: s, parts: backend.Parts(b)}
	for _, part := range p.parts {
		restore := part.Apply
		if fast, ok := part.(backend.Restorer[B]); ok {
			restore = fast.Restore
		}
		p.restores = append(p.restores, restore)
	}
	return p.withOwnSession(), nil
}

// withOwnSession returns a program of the same backend, with a new session.
func (p *program[B]) withOwnSession() *program[B] {
	session := state.NewSession(p.layout, chain.Point{})
	return &program[B]{schema: p.schema, parts: p.parts, restores: p.restores, session: session, tx: state.Attach(new(backend.Tx), session)}
}

// guard calls a backend's code, which uses s. A table's error comes before the
// code's own, since what it did after that was based on rows that it did not get.
func guard(s *state.Session, call func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("the backend panicked at %s: %v", panicSite(), value)
		}
		err = cmp.Or(s.Err(), err)
		if err != nil && !s.StoreFailed() {
			err = &BackendError{err}
		}
	}()
	return call()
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
	defer p.session.End()
	return p.apply(block, true)
}

// apply runs a block in the session, which has begun, and records no inverse ops.
func (p *program[B]) apply(block *chain.Block[B], restoring bool) error {
	for i, apply := range p.restores {
		if !restoring {
			apply = p.parts[i].Apply
		}
		p.session.Part = i
		if err := guard(p.session, func() error { return apply(p.tx, *block) }); err != nil {
			return err
		}
	}
	return nil
}

// follow leaves the block's inverse ops in the recorder.
func (p *program[B]) follow(b *state.Buffer, block *chain.Block[B]) (meta map[string]string, err error) {
	p.recorder.Reset()
	p.session.Begin(b)
	defer p.session.End()
	for i := range p.parts {
		p.session.Part = i
		if err := p.followPart(i, b, block); err != nil {
			return nil, err
		}
	}
	return p.session.Meta(), nil
}

func (p *program[B]) followPart(i int, b *state.Buffer, block *chain.Block[B]) error {
	part, before := p.parts[i], b.Mark()
	var inverse []byte
	err := guard(p.session, func() (err error) {
		if p.inverses[i] == nil {
			return part.Apply(p.tx, *block)
		}
		inverse, err = part.(backend.Inverter[B]).Follow(p.tx, *block)
		return err
	})
	if err == nil {
		err = b.Changes(before, p.recorder.Change)
	}
	if err != nil {
		return err
	}
	if p.inverses[i] == nil {
		return p.recorder.Displaced()
	}
	if err := cmp.Or(p.recorder.Own(inverse), undoing{p.schema, b, before}.try(i, inverse)); err != nil {
		return fmt.Errorf("backend %s: %w", part.Schema().Name, err)
	}
	return nil
}

// genesis calls spill whenever b is full.
func (p *program[B]) genesis(ctx context.Context, b *state.Buffer, spill func() error) error {
	p.session.Begin(b)
	p.session.SpillWith(spill)
	defer p.session.End()
	for _, part := range p.parts {
		if seeder, ok := part.(backend.Seeder); ok {
			if err := guard(p.session, func() error { return seeder.Genesis(ctx, p.tx) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *program[B]) init(b *state.Buffer, tip chain.Point, phase backend.Phase) error {
	session := state.NewSession(p.layout, tip)
	session.BeginUncached(b)
	defer session.End()
	for _, part := range p.parts {
		if memory, ok := part.(backend.Initializer); ok {
			if err := guard(session, func() error { return memory.Init(state.Attach(new(backend.View), session), phase) }); err != nil {
				return fmt.Errorf("backend %s: Init at %s: %w", part.Schema().Name, tip, err)
			}
		}
	}
	return nil
}
