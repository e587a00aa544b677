// Package solidity reads the signatures of events and functions, as Solidity
// declares them or as a JSON ABI lists them. Package abi encodes and decodes by
// them, so only a tool that works on any contract needs this package.
package solidity

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/sha3"
)

// A Keyword says what a signature declares.
type Keyword string

// The keywords. A signature such as "Sync(uint112,uint112)" is Unstated, since
// it could be any of the others.
const (
	Unstated Keyword = ""
	Event    Keyword = "event"
	Function Keyword = "function"
	Error    Keyword = "error"
)

// A Signature declares an event, a function or a custom error.
type Signature struct {
	Keyword Keyword
	Name    string
	Inputs  []Param
	// Outputs are what a function returns.
	Outputs []Param
	// Anonymous marks an event whose logs do not start with its hash.
	Anonymous bool
}

// A Param is an argument, a result or a field of a tuple.
type Param struct {
	// Name may be empty.
	Name string
	Type Type
	// Indexed marks an argument of an event that is a topic of its logs.
	Indexed bool
}

// Hashed reports whether a log holds only the hash of the argument, which is so
// for an indexed string, bytes, array or tuple.
func (p Param) Hashed() bool { return p.Indexed && !p.Type.IsWord() }

// Canonical returns the text that is hashed, such as
// "Transfer(address,address,uint256)".
func (s Signature) Canonical() string { return s.Name + Type{Kind: Tuple, Fields: s.Inputs}.String() }

// Hash returns an event's first topic. Its first four bytes are the selector of
// a function or an error.
func (s Signature) Hash() [32]byte { return Keccak([]byte(s.Canonical())) }

// Keccak returns the hash that Solidity calls keccak256.
func Keccak(data []byte) [32]byte {
	h := sha3.NewLegacyKeccak256()
	h.Write(data)
	return [32]byte(h.Sum(nil))
}

// Topics returns how many topics each log of the event has.
func (s Signature) Topics() int {
	n := 1
	if s.Anonymous {
		n = 0
	}
	for _, p := range s.Inputs {
		if p.Indexed {
			n++
		}
	}
	return n
}

// String returns the whole signature with its names, in a form that [Parse] reads.
func (s Signature) String() string {
	text := strings.TrimSpace(string(s.Keyword) + " " + s.Name + declareParams(s.Inputs))
	if s.Anonymous {
		text += " anonymous"
	}
	if len(s.Outputs) > 0 {
		text += " returns " + declareParams(s.Outputs)
	}
	return text
}

func declareParams(params []Param) string {
	texts := make([]string, len(params))
	for i, p := range params {
		text := p.Type.format(declareParams)
		if p.Indexed {
			text += " indexed"
		}
		// Vyper allows names that Solidity reserves. After a location, they are names again.
		if _, isType := elementary(p.Name); isType || isModifier(p.Name) {
			text += " memory"
		}
		texts[i] = strings.TrimSpace(text + " " + p.Name)
	}
	return "(" + strings.Join(texts, ", ") + ")"
}

const maxTopics = 4

// check refuses a signature that no contract can have.
func (s Signature) check() error {
	indexed := func(p Param) bool { return p.Indexed }
	switch {
	case slices.ContainsFunc(s.Outputs, indexed) || s.Keyword != Event && slices.ContainsFunc(s.Inputs, indexed):
		return fmt.Errorf("only an event's arguments can be indexed, and %s is a %s", s.Name, s.Keyword)
	case s.Keyword != Event && s.Anonymous:
		return fmt.Errorf("only an event can be anonymous, and %s is a %s", s.Name, s.Keyword)
	case s.Keyword != Function && len(s.Outputs) > 0:
		return fmt.Errorf("only a function returns something, and %s is an %s", s.Name, s.Keyword)
	case Type{Kind: Tuple, Fields: slices.Concat(s.Inputs, s.Outputs)}.MinSize() > maxSize:
		return fmt.Errorf("the arguments of %s take more than %d bytes", s.Name, maxSize)
	case s.Topics() > maxTopics:
		return fmt.Errorf("%s has too many indexed arguments: an event has up to 3, and an anonymous one 4", s.Name)
	}
	return nil
}
