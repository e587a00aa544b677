package abi

import (
	"fmt"
	"math/big"
	"reflect"

	geth "github.com/ethereum/go-ethereum/accounts/abi"
	"pgregory.net/rapid"
)

// A param is one of a JSON ABI, which both sides read for themselves.
type param struct {
	Name       string  `json:"name"`
	Type       string  `json:"type"`
	Components []param `json:"components,omitempty"`
	Indexed    bool    `json:"indexed,omitempty"`
}

func drawParams(t *rapid.T, least, depth int) []param {
	params := make([]param, rapid.IntRange(least, 4).Draw(t, "params"))
	for i := range params {
		p := &params[i]
		p.Name = fmt.Sprint("p", i)
		p.Type = rapid.SampledFrom([]string{"uint", "int", "bytesN", "address", "bool", "bytes", "string", "function", "tuple", "tuple"}).Draw(t, "type")
		switch size := rapid.IntRange(1, 32).Draw(t, "size"); {
		case p.Type == "uint" || p.Type == "int":
			p.Type += fmt.Sprint(8 * size)
		case p.Type == "bytesN" || p.Type == "tuple" && depth == 0:
			p.Type = fmt.Sprint("bytes", size)
		case p.Type == "tuple":
			p.Components = drawParams(t, 1, depth-1)
		}
		for range 2 {
			p.Type += rapid.SampledFrom([]string{"", "", "", "", "[]", "[1]", "[3]"}).Draw(t, "array")
		}
	}
	return params
}

// drawValue returns a value of the Go type that go-ethereum has for typ.
func drawValue(t *rapid.T, typ geth.Type) reflect.Value {
	v := reflect.New(typ.GetType()).Elem()
	switch typ.T {
	case geth.UintTy, geth.IntTy:
		switch n := drawInteger(t, typ); {
		case v.CanInt():
			v.SetInt(n.Int64())
		case v.CanUint():
			v.SetUint(n.Uint64())
		default:
			v.Set(reflect.ValueOf(n))
		}
	case geth.BoolTy:
		v.SetBool(rapid.Bool().Draw(t, "bool"))
	case geth.StringTy:
		v.SetString(string(drawBytes(t, rapid.IntRange(0, 70).Draw(t, "length"))))
	case geth.BytesTy:
		v.SetBytes(drawBytes(t, rapid.IntRange(0, 70).Draw(t, "length")))
	case geth.SliceTy, geth.ArrayTy:
		if typ.T == geth.SliceTy {
			n := rapid.IntRange(0, 3).Draw(t, "length")
			v = reflect.MakeSlice(v.Type(), n, n)
		}
		for i := range v.Len() {
			v.Index(i).Set(drawValue(t, *typ.Elem))
		}
	case geth.TupleTy:
		for i, field := range typ.TupleElems {
			v.Field(i).Set(drawValue(t, *field))
		}
	default:
		copy(v.Bytes(), drawBytes(t, v.Len()))
	}
	return v
}

func drawBytes(t *rapid.T, n int) []byte { return rapid.SliceOfN(rapid.Byte(), n, n).Draw(t, "bytes") }

// drawInteger often gives 0, -1 and the type's limits.
func drawInteger(t *rapid.T, typ geth.Type) *big.Int {
	one := big.NewInt(1)
	values := new(big.Int).Lsh(one, uint(typ.Size))
	half := new(big.Int).Rsh(values, 1)
	n := rapid.SampledFrom([]*big.Int{
		new(big.Int).SetBytes(drawBytes(t, typ.Size/8)), new(big.Int), half, new(big.Int).Sub(half, one), new(big.Int).Sub(values, one),
	}).Draw(t, "integer")
	if typ.T == geth.IntTy && n.Cmp(half) >= 0 {
		return new(big.Int).Sub(n, values)
	}
	return n
}

// describe writes a value of typ alike, whichever side's Go type it has.
func describe(typ geth.Type, v reflect.Value) string {
	var members []string
	switch typ.T {
	case geth.UintTy, geth.IntTy, geth.BoolTy:
		return fmt.Sprint(v.Interface())
	case geth.StringTy:
		return fmt.Sprintf("%q", v.String())
	case geth.SliceTy, geth.ArrayTy:
		for _, element := range v.Seq2() {
			members = append(members, describe(*typ.Elem, element))
		}
	case geth.TupleTy:
		for i, field := range typ.TupleElems {
			members = append(members, describe(*field, v.Field(i)))
		}
	default:
		raw := make([]byte, v.Len())
		reflect.Copy(reflect.ValueOf(raw), v)
		return fmt.Sprintf("0x%x", raw)
	}
	return fmt.Sprint(members)
}
