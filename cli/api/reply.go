package api

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/internal/core/paging"
	"github.com/chainfollow/chainfollow/rollback"
	"github.com/chainfollow/chainfollow/store"
)

// A reason is a kind of refusal. Clients go by its code.
type reason struct {
	status int
	code   string
}

var (
	badRequest  = reason{http.StatusBadRequest, "bad_request"}
	unknownHost = reason{http.StatusForbidden, "unknown_host"}
	notFound    = reason{http.StatusNotFound, "not_found"}
	readOnly    = reason{http.StatusMethodNotAllowed, "read_only"}
	notHeld     = reason{http.StatusConflict, "not_held"}
	tooOld      = reason{http.StatusGone, "too_old"}
	hasBody     = reason{http.StatusRequestEntityTooLarge, "too_large"}
	urlTooLong  = reason{http.StatusRequestURITooLong, "too_large"}
	internal    = reason{http.StatusInternalServerError, "internal"}
	busy        = reason{http.StatusServiceUnavailable, "busy"}
	timedOut    = reason{http.StatusServiceUnavailable, "timeout"}
	unavailable = reason{http.StatusServiceUnavailable, "unavailable"}
	notReady    = reason{http.StatusServiceUnavailable, "not_ready"}
)

func (r reason) because(format string, args ...any) *refusalError {
	return &refusalError{reason: r, message: fmt.Sprintf(format, args...)}
}

// A refusalError is an error that the client is told of.
type refusalError struct {
	reason
	message string
	at      *chain.Point // of the state in which something was not found
}

func (e *refusalError) Error() string { return e.message }

// BadRequest returns an error that a route's client gets with status 400.
func BadRequest(format string, args ...any) error { return badRequest.because(format, args...) }

// NotFound returns an error that a route's client gets with status 404, and with
// the point that was read at.
func NotFound(format string, args ...any) error { return notFound.because(format, args...) }

// explain returns what the client is told of err. Causes that are the operator's
// business, and may name files and hosts, go to the log alone.
func (h *Handler) explain(r *http.Request, err error) *refusalError {
	if refusal, ok := errors.AsType[*refusalError](err); ok {
		return refusal
	}
	switch {
	case errors.Is(err, paging.ErrBadCursor):
		return badRequest.because("%v", err)
	case errors.Is(err, rollback.ErrNotHeld), errors.Is(err, follower.ErrNoFinality):
		return notHeld.because("%v", err)
	case errors.Is(err, rollback.ErrTooDeep), errors.Is(err, follower.ErrTooFarBack):
		return tooOld.because("%v", err)
	case errors.Is(err, follower.ErrEmpty), errors.Is(err, follower.ErrUnfinished), errors.Is(err, follower.ErrWrongDatabase):
		return unavailable.because("%v", err)
	case errors.Is(err, store.ErrUnavailable), errors.Is(err, store.ErrClosed):
		return unavailable.because("%v", store.ErrUnavailable)
	case errors.Is(err, context.DeadlineExceeded):
		return timedOut.because("the read took longer than %s: ask for fewer rows, or for a newer point", h.limits.Timeout)
	case errors.Is(err, context.Canceled):
		return unavailable.because("the server is shutting down")
	}
	h.log.Error("a request failed", "route", r.Pattern, "reason", err)
	return internal.because("the server failed, and has logged why")
}

func (e *refusalError) json() []byte {
	out := []byte("{")
	if e.at != nil {
		out = append(appendPoint(append(out, `"point":`...), *e.at), ',')
	}
	message, _ := json.Marshal(e.message) // a string always has a JSON form
	return fmt.Appendf(out, `"error":{"code":%q,"message":%s}}`, e.code, message)
}

func (h *Handler) refuse(w http.ResponseWriter, r *http.Request, err error) {
	refusal := h.explain(r, err)
	h.metrics.refusals.WithLabelValues(refusal.code).Inc()
	if refusal.status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	reply(w, refusal.status, refusal.json())
}

func reply(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)+1))
	w.WriteHeader(status)
	// Nobody is left to tell if these fail.
	_, _ = w.Write(body)
	_, _ = w.Write([]byte{'\n'})
}

// A constant is a reply that never changes.
type constant []byte

func (c constant) serve(w http.ResponseWriter, _ *http.Request) error {
	reply(w, http.StatusOK, c)
	return nil
}

// A point is written as a [chain.Point] is, but with a slot that JavaScript
// cannot round.
type point chain.Point

func (p point) MarshalJSON() ([]byte, error) { return appendPoint(nil, chain.Point(p)), nil }

func number(n uint64) json.RawMessage {
	text, _ := backend.JSON(n) // a number always has a JSON form
	return text
}

func appendPoint(out []byte, p chain.Point) []byte {
	if p.IsOrigin() {
		return append(out, "null"...)
	}
	out = append(append(append(out, `{"slot":`...), number(p.Slot)...), `,"hash":"`...)
	return append(hex.AppendEncode(out, []byte(p.Hash)), `"}`...)
}

// appendPointText writes a point as a URL names it.
func appendPointText(out []byte, p chain.Point) []byte {
	if p.IsOrigin() {
		return append(out, "origin"...)
	}
	return hex.AppendEncode(append(strconv.AppendUint(out, p.Slot, 10), ':'), []byte(p.Hash))
}
