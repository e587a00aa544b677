package solidity

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

// An Entry is one element of a JSON ABI, as encoding/json reads it.
type Entry struct {
	Type, Name      string
	Inputs, Outputs []EntryParam
	Anonymous       bool
}

// An EntryParam is a [Param] in an [Entry].
type EntryParam struct {
	Name, Type, InternalType string
	Components               []EntryParam
	Indexed                  bool
}

// Keyword returns the entry's type, which old compilers leave out for a function.
// It is also "constructor", "fallback" or "receive", which have no signature.
func (e Entry) Keyword() Keyword { return cmp.Or(Keyword(e.Type), Function) }

// Signature returns what an event, a function or an error declares.
func (e Entry) Signature() (s Signature, err error) {
	s = Signature{Keyword: e.Keyword(), Name: e.Name, Anonymous: e.Anonymous}
	if s.Keyword != Event && s.Keyword != Function && s.Keyword != Error {
		return s, fmt.Errorf("its type is %.40q, and not event, function or error", e.Type)
	}
	if !isName(e.Name) {
		return s, fmt.Errorf("%.40q is not a valid name", e.Name)
	}
	if s.Inputs, err = paramsOf(e.Inputs, 1); err == nil {
		s.Outputs, err = paramsOf(e.Outputs, 1)
	}
	if err != nil {
		return s, fmt.Errorf("%s %s: %w", s.Keyword, s.Name, err)
	}
	return s, s.check()
}

func paramsOf(entries []EntryParam, depth int) (params []Param, err error) {
	for _, e := range entries {
		if e.Name != "" && !isName(e.Name) {
			return nil, fmt.Errorf("%.40q is not a valid name", e.Name)
		}
		t, err := e.parseType(depth)
		if err != nil {
			return nil, err
		}
		params = append(params, Param{Name: e.Name, Type: t, Indexed: e.Indexed})
	}
	return params, nil
}

// structName finds "Key" in the internal type "struct Pool.Key[]".
var structName = regexp.MustCompile(`^struct (?:[\w$]+\.)*([\w$]+)`)

func (e EntryParam) parseType(depth int) (Type, error) {
	brackets, isTuple := strings.CutPrefix(e.Type, "tuple")
	if !isTuple {
		return ParseType(e.Type)
	}
	if depth >= maxDepth {
		return Type{}, errTooDeep
	}
	fields, err := paramsOf(e.Components, depth+1)
	if err != nil {
		return Type{}, err
	}
	p := newParser(brackets)
	t := p.tuple(fields)
	if name := structName.FindStringSubmatch(e.InternalType); name != nil {
		t.Struct = name[1]
	}
	t = p.arraysOf(t)
	if p.peek() != "" {
		p.want(`"["`)
	}
	return t, p.err
}
