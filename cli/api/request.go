package api

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/cli/internal/points"
	"github.com/chainfollow/chainfollow/follower"
)

// defaultPageRows is the length of a page for which no `limit` is given.
const defaultPageRows = 100

// The parameters of every route, and of every paged one.
var (
	pointParams = []string{"at", "confirmations"}
	pageParams  = []string{"limit", "reverse", "page", "drift"}
)

// A Request is what a client asks of a [Route].
type Request struct {
	http  *http.Request
	ctx   context.Context
	query url.Values

	at        follower.At
	pinned    bool // at comes from a page token
	page      Page
	pageBytes int
}

// Param returns a wildcard of the path or a parameter of the query, or "".
func (r *Request) Param(name string) string {
	if value := r.http.PathValue(name); value != "" {
		return value
	}
	return r.query.Get(name)
}

// Context ends when nobody waits for the reply any more. A route that can run for
// long should check it.
func (r *Request) Context() context.Context { return r.ctx }

// parseQuery returns the query, if it has what params ask for, and beyond them
// only common ones.
func parseQuery(r *http.Request, params []param, common func(name string) bool) (url.Values, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, BadRequest("the query is malformed: %v", err)
	}
	for name, values := range query {
		i := slices.IndexFunc(params, func(p param) bool { return p.name == name })
		if i < 0 && !common(name) {
			return nil, BadRequest("this route has no parameter %.80q: /openapi.json lists those it has", name)
		}
		if len(values) > 1 && (i < 0 || !params[i].repeated) {
			return nil, BadRequest("give %s only once", name)
		}
	}
	for _, p := range params {
		if p.required && !query.Has(p.name) {
			return nil, BadRequest("the parameter %s is missing: %s", p.name, p.doc)
		}
	}
	return query, nil
}

// common reports whether a parameter is one that the handler reads for the route.
func (r *Route) common(name string) bool {
	return slices.Contains(pointParams, name) || r.paged && slices.Contains(pageParams, name)
}

func (h *Handler) parse(ctx context.Context, raw *http.Request, route *Route) (r *Request, err error) {
	r = &Request{http: raw, ctx: ctx, pageBytes: h.limits.PageBytes}
	if r.query, err = parseQuery(raw, route.params, route.common); err != nil {
		return nil, err
	}
	if err := r.parseAt(); err != nil || !route.paged {
		return r, err
	}
	return r, r.parsePage(route, h.limits.PageRows)
}

func (r *Request) parseAt() error {
	at, confirmations := r.query.Get("at"), r.query.Get("confirmations")
	switch {
	case r.query.Has("at") && r.query.Has("confirmations"):
		return BadRequest("give at or confirmations, not both")
	case r.query.Has("confirmations"):
		n, err := strconv.ParseUint(confirmations, 10, 31)
		if err != nil {
			return BadRequest("confirmations is a number of blocks, not %.80q", confirmations)
		}
		r.at = follower.AtDepth(int(n))
	case r.query.Has("at"):
		var ok bool
		if r.at, ok = points.ParseAt(at); !ok {
			return BadRequest("at is %s, not %.80q", points.AtForms, at)
		}
	}
	return nil
}

// picks reports whether the request is plainly for the state at this tip.
func (r *Request) picks(tip chain.Point) bool {
	return r.at == follower.AtDepth(0) || r.at == follower.AtPoint(tip) || r.at == follower.AtSlot(tip.Slot) && !tip.IsOrigin()
}

func (r *Request) parsePage(route *Route, maxRows int) (err error) {
	r.page.Limit = min(defaultPageRows, maxRows)
	if text := r.query.Get("limit"); r.query.Has("limit") {
		if r.page.Limit, err = strconv.Atoi(text); err != nil || r.page.Limit < 1 || r.page.Limit > maxRows {
			return BadRequest("limit is a number of rows from 1 to %d, not %.80q", maxRows, text)
		}
	}
	if r.page.Reverse, err = r.flag("reverse"); err != nil {
		return err
	}
	drift, err := r.flag("drift")
	if err != nil || r.query.Get("page") == "" {
		return err
	}
	t, err := decodeToken(r.query.Get("page"), r.question(route))
	r.page.After = t.after
	if !drift {
		r.at, r.pinned = follower.AtPoint(t.point), true
	}
	return err
}

func (r *Request) flag(name string) (bool, error) {
	if !r.query.Has(name) {
		return false, nil
	}
	on, err := strconv.ParseBool(r.query.Get(name))
	if err != nil {
		return false, BadRequest("%s is true or false, not %.80q", name, r.query.Get(name))
	}
	return on, nil
}
