package chain_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/laws/sourcetest"
)

// A worldNode is a model endpoint that answers at once. With no faults it is sound.
type worldNode struct {
	world *world
	chain sourcetest.Chain
	faults
}

type faults struct {
	Down, Silent, Foreign bool
	// Boast is added to the head that it claims.
	Boast uint64
	// Flaky is the percentage of calls that fail in one way or another.
	Flaky int
	// Most is the longest span that it takes, and Gives the longest that it covers.
	Most, Gives uint64
	// Hides is a slot that it calls empty. It fails to send any block after that.
	Hides uint64
}

// A world runs a Poller on virtual time. A question is answered from the node's state
// at one random moment, and the answer arrives at a later one.
type world struct {
	opts     chain.PollOptions
	poller   *chain.Poller[string]
	follower *sourcetest.Follower[string]
	nodes    []*worldNode
	random   *rand.Rand
	now      time.Duration
	flights  []flight
	hung     bool // the question that is being answered has met a silent node
	calls    int
	log      []string
}

type flight struct {
	at       time.Duration
	question chain.Question[string]
	answer   *chain.Answer[string]
}

var errFault = errors.New("fault")

const timeout = 30 * time.Second

func newWorld(follower *sourcetest.Follower[string], opts chain.PollOptions, nodes int, seed uint64) *world {
	follower.Data, opts.Timeout = func(s string) string { return s }, chain.NoTimeout
	w := &world{opts: opts, random: rand.New(rand.NewPCG(seed, 0)), follower: follower}
	for range nodes {
		w.nodes = append(w.nodes, &worldNode{world: w, chain: follower.Model})
	}
	w.open()
	return w
}

// plainWorld has a follower with that window, and sound nodes that have c.
func plainWorld(c sourcetest.Chain, window, nodes int, seed uint64) *world {
	return newWorld(&sourcetest.Follower[string]{Model: c, Window: window}, chain.PollOptions{}, nodes, seed)
}

func (w *world) identity() chain.Identity { return chain.Identity{ID: "ours", Start: w.follower.Start} }

func (w *world) open() {
	var nodes []chain.Node[string]
	for _, n := range w.nodes {
		nodes = append(nodes, n)
	}
	poller, err := chain.NewPoller(w.now, w.opts, w.follower.Request(w.identity()), nodes...)
	if err != nil {
		panic(err)
	}
	w.poller, w.flights = poller, nil
}

// run lets d pass, or less if the poller is done. Its error is a broken rule.
func (w *world) run(d time.Duration) error {
	end := w.now + d
	for spins := 0; ; spins++ {
		for _, q := range w.poller.Advance(w.now) {
			w.calls++
			w.flights = append(w.flights, flight{at: w.now + w.delay(), question: q})
		}
		if spins > 1000 {
			return errors.New("the poller spins")
		}
		if events := w.poller.Take(nil); len(events) > 0 {
			w.log = append(w.log, fmt.Sprint(w.now, events[len(events)-1]))
			if err := w.follower.Emit(events...); err != nil {
				return err
			}
			continue
		}
		if done, _ := w.poller.Done(); done {
			return nil
		}
		if w.poller.Deadline() <= w.now {
			continue
		}
		spins = 0
		slices.SortStableFunc(w.flights, func(a, b flight) int { return cmp.Compare(a.at, b.at) })
		w.now = min(end, w.poller.Deadline())
		if len(w.flights) > 0 && w.flights[0].at <= w.now {
			w.land()
		} else if w.now == end {
			return nil
		}
	}
}

func (w *world) delay() time.Duration {
	return time.Duration(1+w.random.IntN(1<<w.random.IntN(8))) * time.Millisecond
}

func (w *world) land() {
	f := &w.flights[0]
	w.now, w.hung = f.at, false
	if f.answer != nil {
		w.poller.Receive(w.now, *f.answer)
		w.flights = w.flights[1:]
		return
	}
	f.at, f.answer = w.now+w.delay(), new(f.question(context.Background()))
	if w.hung {
		f.at += timeout
	}
}

func (n *worldNode) enter() error {
	n.world.hung = n.Silent
	if n.Down || n.Silent {
		return errFault
	}
	if random := n.world.random; random.IntN(100) < n.Flaky {
		return []error{errFault, chain.Retry(errFault, time.Second), chain.ErrNotReady}[random.IntN(3)]
	}
	return nil
}

func (n *worldNode) Identity(context.Context) (chain.Identity, error) {
	id := n.world.identity()
	if n.Foreign {
		id.ID = "theirs"
	}
	if n.Down || n.Silent {
		return id, n.enter()
	}
	return id, nil
}

func (n *worldNode) Status(context.Context) (chain.Status, error) {
	claim := n.chain.Head().Point()
	claim.Slot += n.Boast
	return chain.Status{Head: claim, First: n.chain.Genesis().Slot, Earliest: n.chain.Earliest()}, n.enter()
}

func (n *worldNode) Header(_ context.Context, slot uint64) (chain.Header, error) {
	b, _ := n.chain.From(slot)
	return b.Header, cmp.Or(n.enter(), behavior{chain: n.chain}.has(slot))
}

func (n *worldNode) Fetch(_ context.Context, span chain.Span) (chain.Run[string], error) {
	switch err := cmp.Or(n.enter(), behavior{chain: n.chain}.has(span.From)); {
	case err != nil:
		return chain.Run[string]{}, err
	case n.Most > 0 && span.To-span.From >= n.Most:
		return chain.Run[string]{}, chain.ErrTooLarge
	case n.Hides > 0 && span.From == n.Hides:
		return chain.Run[string]{Through: n.Hides}, nil
	case n.Hides > 0 && span.From > n.Hides:
		return chain.Run[string]{}, chain.ErrNotReady
	case n.Gives > 0:
		span.To = min(span.To, span.From+n.Gives-1)
	}
	return behavior{chain: n.chain, weight: 100}.run(span), nil
}
