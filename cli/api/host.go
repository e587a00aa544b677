package api

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// A web page can point its own name at 127.0.0.1, and its browser then lets it read
// a server there. This is called DNS rebinding. Such a request still carries the
// page's name in its Host header, so the server refuses names that it does not know.

// hosts are the names of [Config.Hosts], as hostName writes them.
type hosts []string

const anyHost = "*"

var validHost = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

func parseHosts(given []string) (hosts, error) {
	var allowed hosts
	for i, text := range given {
		name := hostName(strings.TrimSpace(text))
		if name != anyHost && !isAddress(name) && !validHost.MatchString(name) {
			return nil, fmt.Errorf("allowed host number %d must be a name such as api.example.org, or * for any", i+1)
		}
		allowed = append(allowed, name)
	}
	return allowed, nil
}

// hostName drops what does not tell two hosts apart: the port, the case and a final dot.
func hostName(host string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: host}).Hostname(), "."))
}

func isAddress(name string) bool {
	_, err := netip.ParseAddr(name)
	return err == nil
}

// listenerKey is the key of the address that [Handler.Serve] listens on, in the
// context of a request.
type listenerKey struct{}

func (allowed hosts) admit(r *http.Request) bool {
	if len(allowed) == 0 && !onLoopback(r) {
		return true
	}
	// No browser leaves the name out, and no DNS server decides what the others mean.
	name := hostName(r.Host)
	if name == "" || name == "localhost" || strings.HasSuffix(name, ".localhost") || isAddress(name) {
		return true
	}
	return slices.Contains(allowed, name) || slices.Contains(allowed, anyHost)
}

// onLoopback reports whether the server is meant for this machine alone. In another
// program's server, only the connection's own address can tell.
func onLoopback(r *http.Request) bool {
	local, ok := r.Context().Value(listenerKey{}).(*net.TCPAddr)
	if !ok {
		local, ok = r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	}
	return ok && local.IP.IsLoopback()
}
