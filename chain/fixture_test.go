package chain_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/laws/sourcetest"
)

// All tests here run on virtual time, so their pauses and limits are exact. A
// bubble also fails if a goroutine outlives it, which rules out leaks.

const window = 10

// ages is several times as long as anything that the poller waits for.
const ages = 5 * time.Minute

var (
	identity = chain.Identity{Kind: "model", ID: "one"}
	errDown  = errors.New("connection refused")
)

func blocks(n int) sourcetest.Chain {
	return sourcetest.NewChain(sourcetest.Shape{First: 1}).Grow(n - 1)
}

// A node serves a model chain from memory, a millisecond away.
type node struct {
	name string

	mu sync.Mutex
	behavior
	calls map[string]int
	spans []chain.Span
}

type behavior struct {
	chain      sourcetest.Chain
	id         chain.Identity
	latency    time.Duration
	weight     int
	boast      uint64
	finalBelow uint64
	// orphanAt is a slot whose block names no parent.
	orphanAt uint64
	// hidesPruning leaves the earliest block out of its status.
	hidesPruning bool
	// fault, if set, may fail or delay each call. Only a fetch has a span.
	fault func(ctx context.Context, method string, span chain.Span) error
	// edit, if set, may change each run.
	edit func(*chain.Run[string])
}

func newNode(name string, c sourcetest.Chain) *node {
	return &node{name: name, calls: map[string]int{}, behavior: behavior{chain: c, id: identity, latency: time.Millisecond}}
}

func (n *node) with(change func(*behavior)) *node {
	n.mu.Lock()
	defer n.mu.Unlock()
	change(&n.behavior)
	return n
}

func (n *node) serve(c sourcetest.Chain) *node { return n.with(func(b *behavior) { b.chain = c }) }

func (n *node) failing(fault func(ctx context.Context, method string, span chain.Span) error) *node {
	return n.with(func(b *behavior) { b.fault = fault })
}

func down(context.Context, string, chain.Span) error { return errDown }

func silent(ctx context.Context, _ string, _ chain.Span) error {
	<-ctx.Done()
	return ctx.Err()
}

// fetching fails the fetches for which fn returns an error.
func fetching(fn func(context.Context, chain.Span) error) func(context.Context, string, chain.Span) error {
	return func(ctx context.Context, method string, span chain.Span) error {
		if method != "fetch" {
			return nil
		}
		return fn(ctx, span)
	}
}

func (n *node) count(method string) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.calls[method]
}

func (n *node) asked() []chain.Span {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.spans
}

func (n *node) enter(ctx context.Context, method string, span chain.Span) (behavior, error) {
	n.mu.Lock()
	b := n.behavior
	n.calls[method]++
	if method == "fetch" {
		n.spans = append(n.spans, span)
	}
	n.mu.Unlock()
	if err := pause(ctx, b.latency); err != nil || b.fault == nil {
		return b, err
	}
	return b, b.fault(ctx, method, span)
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (n *node) String() string { return n.name }

func (n *node) Identity(ctx context.Context) (chain.Identity, error) {
	b, err := n.enter(ctx, "identity", chain.Span{})
	return b.id, err
}

func (n *node) Status(ctx context.Context) (chain.Status, error) {
	b, err := n.enter(ctx, "status", chain.Span{})
	status := chain.Status{Head: b.chain.Head().Point(), First: b.chain.Genesis().Slot, FinalBelow: b.finalBelow}
	status.Head.Slot += b.boast
	if !b.hidesPruning {
		status.Earliest = b.chain.Earliest()
	}
	return status, err
}

func (b behavior) header(block sourcetest.Block) chain.Header {
	if block.Slot == b.orphanAt {
		block.Parent = ""
	}
	return block.Header
}

func (b behavior) has(slot uint64) error {
	switch {
	case slot > b.chain.Head().Slot:
		return chain.ErrNotReady
	case slot < b.chain.Earliest():
		return &chain.PrunedError{Slot: slot, Lowest: b.chain.Earliest()}
	}
	return nil
}

func (n *node) Header(ctx context.Context, slot uint64) (chain.Header, error) {
	b, err := n.enter(ctx, "header", chain.Span{})
	if err == nil {
		err = b.has(slot)
	}
	block, _ := b.chain.From(slot)
	return b.header(block), err
}

func (n *node) Fetch(ctx context.Context, span chain.Span) (run chain.Run[string], err error) {
	b, err := n.enter(ctx, "fetch", span)
	if err == nil {
		err = b.has(span.From)
	}
	if err != nil {
		return run, err
	}
	return b.run(span), nil
}

func (b behavior) run(span chain.Span) (run chain.Run[string]) {
	run.Through = min(span.To, b.chain.Head().Slot)
	for block, ok := b.chain.From(span.From); ok && block.Slot <= run.Through; {
		next, more := b.chain.From(block.Slot + 1)
		if !span.Sparse || block.Data != "" || len(run.Blocks) == 0 || !more || next.Slot > run.Through {
			run.Blocks = append(run.Blocks, chain.Fetched[string]{Header: b.header(block), Body: block.Data})
			if run.Bytes += b.weight; run.Bytes >= span.MaxBytes {
				run.Through = block.Slot
			}
		}
		block, ok = next, more
	}
	if b.edit != nil {
		b.edit(&run)
	}
	return run
}

// A rig is a follower that checks each event, and what its streams have told it.
type rig struct {
	*sourcetest.Follower[string]
	t     *testing.T
	id    chain.Identity
	until chain.Until
	// tune, if set, may change the request.
	tune func(*chain.Request)
	// during, if set, runs inside emit.
	during func([]chain.Event[string])

	cancel context.CancelFunc
	ended  chan error

	mu     sync.Mutex
	events []chain.Event[string]
	health chain.Health
	log    strings.Builder
}

// Write takes the stream's log.
func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func (r *rig) warnings() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func bubble(t *testing.T, name string, test func(t *testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func newRig(t *testing.T, model sourcetest.Chain) *rig {
	return &rig{t: t, id: identity, Follower: &sourcetest.Follower[string]{
		Model: model, Window: window, Data: func(s string) string { return s },
	}}
}

// rigAt returns a follower that has synced c, and has stopped.
func rigAt(t *testing.T, c sourcetest.Chain) *rig {
	r := newRig(t, c)
	r.sync(c)
	return r
}

func (r *rig) sync(c sourcetest.Chain) {
	r.start(newNode("past", c)).reaches(c)
	r.cancel()
	require.ErrorIs(r.t, <-r.ended, context.Canceled)
	r.events = nil
}

func source(opts chain.PollOptions, nodes ...*node) chain.Source[string] {
	var all []chain.Node[string]
	for _, n := range nodes {
		all = append(all, n)
	}
	return chain.Poll(opts, all...)
}

func (r *rig) start(nodes ...*node) *rig { return r.open(source(chain.PollOptions{}, nodes...)) }

func (r *rig) open(src chain.Source[string]) *rig {
	req := r.Request(r.id)
	req.Until, req.Log = r.until, slog.New(slog.NewTextHandler(r, &slog.HandlerOptions{Level: slog.LevelWarn}))
	if r.tune != nil {
		r.tune(&req)
	}
	req.Report = func(h chain.Health) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.health = h
	}
	ctx, cancel := context.WithCancel(r.t.Context())
	ended := make(chan error, 1)
	r.cancel, r.ended = cancel, ended
	var wg sync.WaitGroup
	r.t.Cleanup(wg.Wait)
	wg.Go(func() { ended <- src.Stream(ctx, req, r.emit) })
	return r
}

func (r *rig) emit(events ...chain.Event[string]) error {
	if r.during != nil {
		r.during(events)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, events...)
	return r.Emit(events...)
}

func (r *rig) seen() []chain.Event[string] {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.events
}

func (r *rig) rollBacks() (slots []uint64) {
	for _, e := range r.seen() {
		if e.IsRollBack {
			slots = append(slots, e.Slot)
		}
	}
	return slots
}

func (r *rig) report() chain.Health {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.health
}

// pass lets time go by, in which the stream must not end.
func (r *rig) pass(d time.Duration) {
	r.t.Helper()
	select {
	case err := <-r.ended:
		require.Failf(r.t, "the stream ended", "at %s with %v", r.Tip(), err)
	case <-time.After(d):
	}
}

// mine adds a block to c so many times, with a pause before each, and has nodes serve it.
func (r *rig) mine(c sourcetest.Chain, times int, pause time.Duration, nodes ...*node) sourcetest.Chain {
	r.t.Helper()
	for range times {
		r.pass(pause)
		c = c.Grow(1)
		for _, n := range nodes {
			n.serve(c)
		}
	}
	return c
}

// reaches waits for the tip to be c's head, and returns how long that took.
func (r *rig) reaches(c sourcetest.Chain) time.Duration {
	r.t.Helper()
	began := time.Now()
	for r.Tip() != c.Head().Point() {
		require.Less(r.t, time.Since(began), 10*time.Minute, "stuck at %s: %v", r.Tip(), r.report().Err)
		r.pass(time.Millisecond + time.Since(began)/50)
	}
	return time.Since(began)
}

// result waits for the stream to end.
func (r *rig) result() error {
	r.t.Helper()
	select {
	case err := <-r.ended:
		return err
	case <-time.After(10 * time.Minute):
		require.Failf(r.t, "the stream goes on", "at %s: %v", r.Tip(), r.report().Err)
		return nil
	}
}
