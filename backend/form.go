package backend

import (
	"encoding"
	"encoding/json"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
)

// A jsonForm is how [JSON] writes one Go type. It is worked out once, and both the
// writer and [TypeOf] go by it, so the two cannot disagree.
type jsonForm struct {
	typ      reflect.Type
	kind     Kind
	indirect bool      // a pointer or an interface
	elem     *jsonForm // of a pointer, a list or a map
	key      *jsonForm // of a map
	fields   []jsonField
	appends  bool // a KindText whose AppendText can stand in for its MarshalText
}

type jsonField struct {
	name     string
	label    []byte // the quoted name and a colon
	index    []int
	optional bool
	form     *jsonForm
}

var jsonForms sync.Map // reflect.Type to *jsonForm

func formOf(t reflect.Type) *jsonForm {
	cached, ok := jsonForms.Load(t)
	if !ok {
		cached, _ = jsonForms.LoadOrStore(t, formBuilder{}.build(t))
	}
	return cached.(*jsonForm)
}

// A formBuilder holds the forms that it has begun, since a type may contain itself.
type formBuilder map[reflect.Type]*jsonForm

func (b formBuilder) build(t reflect.Type) *jsonForm {
	if f := b[t]; f != nil {
		return f
	}
	f := &jsonForm{typ: t, kind: kindOf(t), indirect: t.Kind() == reflect.Pointer || t.Kind() == reflect.Interface}
	b[t] = f
	switch {
	case t.Kind() == reflect.Pointer, f.kind == KindList:
		f.elem = b.build(t.Elem())
	case f.kind == KindMap:
		f.key, f.elem = b.build(t.Key()), b.build(t.Elem())
	case f.kind == KindObject:
		f.fields = b.fields(t)
	case f.kind == KindText:
		// A struct may have its two methods from different types, by embedding.
		f.appends = t.Kind() != reflect.Struct && implements[encoding.TextAppender](t)
	}
	return f
}

func kindOf(t reflect.Type) Kind {
	switch {
	case t == reflect.TypeFor[big.Int]():
		return KindBigInt
	case t == reflect.TypeFor[time.Time]():
		return KindTime
	case !marshalsJSON(t) || borrowsMarshaller(t):
		return plainKindOf(t)
	case implements[json.Marshaler](t):
		return KindAny
	default:
		return KindText
	}
}

func plainKindOf(t reflect.Type) Kind {
	switch k := t.Kind(); {
	case k == reflect.Bool:
		return KindBool
	case k >= reflect.Int && k <= reflect.Int64:
		return KindInt
	case k >= reflect.Uint && k <= reflect.Uintptr:
		return KindUint
	case k == reflect.Float32 || k == reflect.Float64:
		return KindFloat
	case k == reflect.String:
		return KindString
	case (k == reflect.Slice || k == reflect.Array) && t.Elem().Kind() == reflect.Uint8:
		return KindBytes
	case k == reflect.Slice || k == reflect.Array:
		return KindList
	case k == reflect.Map:
		return KindMap
	case k == reflect.Struct:
		return KindObject
	default:
		return KindAny
	}
}

func marshalsJSON(t reflect.Type) bool {
	return implements[json.Marshaler](t) || implements[encoding.TextMarshaler](t)
}

// borrowsMarshaller reports whether t embeds a type whose marshaller would leave
// out t's other fields.
func borrowsMarshaller(t reflect.Type) bool {
	if t.Kind() != reflect.Struct || t.NumField() == 1 {
		return false
	}
	for f := range t.Fields() {
		if f.Anonymous && marshalsJSON(pointee(f.Type)) {
			return true
		}
	}
	return false
}

func (b formBuilder) fields(t reflect.Type) (fields []jsonField) {
	var whole []int // the index of the last field that is not spread into t
	for _, f := range reflect.VisibleFields(t) {
		name := jsonName(f)
		if name == "" || whole != nil && slices.Equal(f.Index[:min(len(whole), len(f.Index))], whole) {
			continue
		}
		whole = f.Index
		if !f.IsExported() || name == "-" {
			continue
		}
		var label jsonWriter
		label.string(name)
		_, behindPointer := reflect.Zero(t).FieldByIndexErr(f.Index)
		fields = append(fields, jsonField{name, append(label.out, ':'), f.Index, behindPointer != nil, b.build(f.Type)})
	}
	return fields
}

// jsonName is empty for an embedded struct whose fields stand in its place.
func jsonName(f reflect.StructField) string {
	inner := pointee(f.Type)
	spread := f.Anonymous && inner.Kind() == reflect.Struct && !marshalsJSON(inner)
	if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" || spread {
		return name
	}
	return f.Name
}
