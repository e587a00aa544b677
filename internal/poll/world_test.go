package poll_test

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/poll"
	"github.com/chainfollow/chainfollow/laws/sourcetest"
)

type reply = poll.Reply[[]string]

// A node is a model endpoint. Its zero faults are a sound node.
type node struct {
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

// A world runs a machine on virtual time. A call is answered from the node's
// state at one random moment, and the reply arrives at a later one.
type world struct {
	cfg      poll.Config
	machine  *poll.Machine[[]string]
	follower *sourcetest.Follower[string]
	nodes    []*node
	random   *rand.Rand
	now      time.Duration
	flights  []flight
	calls    int
	log      []string
}

type flight struct {
	at    time.Duration
	call  poll.Call
	reply *reply
}

var errFault = errors.New("fault")

const timeout = 30 * time.Second

func (w *world) open() {
	w.cfg.Points, w.cfg.Endpoints, w.flights = nil, nil, nil
	for _, p := range w.follower.Request(chain.Identity{}).Points {
		w.cfg.Points = append(w.cfg.Points, poll.Point{Slot: p.Slot, Hash: string(p.Hash)})
	}
	for i := range w.nodes {
		w.cfg.Endpoints = append(w.cfg.Endpoints, fmt.Sprint("node ", i))
	}
	w.machine = poll.New[[]string](w.cfg, w.now)
}

// run lets d pass, or less if the machine is done. Its error is a broken rule.
func (w *world) run(d time.Duration) error {
	end := w.now + d
	for spins := 0; ; spins++ {
		for _, c := range w.machine.Advance(w.now) {
			w.calls++
			w.flights = append(w.flights, flight{at: w.now + w.delay(), call: c})
		}
		moved, err := w.apply()
		if done, _ := w.machine.Done(); err != nil || done {
			return err
		}
		if spins > 1000 {
			return errors.New("the machine spins")
		}
		if moved || w.machine.Deadline() <= w.now {
			continue
		}
		spins = 0
		slices.SortStableFunc(w.flights, func(a, b flight) int { return cmp.Compare(a.at, b.at) })
		if w.now = min(end, w.machine.Deadline()); len(w.flights) > 0 && w.flights[0].at <= w.now {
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
	if w.now = f.at; f.reply != nil {
		w.machine.Answer(w.now, f.call, *f.reply)
		w.flights = w.flights[1:]
		return
	}
	n := w.nodes[f.call.Endpoint]
	f.at, f.reply = w.now+w.delay(), new(n.answer(f.call, w.random))
	if n.Silent {
		f.at += timeout
	}
}

func (w *world) apply() (moved bool, err error) {
	defer w.machine.Applied()
	for {
		step, ok := w.machine.Take()
		if !ok {
			return moved, nil
		}
		moved = true
		var events []chain.Event[string]
		if len(step.Headers) == 0 {
			events = append(events, chain.RollBack[string](chain.Point{Slot: step.Base.Slot, Hash: chain.Hash(step.Base.Hash)}))
		}
		for i, h := range step.Headers {
			block := chain.Block[string]{Slot: h.Slot, Hash: chain.Hash(h.Hash), Body: step.Bodies[i]}
			events = append(events, chain.Forward(block, chain.Hash(step.Parent(i)), step.Ahead(i)))
		}
		w.log = append(w.log, fmt.Sprint(w.now, events[len(events)-1]))
		if err := w.follower.Emit(events...); err != nil {
			return moved, err
		}
	}
}

func header(b sourcetest.Block) poll.Header {
	return poll.Header{Point: poll.Point{Slot: b.Slot, Hash: string(b.Hash)}, Parent: string(b.Parent), Height: b.Height}
}

func (n *node) answer(c poll.Call, random *rand.Rand) reply {
	head := n.chain.Head()
	switch {
	case n.Down || n.Silent:
		return reply{Fault: poll.Failed, Err: errFault}
	case random.IntN(100) < n.Flaky:
		faults := []poll.Fault{poll.Failed, poll.Throttled, poll.NotReady}
		return reply{Fault: faults[random.IntN(len(faults))], Err: errFault, After: time.Second}
	case n.Foreign && c.Identify:
		return reply{Fault: poll.Fatal, Err: errFault}
	case c.Kind == poll.Status:
		claim := poll.Point{Slot: head.Slot + n.Boast, Hash: string(head.Hash)}
		return reply{Head: claim, First: n.chain.Genesis().Slot, Earliest: n.chain.Earliest()}
	case c.From > head.Slot:
		return reply{Fault: poll.NotReady, Err: errFault}
	case c.From < n.chain.Earliest():
		return reply{Fault: poll.Pruned, Err: errFault, Earliest: n.chain.Earliest()}
	case c.Kind == poll.Lookup:
		b, _ := n.chain.From(c.From)
		return reply{Header: header(b)}
	case n.Most > 0 && c.To-c.From >= n.Most:
		return reply{Fault: poll.TooLarge, Err: errFault}
	case n.Hides > 0 && c.From == n.Hides:
		return reply{Through: n.Hides}
	case n.Hides > 0 && c.From > n.Hides:
		return reply{Fault: poll.NotReady, Err: errFault}
	}
	return n.fetch(c)
}

func (n *node) fetch(c poll.Call) reply {
	r := reply{Through: min(c.To, n.chain.Head().Slot)}
	if n.Gives > 0 {
		r.Through = min(r.Through, c.From+n.Gives-1)
	}
	b, ok := n.chain.From(c.From)
	for ok && b.Slot <= r.Through {
		next, more := n.chain.From(b.Slot + 1)
		if !c.Sparse || b.Data != "" || len(r.Headers) == 0 || !more || next.Slot > r.Through {
			r.Headers, r.Bodies, r.Bytes = append(r.Headers, header(b)), append(r.Bodies, b.Data), r.Bytes+100
		}
		b, ok = next, more
	}
	return r
}
