package backend

import (
	"bytes"
	"encoding"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strings"

	"github.com/fxamacker/cbor/v2"
)

// Struct returns a codec of values of any plain type: structs, slices, maps,
// pointers, numbers, strings, [big.Int], [time.Time] (read back in UTC), and
// types with MarshalBinary. It writes deterministic CBOR, and heeds `cbor` and
// `json` field tags. The shape of T is part of the database's identity.
//
// It panics on a type that would lose data: one with an unexported field, or
// with an interface, a function or a channel.
func Struct[T any]() Codec[T] {
	shape, err := shapeOf(reflect.TypeFor[T](), nil)
	if err != nil {
		panic(fmt.Sprintf("backend.Struct[%v]: %v", reflect.TypeFor[T](), err))
	}
	return funcCodec[T]{
		format: "cbor " + shape,
		encode: func(dst []byte, v T) ([]byte, error) {
			out := bytes.NewBuffer(dst)
			err := cborEncoder.MarshalToBuffer(&v, out)
			return out.Bytes(), err
		},
		unmarshal: func(b []byte) (v T, err error) {
			err = cborDecoder.Unmarshal(b, &v)
			return v, err
		},
	}
}

var cborEncoder, cborDecoder = cborModes()

// cborModes lifts the decoder's limits: whatever was written must be read back.
func cborModes() (cbor.UserBufferEncMode, cbor.DecMode) {
	options := cbor.CoreDetEncOptions()
	options.Time = cbor.TimeRFC3339NanoUTC
	encoder, err := options.UserBufferEncMode()
	if err != nil {
		panic(err)
	}
	decoder, err := cbor.DecOptions{
		UTF8:             cbor.UTF8DecodeInvalid,
		MaxNestedLevels:  math.MaxUint16,
		MaxArrayElements: math.MaxInt32,
		MaxMapPairs:      math.MaxInt32,
	}.DecMode()
	if err != nil {
		panic(err)
	}
	return encoder, decoder
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

func marshalsItself(t reflect.Type) bool {
	return implements[cbor.Marshaler](t) && implements[cbor.Unmarshaler](t) ||
		implements[encoding.BinaryMarshaler](t) && implements[encoding.BinaryUnmarshaler](t)
}

// checkEmbedded refuses a struct that may owe its marshaller to one of its fields.
func checkEmbedded(t reflect.Type) error {
	if t.Kind() != reflect.Struct || t.NumField() == 1 {
		return nil
	}
	for f := range t.Fields() {
		if f.Anonymous && (marshalsItself(f.Type) || f.Type.Kind() == reflect.Pointer && marshalsItself(f.Type.Elem())) {
			return fmt.Errorf("%v embeds %v, whose marshaller would leave out the other fields: give that field a name", t, f.Type)
		}
	}
	return nil
}

// shapeOf describes t without the names of its types, which may change freely.
// Outer holds the types that t is nested in.
func shapeOf(t reflect.Type, outer []reflect.Type) (string, error) {
	if i := slices.Index(outer, t); i >= 0 {
		return fmt.Sprintf("^%d", i), nil
	}
	outer = append(outer, t)
	around := func(prefix string) (string, error) {
		shape, err := shapeOf(t.Elem(), outer)
		return prefix + shape, err
	}
	switch {
	case t == reflect.TypeFor[big.Int]():
		return "bigint", nil
	case marshalsItself(t):
		return "opaque", checkEmbedded(t)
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

func shapeOfFields(t reflect.Type, outer []reflect.Type) (string, error) {
	var fields []string
	for f := range t.Fields() {
		tag, ok := f.Tag.Lookup("cbor")
		if !ok {
			tag = f.Tag.Get("json")
		}
		if tag == "-" {
			continue
		}
		if !f.IsExported() && f.Name != "_" && (!f.Anonymous || f.Type.Kind() != reflect.Struct) {
			return "", fmt.Errorf("field %s of %v is unexported, and would be lost", f.Name, t)
		}
		shape, err := shapeOf(f.Type, outer)
		if err != nil {
			return "", err
		}
		if tag != "" {
			shape += " `" + tag + "`"
		}
		fields = append(fields, f.Name+" "+shape)
	}
	return "{" + strings.Join(fields, "; ") + "}", nil
}
