package chain_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/chainfollow/chainfollow/chain"
)

func TestEachEndpointsHealthIsReported(t *testing.T) {
	bubble(t, "as it changes", func(t *testing.T) {
		c := blocks(50)
		var last atomic.Pointer[[]chain.EndpointHealth]
		states := func() (all []chain.EndpointState) {
			for _, e := range *last.Load() {
				all = append(all, e.State)
			}
			return all
		}
		r := rigAt(t, c)
		r.tune = func(req *chain.Request) {
			req.ReportEndpoints = func(all []chain.EndpointHealth) { last.Store(&all) }
		}
		good, slow, other, mute := newNode("good", c), newNode("slow", c.Back(20)), newNode("other", c.Back(5).Grow(3)), newNode("mute", c)
		r.start(good, slow, other, mute.failing(silent))
		r.pass(time.Second)
		assert.Equal(t, chain.EndpointUnknown, states()[3])
		r.pass(20 * time.Second)
		assert.Equal(t, []chain.EndpointState{chain.EndpointWell, chain.EndpointBehind, chain.EndpointForked, chain.EndpointFailing}, states())
		assert.Equal(t, chain.EndpointHealth{Name: "good", State: chain.EndpointWell, Head: c.Head().Point()}, (*last.Load())[0])
		assert.Contains(t, (*last.Load())[3].Trouble, "has answered nothing")

		good.failing(down)
		slow.serve(c)
		other.serve(c)
		mute.failing(nil)
		r.pass(2 * time.Minute)
		assert.Equal(t, []chain.EndpointState{chain.EndpointFailing, chain.EndpointWell, chain.EndpointWell, chain.EndpointWell}, states())
	})
}
