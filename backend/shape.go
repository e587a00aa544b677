package backend

import (
	"encoding"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strings"

	"github.com/fxamacker/cbor/v2"
)

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// marshallers reports whether CBOR leaves it to t to write and to read itself.
func marshallers(t reflect.Type) (writes, reads bool) {
	if implements[cbor.Marshaler](t) || implements[cbor.Unmarshaler](t) {
		return implements[cbor.Marshaler](t), implements[cbor.Unmarshaler](t)
	}
	return implements[encoding.BinaryMarshaler](t), implements[encoding.BinaryUnmarshaler](t)
}

// storedName identifies a type that writes itself. Nothing but its name tells
// one such format from another.
func storedName(t reflect.Type) string {
	name := t.PkgPath() + "." + t.Name()
	if own, ok := reflect.TypeAssert[interface{ StoredName() string }](reflect.New(t)); ok {
		name = own.StoredName()
	}
	return strings.ReplaceAll(name, ">", "") // which ends the name in a shape
}

// shapeOf describes t, and refuses what CBOR would not give back. The names of
// types are left out and may change freely, except of those that write themselves.
// Outer holds the types around t.
func shapeOf(t reflect.Type, outer []reflect.Type) (string, error) {
	if i := slices.Index(outer, t); i >= 0 {
		return fmt.Sprintf("^%d", i), nil
	}
	outer = append(outer, t)
	around := func(prefix string) (string, error) {
		shape, err := shapeOf(t.Elem(), outer)
		return prefix + shape, err
	}
	switch writes, reads := marshallers(t); {
	case t == reflect.TypeFor[big.Int]():
		return "bigint", nil
	case writes != reads:
		return "", fmt.Errorf("%v has only one of a marshaller and an unmarshaller", t)
	case writes:
		return "opaque<" + storedName(t) + ">", checkEmbedded(t)
	}
	switch t.Kind() {
	case reflect.Pointer:
		return around("*")
	case reflect.Slice:
		return around("[]")
	case reflect.Array:
		return around(fmt.Sprintf("[%d]", t.Len()))
	case reflect.Map:
		key, err := shapeOf(t.Key(), outer)
		if err != nil {
			return "", err
		}
		return around("map[" + key + "]")
	case reflect.Struct:
		return shapeOfFields(t, outer)
	case reflect.Interface, reflect.Func, reflect.Chan, reflect.UnsafePointer, reflect.Uintptr, reflect.Complex64, reflect.Complex128:
		return "", fmt.Errorf("%v cannot be stored", t)
	default:
		return t.Kind().String(), nil
	}
}

// checkEmbedded refuses an embedded type that writes itself. Its marshaller would
// stand for the whole struct, or else CBOR would look for its fields and find none.
func checkEmbedded(t reflect.Type) error {
	if t.Kind() != reflect.Struct {
		return nil
	}
	for f := range t.Fields() {
		inner := pointee(f.Type)
		if writes, _ := marshallers(inner); f.Anonymous && (writes || inner == reflect.TypeFor[big.Int]()) {
			return fmt.Errorf("%v embeds %v, which would lose data: give that field a name", t, f.Type)
		}
	}
	return nil
}

// storedTag returns the tag that CBOR heeds.
func storedTag(f reflect.StructField) string {
	if tag := f.Tag.Get("cbor"); tag != "" {
		return tag
	}
	return f.Tag.Get("json")
}

func shapeOfFields(t reflect.Type, outer []reflect.Type) (string, error) {
	if err := checkEmbedded(t); err != nil {
		return "", err
	}
	var fields []string
	for f := range t.Fields() {
		tag := storedTag(f)
		switch {
		case f.Tag.Get("cbor") == "-":
			continue
		case tag == "-":
			return "", fmt.Errorf(`field %s of %v would be lost: tag it cbor:"%[1]s" to store it, or cbor:"-" not to`, f.Name, t)
		case !f.IsExported() && f.Name != "_" && (!f.Anonymous || f.Type.Kind() != reflect.Struct):
			return "", fmt.Errorf("field %s of %v is unexported, and would be lost", f.Name, t)
		}
		shape, err := shapeOf(f.Type, outer)
		if err != nil {
			return "", err
		}
		if f.Tag.Get("stored") == "added" {
			continue
		}
		if tag != "" {
			shape += " `" + tag + "`"
		}
		fields = append(fields, f.Name+" "+shape)
	}
	return "{" + strings.Join(fields, "; ") + "}", checkNames(t, t, map[string]bool{})
}

// checkNames refuses two fields of whole that are stored under one name. The
// fields of an embedded struct count as its own.
func checkNames(whole, t reflect.Type, seen map[string]bool) error {
	for f := range t.Fields() {
		name, _, _ := strings.Cut(storedTag(f), ",")
		if name == "-" || f.Name == "_" {
			continue
		}
		spread := name == "" && f.Anonymous && pointee(f.Type).Kind() == reflect.Struct
		if spread {
			name = "embedded " + f.Type.String() // which also ends a struct that embeds itself
		} else if name == "" {
			name = f.Name
		}
		if seen[name] {
			return fmt.Errorf("two fields of %v are stored as %q, and one would be lost", whole, name)
		}
		if seen[name] = true; spread {
			if err := checkNames(whole, pointee(f.Type), seen); err != nil {
				return err
			}
		}
	}
	return nil
}
