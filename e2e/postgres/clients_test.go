package postgres

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/chainfollow/chainfollow/chain"
)

// get decodes a reply, and returns its status, or 0 if there was none.
func get[T any](t *testing.T, url string) (reply T, status int) {
	response, err := request(t, url)
	if err != nil {
		return reply, 0
	}
	defer response.Body.Close()
	if json.NewDecoder(response.Body).Decode(&reply) != nil {
		return reply, 0
	}
	return reply, response.StatusCode
}

func request(t *testing.T, url string) (*http.Response, error) {
	r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	return http.DefaultClient.Do(r)
}

// A reader checks each reply against the model, at the point that the reply names.
type reader struct {
	url              string
	correct, refused atomic.Int64
	tip              atomic.Pointer[chain.Point]
}

func (r *reader) read(t *testing.T, w *world) {
	page, status := get[struct {
		Point chain.Point
		Rows  []struct{ Value struct{ Tx string } }
	}](t, r.url+"/tables/txs/rows?limit=1000")
	if status != http.StatusOK {
		r.refused.Add(1)
		assert.True(t, status == http.StatusServiceUnavailable || t.Context().Err() != nil, "status %d from %s", status, r.url)
		return
	}
	var txs []string
	for _, row := range page.Rows {
		txs = append(txs, row.Value.Tx)
	}
	want, known := w.block(page.Point)
	if assert.True(t, known, "%s was never a block", page.Point) && assert.Equal(t, want.txs, txs, "at %s", page.Point) {
		r.correct.Add(1)
		r.tip.Store(&page.Point)
	}
}

// A subscriber rebuilds the chain from an event stream, and resumes when it ends.
type subscriber struct {
	url string

	mu     sync.Mutex
	points []chain.Point
}

func (s *subscriber) chain() []chain.Point {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.points)
}

func (s *subscriber) listen(t *testing.T) {
	points := s.chain()
	var from string
	for _, p := range slices.Backward(points[max(0, len(points)-50):]) {
		from += fmt.Sprintf("%d:%s,", p.Slot, p.Hash)
	}
	response, err := request(t, s.url+"/events?from="+from+"origin")
	if err != nil {
		return
	}
	defer response.Body.Close()
	assert.Contains(t, []int{http.StatusOK, http.StatusServiceUnavailable}, response.StatusCode)
	var kind string
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		switch field, value, _ := strings.Cut(lines.Text(), ": "); {
		case field == "event":
			kind = value
		case field == "data" && kind != "end":
			s.apply(t, kind, value)
		}
	}
}

func (s *subscriber) apply(t *testing.T, kind, data string) {
	var event struct {
		Point  chain.Point
		Parent chain.Hash
	}
	assert.NoError(t, json.Unmarshal([]byte(data), &event))
	s.mu.Lock()
	defer s.mu.Unlock()
	if kind == "rollback" {
		keep := slices.Index(s.points, event.Point) + 1
		assert.True(t, keep > 0 || event.Point.IsOrigin(), "a rollback to %s, which was never sent", event.Point)
		s.points = s.points[:keep]
		return
	}
	var tip chain.Point
	if len(s.points) > 0 {
		tip = s.points[len(s.points)-1]
	}
	assert.Equal(t, tip.Hash, event.Parent, "the parent of %s", event.Point)
	s.points = append(s.points, event.Point)
}
