package api_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/cli/api"
)

type event struct {
	kind, id, data string
	Point          chain.Point
	Parent         chain.Hash
	Meta           map[string]string
}

type listener struct {
	*http.Response
	lines *bufio.Scanner
}

func (s *server) listen(query, lastID string) listener {
	request, err := http.NewRequestWithContext(s.Context(), http.MethodGet, s.url+"/events?"+query, nil)
	require.NoError(s, err)
	request.Header.Set("Last-Event-ID", lastID)
	response, err := s.client.Do(request)
	require.NoError(s, err)
	s.Cleanup(func() { response.Body.Close() })
	return listener{response, bufio.NewScanner(response.Body)}
}

// next returns an event of kind "" for a heartbeat, and "closed" at the end.
func (l listener) next() (e event) {
	for l.lines.Scan() {
		switch field, value, _ := strings.Cut(l.lines.Text(), ": "); field {
		case "event":
			e.kind = value
		case "id":
			e.id = value
		case "data":
			if e.data = value; json.Unmarshal([]byte(value), &e) != nil {
				e.kind = "malformed"
			}
		case "":
			if value == "" {
				return e
			}
		}
	}
	return event{kind: "closed"}
}

// expect reads events, and returns the id of the last.
func (s *server) expect(l listener, kind string, points ...chain.Point) (id string) {
	s.Helper()
	for _, p := range points {
		e := l.next()
		require.Equal(s, kind+" "+text(p), e.kind+" "+text(e.Point), e.data)
		id = e.id
	}
	return id
}

func TestAStreamFollowsForksBelowItsStart(t *testing.T) {
	s := start(t, 3, api.Config{})
	s.restore(put(""))
	base := s.restore(put(""))
	tip := s.follow(put(""))
	l := s.listen("", "")
	assert.Equal(t, "text/event-stream", l.Header.Get("Content-Type"))
	events := []event{l.next()}

	require.NoError(t, s.RollBack(base))
	fork := s.follow(put("line\n\nevent: forged"))
	events = append(events, l.next(), l.next())

	schemas := s.description().Components.Schemas
	for i, want := range []chain.Point{tip, base, fork} {
		e, schema := events[i], []string{"RollBack", "RollBack", "Forward"}[i]
		assert.Equal(t, strings.ToLower(schema), e.kind)
		assert.Equal(t, want, e.Point)
		var data any
		require.NoError(t, json.Unmarshal([]byte(e.data), &data))
		assert.NoError(t, schemas[schema].Value.VisitJSON(data))
	}
	assert.Equal(t, base.Hash, events[2].Parent)
	assert.Equal(t, map[string]string{"value": "line\n\nevent: forged"}, events[2].Meta)
}

func TestAStreamResumes(t *testing.T) {
	s := start(t, 20, api.Config{})
	var old []chain.Point
	for range 30 {
		old = append(old, s.follow(put("")))
	}
	id := s.expect(s.listen("", ""), "rollback", old[29])
	require.NoError(t, s.RollBack(old[26]))
	fork := s.follow(put(""))

	named := s.listen(fmt.Sprintf("from=%s,%s&from=%s&from=%s", text(old[28]), text(old[27]), text(old[26]), text(old[25])), "")
	s.expect(named, "rollback", old[26])
	s.expect(named, "forward", fork)

	// The id has the points 0, 1, 2, 4, … blocks back, and overrides the URL.
	browser := s.listen("from="+text(old[20]), id)
	s.expect(browser, "rollback", old[25])
	id = s.expect(browser, "forward", old[26], fork)
	s.expect(s.listen("", id), "rollback", fork)

	assert.Equal(t, "410 too_old", s.get("/events?from=%s", text(old[3])).refusal())
	assert.Equal(t, "410 too_old", s.get("/events?from=%s", text(old[29])).refusal())
}

func TestAStreamSaysWhyItEnds(t *testing.T) {
	s := start(t, 3, api.Config{})
	s.follow(put(""))
	l := s.listen("", "")
	s.expect(l, "rollback", s.Tip())
	s.restore(put(""))
	e := l.next()
	assert.Equal(t, "end", e.kind)
	assert.Contains(t, e.data, `"code":"too_old"`)
	assert.Equal(t, "closed", l.next().kind)
}

func TestAnIdleStreamBeatsOutlivesTheTimeoutAndEndsAtShutdown(t *testing.T) {
	inBubble(t, 3, api.Config{}, func(t *testing.T, s *server) {
		l := s.listen("", "")
		s.expect(l, "rollback", chain.Point{})
		for range 3 {
			assert.Empty(t, l.next().kind)
		}
		var stopping sync.WaitGroup
		defer stopping.Wait()
		stopping.Go(s.stop) // a pipe has no buffer, so the end has to be read as it is sent
		assert.Equal(t, "closed", l.next().kind)
		assert.NoError(t, l.lines.Err(), "the stream was cut, not ended")
	})
}

// clog commits more than a client buffers.
func (s *server) clog() { s.follow(put(strings.Repeat("x", 1<<20))) }

func TestAClientThatStopsReadingIsDroppedAndSlowsNobody(t *testing.T) {
	inBubble(t, 100, api.Config{Limits: api.Limits{Streams: 1}}, func(t *testing.T, s *server) {
		require.Equal(t, 200, s.listen("", "").StatusCode)
		s.clog()
		assert.Equal(t, "503 busy", s.get("/events").refusal())
		time.Sleep(api.DefaultLimits().Timeout + time.Second)
		assert.Equal(t, 200, s.listen("", "").StatusCode)
	})
}

func TestShutdownDoesNotWaitForAClientThatStopsReading(t *testing.T) {
	inBubble(t, 100, api.Config{Limits: api.Limits{Timeout: time.Hour}}, func(t *testing.T, s *server) {
		s.clog()
		s.expect(s.listen("from=origin", ""), "rollback", chain.Point{})
		synctest.Wait() // until the server is stuck in the large event
		began := time.Now()
		s.stop()
		assert.Less(t, time.Since(began), 2*time.Second)
	})
}
