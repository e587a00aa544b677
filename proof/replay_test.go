// Package proof replays the traces of the Lean model in this folder on the real
// Runner, through its public methods. docs/proof.md says what that shows.
package proof

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/rollback"
	"github.com/chainfollow/chainfollow/store/memory"
)

func TestRunnerDoesWhatTheModelDoes(t *testing.T) {
	for _, trace := range readTraces(t) {
		t.Run(trace.Name, func(t *testing.T) {
			r := &replay{db: &dyingStore{Store: memory.New()}, memory: trace.Memory}
			defer r.db.Close()
			for i, s := range trace.Steps {
				r.check(t, s, fmt.Sprintf("step %d: %+v, crash %+v", i+1, s.Call, s.Crash))
			}
		})
	}
}

// Traces that lacked a kind of step would pass, and say nothing about it.
func TestTracesHaveEveryKindOfStep(t *testing.T) {
	seen := map[string]bool{}
	for _, trace := range readTraces(t) {
		for _, s := range trace.Steps {
			seen[s.Call.Method], seen[s.Refusal], seen[string(s.Outcomes[0].Staged.Phase)] = true, true, true
			if s.Crash != nil && s.Crash.Writes > 0 {
				seen["crash in "+s.Call.Method] = true
			}
		}
	}
	for _, kind := range []string{
		"Open", "Stage", "Apply", "Overlap", "RollBack", "Prune", "Commit", "Armageddon",
		"notLinked", "backend", "tooDeep", "notHeld", "restoring", "following",
		"crash in Apply", "crash in RollBack", "crash in Prune", "crash in Armageddon",
	} {
		assert.True(t, seen[kind], kind)
	}
}

// A replay is one database, and the Runner that was opened on it last.
type replay struct {
	db     *dyingStore
	memory int
	runner *follower.Runner[[]op]
}

// check takes a step, and stops the test unless the Runner does as the model did.
func (r *replay) check(t *testing.T, s step, where string) {
	next := s.Call
	if s.Crash != nil {
		r.db.writesLeft.Store(int64(s.Crash.Writes))
		_ = r.call(t.Context(), s.Call) // a process that dies reports nothing
		next = call{Method: "Open", Window: s.Crash.Window}
	}
	r.db.writesLeft.Store(math.MaxInt64)
	require.Equal(t, s.Refusal, refusalOf(r.call(t.Context(), next)), where)

	got, err := r.observe()
	require.NoError(t, err, where)
	allowed := slices.IndexFunc(s.Outcomes, func(o outcome) bool { return o.Staged.Tip == got.Staged.Tip })
	require.Equal(t, s.Outcomes[max(allowed, 0)], got, where)
}

func (r *replay) call(ctx context.Context, c call) (err error) {
	switch c.Method {
	case "Open":
		r.runner, err = follower.Open(ctx, r.db, interpreter{}, follower.Config{Window: c.Window, Memory: r.memory})
		return err
	case "Stage":
		return r.runner.Stage(c.chainEvents()...)
	case "Apply":
		return r.runner.Apply(c.chainEvents()...)
	case "Overlap":
		return r.overlap(c.chainEvents())
	case "RollBack":
		return r.runner.RollBack(chain.Point(c.Point))
	case "Prune":
		return r.runner.Prune(c.Keep)
	case "Commit":
		return r.runner.Commit()
	case "Armageddon":
		return r.runner.Armageddon(ctx)
	default:
		panic("there is no method " + c.Method)
	}
}

// overlap applies blocks while a commit is in flight, as Follow does.
func (r *replay) overlap(forwards []chain.Event[[]op]) error {
	r.runner.Flush()
	batch := r.runner.Ready()
	if batch == nil { // nothing was staged
		return r.runner.Stage(forwards...)
	}
	var refused error
	for i := 0; i < len(forwards) && refused == nil; i++ {
		_, refused = r.runner.Step(forwards[i]) // with memory to spare, a Forward never has to wait
	}
	return errors.Join(refused, r.runner.Advance(batch.Write()))
}

// refusalOf returns the model's name for an error, or the text of one that has none.
func refusalOf(err error) string {
	switch {
	case err == nil:
		return ""
	case errors.Is(err, follower.ErrNotLinked):
		return "notLinked"
	case errors.Is(err, rollback.ErrTooDeep):
		return "tooDeep"
	case errors.Is(err, rollback.ErrNotHeld):
		return "notHeld"
	case strings.Contains(err.Error(), errAbsent.Error()): // a panic leaves only its text
		return "backend"
	default:
		return err.Error()
	}
}

func (r *replay) observe() (o outcome, err error) {
	run := r.runner
	o.Staged = cursor{Tip: point(run.Tip()), Phase: run.Phase(), Window: run.Window()}
	for _, p := range run.Points() {
		o.Staged.Points = append(o.Staged.Points, point(p))
	}

	status, err := follower.Inspect(r.db)
	if err != nil {
		return o, err
	}
	history, err := run.History()
	o.Committed = cursor{Tip: point(status.Tip), Phase: status.Phase, Window: status.Window}
	for _, e := range slices.Backward(history) {
		o.Committed.Points = append(o.Committed.Points, point(e.Point))
	}
	o.Committed.Points = append(o.Committed.Points, point(status.Oldest))

	return o, errors.Join(err, run.View(o.Rows.read), run.Reader().ViewAt(follower.AtPoint(status.Oldest), o.OldestRows.read))
}
