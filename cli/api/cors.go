package api

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/rs/cors"
)

// withCORS returns next with the headers that let pages of the origins read it.
func withCORS(given []string, next http.Handler) (http.Handler, error) {
	if len(given) == 0 { // which the library would take for any origin
		return next, nil
	}
	origins := make([]string, len(given))
	for i, text := range given {
		origin, ok := parseOrigin(strings.TrimSpace(text))
		if !ok {
			return nil, fmt.Errorf("CORS origin number %d must be a scheme and a host with no path, such as https://app.example.org or http://localhost:3000, or * for any", i+1)
		}
		origins[i] = origin
	}
	return cors.New(cors.Options{
		AllowedOrigins:      origins,
		AllowedMethods:      []string{http.MethodGet, http.MethodHead},
		AllowedHeaders:      []string{"*"},
		ExposedHeaders:      []string{"Retry-After"},
		AllowPrivateNetwork: true,
		MaxAge:              600,
	}).Handler(next), nil
}

var defaultPorts = map[string]string{"http": ":80", "https": ":443"}

// parseOrigin writes an origin as a browser does in its Origin header.
func parseOrigin(text string) (origin string, ok bool) {
	if text == anyHost {
		return text, true
	}
	u, err := url.Parse(strings.ToLower(text))
	if err != nil || !isAddress(u.Hostname()) && !validHost.MatchString(u.Hostname()) {
		return "", false
	}
	origin = u.Scheme + "://" + u.Host
	return strings.TrimSuffix(origin, defaultPorts[u.Scheme]), origin == strings.TrimSuffix(u.String(), "/")
}
