package laws

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/chainfollow/chainfollow/internal/harness/casefile"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
	"github.com/chainfollow/chainfollow/store"
)

// This file is the child's side of the law fresh_process.

// A request has a child apply chains, each in a new database.
type request struct {
	Seed   uint64
	Chains []int         // their numbers, in the order to apply them in
	Zone   time.Duration // east of UTC
	// Clock is what time.Now starts at. The zero time leaves it the real clock.
	Clock time.Time
	// Keep asks for the databases, and TakeBack has another child's, to roll back first.
	Keep     bool
	TakeBack map[int]store.Batch
}

// An answer has a trace for each chain, by its number.
type answer map[int]trace

type trace struct {
	// Input is a hash of the schema and the blocks. A test may make other ones in each
	// process, and then there is nothing to compare.
	Input  uint64
	Blocks []string
	// Sights has what the genesis left, and then what each block did.
	Sights []sight
	Image  *store.Batch
	// NotTakenBack is the failure of the rollback that the request asked for.
	NotTakenBack string
}

type sight struct {
	Digest        uint64
	Changes       steps.Differences
	Meta, Failure string
}

func (s sight) same(o sight) bool {
	return s.Digest == o.Digest && s.Meta == o.Meta && (s.Failure == "") == (o.Failure == "")
}

// replayedChains is how many chains there are. The first is long, and the last restored.
const replayedChains = 9

func replayedChain(seed uint64, number int) recipe {
	compose, length := newComposer(seed+uint64(number)), 10
	if number == 0 {
		length = 60
	}
	compose.repeat(move{kind: addBlock, restored: number == replayedChains-1}, length, 1)
	return compose.finish(recipe{first: 1})
}

// serve answers the parent's request, and exits even if that panics. The rest of the
// test and of TestMain must not run, since they may clear away what the parent still uses.
func serve[B any](t *testing.T, s Suite[B]) {
	defer os.Exit(childStatus)
	r, err := takeRequest()
	switch {
	case err != nil:
	case r.Clock.IsZero():
		exitWith(replay(s, r))
	default:
		synctest.Test(t, func(*testing.T) { exitWith(replay(s, r)) })
	}
}

func replay[B any](s Suite[B], r request) answer {
	// Every child draws at the same time and in the same zone, so that bodies are the same.
	plans, zone := map[int][]steps.Step[B]{}, time.Local
	time.Local = time.UTC
	for _, n := range r.Chains {
		plans[n] = build(&s, replayedChain(r.Seed, n)).plan.steps
	}
	time.Local = zone
	time.Sleep(time.Until(r.Clock))

	notTakenBack := map[int]string{}
	for n, image := range r.TakeBack {
		if f, ok := errors.AsType[*steps.Failure](steps.TakeBack(s.ctx, s.setup.New, image)); ok {
			notTakenBack[n] = f.Summary()
		}
	}
	a := answer{}
	for _, n := range r.Chains {
		t := follow(s.ctx, steps.Setup[B]{New: s.setup.New}, plans[n], r.Keep)
		t.NotTakenBack = notTakenBack[n]
		a[n] = t
	}
	return a
}

func follow[B any](ctx context.Context, setup steps.Setup[B], all []steps.Step[B], keep bool) (t trace) {
	for _, s := range all {
		line := casefile.Line(s.Body)
		t.Input, t.Blocks = xxh3.HashStringSeed(line, t.Input), append(t.Blocks, blockLine(s.Point(), line))
	}
	run, err := steps.Play(ctx, setup, func(r *steps.Run[B]) error {
		var before steps.State
		for i := 0; ; i++ {
			state, meta, err := r.Look()
			if err != nil {
				return err
			}
			t.Sights = append(t.Sights, sight{Digest: state.Digest(), Changes: steps.Diff(before, state), Meta: fmt.Sprintf("%q", meta)})
			if before = state; i == len(all) {
				break
			}
			if err := r.Take(all[i]); err != nil {
				return err
			}
		}
		if !keep || r.Floor > 0 {
			return nil
		}
		image, err := r.Image()
		t.Image = &image
		return err
	})
	if err != nil {
		t.Sights = append(t.Sights, sight{Failure: err.Error()})
	}
	schema := run.Schema()
	t.Input = xxh3.HashStringSeed(fmt.Sprint(schema.Name, schema.Version, schema.Settings), t.Input)
	return t
}
