package abi

import (
	"cmp"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/solidity"
)

// StructOf returns a struct with a field for each param, in order, which is the
// type of the values of a declaration whose Go type is any.
//
// A field's `json` tag is the param's name. An unnamed one is called arg0, arg1
// and so on by its position, and a name that is there twice gets a number.
func StructOf(params []solidity.Param) reflect.Type {
	labels := argumentNames(params)
	names := make([]string, len(params))
	for i, label := range labels {
		names[i] = GoName(label)
	}
	fields := make([]reflect.StructField, len(params))
	for i, name := range numberRepeats(names) {
		tag := fmt.Sprintf("json:%q", labels[i])
		if params[i].Name != "" {
			tag += fmt.Sprintf(" abi:%q", params[i].Name)
		}
		fields[i] = reflect.StructField{Name: name, Type: goTypeOf(params[i].Type), Tag: reflect.StructTag(tag)}
		if params[i].Hashed() {
			fields[i].Type = reflect.TypeFor[evm.Hash]()
		}
	}
	return reflect.StructOf(fields)
}

// GoName returns an exported Go name for a name in an ABI: "_token_id" gives "TokenId".
func GoName(name string) string {
	var goName string
	for part := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '_' || r == '$' }) {
		goName += strings.ToUpper(part[:1]) + part[1:]
	}
	if goName == "" || goName[0] <= '9' {
		return "X" + goName
	}
	return goName
}

// argumentNames returns a name for each param, no two alike.
func argumentNames(params []solidity.Param) []string {
	names := make([]string, len(params))
	for i, p := range params {
		names[i] = cmp.Or(p.Name, "arg"+strconv.Itoa(i))
	}
	return numberRepeats(names)
}

// numberRepeats turns the second "to" into "to_2", or the next that is free.
func numberRepeats(names []string) []string {
	given, seen := map[string]bool{}, map[string]int{}
	for _, name := range names {
		given[name] = true
	}
	for i, name := range names {
		seen[name]++
		for seen[name] > 1 {
			names[i] = name + "_" + strconv.Itoa(seen[name])
			if !given[names[i]] {
				break
			}
			seen[name]++
		}
	}
	return names
}

var integerTypes = map[solidity.Kind][]reflect.Type{
	solidity.Uint: {reflect.TypeFor[uint8](), reflect.TypeFor[uint16](), reflect.TypeFor[uint32](), reflect.TypeFor[uint64]()},
	solidity.Int:  {reflect.TypeFor[int8](), reflect.TypeFor[int16](), reflect.TypeFor[int32](), reflect.TypeFor[int64]()},
}

func goTypeOf(t solidity.Type) reflect.Type {
	switch t.Kind {
	case solidity.Uint, solidity.Int:
		for _, small := range integerTypes[t.Kind] {
			if small.Bits() >= t.Size {
				return small
			}
		}
		return bigType
	case solidity.Address:
		return reflect.TypeFor[evm.Address]()
	case solidity.Bool:
		return reflect.TypeFor[bool]()
	case solidity.FixedBytes, solidity.Bytes:
		if t.Size == wordSize {
			return reflect.TypeFor[evm.Word]()
		}
		return reflect.TypeFor[evm.Data]() // which, unlike an array of bytes, is written with "0x"
	case solidity.String:
		return reflect.TypeFor[string]()
	case solidity.Array:
		return reflect.ArrayOf(t.Size, elementTypeOf(*t.Elem))
	case solidity.Slice:
		return reflect.SliceOf(elementTypeOf(*t.Elem))
	default:
		return StructOf(t.Fields)
	}
}

// elementTypeOf avoids lists of uint8, which JSON would write as bytes.
func elementTypeOf(t solidity.Type) reflect.Type {
	if t.Kind == solidity.Uint && t.Size == 8 {
		return reflect.TypeFor[uint16]()
	}
	return goTypeOf(t)
}

// suggest names a Go type that can hold t.
func suggest(t solidity.Type) string {
	switch t.Kind {
	case solidity.Array:
		return fmt.Sprintf("an array of length %d", t.Size)
	case solidity.Slice:
		return "a slice"
	case solidity.Tuple:
		return "a struct"
	default:
		return goTypeOf(t).String()
	}
}
