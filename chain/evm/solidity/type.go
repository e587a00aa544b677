package solidity

import (
	"fmt"
	"strconv"
	"strings"
)

// A Kind is a family of types.
type Kind uint8

// The kinds. A fixed-point number is a Uint or an Int that counts its smallest
// unit, and a function is FixedBytes of size 24, since they are encoded so.
const (
	Uint Kind = iota
	Int
	Address
	Bool
	FixedBytes // bytes1 to bytes32
	Bytes
	String
	Array // T[n]
	Slice // T[]
	Tuple
)

// A Type is a type of the ABI.
type Type struct {
	Kind Kind
	// Size is the bits of a Uint or an Int, the bytes of FixedBytes, and the
	// length of an Array.
	Size int
	// Elem is the element of an Array or a Slice.
	Elem *Type
	// Fields are those of a Tuple.
	Fields []Param
	// Struct is the name of the struct that a Tuple stands for, if it is known.
	Struct string

	name string // canonical, of a type that has no Elem or Fields
}

// WordSize is the bytes in a word, which is the unit of the encoding.
const WordSize = 32

// These limits are far above what contracts use. They keep a damaged ABI from
// taking much time or memory.
const (
	maxDepth = 32
	maxSize  = 1 << 20
)

var errTooDeep = fmt.Errorf("types are nested more than %d deep, or a struct holds itself", maxDepth)

// IsWord reports whether t is a number, an address, a bool or FixedBytes.
func (t Type) IsWord() bool { return t.Kind <= FixedBytes }

// IsDynamic reports whether the size of t's encoding depends on the value.
func (t Type) IsDynamic() bool {
	for _, f := range t.Fields {
		if f.Type.IsDynamic() {
			return true
		}
	}
	return t.Kind == Bytes || t.Kind == String || t.Kind == Slice || t.Kind == Array && t.Elem.IsDynamic()
}

// MinSize returns the fewest bytes that a value takes as an argument. For a
// dynamic type that includes the offset which points to it.
func (t Type) MinSize() int {
	size := WordSize
	switch t.Kind {
	case Array:
		size = t.Size * t.Elem.MinSize()
	case Tuple:
		size = 0
		for _, f := range t.Fields {
			size += f.Type.MinSize()
		}
	}
	if t.IsDynamic() {
		size += WordSize
	}
	return size
}

// String returns the canonical name, such as "(address,uint256)[]".
func (t Type) String() string {
	return t.format(func(fields []Param) string {
		names := make([]string, len(fields))
		for i, f := range fields {
			names[i] = f.Type.String()
		}
		return "(" + strings.Join(names, ",") + ")"
	})
}

func (t Type) format(tuple func([]Param) string) string {
	switch t.Kind {
	case Array:
		return t.Elem.format(tuple) + "[" + strconv.Itoa(t.Size) + "]"
	case Slice:
		return t.Elem.format(tuple) + "[]"
	case Tuple:
		return tuple(t.Fields)
	default:
		return t.name
	}
}

var synonyms = map[string]string{"uint": "uint256", "int": "int256", "byte": "bytes1", "fixed": "fixed128x18", "ufixed": "ufixed128x18"}

var plainTypes = map[string]Type{
	"address": {Kind: Address}, "bool": {Kind: Bool}, "bytes": {Kind: Bytes}, "string": {Kind: String},
	"function": {Kind: FixedBytes, Size: 24},
}

// elementary returns the type that the language has by this name.
func elementary(name string) (Type, bool) {
	if full, ok := synonyms[name]; ok {
		name = full
	}
	t, ok := plainTypes[name]
	if digit := strings.IndexAny(name, "0123456789"); digit > 0 {
		t, ok = sized(name[:digit], name[digit:])
	}
	t.name = name
	return t, ok
}

func sized(family, size string) (t Type, ok bool) {
	if family == "bytes" {
		t.Kind = FixedBytes
		t.Size, ok = numberUpTo(size, WordSize)
		return t, ok
	}
	family, unsigned := strings.CutPrefix(family, "u")
	if !unsigned {
		t.Kind = Int
	}
	bits, decimals, isFixed := strings.Cut(size, "x")
	_, validDecimals := numberUpTo(decimals, 80)
	t.Size, ok = numberUpTo(bits, 256)
	return t, ok && t.Size%8 == 0 && (family == "int" && !isFixed || family == "fixed" && validDecimals)
}

// numberUpTo reads a positive decimal number without leading zeros.
func numberUpTo(text string, most int) (int, bool) {
	n, err := strconv.Atoi(text)
	return n, err == nil && text[0] != '0' && n > 0 && n <= most
}
