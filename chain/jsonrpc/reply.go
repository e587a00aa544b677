package jsonrpc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// encode writes one call as an object and more as an array. The ids count from 1.
func encode(calls []Call) ([]byte, error) {
	type request struct {
		Version string `json:"jsonrpc"`
		ID      int    `json:"id"`
		Method  string `json:"method"`
		Params  any    `json:"params"`
	}
	requests := make([]request, len(calls))
	for i, call := range calls {
		requests[i] = request{"2.0", i + 1, call.Method, call.Params}
		if call.Params == nil {
			requests[i].Params = []int{}
		}
	}
	if len(requests) == 1 {
		return json.Marshal(requests[0])
	}
	return json.Marshal(requests)
}

// errUnanswered is the outcome of a call until the reply gives it another.
var errUnanswered = errors.New("the reply leaves a call unanswered")

// A notRPCError is why a reply holds no response to any call. A gateway may turn
// a batch down in that way.
type notRPCError struct{ error }

// decode gives the calls their outcomes in one pass over a reply. It returns the
// error, if any, that the server gave for the request as a whole.
func decode(reply *replyReader, calls []Call) (whole *Error, err error) {
	for i := range calls {
		calls[i].Err, calls[i].Size = errUnanswered, 0
	}
	buffer := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buffer)
	d := replyDecoder{calls: calls}
	if d.Decoder, err = reply.newDecoder(buffer); err != nil {
		return nil, err
	}
	if d.PeekKind() == '[' {
		err = d.array()
	} else {
		err = d.item()
	}
	if err != nil && d.responses == 0 {
		return nil, notRPCError{err}
	}
	if len(calls) > 1 && d.responses == 1 {
		// A lone error for a batch is about the batch, whichever id it carries.
		for i := range calls {
			if e, ok := errors.AsType[*Error](calls[i].Err); ok {
				d.whole, calls[i].Err = e, errUnanswered
			}
		}
	}
	if err != nil {
		return nil, err
	}
	// Reading to the end also frees the connection for the next request.
	if _, err := d.ReadToken(); err != io.EOF { //nolint:errorlint // a wrapped EOF is a truncated value
		return nil, errors.New("there is more after the end of the JSON")
	}
	return d.whole, nil
}

type replyDecoder struct {
	*jsontext.Decoder
	calls []Call
	whole *Error
	// responses counts those that have named a call.
	responses int
}

func (d *replyDecoder) array() error {
	if _, err := d.ReadToken(); err != nil {
		return err
	}
	for d.PeekKind() != ']' {
		if err := d.item(); err != nil {
			return err
		}
	}
	_, err := d.ReadToken()
	return err
}

// item reads one response object.
func (d *replyDecoder) item() error {
	start := d.InputOffset()
	if open, err := d.ReadToken(); err != nil {
		return err
	} else if open.Kind() != '{' {
		return errors.New("it is not a JSON-RPC response")
	}
	var (
		call    *Call
		failure *Error
		early   jsontext.Value // a result that came before its id
		outcome = errUnanswered
	)
	for d.PeekKind() != '}' {
		name, err := d.ReadToken()
		if err != nil {
			return err
		}
		switch name.String() {
		case "id":
			call, err = d.id()
		case "error":
			err = json.UnmarshalDecode(d.Decoder, &failure)
		case "result":
			if !errors.Is(outcome, errUnanswered) {
				return errors.New("a response has two results")
			}
			outcome = nil
			if d.PeekKind() == 'n' {
				outcome, err = ErrNull, d.SkipValue()
			} else {
				early, err = d.result(call)
			}
		default:
			err = d.SkipValue()
		}
		if err != nil {
			return err
		}
	}
	if _, err := d.ReadToken(); err != nil {
		return err
	}

	switch {
	case call == nil && failure != nil:
		d.whole = failure
		return nil
	case call == nil:
		return errors.New("a response has no id of this request")
	case failure != nil:
		outcome = failure
	case errors.Is(outcome, errUnanswered):
		return errors.New("a response has neither a result nor an error")
	case early != nil && call.Result != nil:
		if err := json.Unmarshal(early, cleared(call.Result), d.Options()); err != nil {
			return err
		}
	}
	call.Err, call.Size = outcome, int(d.InputOffset()-start)
	return nil
}

// result decodes a result into its call. If the call is not known yet, because
// the id comes later, it returns the result's JSON.
func (d *replyDecoder) result(call *Call) (early jsontext.Value, err error) {
	if len(d.calls) == 1 && errors.Is(d.calls[0].Err, errUnanswered) {
		call = &d.calls[0] // which saves a copy of what may be a huge result
	}
	switch {
	case call == nil:
		early, err = d.ReadValue()
		return early.Clone(), err
	case call.Result == nil:
		return nil, d.SkipValue()
	}
	return nil, json.UnmarshalDecode(d.Decoder, cleared(call.Result))
}

// id reads an id and returns its call, or nil if it names none.
func (d *replyDecoder) id() (*Call, error) {
	text, err := d.ReadValue()
	if err != nil {
		return nil, err
	}
	id, _ := strconv.Atoi(string(bytes.Trim(text, `"`)))
	if id < 1 || id > len(d.calls) {
		return nil, nil
	}
	call := &d.calls[id-1]
	if !errors.Is(call.Err, errUnanswered) {
		return nil, fmt.Errorf("call %d is answered twice", id)
	}
	d.responses++
	return call, nil
}

// cleared zeroes what result points to. Decoding merges, and nothing of an
// earlier attempt may show through.
func cleared(result any) any {
	reflect.ValueOf(result).Elem().SetZero()
	return result
}
