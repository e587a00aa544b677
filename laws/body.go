package laws

import (
	"math/big"
	"math/bits"
	"reflect"
)

// This file looks into bodies, whose type only the user knows.

// isList is false for bytes, which are one value.
func isList(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() != reflect.Uint8
}

// lists returns v if it is a list, and otherwise the lists among its exported fields.
func lists(v reflect.Value) (all []reflect.Value) {
	if isList(v.Type()) {
		return []reflect.Value{v}
	}
	if v.Kind() == reflect.Struct {
		for field, value := range v.Fields() {
			if field.IsExported() {
				all = append(all, lists(value)...)
			}
		}
	}
	return all
}

// guessMerge returns a function that joins the lists of two bodies and keeps the rest
// of the first. It returns nil for a type with no list.
func guessMerge[B any]() func(first, second B) B {
	t := reflect.TypeFor[B]()
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if len(lists(reflect.Zero(t))) == 0 {
		return nil
	}
	return func(first, second B) B {
		into, from := reflect.ValueOf(&first).Elem(), reflect.ValueOf(second)
		if into.Kind() == reflect.Pointer {
			if into.IsNil() || from.IsNil() {
				return first
			}
			own := reflect.New(t)
			own.Elem().Set(into.Elem())
			into.Set(own)
			into, from = own.Elem(), from.Elem()
		}
		more := lists(from)
		for i, list := range lists(into) {
			// With no room left it is copied, as a generator may hand out one list many times.
			list.Set(reflect.AppendSlice(list.Slice3(0, list.Len(), list.Len()), more[i]))
		}
		return first
	}
}

// A size says how large a body is.
type size struct {
	items int // in the lists that guessMerge joins
	bits  int // of its largest integer
}

func measure[B any](body B) (s size) {
	v := reflect.Indirect(reflect.ValueOf(&body).Elem())
	if !v.IsValid() {
		return s
	}
	for _, list := range lists(v) {
		s.items += list.Len()
	}
	const deepest = 8 // pointers may form a loop
	s.bits = widest(v, deepest)
	return s
}

// widest returns the bits of the largest integer in v.
func widest(v reflect.Value, depth int) (most int) {
	switch {
	case !v.IsValid() || depth == 0:
	case v.CanUint():
		return bits.Len64(v.Uint())
	case v.CanInt():
		return big.NewInt(v.Int()).BitLen()
	case v.Type() == reflect.TypeFor[big.Int]() && v.CanInterface():
		n, _ := reflect.TypeAssert[big.Int](v)
		return n.BitLen()
	case v.Kind() == reflect.Pointer, v.Kind() == reflect.Interface:
		return widest(v.Elem(), depth-1)
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			most = max(most, widest(v.Field(i), depth-1))
		}
	case isList(v.Type()), v.Kind() == reflect.Map:
		for _, item := range v.Seq2() {
			most = max(most, widest(item, depth-1))
		}
	}
	return most
}
