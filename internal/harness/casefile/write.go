package casefile

import (
	"bytes"
	"fmt"
	"reflect"

	"go.yaml.in/yaml/v3"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
)

// Hashes makes up the hashes that a file leaves out. It holds the children of
// each block, by that block's hash.
type Hashes[B any] map[chain.Hash][]chain.Block[B]

// Of returns the hash of a block on top of parent: that of an earlier one there
// with the same slot and body, or else a new one.
func (h Hashes[B]) Of(parent chain.Hash, slot uint64, body B) chain.Hash {
	for _, b := range h[parent] {
		if b.Slot == slot && reflect.DeepEqual(b.Body, body) {
			return b.Hash
		}
	}
	hash := steps.Hash(parent, slot, len(h[parent]))
	h[parent] = append(h[parent], chain.Block[B]{Slot: slot, Hash: hash, Body: body})
	return hash
}

// Write returns f with one more case, which has the steps. It fails unless
// reading the result gives the same bodies.
func Write[B any](f File, name string, c Config, bodies Bodies[B], all []steps.Step[B]) ([]byte, error) {
	written, model, hashes := Case{Name: Note(name)}, steps.Model[B]{}, Hashes[B]{}
	written.Config.Value = c
	for _, s := range all {
		step, err := stepOf(s, &model, hashes, bodies)
		if err != nil {
			return nil, fmt.Errorf("the body of block %s: %w", steps.Name(s.Point()), err)
		}
		written.Steps = append(written.Steps, step)
		model.Do(s)
	}
	f.TestCases = append(f.TestCases, Lined[Case]{Value: written})
	root, err := Encode(f)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	e := yaml.NewEncoder(&out)
	e.SetIndent(2)
	if err := e.Encode(root); err != nil {
		return nil, err
	}
	_, err = Read(bytes.NewReader(out.Bytes()))
	return out.Bytes(), err
}

func stepOf[B any](s steps.Step[B], m *steps.Model[B], hashes Hashes[B], bodies Bodies[B]) (step Step, err error) {
	var fail *Fail
	if s.Fail.Write > 0 {
		fail = &Fail{new(uint16(s.Fail.Write)), s.Fail.Landed}
	}
	switch s.Kind {
	case steps.Forward:
		step.Forward = &Forward{Slot: &s.Slot, Delivery: Delivery{Restore: s.Restored, Background: s.Background}, Empty: s.Empty, Fail: fail}
		if s.Staged {
			step.Forward.Commit = new(false)
		}
		if hashes.Of(m.Tip().Hash, s.Slot, s.Body) != s.Hash {
			step.Forward.Hash = s.Hash
		}
		step.Forward.Body, err = bodies.of(s.Block)
	case steps.RollBack:
		step.Rollback = &Rollback{To: new(SlotOf(s.Point())), Refused: s.Refused, Fail: fail}
		if m.Height(s.Point()) < 0 {
			step.Rollback.Hash = s.Hash
		}
	case steps.Restart:
		if step.Restart = new(Restart); s.Window != 0 {
			step.Restart.Window = &s.Window
		}
	case steps.Crash:
		step.Crash = &Crash{s.CatchUp}
	case steps.Reset:
		step.Reset = &Reset{fail}
	case steps.NewDatabase:
		step.NewDatabase = &struct{}{}
	}
	return step, err
}

// of returns a block's body, and nil for the zero one.
func (f Bodies[B]) of(b chain.Block[B]) (*yaml.Node, error) {
	if reflect.ValueOf(&b.Body).Elem().IsZero() {
		return nil, nil
	}
	n, err := f.encode(b)
	if err != nil {
		return nil, err
	}
	b.Body, err = f.Decode(b.Slot, n)
	if err == nil && f.Line(b) != Flow(n) {
		err = fmt.Errorf("%s is read back as %s", steps.Clip(Flow(n)), steps.Clip(f.Line(b)))
	}
	return n, err
}
