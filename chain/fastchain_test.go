package chain_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/laws/sourcetest"
)

// distantNodes returns sound nodes that are about that far away, each a little further.
func distantNodes(count int, c sourcetest.Chain, latency time.Duration) (nodes []*node) {
	for i := range count {
		n := newNode(fmt.Sprint("node", i), c)
		n.latency = latency + time.Duration(i)*latency/7
		nodes = append(nodes, n)
	}
	return nodes
}

func TestAFastChainOnSeveralEndpoints(t *testing.T) {
	const blockTime = 100 * time.Millisecond
	for _, count := range []int{2, 3, 5} {
		for _, test := range []struct{ window, behind uint64 }{{100, 0}, {100, 20}, {1, 20}} {
			name := fmt.Sprintf("%d of them keep up, with a window of %d and %d confirmations", count, test.window, test.behind)
			bubble(t, name, func(t *testing.T) {
				c := blocks(100)
				nodes := distantNodes(count, c, 300*time.Millisecond)
				r := newRig(t, c)
				r.Window = int(test.window)
				confirming(r, chain.ConfirmedBy(test.behind)).start(nodes...)
				c = r.mine(c, 200, blockTime, nodes...)
				identities := nodes[0].count("identity")
				for range 600 {
					c = r.mine(c, 1, blockTime, nodes...)
					require.Less(t, c.Head().Slot-test.behind-r.Tip().Slot, uint64(50))
				}
				assert.Empty(t, r.warnings())
				if test.window > 1 { // a head that rises by more than the window has its chain checked
					assert.Equal(t, identities, nodes[0].count("identity"), "nothing looks like a fork")
					assert.Less(t, nodes[1].count("header"), (2+count/2)*nodes[1].count("status"))
				}
			})
		}
	}
	bubble(t, "a spare that is a block ahead is no sign of a fork", func(t *testing.T) {
		c := blocks(100)
		primary, spare := newNode("primary", c), newNode("spare", c)
		r := confirming(rigAt(t, c.Back(5)), chain.ConfirmedBy(5)).start(primary, spare)
		for range 50 {
			primary.serve(c)
			c = r.mine(c, 1, time.Second, spare)
		}
		r.reaches(c.Back(5))
		assert.Less(t, primary.count("identity"), 5)
	})
	bubble(t, "a run to the head ends, though the head moves during each fetch", func(t *testing.T) {
		c := blocks(100)
		nodes := distantNodes(2, c, 50*time.Millisecond)
		for _, n := range nodes {
			n.failing(slowFetches(time.Second))
		}
		r := rigAt(t, c.Back(5))
		r.until = chain.UntilHead()
		r.start(nodes...)
		for len(r.ended) == 0 {
			require.Less(t, c.Head().Slot, uint64(700), "the run goes on")
			time.Sleep(blockTime)
			c = c.Grow(1)
			for _, n := range nodes {
				n.serve(c)
			}
		}
		require.NoError(t, r.result())
		assert.Less(t, c.Head().Slot-r.Tip().Slot, uint64(30))
	})
}
