// Package sourcetest checks that a [chain.Source] keeps its contract. A test
// serves a scripted, forking, failing model [Node] through its own protocol, and
// [Check] verifies that the source's events are linked, carry the right bodies,
// claim no more blocks ahead than there were, and always lead to the node's head.
package sourcetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/chainfollow/chainfollow/chain"
)

// A Subject is a source and the way to serve it a model. Open and Data are required.
type Subject[B any] struct {
	// Open serves node until ctx ends, and returns a source that follows it from
	// its first block. It is called concurrently, once for each case.
	Open func(ctx context.Context, node *Node) (chain.Source[B], error)
	// Data returns the [Block.Data] that a body carries.
	Data func(B) string
	// Shape is what the protocol demands of the model.
	Shape Shape
	// Prunes says that the server refuses blocks below [Chain.Earliest], and adds
	// the case for that.
	Prunes bool
	// Seed picks the random forks and failures.
	Seed uint64
	// Timeout is how long the source may take over one step. Zero is a minute.
	Timeout time.Duration
}

// Check runs all cases at once, each on a node of its own, and returns an error
// that names those that failed and why. It takes a few seconds, mostly of
// waiting, and none inside a [testing/synctest] bubble.
func Check[B any](ctx context.Context, subject Subject[B]) error {
	if subject.Open == nil || subject.Data == nil {
		return errors.New("sourcetest: the subject needs Open and Data")
	}
	errs := make([]error, len(cases))
	var wg sync.WaitGroup
	for i, c := range cases {
		if c.prunes && !subject.Prunes {
			continue
		}
		wg.Go(func() {
			if err := runCase(ctx, subject, c); err != nil {
				errs[i] = fmt.Errorf("%s: %w", c.name, err)
			}
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}

func runCase[B any](ctx context.Context, subject Subject[B], c testCase) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := &run{
		node: &Node{chain: NewChain(subject.Shape).Grow(3 * window)}, seed: subject.Seed,
		timeout: cmp.Or(subject.Timeout, time.Minute), moved: make(chan struct{}, 1), ctx: ctx,
	}
	src, err := subject.Open(ctx, r.node)
	if err != nil {
		return fmt.Errorf("open: %w", err)
	}
	if r.identity, err = src.Identity(ctx); err != nil {
		return fmt.Errorf("identity: %w", err)
	}
	f := &Follower[B]{Model: r.node.current(), Window: window, Sparse: c.sparse, Start: r.identity.Start, Data: subject.Data}
	r.follower = f
	r.stream = func(ctx context.Context, req chain.Request) error {
		return src.Stream(ctx, req, func(events ...chain.Event[B]) error {
			return r.emit(func() error { return f.Emit(events...) })
		})
	}
	c.script(r)
	r.stop()
	return r.failure()
}

// A run is one case under way. After its first failure its methods do nothing,
// so that scripts read straight through.
type run struct {
	ctx      context.Context
	node     *Node
	seed     uint64
	timeout  time.Duration
	identity chain.Identity
	follower interface {
		Tip() chain.Point
		Request(chain.Identity) chain.Request
	}
	stream func(context.Context, chain.Request) error

	// These belong to the stream that is open, if cancel is set.
	cancel context.CancelFunc
	ended  chan error
	moved  chan struct{}
	refuse error // what emit returns in place of applying events

	emitting sync.Mutex
	mu       sync.Mutex
	err      error
}

func (r *run) failf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.err = cmp.Or(r.err, fmt.Errorf(format, args...))
}

func (r *run) failure() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

func (r *run) emit(apply func() error) error {
	if !r.emitting.TryLock() {
		r.failf("emit was called while another call was under way")
		return r.failure()
	}
	defer r.emitting.Unlock()
	if r.refuse != nil {
		return r.refuse
	}
	err := apply()
	if err != nil {
		r.failf("%w", err)
	}
	select {
	case r.moved <- struct{}{}:
	default:
	}
	return err
}

func (r *run) start(until chain.Until) {
	if r.failure() != nil {
		return
	}
	req := r.follower.Request(r.identity)
	req.Until = until
	ctx, cancel := context.WithCancel(r.ctx)
	ended := make(chan error, 1)
	r.cancel, r.ended = cancel, ended
	go func() { ended <- r.stream(ctx, req) }()
}

// end waits for the open stream to return, and gives its result.
func (r *run) end(what string) error {
	if r.cancel == nil {
		return nil
	}
	defer r.cancel()
	r.cancel = nil
	select {
	case err := <-r.ended:
		return err
	case <-time.After(r.timeout):
		r.failf("the stream did not end within %s %s", r.timeout, what)
		return nil
	}
}

func (r *run) stop() {
	if r.cancel == nil {
		return
	}
	r.cancel()
	if err := r.end("of being cancelled"); !errors.Is(err, context.Canceled) {
		r.failf("a cancelled stream returned %v, not its context's error", outcome(err))
	}
}

// become changes the node's chain, and waits for the follower to reach its head.
func (r *run) become(fn func(Chain) Chain) Chain {
	c := r.node.change(fn)
	limit := time.After(r.timeout)
	for r.failure() == nil && r.follower.Tip() != c.Head().Point() {
		select {
		case <-r.moved:
		case err := <-r.ended:
			r.cancel()
			r.cancel = nil
			r.failf("the stream returned %v at %s, with the node's head at %s", outcome(err), r.follower.Tip(), c.Head().Point())
		case <-limit:
			r.failf("after %s the follower is at %s, and the node's head at %s", r.timeout, r.follower.Tip(), c.Head().Point())
		}
	}
	return c
}

// follow opens a stream with no end, and waits for it to catch up.
func (r *run) follow() Chain {
	r.start(chain.Until{})
	return r.become(grow(0))
}

func (r *run) expectTip(want chain.Point) {
	if tip := r.follower.Tip(); tip != want {
		r.failf("the follower ended at %s, not at %s", tip, want)
	}
}

func outcome(err error) string {
	if err == nil {
		return "nil"
	}
	return fmt.Sprintf("%q", err)
}
