package chaos

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFaultThatChangesNoReplyFails(t *testing.T) {
	s := newSim(Workload[int]{}, Config{Nodes: 1})
	s.canonical = append(s.canonical, s.child(s.canonical.tip(), 0))
	e := s.endpoints[0]
	e.fault = s.inject(Action{Kind: Overclaim})
	status := request{method: getStatus}
	for s.step = 1; s.step <= maxChances; s.step++ {
		require.NoError(t, s.checkEffects())
		s.notice(e.fault, status, new(honest(s.canonical, status)))
	}
	assert.ErrorContains(t, s.checkEffects(), "fails the effect check")

	s.notice(e.fault, status, new(e.answer(s.canonical, status, s.window)))
	assert.NoError(t, s.checkEffects())
	assert.Equal(t, Tally{Injected: 1, Felt: 1}, s.report.Faults[Overclaim])
}
