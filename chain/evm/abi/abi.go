// Package abi turns the logs, calls and results of EVM contracts into Go values
// and back, by the Solidity ABI specification.
//
// Declare an [Event], a [Call] or a [Function] once, with a signature and the Go
// type of its arguments. That type is a struct with a field for each argument,
// or the argument's own type if there is only one. A field has its argument's
// name, in any case and with any underscores, or a tag `abi:"name"`. Unnamed
// arguments take the other fields in order, and a field tagged `abi:"-"` is left
// alone.
//
//	uintN, intN     *big.Int, or a Go integer that has all of its values
//	address         evm.Address
//	bool            bool
//	bytesN          [N]byte, such as evm.Word; []byte; or string, less the zeros at its end
//	bytes, string   []byte, such as evm.Data, or string
//	T[n], T[]       an array, a slice
//	tuple           a struct
//
// A log holds only the hash of an indexed bytes, string, array or tuple, so such
// an argument is an evm.Hash: see [TopicOf].
//
// A program that learns its signatures as it runs gives any as the Go type. Its
// values are then pointers to the struct that [StructOf] returns.
//
// Declarations are safe for concurrent use. Decoded values share no memory with
// their input, and take no more than a small multiple of its size.
package abi

import (
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/solidity"
)

// must panics on the error of a declaration, which is a mistake in the program.
func must[T any](v T, err error) T {
	if err != nil {
		panic(fmt.Errorf("abi: %w", err))
	}
	return v
}

// A binding ties a list of params to the Go type T.
type binding[T any] struct {
	// topics has the plans of the indexed params, and data those of the others.
	topics, data []plan
	// headSize is the bytes of the data's heads, which is all of it unless it is dynamic.
	headSize int
	dynamic  bool
	// derived is the struct that a value points to if T is any, and otherwise nil.
	derived reflect.Type
}

func bind[T any](params []solidity.Param) (b binding[T], err error) {
	goType := reflect.TypeFor[T]()
	if goType == reflect.TypeFor[any]() {
		b.derived = StructOf(params)
		goType = b.derived
	}
	plans, err := planParams(params, goType)
	if err != nil {
		return b, fmt.Errorf("%v does not fit: %w", goType, err)
	}
	for i, p := range plans {
		if params[i].Indexed {
			b.topics = append(b.topics, p)
			continue
		}
		b.data = append(b.data, p)
		b.headSize += p.head
		b.dynamic = b.dynamic || p.dynamic
	}
	return b, nil
}

func planParams(params []solidity.Param, goType reflect.Type) ([]plan, error) {
	isStruct := goType.Kind() == reflect.Struct
	if len(params) != 1 {
		if !isStruct {
			return nil, fmt.Errorf("there are %d values: use a struct with a field for each", len(params))
		}
		return planFields("", params, goType)
	}
	if isStruct {
		// For one tuple, the struct may hold the tuple or be the tuple.
		plans, err := planFields("", params, goType)
		if err == nil || params[0].Type.Kind != solidity.Tuple || goType.NumField() < len(params[0].Type.Fields) {
			return plans, err
		}
	}
	p, err := planParam(argumentNames(params)[0], params[0], goType)
	return []plan{p}, err
}

var errDataSize = errors.New("the data is not of the size that the signature says")

// decode reads the indexed params from as many topics, and the others from data.
func (b *binding[T]) decode(topics []evm.Word, data []byte) (v T, err error) {
	if len(data) < b.headSize {
		return v, errDataSize
	}
	at := unsafe.Pointer(&v)
	if b.derived != nil {
		value := reflect.New(b.derived)
		v, _ = value.Interface().(T)
		at = value.UnsafePointer()
	}
	for i := range b.topics {
		p := &b.topics[i]
		if err := p.decodeWord((*word)(&topics[i]), unsafe.Add(at, p.offset)); err != nil {
			return *new(T), err
		}
	}
	d := decoder{budget: len(data)}
	if err := d.fields(b.data, data, at); err != nil {
		return *new(T), err
	}
	return v, nil
}

// encode appends the indexed params to topics, and the others to data.
func (b *binding[T]) encode(v T, topics []evm.Word, data []byte) ([]evm.Word, []byte, error) {
	at := unsafe.Pointer(&v)
	if b.derived != nil {
		value := reflect.ValueOf(v)
		if reflect.TypeOf(v) != reflect.PointerTo(b.derived) || value.IsNil() {
			return nil, nil, fmt.Errorf("want a pointer to the struct that abi.StructOf gives, not a %T", v)
		}
		at = value.UnsafePointer()
	}
	for p, at := range fieldsAt(b.topics, at) {
		w, err := p.encodeWord(at)
		if err != nil {
			return nil, nil, err
		}
		topics = append(topics, w)
	}
	data, err := appendMembers(data, fieldsAt(b.data, at))
	return topics, data, err
}
