package api_test

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/cli/api"
	"github.com/chainfollow/chainfollow/store/memory"
)

func route(path string, read func() error) api.Route {
	return api.Value(path, "A test", func(*backend.View, *api.Request) (bool, error) { return true, read() })
}

func TestTheDescriptionListsExactlyTheRoutes(t *testing.T) {
	s := start(t, 2, api.Config{Routes: []api.Route{wordList, route("/own/{a}/{b}", func() error { return nil })}})
	s.follow(put("", "a"))
	description := s.description()
	require.NoError(t, description.Validate(t.Context()))

	// Each route has its series from the start.
	var routes []string
	for _, match := range regexp.MustCompile(`request_duration_seconds_count\{route="(/.+)"`).FindAllStringSubmatch(s.get("/metrics").body, -1) {
		routes = append(routes, match[1])
		if strings.Contains(match[1], "{table}") { // which is described once more for each
			routes = append(routes, strings.Replace(match[1], "{table}", "words", 1), strings.Replace(match[1], "{table}", "cells", 1))
		}
	}
	assert.ElementsMatch(t, routes, description.Paths.InMatchingOrder())

	for path, item := range description.Paths.Map() {
		path = strings.NewReplacer("{table}", "words", "{", "", "}", "").Replace(path)
		for _, p := range item.Get.Parameters {
			if p.Value.In == "query" {
				assert.NotContains(t, s.get("%s?%s=-", path, p.Value.Name).Error.Message, "has no parameter")
			}
		}
	}
	for _, target := range []string{"/tables", "/own/x/y", "/status", "/healthz", "/readyz", "/openapi.json"} {
		assert.Equal(t, 200, s.get("%s", target).status, target)
	}
	assert.Contains(t, s.get("/tables").body, `{"name":"cells","key_fields":["owner","n"],"key_codec":`)
}

func TestNewRefusesWhatItCannotServe(t *testing.T) {
	db := memory.New()
	defer db.Close()
	for cause, c := range map[string]api.Config{
		"cannot be negative":      {Limits: api.Limits{Streams: -1}},
		"number 2 must be a name": {Hosts: []string{"a.example", "https://b.example"}},
		"is taken":                {Routes: []api.Route{route("/status", nil)}},
		"words and wildcards":     {Routes: []api.Route{route("POST /x", nil)}},
		"conflicts":               {Routes: []api.Route{route("/tables/{name}/row", nil)}},
		"the server's own":        {Routes: []api.Route{route("/x", nil).Allow("at", "")}},
	} {
		_, err := api.New(db, scripted, c)
		assert.ErrorContains(t, err, cause)
	}
}

func TestOnlySmallGETsAreAnswered(t *testing.T) {
	s := start(t, 2, api.Config{})
	for want, request := range map[int]*http.Request{
		404: httptest.NewRequest(http.MethodGet, "/nothing", nil),
		405: httptest.NewRequest(http.MethodPost, "/tables", nil),
		413: httptest.NewRequest(http.MethodGet, "/tables", strings.NewReader("body")),
		414: httptest.NewRequest(http.MethodGet, "/tables/words/row?key="+strings.Repeat("k", 16<<10), nil),
	} {
		reply := httptest.NewRecorder()
		s.ServeHTTP(reply, request)
		assert.Equal(t, want, reply.Code)
		assert.Contains(t, reply.Body.String(), `{"error":{"code":`)
	}
}

type lines chan string

func (l lines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

func TestInternalErrorsGoToTheLogAlone(t *testing.T) {
	log := make(lines, 1)
	s := start(t, 2, api.Config{Log: slog.New(slog.NewTextHandler(log, nil)), Routes: []api.Route{
		route("/fails", func() error { return errors.New("cause") }),
		route("/panics", func() error { panic("cause") }),
		api.Value("/misreads", "", func(v *backend.View, _ *api.Request) (bool, error) {
			return backend.NewTable("cause", backend.String, backend.Bool).Has(v, ""), api.NotFound("nothing")
		}),
		api.List("/overflows", "", func(_ *backend.View, _ *api.Request, page api.Page) ([]int, string, error) {
			return make([]int, page.Limit+1), "", nil
		}),
	}})
	for path, cause := range map[string]string{"/fails": "cause", "/panics": "cause", "/misreads": "cause", "/overflows": "Limit"} {
		a := s.get("%s", path)
		require.Equal(t, "500 internal", a.refusal())
		assert.NotContains(t, a.body, cause)
		assert.Contains(t, <-log, cause)
	}
}

func TestStuckReadsTimeOutAndPileUpNoWork(t *testing.T) {
	var stuck chan struct{}
	c := api.Config{
		Limits: api.Limits{Reads: 1, PastReads: 1},
		Routes: []api.Route{route("/stuck", func() error {
			<-stuck
			return nil
		})},
	}
	inBubble(t, 2, c, func(t *testing.T, s *server) {
		stuck = make(chan struct{})
		tip := s.follow(put("", "a"))
		assert.Equal(t, "503 timeout", s.get("/stuck?confirmations=1").refusal())
		assert.Equal(t, "503 busy", s.get("/tables?confirmations=1").refusal())
		assert.Equal(t, 200, s.get("/tables?at=%s", text(tip)).status, "the tip does not queue with the past")

		assert.Equal(t, "503 timeout", s.get("/stuck").refusal())
		assert.Equal(t, "503 busy", s.get("/tables").refusal())
		assert.Equal(t, 200, s.get("/readyz").status, "a busy server is not a sick one")

		close(stuck)
		assert.Equal(t, 200, s.get("/tables?confirmations=1").status)
	})
}

func TestAConnectionThatSendsNoRequestIsClosed(t *testing.T) {
	inBubble(t, 2, api.Config{}, func(t *testing.T, s *server) {
		conn, err := s.dial(t.Context(), "", "")
		require.NoError(t, err)
		defer conn.Close()
		require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
		_, err = io.ReadAll(conn)
		assert.NoError(t, err)
	})
}
