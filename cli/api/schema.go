package api

import (
	"slices"

	"github.com/chainfollow/chainfollow/backend"
)

// schemaOf returns the OpenAPI schema of what [backend.JSON] writes for a type.
func schemaOf(t backend.Type) object {
	schema := schemaOfKind(t)
	if t.Nullable {
		schema["nullable"] = true
	}
	return schema
}

func schemaOfKind(t backend.Type) object {
	text := func(pattern string) object { return object{"type": "string", "pattern": pattern} }
	either := func(usual, otherwise object, when string) object {
		return object{"oneOf": []object{usual, otherwise}, "description": when}
	}
	const decimal, hex = "^-?[0-9]+$", "^([0-9a-f]{2})*$"
	switch t.Kind {
	case backend.KindBool:
		return object{"type": "boolean"}
	case backend.KindInt, backend.KindUint:
		if t.Bits < 64 {
			return object{"type": "integer"}
		}
		return either(object{"type": "integer"}, text(decimal), "A string beyond 2^53-1.")
	case backend.KindBigInt:
		return text(decimal)
	case backend.KindFloat:
		return either(object{"type": "number"}, object{"type": "string", "enum": []string{"NaN", "+Inf", "-Inf"}}, "A string unless it is finite.")
	case backend.KindString:
		return either(object{"type": "string"}, record(object{"hex": text(hex)}), "An object unless it is UTF-8.")
	case backend.KindBytes:
		return text(hex)
	case backend.KindText:
		return object{"type": "string"}
	case backend.KindTime:
		return object{"type": "string", "format": "date-time"}
	case backend.KindList:
		return object{"type": "array", "items": schemaOf(*t.Elem)}
	case backend.KindMap:
		return object{"type": "object", "additionalProperties": schemaOf(*t.Elem)}
	case backend.KindObject:
		properties, optional := object{}, []string(nil)
		for _, f := range t.Fields {
			properties[f.Name] = schemaOf(f.Type)
			if f.Optional {
				optional = append(optional, f.Name)
			}
		}
		return record(properties, optional...)
	default:
		return object{"nullable": true, "description": "As the backend defines it."}
	}
}

// record returns the schema of an object with just these properties.
func record(properties object, optional ...string) object {
	schema := object{"type": "object", "additionalProperties": false, "properties": properties}
	var required []string
	for name := range properties {
		if !slices.Contains(optional, name) {
			required = append(required, name)
		}
	}
	if len(required) > 0 { // OpenAPI allows no empty list
		slices.Sort(required)
		schema["required"] = required
	}
	return schema
}
