// Package rpctest is the server's side of JSON-RPC, for the fake nodes of tests.
package rpctest

import (
	"encoding/json"
	"io"
	"net/http"
)

// A Call is one question to a node.
type Call struct {
	ID     json.RawMessage
	Method string
	Params []json.RawMessage
}

// Param returns a call's ith parameter, and whether it has one that is a T.
func Param[T any](c Call, i int) (v T, ok bool) {
	ok = i < len(c.Params) && json.Unmarshal(c.Params[i], &v) == nil
	return v, ok
}

// A Request is one call, or a batch of them.
type Request struct {
	Calls []Call
	batch bool
}

// Read returns the calls of an HTTP request. To one that is not JSON-RPC, such as that
// for a websocket, it replies with status 404 and reports false.
func Read(w http.ResponseWriter, r *http.Request) (Request, bool) {
	body, _ := io.ReadAll(r.Body)
	var single Call
	if json.Unmarshal(body, &single) == nil {
		return Request{Calls: []Call{single}}, true
	}
	request := Request{batch: true}
	if json.Unmarshal(body, &request.Calls) != nil {
		http.NotFound(w, r)
		return Request{}, false
	}
	return request, true
}

// Reply returns the body of the reply, with what answer gives for each call in turn. An
// answer that is an error is sent as the call's "error", and any other as its "result".
func (r Request) Reply(answer func(Call) any) []byte {
	responses := make([]map[string]any, len(r.Calls))
	for i, c := range r.Calls {
		value, field := answer(c), "result"
		if _, refused := value.(error); refused {
			field = "error"
		}
		responses[i] = map[string]any{"jsonrpc": "2.0", "id": c.ID, field: value}
	}
	reply, _ := json.Marshal(responses)
	if !r.batch {
		return reply[1 : len(reply)-1]
	}
	return reply
}
