package chain

import (
	"slices"
	"sync"
)

// A Switch is an option of one kind of source that is off by default. Package cli
// makes a flag of every switch in the program, and names those that are on in
// [RPC.Switches]. So a program that hands its RPC to the source needs no code for them.
type Switch struct {
	// Kind is the [Identity.Kind] of the source.
	Kind string
	// Name is that of the flag, without the dashes.
	Name string
	// Usage is the flag's line in --help.
	Usage string
}

var declared struct {
	sync.Mutex
	switches []Switch
}

// DeclareSwitch adds a switch to the program. A source's package calls it to
// initialize a package-level variable.
func DeclareSwitch(kind, name, usage string) Switch {
	declared.Lock()
	defer declared.Unlock()
	s := Switch{Kind: kind, Name: name, Usage: usage}
	declared.switches = append(declared.switches, s)
	return s
}

// Switches returns every switch that has been declared.
func Switches() []Switch {
	declared.Lock()
	defer declared.Unlock()
	return slices.Clone(declared.switches)
}

// On reports whether rpc turns the switch on.
func (s Switch) On(rpc RPC) bool { return slices.Contains(rpc.Switches, s.Name) }
