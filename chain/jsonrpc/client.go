// Package jsonrpc is a JSON-RPC 2.0 client for those who write a [chain.Node].
// It learns which batches an endpoint takes, bounds the time and memory of each
// reply, and listens on a websocket.
//
// It leaves retries to the poller, so return its errors, wrapped or as they are.
// A failure of the connection, of HTTP or of decoding is marked by [chain.Retry],
// with the server's Retry-After. A rate limit is also [chain.ErrBusy], and
// refused credentials are marked by [chain.Fatal].
//
// No error from this package holds the credentials of a URL or a header, and what
// one quotes of a server is short and safe for a terminal.
package jsonrpc

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/time/rate"

	"github.com/chainfollow/chainfollow/chain"
)

const (
	// defaultMaxReply keeps a follower under 1 GiB. Storing a block takes several
	// more copies of it, beyond the one that is decoded.
	defaultMaxReply = 128 << 20
	defaultTimeout  = 30 * time.Second
	// idleConns is above the concurrency of any prefetch pool, so that a bulk
	// sync never closes a connection only to open another.
	idleConns = 128
)

// A Client talks to one endpoint. It is safe for concurrent use.
type Client struct {
	name     string
	url      *url.URL
	socket   *url.URL // where the user said that the websocket is, or nil
	header   http.Header
	secrets  *regexp.Regexp
	http     *http.Client
	limiter  *rate.Limiter
	maxReply int64
	timeout  time.Duration
	batch    batchLimit
	verdicts verdicts
}

// New returns a client for each http, https or tcp URL in cfg, in order. A ws
// or wss URL gives the websocket of the endpoint before it. New does no I/O.
func New(cfg chain.RPC) ([]*Client, error) {
	if err := validate(cfg); err != nil {
		return nil, err
	}
	var clients []*Client
	var urls []*url.URL
	for i, text := range cfg.URLs {
		u, err := parseURL(text)
		if err != nil {
			return nil, fmt.Errorf("RPC URL number %d %w", i+1, err)
		}
		urls = append(urls, u)
		switch {
		case strings.HasPrefix(u.Scheme, "http"):
			c := newClient(cfg, u)
			if slices.ContainsFunc(clients, func(o *Client) bool { return o.name == c.name }) {
				c.name += fmt.Sprintf(" (URL %d)", i+1)
			}
			clients = append(clients, c)
		case len(clients) == 0:
			return nil, fmt.Errorf("RPC URL number %d is a websocket, which only announces blocks: give the node's http or https URL before it", i+1)
		default:
			clients[len(clients)-1].socket = u
		}
	}
	secrets := secretsIn(urls, cfg.Header)
	for _, c := range clients {
		c.secrets = secrets
	}
	return clients, nil
}

var headerName = regexp.MustCompile("^[0-9A-Za-z!#$%&'*+.^_`|~-]+$")

func validate(cfg chain.RPC) error {
	switch {
	case len(cfg.URLs) == 0:
		return errors.New("no RPC URL was given")
	case cfg.Rate < 0 || math.IsNaN(cfg.Rate) || cfg.MaxReply < 0 || cfg.Timeout < 0:
		return errors.New("the RPC rate, reply limit and timeout must be positive, or zero for the default")
	}
	for name, values := range cfg.Header {
		if !headerName.MatchString(name) {
			return errors.New("the name of an RPC header is empty or holds a character that HTTP does not allow")
		}
		if strings.ContainsFunc(strings.Join(values, ""), unicode.IsControl) {
			return fmt.Errorf("the value of the RPC header %s holds a line break or another control character", name)
		}
	}
	return nil
}

// parseURL never quotes text, since any part of a malformed URL may be a secret.
func parseURL(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	scheme, rest, _ := strings.Cut(text, "://")
	if !slices.Contains([]string{"http", "https", "tcp", "ws", "wss"}, strings.ToLower(scheme)) {
		return nil, errors.New("must start with http://, https:// or tcp://")
	}
	// With a slash in the password, a URL can parse with the user as its host.
	if end := strings.IndexAny(rest, "/?#"); end >= 0 && strings.Contains(rest[end:], "@") {
		return nil, errors.New("has an @ after its host: percent-encode it, or the /, ? or # in the password")
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" {
		return nil, errors.New("is malformed: write it as http://HOST:PORT, with special characters in a password percent-encoded")
	}
	if u.Scheme == "tcp" {
		u.Scheme = "http"
	}
	return u, nil
}

func newClient(cfg chain.RPC, u *url.URL) *Client {
	timeout := min(cmp.Or(cfg.Timeout, defaultTimeout), math.MaxInt64/totalTimeouts) // so that its multiples do not overflow
	header := http.Header{"Content-Type": {"application/json"}, "User-Agent": {"chainfollow"}}
	for name, values := range cfg.Header {
		header[http.CanonicalHeaderKey(name)] = slices.Clone(values)
	}
	header.Del("Accept-Encoding") // the transport inflates only what it asked for itself
	return &Client{
		name:   u.Scheme + "://" + u.Host,
		url:    u,
		header: header,
		http: &http.Client{
			CheckRedirect: sameOrigin,
			Transport:     cmp.Or(cfg.Transport, newTransport(u, timeout)),
		},
		limiter:  rate.NewLimiter(cmp.Or(rate.Limit(cfg.Rate), rate.Inf), 1),
		maxReply: cmp.Or(cfg.MaxReply, defaultMaxReply),
		timeout:  timeout,
	}
}

func newTransport(u *url.URL, timeout time.Duration) http.RoundTripper {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DisableCompression:  isLoopback(u.Hostname()),
		MaxIdleConnsPerHost: idleConns,
		IdleConnTimeout:     time.Minute,
		TLSHandshakeTimeout: timeout,
		ReadBufferSize:      32 << 10,
		ForceAttemptHTTP2:   true,
		// Giving up on a request closes only its stream of an HTTP/2
		// connection. Pings find out that the connection is dead.
		HTTP2: &http.HTTP2Config{SendPingTimeout: timeout / 2, PingTimeout: timeout / 2},
	}
}

// sameOrigin follows a redirect only if the request stays what it was and the
// credentials go nowhere new.
func sameOrigin(next *http.Request, via []*http.Request) error {
	first := via[0]
	if len(via) > 3 || next.Method != first.Method || next.URL.Scheme != first.URL.Scheme || next.URL.Host != first.URL.Host {
		return http.ErrUseLastResponse
	}
	return nil
}

func isLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// String names the endpoint by its scheme and host, which are safe to log.
func (c *Client) String() string { return c.name }
