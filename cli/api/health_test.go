package api_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/cli/api"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
	"github.com/chainfollow/chainfollow/tutorial/balances"
)

// isReady checks all that tell of readiness. An empty cause means ready.
func (s *server) isReady(cause string) {
	s.Helper()
	ready, status := s.get("/readyz"), s.get("/status")
	assert.Equal(s, 200, s.get("/healthz").status)
	assert.Contains(s, status.body, fmt.Sprintf(`"ready":%t`, cause == ""))
	if cause == "" {
		assert.Equal(s, 200, ready.status, ready.body)
		assert.Contains(s, s.get("/metrics").body, "\nchainfollow_ready 1\n")
		return
	}
	assert.Equal(s, "503 not_ready", ready.refusal())
	assert.Contains(s, ready.Error.Message, cause)
	assert.Contains(s, status.body, cause)
	assert.Contains(s, s.get("/metrics").body, "\nchainfollow_ready 0\n")
}

func TestAFollowerIsReadyWhileItKeepsUp(t *testing.T) {
	s := start(t, 5, api.Config{Limits: api.Limits{Lag: 10}})
	report := s.Observe(follower.Options{}).OnHealth
	s.follow(put(""))
	s.isReady("has not heard from a node")
	report(chain.Health{Head: 12})
	s.isReady("11 slots behind")
	assert.Contains(t, s.get("/status").body, `"role":"follower","head":12,"lag":11`)
	s.follow(put(""))
	s.isReady("")
	report(chain.Health{Head: 12, Err: errors.New("node 1 is silent")})
	s.isReady("node 1 is silent")
	report(chain.Health{Head: 1})
	s.isReady("")
	for range 10 {
		s.follow(put(""))
	}
	s.isReady("the node is 11 slots behind the tip")
	report(chain.Health{Err: fmt.Errorf("some host: %w", store.ErrUnavailable)})
	s.isReady("the database is unavailable")
}

func TestADatabaseThatIsAheadOfItsNodeSaysHowFar(t *testing.T) {
	s := start(t, 5, api.Config{})
	report := s.Observe(follower.Options{}).OnHealth
	s.apply(284, put(""), 0)
	for head, want := range map[uint64][2]int{264: {0, 20}, 284: {0, 0}, 290: {6, 0}} {
		report(chain.Health{Head: head})
		assert.Contains(t, s.get("/status").body, fmt.Sprintf(`"head":%d,"lag":%d,"ahead":%d,`, head, want[0], want[1]))
		assert.Contains(t, s.get("/metrics").body, fmt.Sprintf("\nchainfollow_ahead_slots %d\n", want[1]))
	}
}

func TestAnUnknownHeadIsNotTakenForNoLag(t *testing.T) {
	s := start(t, 5, api.Config{})
	s.Observe(follower.Options{}).OnHealth(chain.Health{})
	s.apply(0, put(""), 0)
	s.isReady("") // the chain has only its first block
	s.apply(999, put(""), 0)
	s.isReady("no node says where")
	assert.NotRegexp(t, `"(head|lag|ahead)"`, s.get("/status").body)
	assert.NotRegexp(t, `head_slot|lag_slots|ahead_slots`, s.get("/metrics").body)
}

func TestAServerAndAStandbyGoByThePhase(t *testing.T) {
	for _, role := range []string{"server", "standby"} {
		s := start(t, 5, api.Config{})
		if role == "standby" {
			s.Observe(follower.Options{}).OnHealth(chain.Health{Err: fmt.Errorf("open: %w", store.ErrLocked)})
		}
		s.restore(put(""))
		s.isReady("being restored")
		s.follow(put(""))
		s.isReady("")
		assert.Contains(t, s.get("/status").body, `"role":"`+role+`"`)
	}
}

func TestADatabaseWithoutTheStateIsUnavailable(t *testing.T) {
	db := memory.New()
	s := startOn(t, db, 0, api.Config{})
	refused := func(cause string) {
		s.isReady(cause)
		for _, target := range []string{"/tables/words/rows", "/events"} {
			assert.Equal(t, "503 unavailable", s.get("%s", target).refusal())
		}
	}
	refused("is empty")
	_, err := follower.Open(t.Context(), db, balances.New(), follower.Config{})
	require.NoError(t, err)
	refused("built from something else")
}

func TestMetricsComeFromTheHooksAndTheDatabase(t *testing.T) {
	s := start(t, 5, api.Config{})
	commits := 0
	o := s.Observe(follower.Options{OnCommit: func(follower.Commit) { commits++ }})
	s.apply(7, put(""), 0)
	o.OnHealth(chain.Health{Head: 9})
	o.OnCommit(follower.Commit{Blocks: 5, Took: time.Second})
	o.OnCommit(follower.Commit{RolledBack: 3, Took: time.Second})
	for _, err := range []error{nil, chain.ErrNotReady, errors.New("refused")} {
		o.OnCall(chain.Call{Endpoint: "node", Method: "fetch", Took: time.Second, Err: err})
	}
	s.get("/tables?at=8")

	assert.Equal(t, 2, commits, "the caller's hook is kept")
	metrics := s.get("/metrics").body
	for _, line := range []string{
		"tip_slot 7", "head_slot 9", "lag_slots 2", "rollback_points 1", `phase{phase="following"} 1`, `phase{phase="restoring"} 0`,
		`role{role="follower"} 1`, "blocks_total 5", "rollbacks_total 1", "rollback_depth_blocks_sum 3", "commit_duration_seconds_sum 2",
		`rpc_duration_seconds_count{endpoint="node",method="fetch"} 3`, `rpc_errors_total{endpoint="node",method="fetch"} 1`,
		`http_errors_total{code="not_held"} 1`, "http_streams 0",
	} {
		assert.Contains(t, metrics, "\nchainfollow_"+line+"\n")
	}
}

func TestTheStatusHasEachEndpointWithoutItsCredentials(t *testing.T) {
	s := start(t, 5, api.Config{})
	o := s.Observe(follower.Options{})
	assert.NotContains(t, s.get("/status").body, "held_back", "a follower that is starting")
	o.OnHealth(chain.Health{Err: errors.New("down")})
	o.OnEndpoints([]chain.EndpointHealth{
		{Name: "a", State: chain.EndpointWell, Head: chain.Point{Slot: 7, Hash: "h"}},
		{Name: "https://b.example/SECRET", State: chain.EndpointFailing, Trouble: "Post https://b.example/?key=SECRET: refused"},
	})
	assert.Contains(t, s.get("/status").body, `"held_back":true,"endpoints":[{"name":"a","state":"well","head":7},`+
		`{"name":"https://b.example","state":"failing","error":"Post https://b.example: refused"}]`)

	o.OnHealth(chain.Health{Err: store.ErrLocked})
	assert.NotContains(t, s.get("/status").body, "endpoints", "a standby asks no node")
}
