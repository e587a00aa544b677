package scaffold

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"

	"github.com/chainfollow/chainfollow/chain/evm/abi"
	"github.com/chainfollow/chainfollow/chain/evm/solidity"
)

// A structType is the Go type of an event's arguments, or of a tuple.
type structType struct {
	Name   string
	Fields []field
}

type field struct {
	Name, Type, Tag string
	// Label is the field's name in JSON and SQL.
	Label string
}

// A goPackage hands out the names of the generated package, and collects its
// types for tuples.
type goPackage struct {
	taken  map[string]bool
	tuples []structType
	// tupleNames lets events share the type of a struct that they share.
	tupleNames map[tupleKey]string
}

type tupleKey struct {
	solidityName string
	shape        reflect.Type
}

func newGoPackage(reserved ...string) *goPackage {
	p := &goPackage{taken: map[string]bool{}, tupleNames: map[tupleKey]string{}}
	for _, name := range reserved {
		p.taken[name] = true
	}
	return p
}

// declare returns the name, with a number if it is taken.
func (p *goPackage) declare(name string) string {
	free := name
	for n := 2; p.taken[free]; n++ {
		free = fmt.Sprint(name, n)
	}
	p.taken[free] = true
	return free
}

// structOf writes out the type that [abi.StructOf] gives.
func (p *goPackage) structOf(name string, params []solidity.Param) structType {
	s, derived := structType{Name: name}, abi.StructOf(params)
	needsTags := !namesMatch(params, derived)
	for i, param := range params {
		f := derived.Field(i)
		label := f.Tag.Get("json")
		goType, tag := "evm.Hash", fmt.Sprintf("json:%q", label)
		if !param.Hashed() {
			goType = p.typeName(param.Type, f.Type, name+f.Name)
		}
		if needsTags {
			tag = string(f.Tag)
		}
		s.Fields = append(s.Fields, field{f.Name, goType, tag, label})
	}
	return s
}

// namesMatch reports whether each field is plainly named after its param, so that
// none needs an `abi` tag.
func namesMatch(params []solidity.Param, derived reflect.Type) bool {
	seen := map[string]bool{}
	for i, param := range params {
		name := strings.ToLower(derived.Field(i).Name)
		if seen[name] || param.Name != "" && name != strings.ToLower(strings.ReplaceAll(param.Name, "_", "")) {
			return false
		}
		seen[name] = true
	}
	return true
}

// typeName declares a type for each tuple in t. One that the ABI has no name for
// is called by the fallback.
func (p *goPackage) typeName(t solidity.Type, derived reflect.Type, fallback string) string {
	switch t.Kind {
	case solidity.Array:
		return fmt.Sprintf("[%d]%s", t.Size, p.typeName(*t.Elem, derived.Elem(), fallback))
	case solidity.Slice:
		return "[]" + p.typeName(*t.Elem, derived.Elem(), fallback)
	case solidity.Tuple:
		key := tupleKey{t.Struct, derived}
		if p.tupleNames[key] == "" {
			p.tupleNames[key] = p.declare(abi.GoName(cmp.Or(t.Struct, fallback)))
			declared := p.structOf(p.tupleNames[key], t.Fields)
			p.tuples = append(p.tuples, declared)
		}
		return p.tupleNames[key]
	default:
		return derived.String()
	}
}
