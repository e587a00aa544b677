package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
)

const (
	// stepTime is how long a step lasts on the virtual clock.
	stepTime = time.Second
	// callTimeout is how long a follower waits for a reply.
	callTimeout = 3 * time.Second
	// grace is how many steps a follower has to make use of a healthy endpoint. It
	// covers the longest backoff, a few timeouts, and a sync from the origin.
	grace = 20
	// reportSteps is how many steps a follower has to say that it is held back.
	reportSteps = 10
	// recheckSteps is how old an endpoint's word on a fork below the window can be.
	recheckSteps = 6
	// idleSteps is the longest pause in a chain that counts as advancing.
	idleSteps = 5
	// sweepSteps is how long the final sweep may take.
	sweepSteps = 60 + 3*grace
)

var errIncomplete = errors.New("a Workload needs both New and Body")

// A sim is one run of a fleet. Nothing in it runs concurrently.
type sim[B any] struct {
	Config
	*tree[B]
	endpoints []*endpoint
	nodes     []*node[B]
	ambush    *fault // that is waiting for a follower at the origin
	bad       *badBlock
	report    Report

	step int
	// leadingSince is the step from which the canonical chain has led, with no bad block.
	leadingSince int
	lastFork     int
	// grewAt is the last step in which the chain grew, and growingSince the one from
	// which it has done so every few steps.
	grewAt, growingSince int
	// lengths has, for each of the last steps, how much of the canonical chain
	// outlasted it.
	lengths [grace]int
}

func newSim[B any](w Workload[B], c Config) *sim[B] {
	s := &sim[B]{Config: c, tree: newTree(w, c.Seed), report: Report{Faults: map[Kind]Tally{}}}
	for i := range 4 + c.Nodes/25 {
		s.endpoints = append(s.endpoints, &endpoint{name: fmt.Sprint("endpoint ", i), lastFlap: -grace})
	}
	for i := range c.Nodes {
		s.nodes = append(s.nodes, newNode(s, i))
	}
	return s
}

func (s *sim[B]) logf(format string, args ...any) {
	fmt.Fprintf(s.Log, "%d: %s\n", s.step, fmt.Sprintf(format, args...))
}

func (s *sim[B]) run(ctx context.Context, actions []Action) error {
	_, err := steps.Play(ctx, steps.Setup[B]{New: s.workload.New}, func(reference *steps.Run[B]) (err error) {
		s.reference = reference
		if s.canonical[0].digest, err = digest(reference); err != nil {
			return err
		}
		return s.withDatabases(ctx, s.nodes, func() error { return s.play(ctx, actions) })
	})
	s.report.Steps, s.report.Blocks = s.step, len(s.bodies)
	for _, n := range s.nodes {
		if n.db != nil {
			s.report.Overlaps += n.db.Stats.Overlaps
			s.report.LostCommits += n.db.Stats.LostFlights
		}
	}
	if err != nil && errors.Is(err, ctx.Err()) {
		return ctx.Err()
	}
	if _, checked := errors.AsType[*CheckError](err); err == nil || checked {
		return err
	}
	// All else comes from the executor, which checks a database against its model.
	return &CheckError{State, s.step, err}
}

// withDatabases calls play while each of the nodes has a database.
func (s *sim[B]) withDatabases(ctx context.Context, nodes []*node[B], play func() error) error {
	if len(nodes) == 0 {
		return play()
	}
	setup := steps.Setup[B]{New: s.workload.New, Config: follower.Config{Window: s.window, Memory: nodes[0].memory}}
	_, err := steps.Play(ctx, setup, func(r *steps.Run[B]) error {
		nodes[0].db = r
		return s.withDatabases(ctx, nodes[1:], play)
	})
	return err
}

func (s *sim[B]) play(ctx context.Context, actions []Action) error {
	s.logf("window %d, first slot %d, skipped slots %t, heights %t", s.window, s.first, s.skips, !s.heightless)
	if err := s.grow(1 + s.random.IntN(4*s.window)); err != nil {
		return err
	}
	for _, n := range s.nodes {
		if err := n.start(); err != nil {
			return err
		}
	}
	for _, a := range actions {
		if err := cmp.Or(s.takeStep(a, s.random.IntN(3)), ctx.Err()); err != nil {
			return err
		}
	}
	return s.sweep()
}

func (s *sim[B]) takeStep(a Action, blocks int) error {
	s.step++
	before := s.canonical
	if err := s.act(a); err != nil {
		return err
	}
	if err := s.grow(blocks); err != nil {
		return err
	}
	if s.bad != nil && s.step >= s.bad.until {
		s.bad = nil
	}
	if !s.leads() || s.bad != nil {
		s.leadingSince = s.step + 1
	}
	if s.step-s.grewAt > idleSteps {
		s.growingSince = s.step
	}
	if blocks > 0 {
		s.grewAt = s.step
	}
	kept := len(before)
	for !s.canonical.has(before[kept-1]) {
		kept--
	}
	s.lengths[s.step%grace] = kept

	for _, n := range s.nodes {
		if err := n.runUntil(time.Duration(s.step) * stepTime); err != nil {
			return fmt.Errorf("%s: %w", n.name, err)
		}
		if err := n.check(); err != nil {
			return fmt.Errorf("%s: %w", n.name, err)
		}
	}
	s.logf("the tip is %s, which %d followers are at; %d calls so far", s.canonical.tip(), len(s.nodes)-len(s.behind()), s.report.Calls)
	return s.checkEffects()
}

// settled returns the newest block that has been canonical for grace steps.
func (s *sim[B]) settled() *block { return s.canonical[max(1, slices.Min(s.lengths[:]))-1] }

func (s *sim[B]) behind() (nodes []*node[B]) {
	for _, n := range s.nodes {
		if n.tip() != s.canonical.tip() {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// sweep repairs everything. A follower may learn only now of a fork that is too
// deep, so those that stop are started again at each step.
func (s *sim[B]) sweep() error {
	s.logf("the final sweep begins")
	s.ambush, s.bad = nil, nil
	for _, e := range s.endpoints {
		s.repair(e)
	}
	for _, n := range s.nodes {
		n.partition, n.crash, n.failWrite = nil, nil, nil
	}
	for end := s.step + sweepSteps; s.step < end; {
		for _, n := range s.nodes {
			if err := errors.Join(n.undergo(Action{Kind: Reset}), n.undergo(Action{Kind: Start})); err != nil {
				return err
			}
		}
		blocks := 0 // an idle chain must not be needed to grow for all to reach its tip
		if !s.leads() {
			blocks = 1
		}
		if err := s.takeStep(Action{}, blocks); err != nil {
			return err
		}
		if len(s.behind()) == 0 {
			return nil
		}
	}
	n := s.behind()[0]
	return s.fail(Converged, "%s is at %s, not at %s, %d steps after everything was repaired", n.name, n.tip(), s.canonical.tip(), sweepSteps)
}

func (s *sim[B]) fail(c Check, format string, args ...any) error {
	return &CheckError{c, s.step, fmt.Errorf(format, args...)}
}
