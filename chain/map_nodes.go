package chain

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// NodeOf returns a node that has the block for which a [Map] function was given ctx, if
// that node is an N. It is the one that served the block, unless that one has failed.
// It sees through a node that has a method Unwrap() any.
func NodeOf[N any](ctx context.Context) (node N, ok bool) {
	if a, found := ctx.Value(attemptKey{}).(*attempt); found {
		node, ok = a.node.(N)
		if wrapper, wraps := a.node.(interface{ Unwrap() any }); wraps && !ok {
			node, ok = wrapper.Unwrap().(N)
		}
		a.usedNode.Store(ok || a.usedNode.Load())
	}
	return node, ok
}

// An attempt is one call of a Map function.
type attempt struct {
	namedNode
	usedNode atomic.Bool
	later    Asker
}

// A namedNode is a [Node] of any type of block.
type namedNode struct {
	name string
	node interface {
		Status(context.Context) (Status, error)
	}
}

// A nodeList says which nodes can be asked about a block.
type nodeList struct {
	usable []namedNode
	// Others may be able to later: when they are up again, or have caught up.
	someDown, someBehind bool
}

// A nodeOffer is how a poller's nodes reach the Maps around it. It travels in the
// context of Stream, so it passes through any source that wraps the poller.
type nodeOffer struct {
	list atomic.Pointer[func(Point) nodeList]
}

type (
	attemptKey struct{}
	offerKey   struct{}
)

// offerNodes lets the Maps that ctx has come through call list.
func offerNodes(ctx context.Context, list func(Point) nodeList) {
	if offer, ok := ctx.Value(offerKey{}).(*nodeOffer); ok && offer != nil {
		offer.list.Store(&list)
	}
}

// A mapper calls a Map function on one block, with one node after another.
type mapper[A, B any] struct {
	fn    func(context.Context, Block[A]) (B, error)
	offer *nodeOffer
	// askerOf returns a block's Asker, which outlives the call of fn.
	askerOf func(Point) Asker

	mu sync.Mutex
	// avoidUntil has, for each node that had an outage, when to try it first again.
	avoidUntil map[string]time.Time
}

// collectNodes returns the context for the inner source's Stream.
func (m *mapper[A, B]) collectNodes(ctx context.Context) context.Context {
	m.avoidUntil = map[string]time.Time{}
	m.askerOf = func(block Point) Asker {
		return func(ask func(context.Context) error) error {
			if failure := m.withEachNode(ctx, block, ask); failure != nil {
				return &UnappliedError{failure}
			}
			return nil
		}
	}
	m.offer, _ = ctx.Value(offerKey{}).(*nodeOffer)
	if m.offer == nil {
		m.offer = new(nodeOffer)
	}
	return context.WithValue(ctx, offerKey{}, m.offer)
}

// nodesWith returns at least one usable node, which is the zero one if there is no poller.
func (m *mapper[A, B]) nodesWith(block Point) (nodes nodeList) {
	if list := m.offer.list.Load(); list != nil {
		nodes = (*list)(block)
	}
	if len(nodes.usable) == 0 {
		nodes.usable = []namedNode{{}}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	slices.SortStableFunc(nodes.usable, func(a, b namedNode) int {
		return trueFirst(time.Now().After(m.avoidUntil[a.name]), time.Now().After(m.avoidUntil[b.name]))
	})
	return nodes
}

func (m *mapper[A, B]) block(ctx context.Context, b Block[A]) (body B, failure *mapError) {
	failure = m.withEachNode(ctx, b.Point(), func(ctx context.Context) (err error) {
		body, err = m.fn(ctx, b)
		return err
	})
	return body, failure
}

// withEachNode calls fn with one node that has the block after another, until it succeeds.
func (m *mapper[A, B]) withEachNode(ctx context.Context, block Point, fn func(context.Context) error) (failure *mapError) {
	nodes := m.nodesWith(block)
	// A stream that the function opens itself has nothing to offer to this Map.
	ctx = context.WithValue(ctx, offerKey{}, (*nodeOffer)(nil))
	for _, node := range nodes.usable {
		try, began := &attempt{namedNode: node, later: m.askerOf(block)}, time.Now()
		err := protect(context.WithValue(ctx, attemptKey{}, try), fn)
		if err == nil {
			return nil
		}
		f := &mapError{block: block, err: err, outlook: outlookOf(err), retryAfter: retryAfter(err)}
		if !try.usedNode.Load() {
			return f
		}
		f.node = node.name
		if f.outlook == willPass && ctx.Err() == nil {
			m.mu.Lock()
			m.avoidUntil[node.name] = time.Now().Add(max(maxBackoff, f.retryAfter, 10*time.Since(began)))
			m.mu.Unlock()
		}
		if failure == nil || f.outlook > failure.outlook {
			failure = f
		}
	}
	// One node's refusal ends nothing while another is still to be tried.
	if nodes.someDown {
		failure.outlook = willPass
	} else if nodes.someBehind {
		failure.outlook = max(failure.outlook, mayPass)
	}
	return failure
}

// protect calls fn. It runs on a goroutine of the source's, where its caller could not
// recover from a panic.
func protect(ctx context.Context, fn func(context.Context) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	if err := ctx.Err(); err != nil {
		return err
	}
	return notAFork(fn(ctx))
}

var errGoexit = errors.New("the Map function called runtime.Goexit")

// A mapError is a Map function's error on a block.
type mapError struct {
	block      Point
	node       string // the one that the function asked, if any
	err        error
	outlook    outlook
	retryAfter time.Duration
}

func (e *mapError) Error() string {
	if e.node == "" {
		return fmt.Sprintf("block %s: %v", e.block, e.err)
	}
	return fmt.Sprintf("block %s: %s: %v", e.block, e.node, e.err)
}

func (e *mapError) Unwrap() error { return e.err }

// An outlook says whether an error is worth waiting out.
type outlook uint8

const (
	willNotPass outlook = iota
	mayPass             // the node answers, but not what is needed
	willPass            // an outage or a rate limit
)

func outlookOf(err error) outlook {
	switch {
	case wraps[*RetryError](err) || errors.Is(err, ErrBusy):
		return willPass
	case errors.Is(err, ErrNotReady):
		return mayPass
	}
	return willNotPass
}
