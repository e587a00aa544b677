package api_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/cli/api"
)

// as asks the server at url under another name.
func (s *server) as(host, url string) (status int, body string) {
	request, err := http.NewRequestWithContext(s.Context(), http.MethodGet, url, nil)
	require.NoError(s, err)
	request.Host, request.Close = host, true
	response, err := http.DefaultClient.Do(request)
	require.NoError(s, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(s, err)
	return response.StatusCode, string(text)
}

func TestOnLoopbackOnlyKnownNamesAreAnswered(t *testing.T) {
	s := start(t, 2, api.Config{Hosts: []string{" Proxy.Example:443"}})
	for want, names := range map[int][]string{
		200: {"localhost", "LOCALHOST.:8080", "app.localhost", "127.0.0.1:1", "[::1]:80", "[::1]", "proxy.example", "proxy.example.:8443"},
		403: {"other.example", "localhost.other.example", "127.0.0.1.other.example", "notlocalhost", "sub.proxy.example"},
	} {
		for _, name := range names {
			status, _ := s.as(name, s.url+"/tables")
			assert.Equal(t, want, status, name)
		}
	}
	open := start(t, 2, api.Config{Hosts: []string{"*"}})
	status, _ := open.as("other.example", open.url+"/tables")
	assert.Equal(t, 200, status)
}

func TestByDefaultAForeignNameReadsNothingOnLoopback(t *testing.T) {
	s := start(t, 2, api.Config{})
	mounted := httptest.NewServer(s.Handler)
	defer mounted.Close()
	for _, url := range []string{s.url, mounted.URL} {
		for _, path := range []string{"/tables", "/status", "/metrics", "/events", "/openapi.json"} {
			status, body := s.as("other.example", url+path)
			assert.Equal(t, 403, status, path)
			assert.Contains(t, body, `"code":"unknown_host"`)
		}
	}
}

// An exposed listener claims to be on every interface.
type exposed struct{ net.Listener }

func (exposed) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero} }

func TestAnExposedServerAnswersToAnyNameUnlessGivenSome(t *testing.T) {
	for want, names := range map[int][]string{200: nil, 403: {"proxy.example"}} {
		s := start(t, 2, api.Config{Hosts: names})
		l, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		ctx, stop := context.WithCancel(t.Context())
		served := make(chan error)
		go func() { served <- s.Serve(ctx, exposed{l}) }()
		status, _ := s.as("indexer", "http://"+l.Addr().String()+"/tables")
		assert.Equal(t, want, status)
		stop()
		require.NoError(t, <-served)
	}
}
