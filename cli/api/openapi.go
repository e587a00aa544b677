package api

import (
	_ "embed" // for openapi.json
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

//go:embed openapi.json
var builtIn []byte

// routePath is what both a ServeMux and OpenAPI understand, in the same way.
var routePath = regexp.MustCompile(`^(/([\w.~-]+|\{\w+\}))+$`)

type object = map[string]any

// describe returns openapi.json with a backend's routes added.
func describe(routes []Route) ([]byte, error) {
	var description struct {
		OpenAPI    string          `json:"openapi"`
		Info       json.RawMessage `json:"info"`
		Paths      object          `json:"paths"`
		Components json.RawMessage `json:"components"`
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
	return json.MarshalIndent(description, "", "  ")
}

func (r *Route) operation() object {
	ref := func(kind, name string) object { return object{"$ref": "#/components/" + kind + "/" + name} }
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
	for _, name := range slices.Concat(pointParams, pageParams) {
		if r.common(name) {
			params = append(params, ref("parameters", name))
		}
	}
	success := "Value"
	if r.paged {
		success = "List"
	}
	return object{
		"summary": r.summary, "parameters": params,
		"responses": object{"200": ref("responses", success), "default": ref("responses", "Error")},
	}
}
