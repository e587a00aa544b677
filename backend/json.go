package backend

import (
	"encoding"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

// JSON writes v as dump and the HTTP API write keys and values. It is
// [json.Marshal] without the losses:
//
//   - bytes are hexadecimal strings;
//   - a [big.Int] is a decimal string, and so is any integer beyond ±(2^53-1),
//     which JavaScript would round;
//   - a string that is not UTF-8 is {"hex": "…"};
//   - NaN and the infinities are strings, and a nil slice or map is empty.
//
// A field's `json` tag gives its name, or "-" to leave it out.
func JSON[T any](v T) (json.RawMessage, error) {
	var w jsonWriter
	w.value(reflect.ValueOf(&v).Elem())
	return w.out, w.err
}

const maxSafeInteger = 1<<53 - 1

// A jsonWriter walks values itself. A JSON library would heed tag options such as
// omitempty and refuse struct keys, and with hooks for the rules above it is slower.
type jsonWriter struct {
	out []byte
	err error
}

func (w *jsonWriter) raw(text string) { w.out = append(w.out, text...) }

func (w *jsonWriter) keep(out []byte, err error) {
	if w.out = append(w.out, out...); w.err == nil {
		w.err = err
	}
}

func (w *jsonWriter) number(text string, safe bool) {
	if safe {
		w.raw(text)
	} else {
		w.out = strconv.AppendQuote(w.out, text)
	}
}

func (w *jsonWriter) hex(b []byte) {
	w.out = append(hex.AppendEncode(append(w.out, '"'), b), '"')
}

func (w *jsonWriter) value(v reflect.Value) {
	if k := v.Kind(); k == reflect.Pointer || k == reflect.Interface {
		if v.IsNil() {
			w.raw("null")
		} else {
			w.value(v.Elem())
		}
		return
	}
	if !v.CanAddr() { // methods may have pointer receivers
		addressable := reflect.New(v.Type()).Elem()
		addressable.Set(v)
		v = addressable
	}
	switch own := v.Addr().Interface().(type) {
	case *big.Int:
		w.number(own.String(), false)
	case json.Marshaler, encoding.TextMarshaler:
		if borrowsMarshaller(v.Type()) {
			w.plain(v)
		} else {
			w.keep(json.Marshal(own))
		}
	default:
		w.plain(v)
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

func (w *jsonWriter) plain(v reflect.Value) {
	switch k := v.Kind(); {
	case k == reflect.Bool:
		w.raw(strconv.FormatBool(v.Bool()))
	case v.CanInt():
		w.number(strconv.FormatInt(v.Int(), 10), v.Int() >= -maxSafeInteger && v.Int() <= maxSafeInteger)
	case v.CanUint():
		w.number(strconv.FormatUint(v.Uint(), 10), v.Uint() <= maxSafeInteger)
	case v.CanFloat():
		w.number(strconv.FormatFloat(v.Float(), 'g', -1, v.Type().Bits()), math.Abs(v.Float()) <= math.MaxFloat64)
	case k == reflect.String:
		w.string(v.String())
	case k == reflect.Slice || k == reflect.Array:
		w.list(v)
	case k == reflect.Map:
		w.mapping(v)
	case k == reflect.Struct:
		w.raw("{")
		for _, f := range jsonFields(v.Type()) {
			if field, err := v.FieldByIndexErr(f.index); err == nil { // not behind a nil pointer
				w.separate()
				w.keep(f.label, nil)
				w.value(field)
			}
		}
		w.raw("}")
	default:
		w.keep(nil, fmt.Errorf("%v has no JSON form", v.Type()))
	}
}

func (w *jsonWriter) string(s string) {
	if utf8.ValidString(s) {
		w.keep(json.Marshal(s))
		return
	}
	w.raw(`{"hex":`)
	w.hex([]byte(s))
	w.raw("}")
}

// separate writes the comma before any member but the first.
func (w *jsonWriter) separate() {
	if last := w.out[len(w.out)-1]; last != '{' && last != '[' {
		w.raw(",")
	}
}

func (w *jsonWriter) list(v reflect.Value) {
	if v.Type().Elem().Kind() == reflect.Uint8 {
		w.hex(v.Bytes())
		return
	}
	w.raw("[")
	for i := range v.Len() {
		w.separate()
		w.value(v.Index(i))
	}
	w.raw("]")
}

// mapping writes a key that is not a JSON string as a string of its JSON.
func (w *jsonWriter) mapping(v reflect.Value) {
	members := make([]string, 0, v.Len())
	for key, value := range v.Seq2() {
		var member jsonWriter
		if member.value(key); member.err == nil && member.out[0] != '"' {
			member.out, member.err = json.Marshal(string(member.out))
		}
		member.raw(":")
		member.value(value)
		w.keep(nil, member.err)
		members = append(members, string(member.out))
	}
	slices.Sort(members)
	w.raw("{" + strings.Join(members, ",") + "}")
}

type jsonField struct {
	label []byte // the quoted name and a colon
	index []int
}

var jsonFieldsOf sync.Map // reflect.Type to []jsonField

func jsonFields(t reflect.Type) []jsonField {
	if cached, ok := jsonFieldsOf.Load(t); ok {
		fields, _ := cached.([]jsonField)
		return fields
	}
	var (
		fields []jsonField
		whole  []int // the index of the last field that is not spread into t
	)
	for _, f := range reflect.VisibleFields(t) {
		name := jsonName(f)
		if name == "" || whole != nil && slices.Equal(f.Index[:min(len(whole), len(f.Index))], whole) {
			continue
		}
		if whole = f.Index; !f.IsExported() || name == "-" {
			continue
		}
		var label jsonWriter
		label.string(name)
		fields = append(fields, jsonField{append(label.out, ':'), f.Index})
	}
	jsonFieldsOf.Store(t, fields)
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
