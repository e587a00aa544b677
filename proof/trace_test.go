package proof

import (
	"encoding/json"
	"flag"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
)

var tracesFile = flag.String("traces", "testdata/traces.txt", "the `file` of the model's traces to replay")

// A trace is what the model did with a new database. Traces/Json.lean writes it.
type trace struct {
	Name   string
	Memory int   // for follower.Config
	Tree   *tree // if the steps are its walk
	Steps  []step
}

// A step is one call, and what the model says of it.
type step struct {
	Call    call
	Crash   *crash // if the process dies in the call
	Refusal string // as refusalOf names it
	// Outcomes has more than one entry only for a crash in a rollback, which may
	// have got to any block on its way.
	Outcomes []outcome
}

type call struct {
	Method       string
	Events       []event
	Point        point
	Window, Keep int
}

// In a crash so many writes reach the disk, and the next process has this window.
type crash struct{ Writes, Window int }

// An outcome is all that a Runner shows after a call.
type outcome struct {
	Staged, Committed cursor
	// Rows are the committed ones, and OldestRows those at the oldest point.
	Rows, OldestRows rows
}

type cursor struct {
	Tip    point
	Points []point
	Phase  backend.Phase
	Window int
}

type event struct {
	block
	IsRollBack    bool
	Parent, Ahead uint64
}

type block struct {
	Point point
	Body  []op
}

// A point is written as two numbers, the slot and the hash.
type point chain.Point

func (p *point) UnmarshalJSON(text []byte) error {
	var numbers [2]uint64
	err := json.Unmarshal(text, &numbers)
	*p = point{Slot: numbers[0], Hash: hashOf(numbers[1])}
	return err
}

// hashOf returns the hash that one of the model's numbers stands for.
func hashOf(n uint64) chain.Hash {
	if n == 0 {
		return ""
	}
	return chain.Hash(strconv.FormatUint(n, 10))
}

func (b block) chainBlock() chain.Block[[]op] {
	return chain.Block[[]op]{Slot: b.Point.Slot, Hash: b.Point.Hash, Body: b.Body}
}

func (c call) chainEvents() (events []chain.Event[[]op]) {
	for _, e := range c.Events {
		if e.IsRollBack {
			events = append(events, chain.RollBack[[]op](chain.Point(e.Point)))
		} else {
			events = append(events, chain.Forward(e.chainBlock(), hashOf(e.Parent), e.Ahead))
		}
	}
	return events
}

func readTraces(t *testing.T) (traces []trace) {
	file, err := os.Open(*tracesFile)
	require.NoError(t, err)
	defer file.Close()
	decoder := json.NewDecoder(file)
	decoder.DisallowUnknownFields()
	for decoder.More() {
		var next trace
		require.NoError(t, decoder.Decode(&next))
		traces = append(traces, next)
	}
	require.NotEmpty(t, traces)
	return traces
}
