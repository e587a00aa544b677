package casefile

import (
	"cmp"
	"encoding"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/chainfollow/chainfollow/internal/core/notation"
)

// Encode is the inverse of [Decode]. It leaves out fields that are zero, and
// refuses a value that it would not get back.
func Encode[T any](v T) (*yaml.Node, error) { return encode(reflect.ValueOf(&v).Elem(), 0) }

// Line returns v as a file has it, or as Go prints it if no file can.
func Line[T any](v T) string {
	n, err := Encode(v)
	if err != nil {
		return fmt.Sprintf("%+v", v)
	}
	return Flow(n)
}

// Flow returns n on one line.
func Flow(n *yaml.Node) string {
	flow := *n
	flow.Style |= yaml.FlowStyle
	text, _ := yaml.Marshal(&flow) // only a node that is malformed fails
	return strings.TrimSpace(string(text))
}

// An encoder is the other half of a [decoder].
type encoder interface{ encode() (*yaml.Node, error) }

func scalar(v any) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(v)} }

func mapping(pairs ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: pairs}
}

var needsNoQuotes = regexp.MustCompile(`^[A-Za-z][\w./+-]*( [\w./+-]+)*$`)

func text(s string) *yaml.Node {
	if !utf8.ValidString(s) {
		return mapping(scalar("hex"), text(hex.EncodeToString([]byte(s))))
	}
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: s}
	if !needsNoQuotes.MatchString(s) {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

func hexText(b []byte) *yaml.Node { return text("0x" + hex.EncodeToString(b)) }

func encode(v reflect.Value, depth int) (*yaml.Node, error) {
	if depth > 2*maxDepth {
		return nil, errors.New("it is nested too deeply, or holds itself")
	}
	if k := v.Kind(); (k == reflect.Pointer || k == reflect.Slice || k == reflect.Map || k == reflect.Interface) && v.IsNil() {
		return scalar("null"), nil
	}
	if !v.CanAddr() { // methods may have pointer receivers
		addressable := reflect.New(v.Type()).Elem()
		addressable.Set(v)
		v = addressable
	}
	switch own := v.Addr().Interface().(type) {
	case **yaml.Node:
		return *own, nil
	case *notation.Late:
		return encode(reflect.ValueOf(own.Value), depth)
	case encoder:
		return own.encode()
	case *big.Int:
		return scalar(own), nil
	case interface {
		encoding.TextMarshaler
		encoding.TextUnmarshaler
	}:
		raw, err := own.MarshalText()
		return text(string(raw)), err
	case interface {
		encoding.BinaryMarshaler
		encoding.BinaryUnmarshaler
	}:
		raw, err := own.MarshalBinary()
		return hexText(raw), err
	}
	return encodePlain(v, depth+1)
}

func encodePlain(v reflect.Value, depth int) (*yaml.Node, error) {
	switch k := v.Kind(); {
	case k == reflect.Pointer:
		return encode(v.Elem(), depth)
	case k == reflect.Struct:
		return encodeStruct(v, depth)
	case k == reflect.Map:
		return encodeMap(v, depth)
	case k == reflect.Slice || k == reflect.Array:
		return encodeList(v, depth)
	case k == reflect.String:
		return text(v.String()), nil
	case k == reflect.Bool:
		return scalar(v.Bool()), nil
	case v.CanInt():
		return scalar(v.Int()), nil
	case v.CanUint():
		return scalar(v.Uint()), nil
	case v.CanFloat():
		return scalar(v.Float()), nil
	default:
		return nil, fmt.Errorf("a file cannot hold a %v", v.Type())
	}
}

func encodeList(v reflect.Value, depth int) (*yaml.Node, error) {
	if v.Type().Elem().Kind() == reflect.Uint8 {
		return hexText(v.Bytes()), nil
	}
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for i := range v.Len() {
		n, err := encode(v.Index(i), depth)
		if err != nil {
			return nil, err
		}
		list.Content = append(list.Content, n)
	}
	return list, nil
}

func encodeMap(v reflect.Value, depth int) (*yaml.Node, error) {
	var pairs [][]*yaml.Node
	for key, value := range v.Seq2() {
		k, keyErr := encode(key, depth)
		e, err := encode(value, depth)
		if err = cmp.Or(keyErr, err); err != nil {
			return nil, err
		}
		pairs = append(pairs, []*yaml.Node{k, e})
	}
	slices.SortFunc(pairs, func(a, b []*yaml.Node) int { return cmp.Compare(Flow(a[0]), Flow(b[0])) })
	return mapping(slices.Concat(pairs...)...), nil
}

func encodeStruct(v reflect.Value, depth int) (*yaml.Node, error) {
	fields, m := fieldsOf(v.Type()), mapping()
	for _, f := range fields {
		value := v.FieldByIndex(f.index)
		if value.IsZero() {
			continue
		}
		if found, _ := find(fields, f.name); !slices.Equal(found.index, f.index) {
			return nil, fmt.Errorf("field %s of %v is unexported or shadowed", v.Type().FieldByIndex(f.index).Name, v.Type())
		}
		n, err := encode(value, depth)
		if err != nil {
			return nil, err
		}
		m.Content = append(m.Content, text(f.name), n)
	}
	return m, nil
}
