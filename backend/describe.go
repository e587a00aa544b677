package backend

import (
	"reflect"
	"slices"
)

// A TableDescription says what a table's rows look like in [JSON], and so in dump and
// the HTTP API.
type TableDescription struct {
	Name  string `json:"name"`
	Key   Type   `json:"key"`
	Value Type   `json:"value"`
	// KeyFields are the fields that the rows are sorted by, in that order. A field
	// of a nested struct is named "outer.inner", and a key that is no struct "key".
	KeyFields []Field            `json:"key_fields"`
	Indexes   []IndexDescription `json:"indexes"`
}

// An IndexDescription is an index's name, and the fields that it sorts rows by.
type IndexDescription struct {
	Name      string  `json:"name"`
	KeyFields []Field `json:"key_fields"`
}

// A Type says what [JSON] writes for the values of a Go type.
type Type struct {
	Kind Kind `json:"kind"`
	// Bits is the width of a KindInt, KindUint or KindFloat.
	Bits int `json:"bits,omitempty"`
	// Nullable is set for a pointer or an interface, which is null when nil.
	Nullable bool `json:"nullable,omitempty"`
	// Fields are those of a KindObject, in the order that they are written in.
	Fields []Field `json:"fields,omitempty"`
	// Elem is the type of the items of a KindList, or of the values of a KindMap.
	Elem *Type `json:"elem,omitempty"`
}

// A Field is a member of an object, or a field of a key.
type Field struct {
	Name string `json:"name"`
	Type Type   `json:"type"`
	// Optional is set for a field of an embedded pointer, which is left out when that is nil.
	Optional bool `json:"optional,omitempty"`
}

// A Kind is a way in which [JSON] writes values.
type Kind string

// The kinds, with what is written for each.
const (
	KindBool   Kind = "bool"
	KindInt    Kind = "int"    // a number, or a decimal string beyond ±(2^53-1)
	KindUint   Kind = "uint"   // the same
	KindBigInt Kind = "bigint" // a decimal string
	KindFloat  Kind = "float"  // a number, or "NaN", "+Inf" or "-Inf"
	KindString Kind = "string" // a string, or {"hex": "…"} if it is not UTF-8
	KindBytes  Kind = "bytes"  // a string of hexadecimal digits
	KindText   Kind = "text"   // the string that the type's MarshalText gives, such as an address
	KindTime   Kind = "time"   // a string in RFC 3339
	KindList   Kind = "list"
	KindMap    Kind = "map" // an object with any names
	KindObject Kind = "object"
	KindAny    Kind = "any" // an interface, a type with MarshalJSON, or a type within itself
)

// TypeOf describes what [JSON] writes for values of t.
func TypeOf(t reflect.Type) Type { return formOf(t).describe(nil) }

// describe is given the forms around f.
func (f *jsonForm) describe(outer []*jsonForm) Type {
	if slices.Contains(outer, f) {
		return Type{Kind: KindAny, Nullable: f.indirect}
	}
	outer = append(outer, f)
	t := Type{Kind: f.kind}
	switch {
	case f.indirect:
		if f.elem != nil {
			t = f.elem.describe(outer)
		}
		t.Nullable = true
	case f.kind == KindInt || f.kind == KindUint || f.kind == KindFloat:
		t.Bits = f.typ.Bits()
	case f.elem != nil:
		t.Elem = new(f.elem.describe(outer))
	}
	for _, field := range f.fields {
		t.Fields = append(t.Fields, Field{field.name, field.form.describe(outer), field.optional})
	}
	return t
}

// withoutNulls returns the type of an [Ordered] codec, which never decodes to nil.
func (t Type) withoutNulls() Type {
	t.Nullable = false
	for i := range t.Fields {
		t.Fields[i].Type = t.Fields[i].Type.withoutNulls()
	}
	return t
}

// WithType is for a codec whose values have a type that is known only at run time, so
// that T is any. It returns c, with the promise that each value is a t or points to one.
// The [TableDescription] then lists the fields of t.
func WithType[T any](t reflect.Type, c Codec[T]) Codec[T] { return typedCodec[T]{c, t} }

type typedCodec[T any] struct {
	Codec[T]
	held reflect.Type
}

func (c typedCodec[T]) describe() Type { return TypeOf(c.held) }
