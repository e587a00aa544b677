package jsonrpc

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/chainfollow/chainfollow/chain"
)

var (
	// ErrNull is the outcome of a call whose result is null, which is how nodes
	// say that they lack something. It must never pass for an empty answer.
	ErrNull error = &sentinel{"the node answered null", chain.ErrNotReady}
	// ErrTooLarge says that asking for less may work.
	ErrTooLarge error = &sentinel{"the reply is over the size limit", chain.ErrTooLarge}
	// ErrBatchRefused says that the endpoint will not take so many calls at once.
	ErrBatchRefused = errors.New("the endpoint refused a batch")
	// ErrMalformed is a reply that is not what JSON-RPC or the result's type needs.
	ErrMalformed = errors.New("the reply is malformed")
	// ErrSilent is a request that timed out: its reply stopped, or came too slowly.
	ErrSilent = errors.New("the node timed out")
)

// A sentinel is an error of the poller's in more exact words.
type sentinel struct {
	text  string
	means error
}

func (e *sentinel) Error() string { return e.text }
func (e *sentinel) Unwrap() error { return e.means }

// An Error is a JSON-RPC error from the server. A rate limit is [chain.ErrBusy]
// and a [*chain.RetryError]; what any other means is for the caller to say.
type Error struct {
	Code int64

	message, data string
	quoted        string
	retryAfter    time.Duration
}

func (e *Error) Error() string { return fmt.Sprintf("RPC error %d: %s", e.Code, e.quoted) }

func (e *Error) Unwrap() error {
	if !e.busy() {
		return nil
	}
	return chain.Retry(&sentinel{e.quoted, chain.ErrBusy}, e.retryAfter)
}

// Text returns the message and the data as the server sent them, for matching.
// It may hold credentials: never print it.
func (e *Error) Text() string { return strings.TrimSpace(e.message + " " + e.data) }

// Data returns the error's data: a string's contents, or else JSON. It may hold
// credentials: never print it.
func (e *Error) Data() string { return e.data }

// UnmarshalJSONFrom takes the standard object, or the bare text that some
// gateways send in its place.
func (e *Error) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() == '"' {
		return json.UnmarshalDecode(d, &e.message)
	}
	var wire struct {
		Code    int64          `json:"code"`
		Message string         `json:"message"`
		Data    jsontext.Value `json:"data"`
	}
	if err := json.UnmarshalDecode(d, &wire); err != nil {
		return err
	}
	e.Code, e.message = wire.Code, wire.Message
	if json.Unmarshal(wire.Data, &e.data, d.Options()) != nil {
		e.data = string(wire.Data)
	}
	return nil
}

// adopt gives a decoded error what it needs to be shown and waited out.
func (c *Client) adopt(e *Error, resp *http.Response) {
	e.quoted, e.retryAfter = c.Quote(e.Text()), retryAfter(resp.Header)
}

// wordings holds all the words of servers that this package goes by. Providers
// share no codes: -32005 is both a rate limit and a log range that is too wide.
// Refusals of batches need no entry, as [Client.judge] finds them by trial.
var wordings = struct{ busy, reverted, outOfRoom *regexp.Regexp }{
	// A rate limit.
	busy: regexp.MustCompile(`(?i)\brate[ -]?limit|too many requests|request (rate|limit|count)|per second|/second|(is|too|server) busy|overloaded|throttl`),
	// A contract's own words follow, which say nothing about the node.
	reverted: regexp.MustCompile(`(?i)revert`),
	// geth's answer to the rest of a batch once the reply is full.
	outOfRoom: regexp.MustCompile(`^response too large$`),
}

// busy reports whether the error is a rate limit.
func (e *Error) busy() bool {
	return e.Code == http.StatusTooManyRequests || wordings.busy.MatchString(e.message) && !wordings.reverted.MatchString(e.message)
}

// A StatusError is an HTTP failure that carries no JSON-RPC answer. A rate limit,
// such as 429 or 503, is [chain.ErrBusy].
type StatusError struct {
	Code int

	detail     string
	saysBusy   bool
	retryAfter time.Duration
}

func (e *StatusError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("HTTP %d %s: %s", e.Code, http.StatusText(e.Code), e.detail), ": ")
}

func (e *StatusError) Unwrap() error {
	if !e.busy() {
		return nil
	}
	return chain.ErrBusy
}

// busy reports whether the status asks for a pause.
func (e *StatusError) busy() bool {
	return e.Code == http.StatusTooManyRequests || e.Code == http.StatusServiceUnavailable || e.saysBusy
}

// mayRefuseBatch reports whether a smaller request is worth trying. It is not if
// a gateway says that the node behind it is down or slow.
func (e *StatusError) mayRefuseBatch() bool {
	return e.Code >= http.StatusBadRequest && e.Code < http.StatusBadGateway && e.Code != http.StatusRequestTimeout
}

// forPoller says what may be done about a request that failed as a whole.
func forPoller(err error) error {
	if _, isRPC := errors.AsType[*Error](err); isRPC || errors.Is(err, ErrTooLarge) {
		return err
	}
	status, ok := errors.AsType[*StatusError](err)
	switch {
	case !ok:
		return chain.Retry(err, 0)
	case status.Code == http.StatusUnauthorized:
		// Gateways also answer 403 and 404 while they throttle or restart.
		return chain.Fatal(fmt.Errorf("the credentials were refused: %w", err))
	}
	return chain.Retry(err, status.retryAfter)
}

// retryAfter returns the pause that the server asks for, or zero.
func retryAfter(h http.Header) time.Duration {
	value := h.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	// A date is on the server's clock.
	now, err := http.ParseTime(h.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return max(until.Sub(now), 0)
}
