package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/rollback"
)

// answer replies to a request for a route.
func (h *Handler) answer(w http.ResponseWriter, raw *http.Request, route *Route) error {
	ctx, cancel := context.WithTimeout(raw.Context(), h.limits.Timeout)
	defer cancel()
	r, err := h.parse(ctx, raw, route)
	if err != nil {
		return err
	}
	var body []byte
	read := func(v *backend.View) (err error) {
		body, err = render(v, route, r)
		return err
	}
	past := false
	err = h.inTurn(ctx, h.reads, "reads", func() error {
		// Most page tokens name the tip, and need not queue with the costly reads.
		return h.reader.View(func(v *backend.View) error {
			past = !r.picks(v.Point())
			if past {
				return nil
			}
			return read(v)
		})
	})
	if err == nil && past {
		err = h.inTurn(ctx, h.pastReads, "reads below the tip", func() error { return h.reader.ViewAt(r.at, read) })
	}
	switch {
	case err == nil:
		reply(w, http.StatusOK, body)
	case r.pinned && errors.Is(err, rollback.ErrNotHeld):
		return notHeld.because("the first page was read at %s, which a fork has taken back: start again", r.at)
	case r.pinned && (errors.Is(err, rollback.ErrTooDeep) || errors.Is(err, follower.ErrTooFarBack)):
		return tooOld.because("the first page was read at %s, and that state can no longer be had: "+
			"start again, or add drift=true to go on in the newest state", r.at)
	}
	return err
}

// inTurn runs read once it has a turn, and returns when it does or when ctx ends.
// A read cannot be interrupted, so one that is given up on keeps its turn until it
// is done: a stuck database or route piles up no work.
func (h *Handler) inTurn(ctx context.Context, t turns, what string, read func() error) error {
	if !t.take(ctx) {
		if errors.Is(ctx.Err(), context.Canceled) {
			return ctx.Err()
		}
		return busy.because("the server runs at most %d %s at once, and had no room within %s: try again", cap(t), what, h.limits.Timeout)
	}
	done := make(chan error, 1)
	go func() {
		defer t.release()
		defer func() {
			if value := recover(); value != nil {
				done <- fmt.Errorf("panic: %v\n%s", value, debug.Stack())
			}
		}()
		done <- read()
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// render returns the route's reply in the state of v.
func render(v *backend.View, route *Route, r *Request) ([]byte, error) {
	out := appendPoint(append(make([]byte, 0, 512), `{"point":`...), v.Point())
	if route.paged {
		out = append(out, `,"rows":[`...)
	} else {
		out = append(out, `,"value":`...)
	}
	out, next, err := route.write(v, r, out)
	if refusal, ok := errors.AsType[*refusalError](err); ok && refusal.reason == notFound {
		return nil, &refusalError{notFound, refusal.message, new(v.Point())}
	}
	switch {
	case err != nil:
		return nil, err
	case !route.paged:
		return append(out, '}'), nil
	case next == "":
		return append(out, `],"next":null}`...), nil
	}
	out = token{v.Point(), next}.append(append(out, `],"next":"`...), r.question(route))
	return append(out, `"}`...), nil
}
