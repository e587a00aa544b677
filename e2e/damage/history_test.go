package damage

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/pebble"
	"github.com/chainfollow/chainfollow/store/rocksdb"
)

var engines = []store.Engine{rocksdb.Engine(), pebble.Engine()}

// A block's body seeds its rows.
type (
	body  = uint64
	event = chain.Event[body]
)

const (
	rowsPerBlock = 16
	rowBytes     = 4 << 10
	// This many restored blocks make a commit that the engines ingest.
	bulkBlocks = 80
)

// writes returns what a block does, as each row's first bytes, or 0 to delete it.
// It also changes rows of the block before, so that inverse ops have weight too.
func writes(b chain.Block[body]) map[uint64]uint64 {
	random := rand.New(rand.NewPCG(b.Body, 0))
	changes := map[uint64]uint64{}
	for i := range uint64(rowsPerBlock) {
		changes[b.Slot*rowsPerBlock+i] = random.Uint64() | 1
		if i%2 == 0 {
			changes[(b.Slot-1)*rowsPerBlock+i] = random.Uint64() | 1
		}
	}
	changes[(b.Slot-1)*rowsPerBlock] = 0
	return changes
}

var (
	rows    = backend.NewTable("rows", backend.Ordered[uint64](), backend.Bytes)
	indexer = backend.New(backend.Schema{Name: "damage", Tables: backend.Tables(rows)}, func(tx *backend.Tx, b chain.Block[body]) error {
		value := make([]byte, rowBytes) // zeros compress, which keeps the tables small
		for key, first := range writes(b) {
			binary.BigEndian.PutUint64(value, first)
			if first == 0 {
				rows.Delete(tx, key)
			} else {
				rows.Put(tx, key, value)
			}
		}
		return nil
	})
)

// A history is a chain with forks, in runs that each end with a commit.
type history struct {
	seed   uint64
	window int
	runs   [][]event
	blocks map[chain.Point]event
	// stops are the runs after which a follower ends. It is killed, unless that is
	// the last stop and closes is set.
	stops  []int
	closes bool
}

func newHistory(seed uint64) *history {
	random := rand.New(rand.NewPCG(seed, 1))
	h := &history{seed: seed, window: []int{1, 8, 40}[random.IntN(3)], blocks: map[chain.Point]event{}, closes: seed%4 == 3}
	canonical := []chain.Point{{}}
	grow := func(n int, ahead uint64) (run []event) {
		for range n {
			tip := canonical[len(canonical)-1]
			e := chain.Forward(block(tip.Slot+1, random.Uint64()), tip.Hash, ahead)
			run, canonical, h.blocks[e.Point()] = append(run, e), append(canonical, e.Point()), e
		}
		return run
	}
	// Each round is a sync from far behind, and then a while at the head.
	for round := range 1 + random.IntN(2) {
		for range 2 - round + random.IntN(2) {
			h.runs = append(h.runs, grow(bulkBlocks, uint64(h.window)))
		}
		for followed, end := 0, []int{0, 5, 80, 150, 300}[random.IntN(5)]; followed < end; {
			var run []event
			if followed > 1 && random.IntN(10) == 0 {
				canonical = canonical[:len(canonical)-1]
				run = append(run, chain.RollBack[body](canonical[len(canonical)-1]))
			}
			run = append(run, grow(1+random.IntN(3), 0)...)
			h.runs, followed = append(h.runs, run), followed+len(run)
		}
	}
	if random.IntN(2) == 0 {
		h.stops = append(h.stops, random.IntN(len(h.runs)-1))
	}
	h.stops = append(h.stops, len(h.runs)-1-random.IntN(2))
	return h
}

func block(slot uint64, b body) chain.Block[body] {
	return chain.Block[body]{Slot: slot, Hash: chain.Hash(binary.BigEndian.AppendUint64(nil, b)), Body: b}
}

func end(run []event) chain.Point { return run[len(run)-1].Point() }

// stateAt returns the first bytes of each row at a point, without any store.
func (h *history) stateAt(p chain.Point) map[uint64]uint64 {
	state, settled := map[uint64]uint64{}, map[uint64]bool{}
	for ; !p.IsOrigin(); p = (chain.Point{Slot: p.Slot - 1, Hash: h.blocks[p].Parent}) {
		for key, first := range writes(h.blocks[p].Block) {
			if first != 0 && !settled[key] {
				state[key] = first
			}
			settled[key] = true
		}
	}
	return state
}

// A source plays a history from wherever the follower stands.
type source struct {
	*history
	committed chan chain.Point
}

func (source) Identity(context.Context) (chain.Identity, error) {
	return chain.Identity{Kind: "test", ID: "damage"}, nil
}

func (s source) Stream(_ context.Context, req chain.Request, emit func(...event) error) error {
	runs := s.runs
	for i, run := range s.runs {
		if j := slices.IndexFunc(run, func(e event) bool { return e.Point() == req.Points[0] }); j >= 0 {
			runs = append([][]event{run[j+1:]}, s.runs[i+1:]...)
		}
	}
	for _, run := range runs {
		if len(run) == 0 {
			continue
		}
		if err := emit(run...); err != nil {
			return err
		}
		for <-s.committed != end(run) { //nolint:revive // the condition does the waiting
		}
	}
	return nil
}

// TestMain is also the follower that is killed. It prints each commit's tip.
func TestMain(m *testing.M) {
	dir := os.Getenv("FOLLOWER_FOLDER")
	if dir == "" {
		os.Exit(m.Run())
	}
	if err := follow(dir, os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func follow(dir, engine, seed string) error {
	n, err := strconv.ParseUint(seed, 10, 64)
	if err != nil {
		return err
	}
	h := newHistory(n)
	i := slices.IndexFunc(engines, func(e store.Engine) bool { return e.Name == engine })
	s, err := store.Open(context.Background(), dir, store.Create, engines[i])
	if err != nil {
		return err
	}
	committed := make(chan chain.Point, 1<<16)
	if err := follower.Follow(context.Background(), s, indexer, source{h, committed}, follower.Options{Window: h.window, OnCommit: func(c follower.Commit) {
		fmt.Println(c.Tip)
		committed <- c.Tip
	}}); err != nil {
		return err
	}
	_, _ = os.Stdin.Read(make([]byte, 1)) // until the test kills it, or lets it close
	return s.Close()
}

// build has followers play the history, and returns the last tip that one reported.
func (h *history) build(t *testing.T, engine store.Engine, dir string) (reported string) {
	for i, stop := range h.stops {
		cmd := exec.CommandContext(t.Context(), os.Args[0], engine.Name, fmt.Sprint(h.seed))
		var complaints strings.Builder
		cmd.Env, cmd.Stderr = append(os.Environ(), "FOLLOWER_FOLDER="+dir), &complaints
		input, err := cmd.StdinPipe()
		require.NoError(t, err)
		output, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		closes := h.closes && i == len(h.stops)-1
		if closes || i > 0 && stop-h.stops[i-1] < 2 { // the last follower may have got there
			input.Close()
		}
		for lines := bufio.NewScanner(output); lines.Scan(); {
			reported = lines.Text()
			if !closes && slices.ContainsFunc(h.runs[stop:], func(run []event) bool { return end(run).String() == reported }) {
				_ = cmd.Process.Kill() // it may have been killed already
			}
		}
		_ = cmd.Wait() // killed or not, it says what went wrong
		require.Empty(t, complaints.String(), "a kill is no damage")
	}
	return reported
}
