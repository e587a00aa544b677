package chain

// An EndpointHealth is what a source knows of one of its nodes.
type EndpointHealth struct {
	// Name is as in [Call.Endpoint].
	Name  string
	State EndpointState
	// Head is the newest block that it has shown, and the origin if there is none.
	Head Point
	// Trouble says why it is failing.
	Trouble string
}

// An EndpointState sums up an endpoint's health.
type EndpointState string

const (
	// EndpointUnknown has neither answered nor failed yet.
	EndpointUnknown EndpointState = "unknown"
	// EndpointWell answers, and is at or near the head of the branch that is followed.
	EndpointWell EndpointState = "well"
	// EndpointBehind is on that branch, and well below another endpoint.
	EndpointBehind EndpointState = "behind"
	// EndpointForked is on another branch.
	EndpointForked EndpointState = "forked"
	// EndpointFailing is silent, or has been of no use since its last error.
	EndpointFailing EndpointState = "failing"
)

// usualLead is how many slots one sound endpoint may be ahead of another, since
// they are not polled at the same moment.
const usualLead = 8

// endpointHealth is in the order that the endpoints were given in.
func (p *Poller[B]) endpointHealth() []EndpointHealth {
	all, best := make([]EndpointHealth, len(p.endpoints)), p.choice.best
	for i, e := range p.endpoints {
		h := EndpointHealth{Name: e.name, State: EndpointWell, Head: e.head.Point()}
		switch trouble := p.trouble(e); {
		// A sound node often says for a moment that a block is not ready.
		case trouble != nil && (e.serious || p.silent(e) || p.due(e.failingSince+reportAfter)):
			h.State, h.Trouble = EndpointFailing, trouble.Error()
		case e.heardIn == 0:
			h.State = EndpointUnknown
		case e.deepFork.found || best != nil && apart(e, best):
			h.State = EndpointForked
		case best != nil && e.end()+usualLead < best.end():
			h.State = EndpointBehind
		}
		all[i] = h
	}
	return all
}
