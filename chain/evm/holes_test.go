package evm

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
)

func TestAHoleInTheMiddleOfARangeIsFoundOnABusyChain(t *testing.T) {
	for name, c := range map[string]struct {
		sparse   bool
		from, to uint64
	}{
		"of one block":                 {from: 150, to: 150},
		"of a stretch, sparse":         {sparse: true, from: 140, to: 160},
		"up to the last block, sparse": {sparse: true, from: 180, to: 199},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProvider(400, func(n int) (int, int) { return min(n%20, 1), 1 })
			p.cut = func(from, to uint64, logs []object) []object {
				if from == to { // by hash
					return logs
				}
				return slices.DeleteFunc(logs, func(l object) bool { return c.from <= numberOf(l) && numberOf(l) <= c.to })
			}
			// Every bloom admits the filter, and those of the hole are the fullest, so that
			// an audit picks them last.
			p.bloom = func(b Block) []Log {
				logs := []Log{{Address: token, Topics: []Word{ping}}}
				for i := 0; i < 250 && c.from <= b.Number && b.Number <= c.to; i++ {
					logs = append(logs, Log{Address: Address{byte(i)}})
				}
				return logs
			}
			n, span := newNode(t, p.config(t, pings)), chain.Span{From: 101, To: 200, Deep: true, Sparse: c.sparse}
			_, err := n.Fetch(t.Context(), span)
			require.ErrorIs(t, err, errShort)
			run, err := n.Fetch(t.Context(), span)
			require.NoError(t, err)
			requireTrue(t, p.want(pings), span, run)
		})
	}
}
