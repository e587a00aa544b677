package abi

import (
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strings"

	"github.com/chainfollow/chainfollow/chain/evm/solidity"
)

// A plan says how one value of the ABI lies in Go's memory. It is made once, at
// declaration, so that encoding and decoding need no reflection.
type plan struct {
	form   form
	typ    solidity.Type
	goType reflect.Type
	goSize uintptr
	// name is the path to the value, such as "order.items[].price", for errors.
	name string
	// offset is the value's place in the struct around it.
	offset uintptr

	dynamic bool
	// head is the bytes that the value takes in its tuple or array: its
	// encoding, or the offset of that if it is dynamic.
	head int
	// minSize is [solidity.Type.MinSize].
	minSize int

	elem   *plan
	fields []plan
}

// A form is a pair of an ABI type and a Go type that can hold it.
type form uint8

const (
	smallInteger form = iota // in one of Go's integer types
	bigInteger
	address
	boolean
	fixedBytes      // in an array
	fixedBytesSlice // in a slice
	fixedBytesText  // in a string, without the zeros at its end
	text            // a string or bytes, in a string
	byteSlice       // a string or bytes, in a slice
	array
	slice
	tuple
)

var bigType = reflect.TypeFor[*big.Int]()

func newPlan(name string, t solidity.Type, goType reflect.Type) (p plan, err error) {
	p = plan{typ: t, goType: goType, goSize: goType.Size(), name: name, dynamic: t.IsDynamic(), head: wordSize, minSize: t.MinSize()}
	if !p.dynamic {
		p.head = p.minSize
	}
	var fits bool
	if p.form, fits = formOf(t, goType); !fits {
		return p, fmt.Errorf("%v cannot hold the %v of %s: use %s", goType, t, name, suggest(t))
	}
	switch p.form {
	case array, slice:
		elem, err := newPlan(name+"[]", *t.Elem, goType.Elem())
		p.elem = &elem
		return p, err
	case tuple:
		p.fields, err = planFields(name+".", t.Fields, goType)
	}
	return p, err
}

func formOf(t solidity.Type, goType reflect.Type) (_ form, fits bool) {
	kind := goType.Kind()
	isByteSlice := kind == reflect.Slice && goType.Elem().Kind() == reflect.Uint8
	switch t.Kind {
	case solidity.Uint, solidity.Int:
		if goType == bigType {
			return bigInteger, true
		}
		return smallInteger, holdsInteger(goType, t)
	case solidity.Address:
		return address, isByteArray(goType, addressSize)
	case solidity.Bool:
		return boolean, kind == reflect.Bool
	case solidity.FixedBytes:
		if isByteSlice {
			return fixedBytesSlice, true
		}
		if kind == reflect.String {
			return fixedBytesText, true
		}
		return fixedBytes, isByteArray(goType, t.Size)
	case solidity.Bytes, solidity.String:
		if isByteSlice {
			return byteSlice, true
		}
		return text, kind == reflect.String
	case solidity.Array:
		return array, kind == reflect.Array && goType.Len() == t.Size
	case solidity.Slice:
		return slice, kind == reflect.Slice
	default:
		return tuple, kind == reflect.Struct
	}
}

func isByteArray(t reflect.Type, length int) bool {
	return t.Kind() == reflect.Array && t.Elem().Kind() == reflect.Uint8 && t.Len() == length
}

func isSigned(t reflect.Type) bool { return t.Kind() >= reflect.Int && t.Kind() <= reflect.Int64 }

// holdsInteger reports whether goType has every value of the integer type t.
func holdsInteger(goType reflect.Type, t solidity.Type) bool {
	if isSigned(goType) {
		return goType.Bits() > t.Size || goType.Bits() == t.Size && t.Kind == solidity.Int
	}
	isUnsigned := goType.Kind() >= reflect.Uint && goType.Kind() <= reflect.Uint64
	return isUnsigned && t.Kind == solidity.Uint && goType.Bits() >= t.Size
}

// planFields returns a plan for each param, in a field of the struct goType.
func planFields(prefix string, params []solidity.Param, goType reflect.Type) ([]plan, error) {
	fields, err := matchFields(params, goType)
	if err != nil {
		return nil, err
	}
	plans := make([]plan, len(params))
	for i, name := range argumentNames(params) {
		if plans[i], err = planParam(prefix+name, params[i], fields[i].Type); err != nil {
			return nil, fmt.Errorf("field %s: %w", fields[i].Name, err)
		}
		plans[i].offset = fields[i].Offset
	}
	return plans, nil
}

var hashType, _ = solidity.ParseType("bytes32")

func planParam(name string, param solidity.Param, goType reflect.Type) (plan, error) {
	if !param.Hashed() {
		return newPlan(name, param.Type, goType)
	}
	if !isByteArray(goType, wordSize) {
		return plan{}, fmt.Errorf("%s is an indexed %v, of which a log has only the hash: use evm.Hash, not %v", name, param.Type, goType)
	}
	return newPlan(name, hashType, goType)
}

// matchFields returns the field of goType that holds each param. A param that
// has a name takes the field of that name, and the others take the rest in order.
func matchFields(params []solidity.Param, goType reflect.Type) ([]reflect.StructField, error) {
	var free []reflect.StructField
	for f := range goType.Fields() {
		if f.Tag.Get("abi") == "-" {
			continue
		}
		if !f.IsExported() {
			return nil, fmt.Errorf("field %s is unexported: give it a capital, or tag it `abi:\"-\"`", f.Name)
		}
		free = append(free, f)
	}
	matched := make([]reflect.StructField, len(params))
	// Stricter tests go first, so that "to" and "_to" each find their own field.
	for _, fits := range []func(string, reflect.StructField) bool{hasTag, hasName, isUnnamed} {
		for i, param := range params {
			at := slices.IndexFunc(free, func(f reflect.StructField) bool { return fits(param.Name, f) })
			if at >= 0 && matched[i].Name == "" {
				matched[i] = free[at]
				free = slices.Delete(free, at, at+1)
			}
		}
	}
	var problems []string
	for i, name := range argumentNames(params) {
		if matched[i].Name == "" {
			problems = append(problems, fmt.Sprintf("the %v %s has no field", params[i].Type, name))
		}
	}
	for _, f := range free {
		problems = append(problems, fmt.Sprintf("field %s is not in the signature", f.Name))
	}
	if len(problems) > 0 {
		return nil, fmt.Errorf("%s: name each field after its argument, or tag it `abi:\"name\"`", strings.Join(problems, ", "))
	}
	return matched, nil
}

func hasTag(name string, f reflect.StructField) bool { return name != "" && f.Tag.Get("abi") == name }

var dropMarks = strings.NewReplacer("_", "", "$", "")

func hasName(name string, f reflect.StructField) bool {
	return f.Tag.Get("abi") == "" && strings.EqualFold(dropMarks.Replace(name), dropMarks.Replace(f.Name))
}

func isUnnamed(name string, f reflect.StructField) bool { return name == "" && f.Tag.Get("abi") == "" }
