package api

import (
	_ "embed" // for openapi.json
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/chainfollow/chainfollow/backend"
)

//go:embed openapi.json
var builtIn []byte

// routePath is what both a ServeMux and OpenAPI understand, in the same way.
var routePath = regexp.MustCompile(`^(/([\w.~-]+|\{\w+\}))+$`)

type object = map[string]any

// describe returns openapi.json with a backend's routes and tables added.
func describe(routes []Route, tables []backend.AnyTable) ([]byte, error) {
	var description struct {
		OpenAPI    string            `json:"openapi"`
		Info       json.RawMessage   `json:"info"`
		Paths      object            `json:"paths"`
		Components map[string]object `json:"components"`
	}
	if err := json.Unmarshal(builtIn, &description); err != nil {
		return nil, err
	}
	for _, r := range routes {
		if !routePath.MatchString(r.path) {
			return nil, fmt.Errorf("route %q: a path is made of words and wildcards, as in /owners/{name}", r.path)
		}
		if description.Paths[r.path] != nil {
			return nil, fmt.Errorf("route %s: that path is taken", r.path)
		}
		if i := slices.IndexFunc(r.params, func(p param) bool { return r.common(p.name) }); i >= 0 {
			return nil, fmt.Errorf("route %s: the parameter %s is the server's own: choose another name", r.path, r.params[i].name)
		}
		description.Paths[r.path] = object{"get": r.operation()}
	}
	for _, table := range tables {
		d := table.Describe()
		description.Components["schemas"][d.Name+".Key"] = schemaOf(d.Key)
		description.Components["schemas"][d.Name+".Value"] = schemaOf(d.Value)
		for path, operation := range tableOperations(d) {
			if description.Paths[path] == nil { // or a route of the backend's answers it
				description.Paths[path] = object{"get": operation}
			}
		}
	}
	return json.MarshalIndent(description, "", "  ")
}

func ref(kind, name string) object { return object{"$ref": "#/components/" + kind + "/" + name} }

func parameterRefs(names ...string) (params []object) {
	for _, name := range names {
		params = append(params, ref("parameters", name))
	}
	return params
}

// operation describes a read whose value, or each of whose rows, has this schema.
func operation(summary string, params []object, result object, paged bool) object {
	params = append(params, parameterRefs(pointParams...)...)
	what, body := "The value.", object{"point": ref("schemas", "Point"), "value": result}
	if paged {
		params = append(params, parameterRefs(pageParams...)...)
		what, body = "One page.", object{"point": ref("schemas", "Point"), "rows": object{"type": "array", "items": result}, "next": ref("schemas", "Next")}
	}
	success := object{"description": what, "content": object{"application/json": object{"schema": record(body)}}}
	return object{"summary": summary, "parameters": params, "responses": object{"200": success, "default": ref("responses", "Error")}}
}

func (r *Route) operation() object {
	text := object{"type": "string"}
	var params []object
	for segment := range strings.SplitSeq(r.path, "/") {
		if strings.HasPrefix(segment, "{") {
			params = append(params, object{"name": strings.Trim(segment, "{}"), "in": "path", "required": true, "schema": text})
		}
	}
	for _, p := range r.params {
		params = append(params, object{"name": p.name, "in": "query", "required": p.required, "description": p.doc, "schema": text})
	}
	return operation(r.summary, params, schemaOf(backend.TypeOf(r.result)), r.paged)
}

// tableOperations describes the routes of every table once more for one of them,
// with its own types, by path.
func tableOperations(d backend.TableDescription) map[string]object {
	key, value := ref("schemas", d.Name+".Key"), ref("schemas", d.Name+".Value")
	rowsParams := parameterRefs(bounds...)
	if len(d.Indexes) > 0 {
		var names, orders []string
		for _, index := range d.Indexes {
			names, orders = append(names, index.Name), append(orders, index.Name+" "+fieldList(index.KeyFields))
		}
		rowsParams = append(rowsParams, object{
			"name": "index", "in": "query", "schema": object{"type": "string", "enum": names},
			"description": "Go in the order of an index, whose keys the bounds then are: " + strings.Join(orders, ", ") + ".",
		})
	}
	path, fields := "/tables/"+d.Name, fieldList(d.KeyFields)
	return map[string]object{
		path + "/row":  operation("Read a row of "+d.Name+" by its key "+fields, parameterRefs("key"), value, false),
		path + "/rows": operation("Read rows of "+d.Name+" in the order of their keys "+fields, rowsParams, record(object{"key": key, "value": value}), true),
	}
}

func fieldList(fields []backend.Field) string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Name
	}
	return "(" + strings.Join(names, ", ") + ")"
}
