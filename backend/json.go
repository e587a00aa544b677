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
	w.value(formOf(reflect.TypeFor[T]()), reflect.ValueOf(&v).Elem())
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
	w.out = append(w.out, out...)
	if w.err == nil {
		w.err = err
	}
}

// quoteIf writes a quotation mark, for either end of a number that needs them.
func (w *jsonWriter) quoteIf(needed bool) {
	if needed {
		w.raw(`"`)
	}
}

func (w *jsonWriter) hex(b []byte) {
	w.out = append(hex.AppendEncode(append(w.out, '"'), b), '"')
}

func (w *jsonWriter) value(f *jsonForm, v reflect.Value) {
	switch {
	case f.indirect && v.IsNil():
		w.raw("null")
	case f.indirect && f.elem != nil:
		w.value(f.elem, v.Elem())
	case f.indirect:
		w.value(formOf(v.Elem().Type()), v.Elem())
	case v.CanAddr():
		w.direct(f, v)
	default: // methods may have pointer receivers
		addressable := reflect.New(f.typ).Elem()
		addressable.Set(v)
		w.direct(f, addressable)
	}
}

func (w *jsonWriter) direct(f *jsonForm, v reflect.Value) {
	switch f.kind {
	case KindBool:
		w.out = strconv.AppendBool(w.out, v.Bool())
	case KindInt:
		wide := v.Int() < -maxSafeInteger || v.Int() > maxSafeInteger
		w.quoteIf(wide)
		w.out = strconv.AppendInt(w.out, v.Int(), 10)
		w.quoteIf(wide)
	case KindUint:
		wide := v.Uint() > maxSafeInteger
		w.quoteIf(wide)
		w.out = strconv.AppendUint(w.out, v.Uint(), 10)
		w.quoteIf(wide)
	case KindFloat:
		named := math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)
		w.quoteIf(named)
		w.out = strconv.AppendFloat(w.out, v.Float(), 'g', -1, f.typ.Bits())
		w.quoteIf(named)
	case KindBigInt:
		w.big(v.Addr().Interface().(*big.Int))
	case KindString:
		w.string(v.String())
	case KindBytes:
		w.hex(v.Bytes())
	case KindText:
		w.text(f, v.Addr())
	case KindList:
		w.list(f, v)
	case KindMap:
		w.mapping(f, v)
	case KindObject:
		w.object(f, v)
	case KindTime, KindAny:
		if own, ok := reflect.TypeAssert[json.Marshaler](v.Addr()); ok {
			w.keep(json.Marshal(own))
		} else {
			w.keep(nil, fmt.Errorf("%v has no JSON form", f.typ))
		}
	}
}

func (w *jsonWriter) big(n *big.Int) {
	w.raw(`"`)
	if n.IsUint64() { // several times as fast
		w.out = strconv.AppendUint(w.out, n.Uint64(), 10)
	} else {
		w.out = n.Append(w.out, 10)
	}
	w.raw(`"`)
}

func (w *jsonWriter) string(s string) {
	if utf8.ValidString(s) {
		start := len(w.out)
		w.out = append(append(w.out, '"'), s...)
		w.endString(start)
		return
	}
	w.raw(`{"hex":`)
	w.hex([]byte(s))
	w.raw("}")
}

func (w *jsonWriter) text(f *jsonForm, pointer reflect.Value) {
	start := len(w.out)
	w.raw(`"`)
	if !f.appends {
		w.keep(pointer.Interface().(encoding.TextMarshaler).MarshalText())
	} else if out, err := pointer.Interface().(encoding.TextAppender).AppendText(w.out); err == nil {
		w.out = out
	} else {
		w.keep(nil, err)
	}
	w.endString(start)
}

// needsNoEscape has the ASCII characters that [json.Marshal] leaves as they are.
var needsNoEscape = func() (set [256]bool) {
	for c := ' '; c <= '~'; c++ {
		set[c] = !strings.ContainsRune(`"\<>&`, c)
	}
	return set
}()

// endString ends the string whose quotation mark is at start, and escapes its text.
func (w *jsonWriter) endString(start int) {
	text := w.out[start+1:]
	for _, c := range text {
		if !needsNoEscape[c] {
			w.out = w.out[:start]
			w.keep(json.Marshal(string(text)))
			return
		}
	}
	w.raw(`"`)
}

// separate writes the comma before any member but the first.
func (w *jsonWriter) separate() {
	if last := w.out[len(w.out)-1]; last != '{' && last != '[' {
		w.raw(",")
	}
}

func (w *jsonWriter) object(f *jsonForm, v reflect.Value) {
	w.raw("{")
	for i := range f.fields {
		field := &f.fields[i]
		if member, err := v.FieldByIndexErr(field.index); err == nil { // not behind a nil pointer
			w.separate()
			w.out = append(w.out, field.label...)
			w.value(field.form, member)
		}
	}
	w.raw("}")
}

func (w *jsonWriter) list(f *jsonForm, v reflect.Value) {
	w.raw("[")
	for i := range v.Len() {
		w.separate()
		w.value(f.elem, v.Index(i))
	}
	w.raw("]")
}

// mapping writes a key that is not a JSON string as a string of its JSON.
func (w *jsonWriter) mapping(f *jsonForm, v reflect.Value) {
	members := make([]string, 0, v.Len())
	for key, value := range v.Seq2() {
		var member jsonWriter
		member.value(f.key, key)
		if member.err == nil && member.out[0] != '"' {
			member.out, member.err = json.Marshal(string(member.out))
		}
		member.raw(":")
		member.value(f.elem, value)
		w.keep(nil, member.err)
		members = append(members, string(member.out))
	}
	slices.Sort(members)
	w.raw("{" + strings.Join(members, ",") + "}")
}
