// Package process is the chaos mode with real processes: a program's own follow
// command, against a devnet whose validators fail, leave and rejoin. It is apart
// so that package chaos compiles no CometBFT.
package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/sim/chaos"
	"github.com/chainfollow/chainfollow/sim/devnet"
)

const defaultNodes, defaultSteps = 3, 40

// maxNodes keeps a mistaken size from exhausting the machine.
const maxNodes = 32

// A Program is built on package cli, and follows CometBFT chains.
type Program struct {
	// Path is by default that of the running program.
	Path string
	// Flags are added to its follow command, such as "--chain", "cometbft".
	Flags []string
}

// Mode returns [Run] as a mode of [chaos.Command].
func Mode(p Program) chaos.Mode {
	return chaos.Mode{
		Name: "process",
		Help: fmt.Sprintf("real follow processes against a devnet (%d nodes, %d steps)", defaultNodes, defaultSteps),
		Run:  func(ctx context.Context, c chaos.Config) (string, error) { return Run(ctx, p, c) },
	}
}

// In each set, the chain can just do without the last validator, and without the
// second as well it has exactly two thirds of the power.
var validatorSets = [][]int64{{10, 10, 10, 10, 10, 10}, {66, 1, 32}}

// Run takes half of the random steps on a devnet whose validators have equal power,
// and half on one where it is skewed, each after a fixed few that cross the boundary
// of two thirds. The seed picks the actions, though not the instant at which a kill
// strikes. A check that fails is a [*chaos.CheckError]. It returns a summary, and
// leaves no process or file behind.
func Run(ctx context.Context, p Program, c chaos.Config) (summary string, err error) {
	if c.Nodes > maxNodes {
		return "", fmt.Errorf("a run has at most %d processes, not %d", maxNodes, c.Nodes)
	}
	if c, err = c.Complete(defaultNodes, defaultSteps); err != nil {
		return "", err
	}
	if p.Path == "" {
		if p.Path, err = os.Executable(); err != nil {
			return "", err
		}
	}
	r := &run{Config: c, program: p, random: rand.New(rand.NewPCG(c.Seed, 0))}
	for i, powers := range validatorSets {
		if err := r.play(ctx, powers, (c.Steps+i)/len(validatorSets)); err != nil {
			return "", cmp.Or(ctx.Err(), err)
		}
	}
	return fmt.Sprintf("%d steps, %d of them stalled; %d kills, %d stops, %d forks, %d changes of validators",
		r.step, r.stalls, r.kills, r.stops, r.forks, r.changes), nil
}

type run struct {
	chaos.Config
	program Program
	random  *rand.Rand
	step    int

	stalls, kills, stops, forks, changes int

	net        *devnet.Net
	validators []validator
	// settled is the height of the last change of power. No fork goes below it.
	settled   int64
	followers []*follower
}

func (r *run) logf(format string, args ...any) {
	fmt.Fprintf(r.Log, "%d: %s\n", r.step, fmt.Sprintf(format, args...))
}

func (r *run) fail(c chaos.Check, format string, args ...any) error {
	return &chaos.CheckError{Check: c, Step: r.step, Err: fmt.Errorf(format, args...)}
}

func (r *run) tip() chain.Point {
	status := r.net.Status()
	return chain.Point{Slot: uint64(status.Height), Hash: chain.Hash(status.Hash)}
}

// play is a run on one devnet.
func (r *run) play(ctx context.Context, powers []int64, steps int) error {
	dir, err := os.MkdirTemp("", "chainfollow-chaos-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := r.startNet(ctx, powers); err != nil {
		return err
	}
	defer r.net.Close()

	r.followers = nil
	for i := range r.Nodes {
		r.followers = append(r.followers, &follower{
			Program: r.program, name: fmt.Sprint("follower ", i), db: filepath.Join(dir, fmt.Sprint(i)), rpc: r.net.URL(),
		})
	}
	defer func() {
		for _, f := range r.followers {
			_ = f.kill() // the run has failed already if one is left
		}
	}()
	last := len(powers) - 1
	actions := []action{
		r.startAll,
		r.setSigning(last, false), r.setSigning(1, false), // just above the boundary, and on it
		r.setSigning(1, true), r.setSigning(last, true),
		r.setMember(last, false), r.setMember(last, true),
	}
	for range steps {
		actions = append(actions, r.pick)
	}
	for _, act := range append(actions, r.repairAll) {
		if err := r.takeStep(ctx, act); err != nil {
			return err
		}
	}
	return r.compareStates(ctx, filepath.Join(dir, "clean"))
}

type action = func(context.Context) error

func (r *run) takeStep(ctx context.Context, act action) error {
	r.step++
	if err := act(ctx); err != nil {
		return err
	}
	if err := r.grow(ctx, 1); err != nil {
		return err
	}
	if !r.hasQuorum() {
		r.stalls++
	}
	tip := r.tip()
	for _, f := range r.followers {
		if err := f.await(ctx, tip); err != nil {
			return r.fail(chaos.Progress, "%s: %w", f.name, err)
		}
	}
	r.logf("the chain and its running followers are at height %d", tip.Slot)
	return nil
}

// pick takes a random action.
func (r *run) pick(ctx context.Context) error {
	f, v := r.followers[r.random.IntN(len(r.followers))], r.random.IntN(len(r.validators))
	size, pause := 1+r.random.IntN(window), time.Duration(r.random.IntN(40))*time.Millisecond
	switch n := r.random.IntN(16); {
	case n < 4:
		return r.killAtWork(ctx, f, 3*size, pause)
	case n < 5:
		return r.stop(f)
	case n < 7:
		return r.startAll(ctx)
	case n < 11:
		return r.fork(ctx, size)
	case n < 12:
		return r.setSigning(v, false)(ctx)
	case n < 13:
		return r.setMember(v, false)(ctx)
	case n < 14:
		return r.setMember(v, true)(ctx)
	default:
		return r.signAll(ctx)
	}
}

// killAtWork kills a follower that has blocks to apply or a database to recover.
// Half of the time it then stays down.
func (r *run) killAtWork(ctx context.Context, f *follower, blocks int, pause time.Duration) error {
	if err := errors.Join(f.start(ctx), r.grow(ctx, blocks)); err != nil {
		return err
	}
	time.Sleep(pause)
	r.logf("%s: kill -9", f.name)
	r.kills++
	if err := f.kill(); err != nil {
		return r.fail(chaos.Stopping, "%s: %w", f.name, err)
	}
	if r.random.IntN(2) == 0 {
		return nil
	}
	return f.start(ctx)
}

func (r *run) stop(f *follower) error {
	if f.cmd == nil {
		return nil
	}
	r.logf("%s: stop", f.name)
	r.stops++
	if err := f.stop(); err != nil {
		return r.fail(chaos.Stopping, "%s: %w", f.name, err)
	}
	return nil
}

func (r *run) startAll(ctx context.Context) (err error) {
	r.logf("start the followers that are down")
	for _, f := range r.followers {
		err = cmp.Or(err, f.start(ctx))
	}
	return err
}

func (r *run) repairAll(ctx context.Context) error {
	err := r.signAll(ctx)
	for i := 0; i < len(r.validators) && err == nil; i++ {
		err = r.setMember(i, true)(ctx)
	}
	return cmp.Or(err, r.startAll(ctx))
}

// compareStates holds each database to one that has seen no fault.
func (r *run) compareStates(ctx context.Context, db string) error {
	clean := &follower{Program: r.program, db: db, rpc: r.net.URL()}
	if _, err := clean.output(ctx, clean.follow("--until", "head")...); err != nil {
		return fmt.Errorf("a clean sync: %w", err)
	}
	want, err := clean.digest(ctx)
	if err != nil {
		return err
	}
	for _, f := range r.followers {
		if err := r.stop(f); err != nil {
			return err
		}
		got, err := f.digest(ctx)
		if err != nil {
			return r.fail(chaos.State, "%s: %w", f.name, err)
		}
		if got != want {
			return r.fail(chaos.State, "%s has the digest %.16s, and a clean sync %.16s", f.name, got, want)
		}
	}
	r.logf("all digests equal that of a clean sync")
	return nil
}
