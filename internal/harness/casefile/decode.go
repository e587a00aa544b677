package casefile

import (
	"encoding"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/chainfollow/chainfollow/internal/core/notation"
)

// An Error is a mistake at a line of a file.
type Error struct {
	Line int
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// Errorf returns an [*Error].
func Errorf(line int, format string, args ...any) error {
	return &Error{line, fmt.Errorf(format, args...)}
}

// at gives a line to an error that has none.
func at(n *yaml.Node, err error) error {
	if _, placed := errors.AsType[*Error](err); placed || err == nil {
		return err
	}
	return &Error{n.Line, err}
}

// Decode reads a value of any plain type. Unlike the YAML library it refuses
// unknown keys at any depth, and it reads bytes and big integers.
func Decode[T any](n *yaml.Node) (v T, err error) {
	err = decode(n, reflect.ValueOf(&v).Elem())
	return v, err
}

// A decoder is a part of the format that has rules of its own.
type decoder interface{ decode(*yaml.Node) error }

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

func decode(n *yaml.Node, v reflect.Value) error {
	if raw, ok := reflect.TypeAssert[**yaml.Node](v.Addr()); ok {
		*raw = n
		return nil
	}
	if k := v.Kind(); isNull(n) && (k == reflect.Pointer || k == reflect.Slice || k == reflect.Map || k == reflect.Interface) {
		return nil
	}
	switch own := v.Addr().Interface().(type) {
	case *notation.Late:
		own.Read = readerOf(n)
		return nil
	case decoder:
		return at(n, own.decode(n))
	case *big.Int:
		i, err := integer(n)
		if err == nil {
			own.Set(i)
		}
		return at(n, err)
	case encoding.TextUnmarshaler:
		if n.Kind != yaml.ScalarNode {
			return WrongType(n, "text")
		}
		return at(n, own.UnmarshalText([]byte(n.Value)))
	case encoding.BinaryUnmarshaler:
		raw, err := unhex(n)
		if err == nil {
			err = own.UnmarshalBinary(raw)
		}
		return at(n, err)
	}
	return at(n, decodePlain(n, v))
}

func decodePlain(n *yaml.Node, v reflect.Value) error {
	switch k := v.Kind(); {
	case k == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return decode(n, v.Elem())
	case k == reflect.Struct:
		return decodeStruct(n, v)
	case k == reflect.Map:
		return decodeMap(n, v)
	case k == reflect.Slice || k == reflect.Array:
		return decodeList(n, v)
	case k == reflect.String:
		return decodeString(n, v)
	case k == reflect.Bool:
		if n.Decode(v.Addr().Interface()) != nil || isNull(n) {
			return WrongType(n, "true or false")
		}
		return nil
	case v.CanInt() || v.CanUint():
		return decodeInteger(n, v)
	case v.CanFloat():
		f, err := strconv.ParseFloat(n.Value, v.Type().Bits())
		if err != nil {
			return WrongType(n, "a number")
		}
		v.SetFloat(f)
		return nil
	default:
		return fmt.Errorf("a file cannot hold a %v", v.Type())
	}
}

// WrongType returns the error for a value that is not what is wanted.
func WrongType(n *yaml.Node, want string) error {
	got := fmt.Sprintf("%.40q", n.Value)
	switch {
	case n.Kind == yaml.MappingNode:
		got = "a mapping"
	case n.Kind == yaml.SequenceNode:
		got = "a list"
	case isNull(n):
		got = "nothing"
	}
	return Errorf(n.Line, "want %s, not %s", want, got)
}

// maxDigits keeps the quadratic cost of parsing a number small.
const maxDigits = 10_000

// integer takes a leading zero for decimal, as YAML 1.2 does.
func integer(n *yaml.Node) (*big.Int, error) {
	if len(n.Value) > maxDigits {
		return nil, fmt.Errorf("the number has more than %d digits", maxDigits)
	}
	base := 10
	if strings.ContainsAny(n.Value, "xX") {
		base = 0
	}
	i, ok := new(big.Int).SetString(strings.ReplaceAll(n.Value, "_", ""), base)
	if !ok {
		return nil, WrongType(n, "a whole number")
	}
	return i, nil
}

func decodeInteger(n *yaml.Node, v reflect.Value) error {
	switch i, err := integer(n); {
	case err != nil:
		return err
	case v.CanInt() && i.IsInt64() && !v.OverflowInt(i.Int64()):
		v.SetInt(i.Int64())
	case v.CanUint() && i.IsUint64() && !v.OverflowUint(i.Uint64()):
		v.SetUint(i.Uint64())
	default:
		return fmt.Errorf("%.40s is out of the range of %s", n.Value, v.Kind())
	}
	return nil
}

// decodeString also takes {hex: …}, which is how dump writes what is not UTF-8.
func decodeString(n *yaml.Node, v reflect.Value) error {
	if n.Kind == yaml.MappingNode && len(n.Content) == 2 && n.Content[0].Value == "hex" {
		raw, err := unhex(n.Content[1])
		v.SetString(string(raw))
		return err
	}
	if n.Kind != yaml.ScalarNode || isNull(n) {
		return WrongType(n, "text")
	}
	v.SetString(n.Value)
	return nil
}

func unhex(n *yaml.Node) ([]byte, error) {
	raw, err := hex.AppendDecode([]byte{}, []byte(strings.TrimPrefix(strings.ToLower(n.Value), "0x")))
	if err != nil || n.Kind != yaml.ScalarNode {
		return nil, WrongType(n, "bytes in hexadecimal")
	}
	return raw, nil
}

func decodeList(n *yaml.Node, v reflect.Value) (err error) {
	var raw []byte
	size, isBytes := len(n.Content), v.Type().Elem().Kind() == reflect.Uint8
	if isBytes {
		if raw, err = unhex(n); err != nil {
			return err
		}
		size = len(raw)
	} else if n.Kind != yaml.SequenceNode {
		return WrongType(n, "a list")
	}
	if v.Kind() == reflect.Slice {
		v.Set(reflect.MakeSlice(v.Type(), size, size))
	} else if size != v.Len() {
		return fmt.Errorf("want a length of %d, not %d", v.Len(), size)
	}
	if isBytes {
		copy(v.Bytes(), raw)
	}
	for i := 0; i < len(n.Content) && err == nil; i++ {
		err = decode(n.Content[i], v.Index(i))
	}
	return err
}

// Pairs calls yield for each key and value of a mapping, until it fails.
func Pairs(n *yaml.Node, yield func(key, value *yaml.Node) error) error {
	if n.Kind != yaml.MappingNode {
		return WrongType(n, "a mapping")
	}
	for i := 0; i < len(n.Content); i += 2 {
		if err := yield(n.Content[i], n.Content[i+1]); err != nil {
			return at(n.Content[i], err)
		}
	}
	return nil
}

func twice(key *yaml.Node) error { return fmt.Errorf("the key %.40q is there twice", key.Value) }

func decodeMap(n *yaml.Node, v reflect.Value) error {
	v.Set(reflect.MakeMap(v.Type()))
	return Pairs(n, func(key, value *yaml.Node) error {
		k, e := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		if err := decode(key, k); err != nil {
			return err
		}
		if v.MapIndex(k).IsValid() {
			return twice(key)
		}
		err := decode(value, e)
		v.SetMapIndex(k, e)
		return err
	})
}

func decodeStruct(n *yaml.Node, v reflect.Value) error {
	fields, seen := fieldsOf(v.Type()), map[string]bool{}
	return Pairs(n, func(key, value *yaml.Node) error {
		f, err := find(fields, key.Value)
		switch {
		case err != nil:
			return err
		case seen[f.name]:
			return twice(key)
		case isNull(value) && v.FieldByIndex(f.index).Type() == reflect.TypeFor[Note]():
			return nil
		case isNull(value): // or a forgotten expectation would pass
			return fmt.Errorf("%s has no value: give it one, or leave it out", f.name)
		}
		seen[f.name] = true
		return decode(value, v.FieldByIndex(f.index))
	})
}
