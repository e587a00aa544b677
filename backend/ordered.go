package backend

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"strings"
	"unsafe"
)

// A KeyCodec is a [Codec] whose bytes sort as its values do.
type KeyCodec[T any] struct {
	parts  []part
	hasBig bool
}

// Ordered returns the codec of a key type: a string, a byte slice or array, a
// bool, an integer of any size, a [*big.Int], or a struct of those with exported
// fields. A struct is a tuple, and sorts by its fields in turn. The codec serves
// for values too, and is faster and more compact than [Struct].
//
// It panics on any other type.
func Ordered[T any]() *KeyCodec[T] {
	t := reflect.TypeFor[T]()
	c := &KeyCodec[T]{}
	if err := c.add("", "", t, 0); err != nil {
		panic(fmt.Sprintf("backend.Ordered[%v]: %v", t, err))
	}
	if n := len(c.parts); n > 0 {
		c.parts[n-1].last = true
	}
	return c
}

func (c *KeyCodec[T]) add(name, label string, t reflect.Type, offset uintptr) error {
	if t.Kind() == reflect.Struct {
		for f := range t.Fields() {
			if !f.IsExported() {
				return fmt.Errorf("field %s of %v is unexported", f.Name, t)
			}
			if err := c.add(dotted(name, f.Name), dotted(label, jsonName(f)), f.Type, offset+f.Offset); err != nil {
				return err
			}
		}
		return nil
	}
	p, ok := partOf(t)
	if !ok {
		return fmt.Errorf("%v has no order: keys are made of strings, bytes, bools, integers and *big.Int", t)
	}
	p.name, p.label, p.offset = name, cmp.Or(label, "key"), offset
	c.parts, c.hasBig = append(c.parts, p), c.hasBig || p.kind == bigPart
	return nil
}

func dotted(outer, inner string) string { return strings.Trim(outer+"."+inner, ".") }

func (c *KeyCodec[T]) name() string {
	if reflect.TypeFor[T]().Kind() != reflect.Struct {
		return c.parts[0].format()
	}
	fields := make([]string, len(c.parts))
	for i, p := range c.parts {
		fields[i] = p.name + " " + p.format()
	}
	return "(" + strings.Join(fields, ", ") + ")"
}

// appendParts appends the first n parts of v. It reaches them by offset, since
// reflection would move each key to the heap.
func (c *KeyCodec[T]) appendParts(dst []byte, v *T, n int) []byte {
	for i := range n {
		p := &c.parts[i]
		dst = p.append(dst, unsafe.Add(unsafe.Pointer(v), p.offset))
	}
	return dst
}

func (c *KeyCodec[T]) append(dst []byte, v T) ([]byte, error) { //nolint:unused // it implements Codec
	return c.appendParts(dst, &v, len(c.parts)), nil
}

var errMalformed = errors.New("the bytes do not fit the codec")

func (c *KeyCodec[T]) decode(b []byte) (v T, err error) {
	if rest, ok := c.cut(b, &v); !ok || len(rest) > 0 {
		return v, errMalformed
	}
	return v, nil
}

// cut sets v from the start of b, and returns the rest.
func (c *KeyCodec[T]) cut(b []byte, v *T) (rest []byte, ok bool) {
	for i := range c.parts {
		p := &c.parts[i]
		if b, ok = p.decode(b, unsafe.Add(unsafe.Pointer(v), p.offset)); !ok {
			return nil, false
		}
	}
	return b, true
}

func (c *KeyCodec[T]) describe() Type { return TypeOf(reflect.TypeFor[T]()).withoutNulls() }

func (c *KeyCodec[T]) fields() []Field {
	fields := make([]Field, len(c.parts))
	for i, p := range c.parts {
		fields[i] = Field{Name: p.label, Type: TypeOf(p.typ).withoutNulls()}
	}
	return fields
}

func (c *KeyCodec[T]) zero() (v T) {
	if c.hasBig {
		for _, p := range c.parts {
			if p.kind == bigPart {
				*(**big.Int)(unsafe.Add(unsafe.Pointer(&v), p.offset)) = new(big.Int)
			}
		}
	}
	return v
}

// parse returns the key that has these first fields.
func (c *KeyCodec[T]) parse(fields []string) (*T, error) {
	if len(fields) > len(c.parts) {
		return nil, fmt.Errorf("a key has %d fields, not %d", len(c.parts), len(fields))
	}
	v := new(T)
	for i, text := range fields {
		p := c.parts[i]
		if err := p.parse(text, reflect.NewAt(p.typ, unsafe.Add(unsafe.Pointer(v), p.offset)).Elem()); err != nil {
			return nil, fmt.Errorf("%s %.80q is not a valid %s", p.label, text, p.format())
		}
	}
	return v, nil
}
