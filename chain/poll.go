package chain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/chainfollow/chainfollow/internal/poll"
)

// PollOptions tunes [Poll]. The zero value suits most chains.
type PollOptions struct {
	// Interval is the time between two looks at a node's head. Zero is 500 ms.
	Interval time.Duration
	// Timeout limits one call to a node. It doubles each time that a Fetch runs
	// out, so a huge block arrives in the end. Zero is 30 seconds. Use
	// [NoTimeout] for nodes that notice a silent connection themselves.
	Timeout time.Duration
	// Workers is the most calls to Fetch at a time for each node. Zero is 8.
	Workers int
	// Budget is the most bytes of blocks that are fetched ahead. Zero is 64 MiB.
	Budget int
}

// NoTimeout is the [PollOptions.Timeout] that sets no limit.
const NoTimeout time.Duration = -1

// Poll returns the source that follows the chain of nodes, the preferred one
// first. Hand it on as it is: [Map] runs in its prefetch pool only if it is not
// wrapped in another type.
//
// Its Identity fails within seconds if no node answers or two disagree, so that
// a wrong URL shows at once. Its Stream checks each node against
// [Request.Chain] and waits for unreachable ones for ever, so a follower that
// has recorded an identity need not call Identity again.
func Poll[B any](opts PollOptions, nodes ...Node[B]) Source[B] {
	opts.Timeout = cmp.Or(opts.Timeout, 30*time.Second)
	p := &poller[B]{opts: opts}
	for i, node := range nodes {
		p.endpoints = append(p.endpoints, newEndpoint(i, node, opts.Timeout))
	}
	return p
}

type poller[B any] struct {
	opts      PollOptions
	endpoints []endpoint[B]
}

func (p *poller[B]) check() error {
	switch {
	case len(p.endpoints) == 0:
		return errors.New("the source has no node to ask")
	case p.opts.Interval < 0 || p.opts.Workers < 0 || p.opts.Budget < 0:
		return errors.New("the poller's Interval, Workers and Budget cannot be negative")
	}
	return nil
}

// identityLimit is how long a new follower waits to hear from any node.
const identityLimit = 10 * time.Second

func (p *poller[B]) Identity(ctx context.Context) (Identity, error) {
	if err := p.check(); err != nil {
		return Identity{}, err
	}
	asking, cancel := context.WithTimeout(ctx, identityLimit)
	defer cancel()
	ids := make([]Identity, len(p.endpoints))
	errs := make([]error, len(p.endpoints))
	var wg sync.WaitGroup
	// Once one has answered, a silent one is not worth a long wait.
	grace := time.AfterFunc(identityLimit, cancel)
	defer grace.Stop()
	hurry := sync.OnceFunc(func() { grace.Reset(poll.Patience) })
	for i, e := range p.endpoints {
		wg.Go(func() {
			if ids[i], errs[i] = e.firstIdentity(asking); errs[i] == nil {
				hurry()
			}
		})
	}
	wg.Wait()
	if err := ctx.Err(); err != nil {
		return Identity{}, err
	}
	return p.agree(ids, errs)
}

// agree returns the identity that all endpoints that answered share.
func (p *poller[B]) agree(ids []Identity, errs []error) (id Identity, _ error) {
	var from string
	for i, e := range p.endpoints {
		switch {
		case errs[i] != nil:
		case from == "":
			id, from = ids[i], e.name
		default:
			if err := id.Check(ids[i]); err != nil {
				return Identity{}, Fatal(fmt.Errorf("%s serves another chain than %s: %w; remove one of them", e.name, from, err))
			}
			id.Genesis = cmp.Or(id.Genesis, ids[i].Genesis)
		}
	}
	if from == "" {
		return Identity{}, p.unanswered(errs)
	}
	return id, nil
}

// unanswered is fatal only if each endpoint's error is: a key that one refuses
// must not stop a follower whose other node is merely down.
func (p *poller[B]) unanswered(errs []error) error {
	causes, hopeless := make([]string, len(errs)), true
	for i, err := range errs {
		_, fatal := errors.AsType[*FatalError](err)
		causes[i], hopeless = fmt.Sprintf("%s: %v", p.endpoints[i].name, err), hopeless && fatal
	}
	err := errors.New("no node says which chain it serves, so check the address and that it runs: " + strings.Join(causes, "; "))
	if hopeless {
		return Fatal(err)
	}
	return err
}

func (p *poller[B]) Stream(ctx context.Context, req Request, emit func(...Event[B]) error) (err error) {
	if err := cmp.Or(p.check(), req.check()); err != nil {
		return err
	}
	if req.Chain == (Identity{}) {
		if req.Chain, err = p.Identity(ctx); err != nil {
			return err
		}
	}
	return newStream(p, req).run(ctx, emit)
}

func (p *poller[B]) config(req Request) poll.Config {
	cfg := poll.Config{
		Points: toPoints(req.Points), Window: req.Window, Start: req.Chain.Start, Sparse: req.Sparse,
		UntilHead: req.Until.Head(), Log: req.Log,
		Interval: p.opts.Interval, Workers: p.opts.Workers, Budget: p.opts.Budget,
		Pruned: func(slot, lowest uint64) error { return &PrunedError{Slot: slot, Lowest: lowest} },
	}
	if slot, ok := req.Until.Slot(); ok {
		cfg.UntilSlot = &slot
	}
	for _, e := range p.endpoints {
		cfg.Endpoints = append(cfg.Endpoints, e.name)
	}
	return cfg
}

func (r Request) check() error {
	if len(r.Points) == 0 {
		return errors.New("the request has no points; a new follower holds the origin")
	}
	if r.Window < 0 {
		return fmt.Errorf("the window is %d, and cannot be negative", r.Window)
	}
	for i, older := range r.Points[1:] {
		if newer := r.Points[i]; newer.IsOrigin() || !older.IsOrigin() && older.Slot >= newer.Slot {
			return fmt.Errorf("the request has point %s before %s; they go from the tip back", newer, older)
		}
	}
	return nil
}

func toPoint(p Point) poll.Point   { return poll.Point{Slot: p.Slot, Hash: string(p.Hash)} }
func fromPoint(p poll.Point) Point { return Point{Slot: p.Slot, Hash: Hash(p.Hash)} }

func toPoints(points []Point) []poll.Point {
	out := make([]poll.Point, len(points))
	for i, p := range points {
		out[i] = toPoint(p)
	}
	return out
}
