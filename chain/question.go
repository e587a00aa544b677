package chain

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"
)

// A Question is what a [Poller] wants to know of one node. Calling it asks the node,
// and is safe from any goroutine.
type Question[B any] func(context.Context) Answer[B]

// An Answer is the outcome of a [Question], for [Poller.Receive].
type Answer[B any] struct {
	call
	err error
	// One of these is set, by the call's method.
	status Status
	header Header
	run    Run[B]
}

// A call is what a question asks, and why.
type call struct {
	method  method
	purpose purpose
	// span is what to fetch. A call for a header uses only its From.
	span Span
	// checkChain says to check which chain the node serves: before a status, and after
	// a header or blocks, so that the node cannot have changed unnoticed in between.
	checkChain bool
	// wanted is the block that a call for a header is looking for, if any.
	wanted Point
	// other is the endpoint whose head a comparison is looking for.
	other *endpoint
	// head is the endpoint's own, when it was asked whether it has the tip.
	head Point

	id       uint64
	endpoint int
	epoch    int // the endpoint's, when the call was made
	at       time.Duration
}

// A method is the name under which a call is observed.
type method string

const (
	getIdentity method = "identity"
	getStatus   method = "status"
	getHeader   method = "header"
	getBlocks   method = "fetch"
)

// A purpose says which part of the poller gets the answer.
type purpose uint8

const (
	toPollHead purpose = iota
	toFetch
	toCompare
	toCheckTip
	toFindFork
	toConfirmDeepFork
	toTryStart
)

// A caller puts calls to one node, with timeouts, and has them observed.
type caller[B any] struct {
	name    string
	node    Node[B]
	timeout time.Duration
	// doublings is how many times the timeout of a Fetch has been doubled.
	doublings atomic.Int32
}

// maxDoublings lets a Fetch take 256 times the timeout, two hours by default.
const maxDoublings = 8

var (
	errTimeout    = errors.New("no answer")
	errOtherChain = errors.New("it does not match the database")
)

func (c *caller[B]) answer(ctx context.Context, asked call, req *Request) Answer[B] {
	a := Answer[B]{call: asked}
	switch asked.method {
	case getStatus:
		if asked.checkChain {
			a.err = c.checkChain(ctx, req)
		}
		if a.err == nil {
			a.status, a.err = timed(ctx, c.name, getStatus, c.timeout, req.Observe, c.node.Status)
		}
		return a
	case getHeader:
		a.header, a.err = c.header(ctx, asked.span.From, req.Observe)
	default:
		a.run, a.err = c.fetch(ctx, asked.span, req.Observe)
	}
	if a.err == nil && asked.checkChain {
		a.err = c.checkChain(ctx, req)
	}
	return a
}

func (c *caller[B]) checkChain(ctx context.Context, req *Request) error {
	id, err := timed(ctx, c.name, getIdentity, c.timeout, req.Observe, c.node.Identity)
	if err != nil {
		return err
	}
	if err := req.Chain.Check(id); err != nil {
		return Fatal(fmt.Errorf("%w: %w; use another endpoint or, if the network has started anew, reset the database", errOtherChain, err))
	}
	return nil
}

func (c *caller[B]) fetch(ctx context.Context, span Span, observe func(Call)) (Run[B], error) {
	doublings, began := c.doublings.Load(), time.Now()
	limit := c.timeout << doublings
	run, err := timed(ctx, c.name, getBlocks, limit, observe, func(ctx context.Context) (Run[B], error) {
		return c.node.Fetch(ctx, span)
	})
	switch {
	case errors.Is(err, errTimeout):
		c.doublings.CompareAndSwap(doublings, min(doublings+1, maxDoublings))
	case err != nil:
	case len(run.Blocks) == 0 && run.Through < max(1, span.From):
		err = fmt.Errorf("block %d: %w", span.From, ErrNotReady)
	case doublings > 0 && time.Since(began) < limit/4:
		c.doublings.CompareAndSwap(doublings, doublings-1)
	}
	return run, err
}

// header returns that of the first block at or after slot.
func (c *caller[B]) header(ctx context.Context, slot uint64, observe func(Call)) (h Header, err error) {
	if node, ok := c.node.(HeaderNode); ok {
		h, err = timed(ctx, c.name, getHeader, c.timeout, observe, func(ctx context.Context) (Header, error) {
			return node.Header(ctx, slot)
		})
	} else {
		h, err = c.headerByFetch(ctx, slot, observe)
	}
	if err == nil && (h.Hash == "" || h.Slot < slot || h.Slot == math.MaxUint64) {
		err = fmt.Errorf("asked for block %d, it answered with block %d of hash %.32q", slot, h.Slot, h.Hash)
	}
	return h, err
}

// maxSkipped is the longest stretch of empty slots that headerByFetch crosses.
const maxSkipped = 10_000

// headerByFetch asks for one slot at a time, since it does not know where the node's
// chain ends.
func (c *caller[B]) headerByFetch(ctx context.Context, slot uint64, observe func(Call)) (Header, error) {
	for at := slot; at-slot < maxSkipped && at < math.MaxUint64; at++ {
		run, err := c.fetch(ctx, Span{From: at, To: at, MaxBytes: 1}, observe)
		if err != nil {
			return Header{}, err
		}
		if len(run.Blocks) > 0 {
			return run.Blocks[0].Header, nil
		}
	}
	return Header{}, fmt.Errorf("no block in the %d slots from %d; the node needs a Header method", maxSkipped, slot)
}

// timed makes one call to a node, within the limit if that is positive.
func timed[T any](ctx context.Context, node string, m method, limit time.Duration, observe func(Call),
	ask func(context.Context) (T, error),
) (T, error) {
	limited, began := ctx, time.Now()
	if limit > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	value, err := ask(limited)
	if err != nil && ctx.Err() == nil && limited.Err() != nil {
		err = fmt.Errorf("%w within %s", errTimeout, limit)
	}
	if observe != nil && ctx.Err() == nil {
		observe(Call{Endpoint: node, Method: string(m), Took: time.Since(began), Err: err})
	}
	return value, notAFork(err)
}
