package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/chainfollow/chainfollow/chain"
)

// An endpoint is a simulated node, which many followers share.
type endpoint struct {
	name  string
	fault *fault // nil while it is healthy
	// own is the branch that it has left the canonical chain for, or has frozen on.
	own branch
	// wellSince is the step from which followers can rely on it, if it is healthy.
	wellSince           int
	lastFlap, changedAt int
}

// mute reports whether a follower can learn nothing of the chain from it.
func (e *endpoint) mute() bool { return e.down() || e.has(Foreign) }

func (e *endpoint) down() bool { return e.has(Refuse) || e.has(Silence) || e.has(Throttle) }

func (e *endpoint) has(k Kind) bool { return e.fault != nil && e.fault.Kind == k }

var (
	errRefused   = errors.New("connection refused")
	errTimeout   = errors.New("no answer in time")
	errThrottled = errors.New("too many requests")

	ourChain = chain.Identity{Kind: "chaos", ID: "ours"}
)

// A request is one call to an endpoint.
type request struct {
	method method
	span   chain.Span // a header is asked for by From alone
}

type method uint8

const (
	getIdentity method = iota
	getStatus
	getHeader
	getBlocks
)

// A reply has the field for its request's method, or an error.
type reply struct {
	err      error
	identity chain.Identity
	status   chain.Status
	header   chain.Header
	// The bodies are the blocks themselves, so a body under the wrong header shows.
	run chain.Run[*block]
	// wasCut says that the source had to make up for a short answer.
	wasCut bool
}

// honest is the reply of a healthy node that has br.
func honest(br branch, q request) (r reply) {
	blocks := br.from(q.span.From)
	switch {
	case q.method == getIdentity:
		return reply{identity: ourChain}
	case q.method == getStatus:
		return reply{status: chain.Status{Head: br.tip().Point(), First: br[1].Slot}}
	case len(blocks) == 0:
		return reply{err: chain.ErrNotReady}
	case q.method == getHeader:
		return reply{header: blocks[0].Header}
	}
	r.run.Through = min(q.span.To, br.tip().Slot)
	for _, b := range blocks[:len(blocks)-len(br.from(r.run.Through+1))] {
		r.run.Blocks = append(r.run.Blocks, chain.Fetched[*block]{Header: b.Header, Body: b})
	}
	return r
}

func same(a, b *reply) bool {
	return (a.err == nil) == (b.err == nil) && a.wasCut == b.wasCut && a.identity == b.identity && a.status == b.status && a.header == b.header &&
		a.run.Through == b.run.Through && slices.Equal(a.run.Blocks, b.run.Blocks)
}

// branchOf returns the chain from which e answers the next question.
func (t *tree[B]) branchOf(e *endpoint, random *rand.Rand) branch {
	switch {
	case e.has(Lag):
		return t.canonical[:max(2, len(t.canonical)-1-int(e.fault.Size)%(2*t.window))]
	case e.has(Freeze), e.has(Strand), e.has(Diverge), e.has(Flap) && random.IntN(2) == 0:
		return e.own
	case e.has(Foreign):
		return t.foreign
	}
	return t.canonical
}

// answer is the reply of e, which has br.
func (e *endpoint) answer(br branch, q request, window int) reply {
	r := honest(br, q)
	switch {
	case e.has(Refuse):
		return reply{err: errRefused}
	case e.has(Silence):
		return reply{err: errTimeout}
	case e.has(Throttle):
		return reply{err: chain.Retry(errThrottled, time.Duration(1+e.fault.Size%5)*time.Second)}
	case e.has(Foreign) && q.method == getIdentity:
		r.identity.ID = "theirs"
	case e.has(Withhold) && q.method == getBlocks:
		return reply{err: chain.ErrNotReady}
	case e.has(Shorten) && q.method == getBlocks:
		p := provider{branch: br, size: e.fault.Size}
		r = p.fetch(q.span)
		r.wasCut = p.cut
	case e.has(Overclaim) && q.method == getStatus:
		r.status.Head = chain.Point{Slot: r.status.Head.Slot + uint64(2*window)<<(e.fault.Size%20), Hash: "a block that nobody has"}
	case e.has(Garble) && len(r.run.Blocks) > 0:
		garble(&r.run, q.span)
	case e.has(Prune) && q.method != getIdentity:
		earliest := br[max(1, len(br)-1-int(e.fault.Size)%(2*window))].Slot
		if q.method == getStatus {
			r.status.Earliest = earliest
		} else if q.span.From < earliest {
			return reply{err: &chain.PrunedError{Slot: q.span.From, Lowest: earliest}}
		}
	}
	return r
}

// garble tells only lies that can be found out. That the chain begins with its
// second block is not one of them.
func garble(run *chain.Run[*block], span chain.Span) {
	if i := len(run.Blocks) / 2; run.Blocks[i].Body.depth > 1 && span.From%2 == 0 {
		run.Blocks = slices.Delete(run.Blocks, i, i+1)
	} else {
		run.Blocks[i].Slot = span.To + 1
	}
}

// A badBlock is one that every endpoint gets wrong for some steps.
type badBlock struct {
	*fault
	*block
	until int // the step at which it is mended
}

// spoil changes a reply that holds the block: either its parent is lost, or it is never ready.
func (b *badBlock) spoil(r *reply) (changed bool) {
	i := slices.IndexFunc(r.run.Blocks, func(f chain.Fetched[*block]) bool { return f.Body == b.block })
	switch losesParent := b.Size%2 == 0; {
	case losesParent && r.header == b.Header:
		r.header.Parent = ""
	case i < 0:
		return false
	case losesParent:
		r.run.Blocks[i].Parent = ""
	case i == 0:
		*r = reply{err: fmt.Errorf("%w: its body is of another block", chain.ErrNotReady)}
	default:
		r.run = chain.Run[*block]{Blocks: r.run.Blocks[:i]}
	}
	return true
}

// A link is one follower's way to an endpoint, as the poller knows it.
type link struct {
	*endpoint
	ask func(request) reply
}

func (l link) String() string { return l.name }

func (l link) Identity(context.Context) (chain.Identity, error) {
	r := l.ask(request{method: getIdentity})
	return r.identity, r.err
}

func (l link) Status(context.Context) (chain.Status, error) {
	r := l.ask(request{method: getStatus})
	return r.status, r.err
}

func (l link) Header(_ context.Context, slot uint64) (chain.Header, error) {
	r := l.ask(request{getHeader, chain.Span{From: slot}})
	return r.header, r.err
}

func (l link) Fetch(_ context.Context, span chain.Span) (chain.Run[*block], error) {
	r := l.ask(request{getBlocks, span})
	return r.run, r.err
}
