package chaos

import (
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/chainfollow/chainfollow/internal/poll"
)

// A reply's bodies are the blocks themselves, so a mix-up of the two shows.
type reply = poll.Reply[[]*block]

// An endpoint is a simulated node, which many followers share.
type endpoint struct {
	name   string
	fault  *fault // nil while it is healthy
	frozen branch // the canonical chain when the fault began
	// wellSince is the step from which followers can rely on it, if it is healthy.
	wellSince int
	lastFlap  int
}

// mute reports whether a follower can learn nothing of the chain from it.
func (e *endpoint) mute() bool {
	return e.has(Refuse) || e.has(Silence) || e.has(Throttle) || e.has(Foreign)
}

func (e *endpoint) has(k Kind) bool { return e.fault != nil && e.fault.Kind == k }

var (
	errRefused   = errors.New("connection refused")
	errTimeout   = errors.New("no answer in time")
	errThrottled = errors.New("too many requests")
	errForeign   = errors.New("it serves another chain")
	errNotReady  = errors.New("the block is not ready")
	errPruned    = errors.New("the block has been pruned")
)

// honest is the answer of a healthy node that has br.
func honest(br branch, c poll.Call) (r reply) {
	if c.Kind == poll.Status {
		return reply{Head: br.tip().Point, First: br[1].Slot}
	}
	blocks := br.from(c.From)
	switch {
	case len(blocks) == 0:
		return reply{Fault: poll.NotReady, Err: errNotReady}
	case c.Kind == poll.Lookup:
		return reply{Header: blocks[0].Header}
	}
	r.Through = min(c.To, br.tip().Slot)
	for _, b := range blocks[:len(blocks)-len(br.from(r.Through+1))] {
		r.Headers, r.Bodies = append(r.Headers, b.Header), append(r.Bodies, b)
	}
	return r
}

func same(a, b *reply) bool {
	return a.Fault == b.Fault && a.Head == b.Head && a.Earliest == b.Earliest && a.Header == b.Header &&
		a.Through == b.Through && slices.Equal(a.Headers, b.Headers)
}

// branchOf returns the chain from which e answers the next call.
func (t *tree[B]) branchOf(e *endpoint, random *rand.Rand) branch {
	switch {
	case e.has(Lag):
		return t.canonical[:max(2, len(t.canonical)-1-int(e.fault.Size)%(2*t.window))]
	case e.has(Freeze), e.has(Flap) && random.IntN(2) == 0:
		return e.frozen
	case e.has(Foreign):
		return t.foreign
	}
	return t.canonical
}

// answer is the reply of e, which has br.
func (e *endpoint) answer(br branch, c poll.Call, window int) reply {
	r := honest(br, c)
	switch {
	case e.has(Refuse):
		return reply{Fault: poll.Failed, Err: errRefused}
	case e.has(Silence):
		return reply{Fault: poll.Failed, Err: errTimeout}
	case e.has(Throttle):
		return reply{Fault: poll.Throttled, Err: errThrottled, After: time.Duration(1+e.fault.Size%5) * time.Second}
	case e.has(Foreign) && c.Identify:
		return reply{Fault: poll.Fatal, Err: errForeign}
	case e.has(Withhold) && c.Kind == poll.Fetch:
		return reply{Fault: poll.NotReady, Err: errNotReady}
	case e.has(Overclaim) && c.Kind == poll.Status:
		r.Head = poll.Point{Slot: r.Head.Slot + uint64(2*window)<<(e.fault.Size%20), Hash: "a block that nobody has"}
	case e.has(Garble) && len(r.Headers) > 0:
		garble(&r, c)
	case e.has(Prune):
		if r.Earliest = br[max(1, len(br)-1-int(e.fault.Size)%(2*window))].Slot; c.Kind != poll.Status && c.From < r.Earliest {
			return reply{Fault: poll.Pruned, Err: errPruned, Earliest: r.Earliest}
		}
	}
	return r
}

// garble tells only lies that can be found out. That the chain begins with its
// second block is not one of them.
func garble(r *reply, c poll.Call) {
	if i := len(r.Headers) / 2; r.Bodies[i].depth > 1 && c.From%2 == 0 {
		r.Headers, r.Bodies = slices.Delete(r.Headers, i, i+1), slices.Delete(r.Bodies, i, i+1)
	} else {
		r.Headers[i].Slot = c.To + 1
	}
}
