// Package chaos tests a backend, the Runner and the poller together, under faults
// that persist and pile up.
//
// [Sim] runs a fleet of followers in memory and on virtual time, so one seed always
// gives the same run. [Live] watches real followers or nodes, and changes nothing.
// Package process kills real processes, and package lifecycle changes a devnet's
// validators. [Command] offers them all to a shell.
package chaos

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"

	"github.com/chainfollow/chainfollow/backend"
)

// A Workload is a backend and the blocks to give it.
type Workload[B any] struct {
	// New returns the backend, each time that a follower opens its database. Many
	// are in use at once, so one that keeps anything in memory must be a new value.
	New func() backend.Backend[B]
	// Body makes a block that the backend accepts, from random and the state before
	// that block alone. Every check reads the whole state, so keep that small.
	Body func(random *rand.Rand, before *backend.View) B
}

// The limits of a [Config].
const (
	MaxNodes = 300
	MaxSteps = 10_000
)

// A Config sizes a run. Its zero value is a small one.
type Config struct {
	Seed uint64
	// Nodes is the number of followers. Zero is 12.
	Nodes int
	// Steps is the number of actions. Zero is 300.
	Steps int
	// Log, if set, gets a line for each event.
	Log io.Writer
}

// Complete returns the config with the given defaults for what is zero in it, or
// an error if it is beyond the limits. It is for the author of a [Mode].
func (c Config) Complete(nodes, steps int) (Config, error) {
	c.Nodes, c.Steps, c.Log = cmp.Or(c.Nodes, nodes), cmp.Or(c.Steps, steps), cmp.Or(c.Log, io.Discard)
	if c.Nodes < 1 || c.Nodes > MaxNodes {
		return c, fmt.Errorf("a run has from 1 to %d nodes, not %d", MaxNodes, c.Nodes)
	}
	if c.Steps < 1 || c.Steps > MaxSteps {
		return c, fmt.Errorf("a run has from 1 to %d steps, not %d", MaxSteps, c.Steps)
	}
	return c, nil
}

const defaultNodes, defaultSteps = 12, 300

// Sim is [Play] with the actions that the seed picks.
func Sim[B any](ctx context.Context, w Workload[B], c Config) (Report, error) {
	c, err := c.Complete(defaultNodes, defaultSteps)
	if err != nil {
		return Report{}, err
	}
	return Play(ctx, w, c, programOf(c.Seed, c.Steps))
}

// Play takes one step for each action, whatever c.Steps says: the action happens,
// the chain grows, the followers run for a virtual second, and all are checked. Then
// it repairs everything, and all must converge. A check that fails is a [*CheckError].
func Play[B any](ctx context.Context, w Workload[B], c Config, actions []Action) (Report, error) {
	c.Steps = len(actions)
	c, err := c.Complete(defaultNodes, 1)
	if err != nil {
		return Report{}, err
	}
	if w.New == nil || w.Body == nil {
		return Report{}, errIncomplete
	}
	for _, a := range actions {
		if a.Kind >= kinds {
			return Report{}, fmt.Errorf("there is no action of kind %d", a.Kind)
		}
	}
	s := newSim(w, c)
	err = s.run(ctx, actions)
	return s.report, err
}

// A Check is a promise that a run holds the followers to.
type Check string

// The checks. Each mode makes those that it can.
const (
	State     Check = "state"     // a database holds the state of its own tip
	Fallback  Check = "fallback"  // a tip falls back only by a fork
	Majority  Check = "majority"  // one endpoint does not outvote two that advance
	Finality  Check = "finality"  // a block becomes irreversible only a window deep
	Progress  Check = "progress"  // those who can advance do
	Isolation Check = "isolation" // those who cannot do not
	Stopping  Check = "stopping"  // a follower stops only for a good reason
	Health    Check = "health"    // a follower says when it is cut off or held back
	Effect    Check = "effect"    // a fault is not a no-op
	Agreement Check = "agreement" // no two differ at one height
	Reach     Check = "reach"     // enough endpoints answer
	Converged Check = "converged" // all end at the same block
)

// A CheckError is a check that did not hold.
type CheckError struct {
	Check Check
	Step  int
	Err   error
}

func (e *CheckError) Error() string {
	return fmt.Sprintf("step %d fails the %s check: %v", e.Step, e.Check, e.Err)
}

func (e *CheckError) Unwrap() error { return e.Err }

// A Report says what a simulation exercised.
type Report struct {
	Steps, Blocks, Calls int
	// RollBacks, Halts and Resyncs count what followers did. A halt is a stop at a
	// fork that is too deep.
	RollBacks, Halts, Resyncs int
	// Overlaps counts the blocks that were applied while a commit was in flight, and
	// LostCommits the commits that were in flight at a crash.
	Overlaps, LostCommits int
	// Served and CutOff count the checks of a follower that had to advance, and of
	// one that could not.
	Served, CutOff int
	// Faults has an entry for each kind that was injected.
	Faults map[Kind]Tally
}

// A Tally counts faults, and those of them that changed what a follower got or did.
type Tally struct{ Injected, Felt int }

func (r Report) String() string {
	var faults []string
	for k := range kinds {
		if t := r.Faults[k]; t.Injected > 0 {
			faults = append(faults, fmt.Sprintf("%s %d/%d", k, t.Felt, t.Injected))
		}
	}
	return fmt.Sprintf("%d steps, %d blocks, %d calls; %d rollbacks, %d halts, %d resyncs; faults felt: %s",
		r.Steps, r.Blocks, r.Calls, r.RollBacks, r.Halts, r.Resyncs, cmp.Or(strings.Join(faults, ", "), "none"))
}
