// Package api serves a database over read-only HTTP: any table by key, range or
// index, a backend's own routes, a stream of committed changes, health checks,
// Prometheus metrics, and a web page that shows them. Every reply is read at one
// point, and names it.
//
// Package cli uses it for `follow --listen` and `serve`. Another program calls
// [New], passes its follower's options through [Handler.Observe], and then calls
// [Handler.Serve] or mounts the handler itself.
package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/mirror/sink"
	"github.com/chainfollow/chainfollow/store"
)

// A Config tunes a [Handler]. Its zero value is safe.
type Config struct {
	// Routes are served beside the built-in ones. See [Value] and [List].
	Routes []Route
	// Limits has a default for each field that is zero.
	Limits Limits
	// Hosts are the names that clients may call the server by, besides localhost and
	// IP addresses: that of a proxy, say, or "*" for any. On loopback other names are
	// refused, or any web page could read the server. Elsewhere they are refused only
	// if Hosts is not empty.
	Hosts []string
	// Origins are the web origins, such as "https://app.example.org", whose pages may
	// read the server, or "*" for any. With none, a browser lets only the server's own.
	Origins []string
	// Log, if set, is told the causes of internal errors, which replies leave out.
	Log *slog.Logger
	// SQL, if set, is the Status of a mirror, for /status and the metrics.
	SQL func() sink.Status
}

// Limits bound what clients can ask of the server.
type Limits struct {
	// PageRows is the highest `limit`.
	PageRows int
	// PageBytes ends a page early. A page has at least one row, whatever its size.
	PageBytes int
	// Timeout is how long a read may take, waiting for its turn included, and how
	// long a client may take to accept a reply or an event.
	Timeout time.Duration
	// Reads is how many reads run at once. Others wait for their turn.
	Reads int
	// PastReads is how many of them may be below the tip. Each of those holds the
	// changes since its point in memory, up to 128 MiB.
	PastReads int
	// Streams is how many event streams may be open.
	Streams int
	// Heartbeat is how often a stream shows that it is alive.
	Heartbeat time.Duration
	// Lag is how many slots a follower may be behind its node and still be ready.
	Lag uint64
}

// DefaultLimits returns what the zero [Limits] stands for.
func DefaultLimits() Limits { return Limits{}.orDefaults() }

func (l Limits) orDefaults() Limits {
	return Limits{
		PageRows:  cmp.Or(l.PageRows, 1000),
		PageBytes: cmp.Or(l.PageBytes, 4<<20),
		Timeout:   cmp.Or(l.Timeout, 10*time.Second),
		Reads:     cmp.Or(l.Reads, 64),
		PastReads: cmp.Or(l.PastReads, 4),
		Streams:   cmp.Or(l.Streams, 256),
		Heartbeat: cmp.Or(l.Heartbeat, 15*time.Second),
		Lag:       cmp.Or(l.Lag, 32),
	}
}

const (
	// maxURL has room for three keys of the greatest length, percent-encoded.
	maxURL = 16 << 10
	// maxChecks is how many reads of the status run at once.
	maxChecks = 4
	// shutdownGrace is how long replies under way get to finish.
	shutdownGrace = time.Second
)

// A Handler answers the requests that openapi.json describes.
type Handler struct {
	store    store.Store
	reader   *follower.Reader
	limits   Limits
	hosts    hosts
	log      *slog.Logger
	mux      *http.ServeMux
	admitted http.Handler // answers a request whose host name is known

	sql func() sink.Status // nil without a mirror

	reads, pastReads, streams turns
	checks                    turns // apart from reads, so that a busy server is not taken for a sick one
	progress                  progress
	metrics                   *metrics
}

// New returns the handler of b's tables in s, which need hold no state yet.
func New[B any](s store.Store, b backend.Backend[B], c Config) (*Handler, error) {
	l := c.Limits.orDefaults()
	if min(l.PageRows, l.PageBytes, l.Reads, l.PastReads, l.Streams) < 0 || min(l.Timeout, l.Heartbeat) < 0 {
		return nil, fmt.Errorf("the server's limits cannot be negative: %+v", c.Limits)
	}
	hosts, err := parseHosts(c.Hosts)
	if err != nil {
		return nil, err
	}
	reader, err := follower.NewReader(s, b)
	if err != nil {
		return nil, err
	}
	h := &Handler{
		store: s, reader: reader, limits: l, hosts: hosts, mux: http.NewServeMux(),
		log:   cmp.Or(c.Log, slog.New(slog.DiscardHandler)),
		reads: make(turns, l.Reads), pastReads: make(turns, l.PastReads), streams: make(turns, l.Streams),
		checks: make(turns, maxChecks), sql: c.SQL,
	}
	if h.admitted, err = withCORS(c.Origins, http.HandlerFunc(h.dispatch)); err != nil {
		return nil, err
	}
	h.metrics = newMetrics(h)
	description, err := describe(c.Routes, b.Schema().Tables)
	if err != nil {
		return nil, err
	}
	if err := h.mountPage(); err != nil {
		return nil, err
	}
	h.handle("/events", h.events)
	h.handle("/status", h.status)
	h.handle("/healthz", allWell.serve)
	h.handle("/readyz", h.ready)
	h.handle("/metrics", h.metrics.serve)
	h.handle("/openapi.json", constant(description).serve)
	for _, route := range slices.Concat(tableRoutes(b.Schema().Tables), c.Routes) {
		if err := h.add(route); err != nil {
			return nil, err
		}
	}
	h.handle("/", func(_ http.ResponseWriter, r *http.Request) error {
		return NotFound("there is no route %.80q: /openapi.json lists them", r.URL.Path)
	})
	return h, nil
}

func (h *Handler) add(route Route) (err error) {
	defer func() {
		if refused := recover(); refused != nil { // how a ServeMux refuses a pattern
			err = fmt.Errorf("route %s: %v", route.path, refused)
		}
	}()
	h.handle(route.path, func(w http.ResponseWriter, r *http.Request) error { return h.answer(w, r, &route) })
	return nil
}

// handle registers a function that either replies or returns why it did not.
func (h *Handler) handle(path string, serve func(http.ResponseWriter, *http.Request) error) {
	took := h.metrics.requests.WithLabelValues(path)
	h.mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		start := time.Now()
		if err := serve(w, r); err != nil {
			h.refuse(w, r, err)
		}
		took.Observe(time.Since(start).Seconds())
	})
}

// ServeHTTP implements [http.Handler]. A stream ends when its request's context does.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	if !h.hosts.admit(r) {
		h.refuse(w, r, unknownHost.because("the server does not answer to the name %.80q: use localhost, or start it with --allow-host", r.Host))
		return
	}
	h.admitted.ServeHTTP(w, r)
}

func (h *Handler) dispatch(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		h.refuse(w, r, readOnly.because("the server only reads: use GET"))
	case len(r.URL.Path)+len(r.URL.RawQuery) > maxURL:
		h.refuse(w, r, urlTooLong.because("a URL may have at most %d bytes", maxURL))
	case r.ContentLength != 0:
		w.Header().Set("Connection", "close") // or the server would read the body first
		h.refuse(w, r, hasBody.because("a request has no body: put its parameters in the URL"))
	default:
		h.mux.ServeHTTP(w, r)
	}
}

// Serve answers on l until ctx ends. It then ends the streams and the reads, gives
// replies a second to be sent, closes l and all connections, and returns nil.
func (h *Handler) Serve(ctx context.Context, l net.Listener) error {
	server := &http.Server{
		Handler:        h,
		BaseContext:    func(net.Listener) context.Context { return context.WithValue(ctx, listenerKey{}, l.Addr()) },
		ReadTimeout:    h.limits.Timeout,
		WriteTimeout:   2 * h.limits.Timeout, // for the read and the reply; a stream sets its own
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 4 * maxURL,
		ErrorLog:       slog.NewLogLogger(h.log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
	select {
	case err := <-failed:
		return errors.Join(fmt.Errorf("serve HTTP: %w", err), server.Close())
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		_ = server.Close() // its error would be the listener's, which is closed already
	}
	<-failed
	return nil
}

// A turns is a semaphore.
type turns chan struct{}

// take waits for a turn, and reports whether it came before ctx ended.
func (t turns) take(ctx context.Context) bool {
	select {
	case t <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (t turns) release() { <-t }
