package backend

import (
	"bytes"
	"fmt"
	"math"
	"reflect"

	"github.com/fxamacker/cbor/v2"
)

// Struct returns a codec of values of any plain type: structs, slices, maps,
// pointers, numbers, strings, big.Int, time.Time, and types with MarshalBinary.
// It writes deterministic CBOR, and heeds `cbor` and `json` field tags. The shape
// of T is part of the database's identity.
//
// So are the import path and name of a type that marshals itself, such as
// "net/netip.Addr". To rename or move one of your own and keep the database, give
// it a method StoredName() string that returns the old ones.
//
// A field with the tag stored:"added" is stored, and is no part of the shape. So a
// database from before it was added still opens, and reads it as zero.
//
// A time is read back in UTC, and a pointer to the zero time as nil. One beyond
// the year 9999 fails the block, so store a time that users choose as an integer.
//
// It panics on a type that would lose data, such as one with an unexported
// field, an interface, or two fields of one name.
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
