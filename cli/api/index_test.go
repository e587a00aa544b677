package api_test

import (
	"encoding/json"
	"math"
	"math/big"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/cli/api"
	"github.com/chainfollow/chainfollow/store/memory"
)

func worth(values map[string]uint64) script {
	return func(tx *backend.Tx) {
		for owner, value := range values {
			cells.Put(tx, cell{Owner: owner}, value)
		}
	}
}

// owners pages through a list of cells, and calls between before each later page.
func (s *server) owners(target string, between func()) (owners string) {
	for next := ""; ; between() {
		page := s.get("%s&limit=1&page=%s", target, next)
		require.Equal(s, 200, page.status, page.body)
		for _, key := range page.keys() {
			owners += strings.Split(key, `"`)[3]
		}
		if page.Next == "" {
			return owners
		}
		next = page.Next
	}
}

func TestAnIndexHasTheBoundsPagesAndPointsOfATable(t *testing.T) {
	top := api.List("/top", "", func(v *backend.View, _ *api.Request, p api.Page) ([]backend.Pair[cell, uint64], string, error) {
		return cellsByValue.Scan(v).Reverse().Page(p)
	})
	s := start(t, 10, api.Config{Routes: []api.Route{top}})
	s.follow(worth(map[string]uint64{"a": 3, "b": 1, "c": 2, "d": 2}))
	s.follow(worth(map[string]uint64{"a": 0, "e": math.MaxUint64}))

	const rows = "/tables/cells/rows?index=by_value"
	for target, want := range map[string]string{
		rows:                                 "abcde",
		rows + "&reverse=true":               "edcba",
		rows + "&prefix=2":                   "cd",
		rows + "&from=1&through=2":           "bcd",
		rows + "&after=1&before=3":           "cd",
		rows + "&after=18446744073709551615": "",
		rows + "&confirmations=1":            "bcda",
		"/top?at=1":                          "adcb",
		"/top?reverse=true":                  "abcde",
	} {
		assert.Equal(t, want, s.owners(target, func() {}), target)
	}
	assert.Equal(t, "abcde", s.owners(rows, func() { s.follow(worth(map[string]uint64{"a": 9, "d": 0})) }), "later pages are read at the first one's point")

	assert.Equal(t, "400 bad_request", s.get("/tables/cells/rows?index=other").refusal())
	assert.Equal(t, "400 bad_request", s.get(rows+"&from=a").refusal())
	assert.Equal(t, "400 bad_request", s.get("/tables/cells/rows?page=%s", s.get(rows+"&limit=1").Next).refusal())
	assert.Contains(t, s.get("/tables").body, `"indexes":[{"name":"by_value",`)
}

type Embedded struct{ Sometimes bool }

type everything struct {
	*Embedded
	Small  int32
	Wide   int64
	Big    *big.Int
	Float  float64
	Text   string `json:"text"`
	Bytes  []byte
	Own    netip.Addr
	Time   *time.Time
	List   []*string
	Map    map[uint8]everything
	Hidden int `json:"-"`
}

func TestOpenAPIGivesTheTypesOfRows(t *testing.T) {
	values := []everything{{}, {
		&Embedded{}, -1, math.MinInt64, big.NewInt(-5), math.NaN(), "\xff", []byte{1}, netip.IPv6Loopback(), new(time.Unix(1, 0)),
		[]*string{nil, new("a")}, map[uint8]everything{1: {}}, 1,
	}}
	all := api.Value("/everything", "", func(*backend.View, *api.Request) ([]everything, error) { return values, nil })
	s := start(t, 2, api.Config{Routes: []api.Route{all}})
	s.follow(put("a"))
	assert.Equal(t, 200, s.get("/everything").status, "which get checks against the description")

	description := s.description()
	require.NoError(t, description.Validate(t.Context()))
	reply := func(path string) func(body string) error {
		schema := description.Paths.Value(path).Get.Responses.Status(200).Value.Content["application/json"].Schema.Value
		return func(body string) error {
			var decoded map[string]any
			require.NoError(t, json.Unmarshal([]byte(body), &decoded))
			return schema.VisitJSON(decoded)
		}
	}
	rows := reply("/tables/cells/rows")
	require.NoError(t, rows(`{"point":null,"next":null,"rows":[{"key":{"owner":"a","n":1},"value":2}]}`))
	require.Error(t, rows(`{"point":null,"next":null,"rows":[{"key":{"owner":"a","n":"1"},"value":2}]}`))
	require.Error(t, rows(`{"point":null,"next":null,"rows":[{"key":{"owner":"a"},"value":2}]}`))
	require.Error(t, reply("/tables/words/row")(`{"point":null,"value":2}`))
	require.Error(t, reply("/everything")(`{"point":null,"value":[{}]}`))
}

func TestOnlyTheGivenOriginsMayRead(t *testing.T) {
	ask := func(s *server, method, target, origin string) *httptest.ResponseRecorder {
		request, reply := httptest.NewRequest(method, target, nil), httptest.NewRecorder()
		request.Header.Set("Origin", origin)
		if method == http.MethodOptions {
			request.Header.Set("Access-Control-Request-Method", http.MethodGet)
			request.Header.Set("Access-Control-Request-Headers", "last-event-id")
		}
		s.ServeHTTP(reply, request)
		return reply
	}
	allowed := func(s *server, method, target, origin string) string {
		return ask(s, method, target, origin).Header().Get("Access-Control-Allow-Origin")
	}
	const app = "https://app.example"
	off := start(t, 2, api.Config{})
	assert.Empty(t, allowed(off, http.MethodGet, "/status", app))
	assert.Equal(t, 405, ask(off, http.MethodOptions, "/status", app).Code)

	on := start(t, 2, api.Config{Origins: []string{"HTTPS://App.Example:443/", " http://localhost:3000"}})
	assert.Equal(t, app, allowed(on, http.MethodGet, "/status", app))
	assert.Equal(t, app, allowed(on, http.MethodGet, "/nothing", app), "a page can read a refusal")
	assert.Equal(t, app, allowed(on, http.MethodOptions, "/events", app))
	assert.Equal(t, "http://localhost:3000", allowed(on, http.MethodGet, "/status", "http://localhost:3000"))
	for _, other := range []string{"http://app.example", app + ".org", "http://localhost:3001", "null"} {
		assert.Empty(t, allowed(on, http.MethodGet, "/status", other), other)
	}
	assert.Equal(t, "*", allowed(start(t, 2, api.Config{Origins: []string{"*"}}), http.MethodGet, "/status", app))

	for _, bad := range []string{"", "app.example", "localhost:3000", "null", app + "/path", app + "?q", "https://*.example", "https://user@app.example", "//app.example"} {
		_, err := api.New(memory.New(), scripted, api.Config{Origins: []string{bad}})
		require.ErrorContains(t, err, "CORS origin number 1", bad)
	}
}
