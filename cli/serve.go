package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/chainfollow/chainfollow/cli/api"
	"github.com/chainfollow/chainfollow/store"
)

// serverFlags say where to serve the HTTP API, and within what limits.
type serverFlags struct {
	address string
	hosts   []string
	origins []string
	limits  api.Limits
}

func (s *serverFlags) declare(f *pflag.FlagSet, address string) {
	s.address = address
	f.Var(&parsed{address, func(text string) (err error) {
		s.address, err = listenAddress(text)
		return err
	}}, "listen", "serve the HTTP API at this `address`: PORT or :PORT on loopback, or HOST:PORT")
	if f.Lookup("allow-host") == nil { // or it is the program's own
		f.StringSliceVar(&s.hosts, "allow-host", nil, "`name` that the API answers to besides localhost, such as a proxy's, or * for any; may be repeated")
	}
	if f.Lookup("cors") == nil {
		f.StringSliceVar(&s.origins, "cors", nil, "web `origin` whose pages may read the API, such as http://localhost:3000, or * for any; may be repeated")
	}

	usual := api.DefaultLimits()
	usage := func(text string, value int) string { return fmt.Sprintf("%s (default %d)", text, value) }
	numberFlag(f, &s.limits.Lag, "ready-lag", 1, math.MaxInt64, usage("most `slots` between the tip and the head at which /readyz still succeeds", int(usual.Lag)))
	numberFlag(f, &s.limits.PageRows, "max-page", 1, 1_000_000, usage("most `rows` in a page of the API", usual.PageRows))
	numberFlag(f, &s.limits.Reads, "max-reads", 1, 100_000, usage("most `reads` that the API runs at once", usual.Reads))
	numberFlag(f, &s.limits.Streams, "max-streams", 1, 100_000, usage("most open event `streams`", usual.Streams))
	f.DurationVar(&s.limits.Timeout, "request-timeout", usual.Timeout, "how long a request to the API may take")
}

// listenAddress takes no host for loopback, where package net takes it for every
// interface. The API has no authentication, so exposing it must be deliberate.
func listenAddress(text string) (string, error) {
	if !strings.Contains(text, ":") {
		text = ":" + text
	}
	host, port, err := net.SplitHostPort(text)
	if _, notPort := strconv.ParseUint(port, 10, 16); err != nil || notPort != nil {
		return "", wantError("PORT or HOST:PORT, such as 8080 for loopback or 0.0.0.0:8080 for every interface")
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port), nil
}

func (s *serverFlags) listen(ctx context.Context) (net.Listener, error) {
	l, err := new(net.ListenConfig).Listen(ctx, "tcp", s.address)
	if err != nil {
		return nil, fmt.Errorf("%w: give another --listen", err)
	}
	return l, nil
}

// handler makes the API, and prints its URL, which is news if the port was 0.
func (a *app) handler(j job, s store.Store, l net.Listener, flags serverFlags) (*api.Handler, error) {
	hosts := flags.hosts
	// The name in --listen is one that the user means to call it by.
	if name, _, _ := net.SplitHostPort(flags.address); net.ParseIP(name) == nil && isLoopback(l) {
		hosts = append(hosts, name)
	}
	h, err := j.handler(s, api.Config{Limits: flags.limits, Hosts: hosts, Origins: flags.origins, Log: a.log, SQL: a.mirrorStatus()})
	if err == nil {
		fmt.Fprintf(a.stdout, "http://%s\n", l.Addr())
	}
	return h, err
}

func isLoopback(l net.Listener) bool {
	address, ok := l.Addr().(*net.TCPAddr)
	return ok && address.IP.IsLoopback()
}

func (a *app) serve() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve a database over read-only HTTP, without following",
		Long: `It prints its URL, which has a page for a browser, and where /openapi.json describes
the routes. A follower may start and stop beside it at any time.`,
		Example: "  $0 serve --db data --listen 8080\n  curl localhost:8080/tables",
	}
	var server serverFlags
	server.declare(cmd.Flags(), "127.0.0.1:8080")
	return a.onDatabase(cmd, func(ctx context.Context, _ []string) error {
		a.endless.Store(true)
		s, err := a.openToRead(ctx)
		if err != nil {
			return err
		}
		if a.inFolder(s.Engine()) {
			s = a.giveWayToWriters(ctx, s)
		}
		defer s.Close()
		j, _, err := a.storedJob(s)
		if err != nil {
			return err
		}
		// Another version of the backend would otherwise show only in each reply.
		if _, err := heldPoints(j, s); err != nil {
			return err
		}
		l, err := server.listen(ctx)
		if err != nil {
			return err
		}
		defer l.Close()
		h, err := a.handler(j, s, l, server)
		if err != nil {
			return err
		}
		return h.Serve(ctx, l)
	})
}
