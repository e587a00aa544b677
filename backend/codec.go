//nolint:unused // the linter does not see that generic methods implement Codec
package backend

import (
	"bytes"
	"math/big"
	"reflect"
)

// A Codec turns values into bytes and back, the same way every time. Use a
// [KeyCodec], [Struct] or [NewCodec].
type Codec[T any] interface {
	// name is recorded in the database, so that no other format reads its rows.
	name() string
	append(dst []byte, v T) ([]byte, error)
	// decode neither keeps nor changes b.
	decode(b []byte) (T, error)
	// zero stands for an absent value.
	zero() T
	// describe says what [JSON] writes for the values that decode returns.
	describe() Type
}

// The codecs of common types, for keys and for values. See [Ordered].
var (
	String = Ordered[string]()
	Bytes  = Ordered[[]byte]()
	Bool   = Ordered[bool]()
	Int64  = Ordered[int64]()
	Uint32 = Ordered[uint32]()
	Uint64 = Ordered[uint64]()
	// BigInt takes nil for zero, and gives a new zero for an absent value.
	BigInt = Ordered[*big.Int]()
	// Empty is the value of a table that is a set.
	Empty = Ordered[struct{}]()
)

// NewCodec returns a codec of values in a format of your own, such as protobuf.
// Encode appends to dst. Change the name whenever the format changes.
func NewCodec[T any](name string, encode func(dst []byte, v T) ([]byte, error), decode func([]byte) (T, error)) Codec[T] {
	return funcCodec[T]{"custom " + name, encode, func(b []byte) (T, error) { return decode(bytes.Clone(b)) }}
}

type funcCodec[T any] struct {
	format    string
	encode    func([]byte, T) ([]byte, error)
	unmarshal func([]byte) (T, error)
}

func (c funcCodec[T]) name() string               { return c.format }
func (c funcCodec[T]) decode(b []byte) (T, error) { return c.unmarshal(b) }
func (funcCodec[T]) zero() (v T)                  { return v }
func (funcCodec[T]) describe() Type               { return TypeOf(reflect.TypeFor[T]()) }

// append copies what encode returns if that is not dst's memory: the session
// reuses the result as scratch space, and takes nil for a deletion.
func (c funcCodec[T]) append(dst []byte, v T) ([]byte, error) {
	encoded, err := c.encode(dst[len(dst):], v)
	return append(dst, encoded...), err
}
