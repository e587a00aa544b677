// Package sample makes up the arguments and results of contracts for tests. It takes them
// from a few values, so that they meet each other, and the ends of each range are among them.
package sample

import (
	"encoding/binary"
	"math/big"
	"math/rand/v2"
	"reflect"
	"slices"

	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/chain/evm/abi"
	"github.com/chainfollow/chainfollow/chain/evm/solidity"
)

// A Chooser returns a number from 0 to n-1. Zero gives the simplest value.
type Chooser func(n int) int

func oneOf[T any](choose Chooser, values ...T) T { return values[choose(len(values))] }

// Address returns one of three addresses, or zero.
func (choose Chooser) Address() evm.Address { return evm.Address{19: oneOf[byte](choose, 1, 2, 3, 0)} }

// Number returns an integer of a type, which is small more often than not.
func (choose Chooser) Number(t solidity.Type) *big.Int {
	one := big.NewInt(1)
	if t.Kind == solidity.Uint {
		limit := new(big.Int).Lsh(one, uint(t.Size))
		return oneOf(choose, one, big.NewInt(2), new(big.Int), big.NewInt(100), new(big.Int).Sub(limit, one))
	}
	limit := new(big.Int).Lsh(one, uint(t.Size-1))
	return oneOf(choose, one, big.NewInt(-1), new(big.Int), big.NewInt(100), new(big.Int).Sub(limit, one), new(big.Int).Neg(limit))
}

// Values returns a pointer to the [abi.StructOf] the params.
func (choose Chooser) Values(params []solidity.Param) any {
	v := reflect.New(abi.StructOf(params))
	choose.fill(v.Elem(), solidity.Type{Kind: solidity.Tuple, Fields: params})
	return v.Interface()
}

func (choose Chooser) fill(v reflect.Value, t solidity.Type) {
	switch t.Kind {
	case solidity.Uint, solidity.Int:
		switch n := choose.Number(t); {
		case v.CanUint():
			v.SetUint(n.Uint64())
		case v.CanInt():
			v.SetInt(n.Int64())
		default:
			v.Set(reflect.ValueOf(n))
		}
	case solidity.Address:
		v.Set(reflect.ValueOf(choose.Address()))
	case solidity.Bool:
		v.SetBool(oneOf(choose, true, false))
	case solidity.FixedBytes:
		v.Set(reflect.ValueOf(slices.Repeat([]byte{oneOf[byte](choose, 1, 0, 0xff)}, t.Size)).Convert(v.Type()))
	case solidity.Bytes, solidity.String:
		v.Set(reflect.ValueOf(oneOf(choose, "a", "b", "", "longer than a word, and not UTF-8: \x00\xff")).Convert(v.Type()))
	case solidity.Slice, solidity.Array:
		if t.Kind == solidity.Slice {
			n := oneOf(choose, 1, 2, 0)
			v.Set(reflect.MakeSlice(v.Type(), n, n))
		}
		for i := range v.Len() {
			choose.fill(v.Index(i), *t.Elem)
		}
	case solidity.Tuple:
		for i, p := range t.Fields {
			if p.Hashed() {
				p.Type = solidity.Type{Kind: solidity.FixedBytes, Size: solidity.WordSize}
			}
			choose.fill(v.Field(i), p.Type)
		}
	}
}

// Result makes up the outcome of a call, which is the same for the same seed and request.
// One in six reverts.
func Result(seed uint64, r evm.Request, s solidity.Signature) (evm.Result, error) {
	hash := solidity.Keccak(slices.Concat(r.To[:], r.Input))
	choose := Chooser(rand.New(rand.NewPCG(seed, binary.BigEndian.Uint64(hash[:]))).IntN)
	if choose(6) == 0 {
		return evm.Result{Reverted: true}, nil
	}
	function, err := abi.ParseFunction[any, any](s.String())
	if err != nil {
		return evm.Result{}, err
	}
	data, err := function.Encode(choose.Values(s.Outputs))
	return evm.Result{Data: data}, err
}
