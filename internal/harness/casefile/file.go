// Package casefile is the format of scenario files, which package laws writes
// and package scenario runs. docs/scenarios.md describes it.
package casefile

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
)

// A File is a list of cases for one backend.
type File struct {
	Title     Note
	Summary   Note
	Backend   Lined[string]
	TestCases []Lined[Case]
}

// A Note is text for people, which may be left blank.
type Note string

// A Lined is a value that knows its line, which is zero if it was left out.
type Lined[T any] struct {
	Value T
	Line  int
}

func (l *Lined[T]) decode(n *yaml.Node) (err error) {
	l.Line = n.Line
	l.Value, err = Decode[T](n)
	return err
}

func (l *Lined[T]) encode() (*yaml.Node, error) { return Encode(l.Value) }

// A Case is steps on a new database, and what they must lead to.
type Case struct {
	Name    Note
	Config  Lined[Config]
	Steps   []Step
	Results Lined[Results]
}

// A Config sets up a case.
type Config struct {
	Window    *int
	Memory    int
	SkipSlots []uint64
}

// A Step has one of its actions.
type Step struct {
	actions
	Line int
}

type actions struct {
	Forward     *Forward
	Advance     *Advance
	Rollback    *Rollback
	Restart     *Restart
	Crash       *Crash
	Reset       *Reset
	NewDatabase *struct{}
	Expect      *Expect
}

// A Forward is one block.
type Forward struct {
	Slot *uint64
	Hash chain.Hash
	Delivery
	Empty bool
	Fail  *Fail
	Body  *yaml.Node
}

// A Delivery says how blocks are applied.
type Delivery struct {
	Restore    bool
	Commit     *bool
	Background bool
}

// An Advance is a block with the zero body at each slot up to To.
type Advance struct {
	To *uint64
	Delivery
}

// A Rollback goes to the chain's block at a slot, unless it names a hash.
type Rollback struct {
	To      *Slot
	Hash    chain.Hash
	Refused steps.Refusal
	Fail    *Fail
}

// A Restart may change the window.
type Restart struct{ Window *int }

// A Crash loses the blocks that were not committed.
type Crash struct{ CatchUp bool }

// A Reset is an Armageddon.
type Reset struct{ Fail *Fail }

// A Fail is a [steps.Fault]. Its commit is the first unless it says otherwise.
type Fail struct {
	Commit *uint16
	Landed bool
}

// An Expect is what the database holds between steps.
type Expect struct {
	Tip            Lined[Slot]
	RollbackPoints Lined[uint64]
	Meta           Lined[map[string]string]
	Rows
}

// Rows are expectations of tables. Each is a mapping from their names.
type Rows struct {
	Tables, Counts, Keys *yaml.Node
}

// Results are what the database holds at the end, and held on the way there.
type Results struct {
	Expect
	NumSkippedSlots Lined[uint64]
	States          []Lined[State]
}

// A State is what the tables held at a slot of the final chain.
type State struct {
	Slot *Slot
	Rows
}

// A Slot is a number, or the word "origin".
type Slot struct {
	N      uint64
	Origin bool
}

// SlotOf returns the slot of p.
func SlotOf(p chain.Point) Slot { return Slot{p.Slot, p.IsOrigin()} }

func (s Slot) String() string {
	if s.Origin {
		return "origin"
	}
	return fmt.Sprint(s.N)
}

func (s *Slot) decode(n *yaml.Node) (err error) {
	if s.Origin = strings.EqualFold(n.Value, "origin"); s.Origin {
		return nil
	}
	if s.N, err = Decode[uint64](n); err != nil {
		return WrongType(n, `a slot or "origin"`)
	}
	return nil
}

func (s *Slot) encode() (*yaml.Node, error) { return scalar(s), nil }

// decode takes the bare name of an action for one with no settings.
func (s *Step) decode(n *yaml.Node) (err error) {
	s.Line = n.Line
	switch {
	case n.Kind == yaml.ScalarNode && !isNull(n):
		n = mapping(n, &yaml.Node{Kind: yaml.MappingNode, Line: n.Line})
	case n.Kind != yaml.MappingNode || len(n.Content) == 0:
		return WrongType(n, "a step, such as forward or restart")
	case len(n.Content) > 2:
		return errors.New("a step has one action: start each with a dash, and indent its settings below it")
	case isNull(n.Content[1]):
		return s.decode(n.Content[0])
	}
	return decodeStruct(n, reflect.ValueOf(&s.actions).Elem())
}

func (s *Step) encode() (*yaml.Node, error) {
	n, err := Encode(s.actions)
	if err != nil {
		return nil, err
	}
	if name, settings := n.Content[0], n.Content[1]; len(settings.Content) == 0 {
		return name, nil
	}
	n.Content[1].Style = yaml.FlowStyle
	return n, nil
}
