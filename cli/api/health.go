package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
)

// Observe returns o with hooks that tell the handler of a follower's commits,
// health and calls, before they call those that o has. From then on the handler
// is ready only while that follower keeps up.
func (h *Handler) Observe(o follower.Options) follower.Options {
	h.progress.set(chain.Health{Err: errNoWord})
	o.OnCommit = before(o.OnCommit, func(c follower.Commit) {
		h.metrics.commit(c)
		h.reader.Notify()
	})
	o.OnHealth = before(o.OnHealth, h.progress.set)
	o.OnEndpoints = before(o.OnEndpoints, h.progress.setEndpoints)
	o.OnCall = before(o.OnCall, h.metrics.call)
	return o
}

func before[T any](hook, first func(T)) func(T) {
	if hook == nil {
		return first
	}
	return func(v T) {
		first(v)
		hook(v)
	}
}

var errNoWord = errors.New("the follower has not heard from a node yet")

// A role is what this process does with the database.
type role string

const (
	roleServer   role = "server"
	roleFollower role = "follower"
	roleStandby  role = "standby"
)

// progress is the last word from this process's follower, if it has one.
type progress struct {
	mu        sync.Mutex
	observed  bool
	health    chain.Health
	endpoints []chain.EndpointHealth
}

func (p *progress) set(h chain.Health) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.observed, p.health = true, h
}

func (p *progress) get() (role, chain.Health) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !p.observed:
		return roleServer, chain.Health{}
	case errors.Is(p.health.Err, store.ErrLocked):
		return roleStandby, chain.Health{}
	default:
		return roleFollower, p.health
	}
}

// A standing is where the database and its follower are.
type standing struct {
	follower.Status
	role role
	// The tip is lag slots below the head, or ahead slots above it. All are zero
	// while the head is unknown.
	head, lag, ahead uint64
	unready          error
	heldBack         bool // the follower reports trouble
}

func (h *Handler) standing(ctx context.Context) (standing, error) {
	ctx, cancel := context.WithTimeout(ctx, h.limits.Timeout)
	defer cancel()
	role, health := h.progress.get()
	s := standing{role: role, head: health.Head, heldBack: health.Err != nil && !errors.Is(health.Err, errNoWord)}
	err := h.inTurn(ctx, h.checks, "health checks", func() (err error) {
		if s.Status, err = follower.Inspect(h.store); err != nil {
			return err
		}
		s.unready = h.reader.View(func(*backend.View) error { return nil })
		return nil
	})
	if err != nil {
		return standing{}, err
	}
	// The chain may have grown while the tip was read. So that this shows as no
	// distance, the lag is measured to the head from before, and the lead to the
	// head from after.
	if s.head > 0 && s.head < s.Tip.Slot {
		_, after := h.progress.get()
		s.head = max(s.head, min(after.Head, s.Tip.Slot))
		s.ahead = s.Tip.Slot - s.head
	}
	s.lag = s.head - min(s.head, s.Tip.Slot)
	if s.unready == nil {
		s.unready = s.whyUnready(health.Err, h.limits.Lag)
	}
	return s, nil
}

// whyUnready judges a database that can be read. Trouble is what its follower reports.
func (s standing) whyUnready(trouble error, limit uint64) error {
	switch {
	// A server or a standby hears from no node, and has only the phase to go by. A
	// standby serves the same rows as the writer, and one that was never ready
	// would block the rolling update that is to make it the writer.
	case s.role != roleFollower && s.Phase == backend.Restoring:
		return errors.New("the database is being restored, and is at least a window behind the chain")
	case s.role != roleFollower:
		return nil
	case errors.Is(trouble, store.ErrUnavailable): // without the server's name
		return store.ErrUnavailable
	case trouble != nil:
		return trouble
	case s.lag > limit:
		return fmt.Errorf("the tip is %d slots behind the node, and ready is at most %d", s.lag, limit)
	case s.ahead > limit:
		return fmt.Errorf("the node is %d slots behind the tip, so it lags or is on another chain, or the newest blocks lack their confirmations", s.ahead)
	case s.head == 0 && s.Tip.Slot > limit: // a younger chain may really be at 0
		return errors.New("no node says where the chain's head is")
	}
	return nil
}

func (h *Handler) ready(w http.ResponseWriter, r *http.Request) error {
	s, err := h.standing(r.Context())
	if err != nil {
		return err
	}
	if s.unready != nil {
		return notReady.because("%v", s.unready)
	}
	return allWell.serve(w, r)
}

var allWell = constant(`{"ok":true}`)

func (h *Handler) status(w http.ResponseWriter, r *http.Request) error {
	s, err := h.standing(r.Context())
	if err != nil {
		return err
	}
	status := struct {
		Tip    point `json:"tip"`
		Oldest point `json:"oldest"`
		follower.Status
		FinalBelow json.RawMessage  `json:"final_below,omitempty"`
		Engine     string           `json:"engine"`
		Role       role             `json:"role"`
		Head       json.RawMessage  `json:"head,omitempty"`
		Lag        json.RawMessage  `json:"lag,omitempty"`
		Ahead      json.RawMessage  `json:"ahead,omitempty"`
		Ready      bool             `json:"ready"`
		NotReady   string           `json:"not_ready,omitempty"`
		HeldBack   bool             `json:"held_back,omitempty"`
		Endpoints  []endpointStatus `json:"endpoints,omitempty"`
		SQL        *sqlStatus       `json:"sql,omitempty"`
	}{Tip: point(s.Tip), Oldest: point(s.Oldest), Status: s.Status, Engine: h.store.Engine(), Role: s.role, Ready: s.unready == nil}
	status.SQL = h.sqlStatus(s.Tip)
	if s.head > 0 {
		status.Head, status.Lag, status.Ahead = number(s.head), number(s.lag), number(s.ahead)
	}
	if s.role == roleFollower {
		status.HeldBack, status.Endpoints = s.heldBack, h.progress.endpointStatuses()
	}
	if s.FinalBelow > 0 {
		status.FinalBelow = number(s.FinalBelow)
	}
	if s.unready != nil {
		status.NotReady = s.unready.Error()
	}
	body, err := json.Marshal(status)
	if err == nil {
		reply(w, http.StatusOK, body)
	}
	return err
}
