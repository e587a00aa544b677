package chain

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/chainfollow/chainfollow/internal/poll"
)

// An endpoint is a node as the poller calls it: with timeouts, and observed.
// [Map] replaces its fetch and shares the rest.
type endpoint[B any] struct {
	*peer
	fetch fetchFunc[B]
}

type fetchFunc[B any] func(ctx context.Context, span Span, observe func(Call)) (Run[B], error)

// A peer is the part of an endpoint that does not depend on the type of a body.
type peer struct {
	name string
	node interface {
		Identity(context.Context) (Identity, error)
		Status(context.Context) (Status, error)
	}
	header  func(ctx context.Context, slot uint64, observe func(Call)) (Header, error)
	timeout time.Duration
	// stretch is how many times the timeout of a Fetch has been doubled.
	stretch atomic.Int32
}

// maxStretch lets a Fetch take 256 times the timeout, two hours by default.
const maxStretch = 8

var errTimeout = errors.New("no answer")

func newEndpoint[B any](index int, node Node[B], timeout time.Duration) endpoint[B] {
	p := &peer{name: fmt.Sprintf("node %d", index+1), node: node, timeout: timeout}
	if named, ok := node.(fmt.Stringer); ok {
		p.name = named.String()
	}
	e := endpoint[B]{peer: p}
	e.fetch = func(ctx context.Context, span Span, observe func(Call)) (Run[B], error) {
		stretch, began := p.stretch.Load(), time.Now()
		run, err := call(ctx, p, "fetch", timeout<<stretch, observe, func(ctx context.Context) (Run[B], error) {
			return node.Fetch(ctx, span)
		})
		switch {
		case errors.Is(err, errTimeout):
			p.stretch.CompareAndSwap(stretch, min(stretch+1, maxStretch))
		case err != nil:
		case len(run.Blocks) == 0 && run.Through < max(1, span.From):
			err = fmt.Errorf("block %d: %w", span.From, ErrNotReady)
		case stretch > 0 && time.Since(began) < timeout<<stretch/4:
			p.stretch.CompareAndSwap(stretch, stretch-1)
		}
		return run, err
	}
	p.header = e.headerByFetch
	if cheap, ok := node.(HeaderNode); ok {
		p.header = func(ctx context.Context, slot uint64, observe func(Call)) (Header, error) {
			return call(ctx, p, "header", timeout, observe, func(ctx context.Context) (Header, error) {
				return cheap.Header(ctx, slot)
			})
		}
	}
	return e
}

// call asks one question. With an error it returns no value.
func call[T any](ctx context.Context, p *peer, method string, limit time.Duration, observe func(Call),
	ask func(context.Context) (T, error),
) (T, error) {
	limited, began := ctx, time.Now()
	if limit > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	value, err := ask(limited)
	if err != nil {
		value = *new(T)
		if ctx.Err() == nil && limited.Err() != nil {
			err = fmt.Errorf("%w within %s", errTimeout, limit)
		}
	}
	if observe != nil && ctx.Err() == nil {
		observe(Call{Endpoint: p.name, Method: method, Took: time.Since(began), Err: err})
	}
	return value, err
}

// headerByFetch finds the first block at or after slot with Fetch alone. It asks
// for one slot at a time, since it does not know where the node's chain ends.
func (e endpoint[B]) headerByFetch(ctx context.Context, slot uint64, observe func(Call)) (Header, error) {
	for at := slot; at-slot < maxSkipped && at < math.MaxUint64; at++ {
		run, err := e.fetch(ctx, Span{From: at, To: at, MaxBytes: 1}, observe)
		if err != nil {
			return Header{}, err
		}
		if len(run.Blocks) > 0 {
			return run.Blocks[0].Header, nil
		}
	}
	return Header{}, fmt.Errorf("no block in the %d slots from %d; the node needs a Header method", maxSkipped, slot)
}

// maxSkipped is the longest stretch of empty slots that headerByFetch crosses.
const maxSkipped = 10_000

// firstIdentity tries a few times, so that one lost request does not fail a
// first start, and a wrong address still shows within a second.
func (p *peer) firstIdentity(ctx context.Context) (Identity, error) {
	const retries = 3
	for failures := 0; ; failures++ {
		id, err := call(ctx, p, "identity", p.timeout, nil, p.node.Identity)
		if err != nil && ctx.Err() != nil {
			return id, fmt.Errorf("%w in time", errTimeout)
		}
		r := replyTo[struct{}](err)
		if err == nil || r.Fault == poll.Fatal || failures == retries || !sleep(ctx, max(poll.Backoff(failures), r.After)) {
			return id, err
		}
	}
}

// answer puts one of the machine's questions to the node.
func (e endpoint[B]) answer(ctx context.Context, c poll.Call, req *Request) (r poll.Reply[[]Fetched[B]]) {
	switch c.Kind {
	case poll.Status:
		if err := e.identify(ctx, c, req); err != nil {
			return replyTo[[]Fetched[B]](err)
		}
		status, err := call(ctx, e.peer, "status", e.timeout, req.Observe, e.node.Status)
		r = replyTo[[]Fetched[B]](err)
		r.Head, r.First, r.Earliest = toPoint(status.Head), status.First, status.Earliest
		return r
	case poll.Lookup:
		header, err := e.header(ctx, c.From, req.Observe)
		r = replyTo[[]Fetched[B]](err)
		r.Header = toHeader(header)
	case poll.Fetch:
		span := Span{From: c.From, To: c.To, Deep: c.Deep, Sparse: c.Sparse, MaxBytes: c.MaxBytes}
		r = runReply(e.fetch(ctx, span, req.Observe))
	}
	if r.Err == nil || len(r.Headers) > 0 {
		if err := e.identify(ctx, c, req); err != nil {
			return replyTo[[]Fetched[B]](err)
		}
	}
	return r
}

// identify checks the node's chain, if c asks for that.
func (p *peer) identify(ctx context.Context, c poll.Call, req *Request) error {
	if !c.Identify {
		return nil
	}
	id, err := call(ctx, p, "identity", p.timeout, req.Observe, p.node.Identity)
	if err != nil {
		return err
	}
	if err := req.Chain.Check(id); err != nil {
		return Fatal(fmt.Errorf("it does not match the database: %w; use another endpoint or, if the network has started anew, reset the database", err))
	}
	return nil
}

func runReply[B any](run Run[B], err error) poll.Reply[[]Fetched[B]] {
	r := replyTo[[]Fetched[B]](err)
	if failed, ok := errors.AsType[*mapError](err); ok {
		r.Header = toHeader(failed.header)
		switch {
		case len(run.Blocks) > 0 && r.Fault != poll.Throttled:
			r.Fault, r.Err = poll.None, nil // it fails again at the start of the next span
		case !failed.passing() && r.Fault != poll.Pruned:
			r.Fault = poll.Rejected
		}
	}
	r.Bodies, r.Through, r.Bytes = run.Blocks, run.Through, run.Bytes
	r.Headers = make([]poll.Header, len(run.Blocks))
	for i := range run.Blocks {
		r.Headers[i] = toHeader(run.Blocks[i].Header)
	}
	return r
}

// replyTo returns a reply that holds nothing but what err means to the machine.
func replyTo[P any](err error) poll.Reply[P] {
	r := poll.Reply[P]{Err: err}
	if err == nil {
		return r
	}
	pruned, isPruned := errors.AsType[*PrunedError](err)
	retry, isRetry := errors.AsType[*RetryError](err)
	_, isFatal := errors.AsType[*FatalError](err)
	switch {
	case isPruned:
		r.Fault, r.Earliest = poll.Pruned, pruned.Lowest
	case isFatal:
		r.Fault = poll.Fatal
	case isRetry && retry.After > 0:
		r.Fault, r.After = poll.Throttled, retry.After
	case errors.Is(err, ErrTooLarge):
		r.Fault = poll.TooLarge
	case errors.Is(err, ErrNotReady):
		r.Fault = poll.NotReady
	default:
		r.Fault = poll.Failed
	}
	return r
}

func toHeader(h Header) poll.Header {
	return poll.Header{Point: toPoint(h.Point()), Parent: string(h.Parent), Height: h.Height}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
