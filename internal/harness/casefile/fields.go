package casefile

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A field is a key of the mapping that stands for a struct.
type field struct {
	name     string
	index    []int
	exported bool
}

var wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])`)

// knownFields maps a type to its fields. Naming them costs far more than
// decoding a value, and a file may have a million values.
var knownFields sync.Map

func fieldsOf(t reflect.Type) []field {
	known, ok := knownFields.Load(t)
	if !ok {
		known, _ = knownFields.LoadOrStore(t, nameFields(t))
	}
	fields, _ := known.([]field)
	return fields
}

// nameFields names each field by its json tag, or else in snake_case. The fields
// of an embedded struct take its place.
func nameFields(t reflect.Type) (fields []field) {
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if f.Anonymous && name == "" && f.Type.Kind() == reflect.Struct {
			for _, inner := range fieldsOf(f.Type) {
				inner.index = slices.Concat(f.Index, inner.index)
				fields = append(fields, inner)
			}
			continue
		}
		if name == "" || name == "-" {
			name = strings.ToLower(wordStart.ReplaceAllString(f.Name, "${1}_$2"))
		}
		fields = append(fields, field{name, f.Index, f.IsExported()})
	}
	return fields
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// sameName ignores letter case and what is between words.
func sameName(a, b string) bool {
	return a == b || strings.EqualFold(separators.Replace(a), separators.Replace(b))
}

func find(fields []field, key string) (field, error) {
	i := slices.IndexFunc(fields, func(f field) bool { return f.exported && f.name == key })
	if i < 0 {
		i = slices.IndexFunc(fields, func(f field) bool { return f.exported && sameName(f.name, key) })
	}
	if i >= 0 {
		return fields[i], nil
	}
	var names []string
	for _, f := range fields {
		if f.exported {
			names = append(names, f.name)
		}
	}
	return field{}, fmt.Errorf("unknown key %.40q: the keys here are %s", key, strings.Join(names, ", "))
}
