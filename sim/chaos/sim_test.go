package chaos_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/project/testsize"
	"github.com/chainfollow/chainfollow/sim/chaos"
	"github.com/chainfollow/chainfollow/tutorial/registry"
	"github.com/chainfollow/chainfollow/tutorial/traffic"
)

func TestSeedsPassAndEveryFaultIsFelt(t *testing.T) {
	felt := map[chaos.Kind]int{}
	var halts, resyncs, served, cutOff, overlaps, lost int
	for seed := range testsize.Pick[uint64](8, 500) {
		r, err := chaos.Sim(t.Context(), traffic.Workload, chaos.Config{Seed: seed})
		require.NoError(t, err, "seed %d", seed)
		for kind, tally := range r.Faults {
			felt[kind] += tally.Felt
		}
		halts, resyncs, served, cutOff = halts+r.Halts, resyncs+r.Resyncs, served+r.Served, cutOff+r.CutOff
		overlaps, lost = overlaps+r.Overlaps, lost+r.LostCommits
	}
	for kind := chaos.Fork; kind < chaos.Repair; kind++ {
		if kind != chaos.Start && kind != chaos.Reset && kind != chaos.Heal {
			assert.Positive(t, felt[kind], kind)
		}
	}
	assert.Positive(t, resyncs)
	assert.Greater(t, halts, resyncs)
	assert.Positive(t, served)
	assert.Positive(t, cutOff)
	assert.Positive(t, overlaps)
	assert.Positive(t, lost)
}

func TestTheLargestFleetPasses(t *testing.T) {
	r, err := chaos.Sim(t.Context(), traffic.Workload, chaos.Config{Seed: 1, Nodes: chaos.MaxNodes, Steps: testsize.Pick(40, 1000)})
	require.NoError(t, err)
	assert.Positive(t, r.RollBacks)
}

func TestOneSeedGivesOneLog(t *testing.T) {
	log := func(seed uint64) string {
		var out strings.Builder
		_, err := chaos.Sim(t.Context(), traffic.Workload, chaos.Config{Seed: seed, Steps: 150, Log: &out})
		require.NoError(t, err)
		return out.String()
	}
	first := log(1)
	assert.Equal(t, first, log(1))
	assert.NotEqual(t, first, log(2))
}

func TestABodyCanDependOnTheState(t *testing.T) {
	slashings := 0
	_, err := chaos.Sim(t.Context(), chaos.Workload[registry.Body]{
		New: registry.New,
		Body: func(random *rand.Rand, before *backend.View) registry.Body {
			if last, _, ok := registry.Validators.Scan(before).Reverse().First(); ok && random.IntN(2) == 0 {
				slashings++
				return registry.Body{ProposerSlashings: []uint64{random.Uint64N(last + 1)}}
			}
			return registry.Body{Deposits: []registry.Deposit{{Amount: random.Uint64()}}}
		},
	}, chaos.Config{Nodes: 4, Steps: 100})
	require.NoError(t, err)
	assert.Positive(t, slashings)
}

var counts = backend.NewTable("counts", backend.String, backend.Int64)

// forgetful counts blocks in memory, which no rollback or restart heeds.
var forgetful = chaos.Workload[struct{}]{
	New: func() backend.Backend[struct{}] {
		var n int64
		return backend.New(backend.Schema{Name: "forgetful", Tables: backend.Tables(counts)}, func(tx *backend.Tx, _ chain.Block[struct{}]) error {
			n++
			counts.Put(tx, "blocks", n)
			return nil
		})
	},
	Body: func(*rand.Rand, *backend.View) struct{} { return struct{}{} },
}

func program(kinds ...chaos.Kind) (actions []chaos.Action) {
	for _, kind := range kinds {
		actions = slices.Concat(actions, make([]chaos.Action, 10), []chaos.Action{{Kind: kind}})
	}
	return append(actions, make([]chaos.Action, 10)...)
}

func TestHiddenStateIsFoundByEachFaultThatExposesIt(t *testing.T) {
	one := chaos.Config{Nodes: 1}
	_, err := chaos.Play(t.Context(), forgetful, one, program())
	require.NoError(t, err)
	for _, kinds := range [][]chaos.Kind{{chaos.Fork}, {chaos.Crash}, {chaos.FailWrite}, {chaos.Stop, chaos.Start}} {
		_, err := chaos.Play(t.Context(), forgetful, one, program(kinds...))
		var failure *chaos.CheckError
		require.ErrorAs(t, err, &failure, kinds)
		assert.Equal(t, chaos.State, failure.Check)
		assert.Regexp(t, `counts +"blocks" +\d+ +\d+`, err.Error())
	}
}

func TestAnEndpointThatChangesChainAtTheFirstBlockIsFoundOut(t *testing.T) {
	r, err := chaos.Play(t.Context(), traffic.Workload, chaos.Config{Nodes: 1}, append([]chaos.Action{{Kind: chaos.Ambush}}, program()...))
	require.NoError(t, err)
	assert.Equal(t, chaos.Tally{Injected: 1, Felt: 1}, r.Faults[chaos.Ambush])
}

func TestAPanicIsAFailure(t *testing.T) {
	w := forgetful
	w.Body = func(*rand.Rand, *backend.View) struct{} { panic("no body") }
	_, err := chaos.Sim(t.Context(), w, chaos.Config{})
	assert.ErrorContains(t, err, "no body")
}

func TestRefusals(t *testing.T) {
	_, err := chaos.Sim(t.Context(), chaos.Workload[int]{}, chaos.Config{})
	assert.ErrorContains(t, err, "New and Body")
	_, err = chaos.Play(t.Context(), forgetful, chaos.Config{}, []chaos.Action{{Kind: 200}})
	assert.ErrorContains(t, err, "kind 200")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = chaos.Sim(ctx, traffic.Workload, chaos.Config{})
	assert.Equal(t, context.Canceled, err)
}

func FuzzPrograms(f *testing.F) {
	f.Add(uint64(0), []byte{})
	for kind := range byte(chaos.Repair) {
		f.Add(uint64(kind), slices.Concat([]byte{kind, 0, 0, 3, byte(chaos.Fork), 0, 0, 1}, make([]byte, 100), []byte{byte(chaos.DeepFork), 0, 0, 0}))
	}
	f.Fuzz(func(t *testing.T, seed uint64, data []byte) {
		actions := chaos.Decode(data[:min(len(data), 2000)])
		_, err := chaos.Play(t.Context(), traffic.Workload, chaos.Config{Seed: seed, Nodes: 3}, actions)
		require.NoError(t, err, "%v", actions)
	})
}

func BenchmarkFleet(b *testing.B) {
	for b.Loop() {
		_, err := chaos.Sim(b.Context(), traffic.Workload, chaos.Config{Seed: 1, Nodes: 300, Steps: 1000})
		require.NoError(b, err)
	}
}

func ExamplePlay() {
	actions := []chaos.Action{
		{Kind: chaos.Crash, Target: 1},
		{Kind: chaos.Wait},
		{Kind: chaos.Freeze, Target: 0},
		{Kind: chaos.Fork, Size: 2},
		{Kind: chaos.Wait},
	}
	report, err := chaos.Play(context.Background(), traffic.Workload, chaos.Config{Seed: 1}, actions)
	fmt.Println(err, report.Faults[chaos.Crash].Felt, report.Faults[chaos.Fork].Felt)
	// Output: <nil> 1 1
}
