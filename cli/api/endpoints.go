package api

import (
	"encoding/json"
	"strings"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/cli/internal/secrets"
)

// An endpointStatus is one of the endpoints in /status.
type endpointStatus struct {
	Name  string              `json:"name"`
	State chain.EndpointState `json:"state"`
	Head  json.RawMessage     `json:"head,omitempty"`
	Error string              `json:"error,omitempty"`
}

func (p *progress) setEndpoints(all []chain.EndpointHealth) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.endpoints = all
}

// endpointStatuses are fit to be shown to anybody, whatever a source has put in its errors.
func (p *progress) endpointStatuses() (all []endpointStatus) {
	p.mu.Lock()
	endpoints := p.endpoints
	p.mu.Unlock()
	for _, e := range endpoints {
		s := endpointStatus{Name: secrets.Strip(e.Name), State: e.State, Error: secrets.Strip(strings.TrimPrefix(e.Trouble, e.Name+": "))}
		if !e.Head.IsOrigin() {
			s.Head = number(e.Head.Slot)
		}
		all = append(all, s)
	}
	return all
}
