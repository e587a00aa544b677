package chain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
)

// PollOptions tunes [Poll]. The zero value suits most chains.
type PollOptions struct {
	// Interval is the time between two looks at a node's head. Zero is 500 ms.
	// [Request.PollInterval] replaces it.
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
// first.
//
// Its Identity fails within seconds if no node answers or two disagree, so that
// a wrong URL shows at once. Its Stream checks each node against
// [Request.Chain] and waits for unreachable ones for ever, so a follower that
// has recorded an identity need not call Identity again.
func Poll[B any](opts PollOptions, nodes ...Node[B]) Source[B] { return newPollSource(opts, nodes) }

type pollSource[B any] struct {
	opts    PollOptions
	callers []*caller[B]
}

func newPollSource[B any](opts PollOptions, nodes []Node[B]) *pollSource[B] {
	s := &pollSource[B]{opts: PollOptions{
		Interval: cmp.Or(opts.Interval, 500*time.Millisecond),
		Timeout:  cmp.Or(opts.Timeout, 30*time.Second),
		Workers:  cmp.Or(opts.Workers, 8),
		Budget:   cmp.Or(opts.Budget, 64<<20),
	}}
	for i, node := range nodes {
		c := &caller[B]{name: fmt.Sprint("node ", i+1), node: node, timeout: s.opts.Timeout}
		if named, ok := node.(fmt.Stringer); ok {
			c.name = named.String()
		}
		s.callers = append(s.callers, c)
	}
	return s
}

func (s *pollSource[B]) check() error {
	switch {
	case len(s.callers) == 0:
		return errors.New("the source has no node to ask")
	case s.opts.Interval < 0 || s.opts.Workers < 0 || s.opts.Budget < 0:
		return errors.New("the poller's Interval, Workers and Budget cannot be negative")
	}
	return nil
}

// identityLimit is how long a new follower waits to hear from any node.
const identityLimit = 10 * time.Second

func (s *pollSource[B]) Identity(ctx context.Context) (Identity, error) {
	if err := s.check(); err != nil {
		return Identity{}, err
	}
	asking, cancel := context.WithTimeout(ctx, identityLimit)
	defer cancel()
	ids := make([]Identity, len(s.callers))
	errs := make([]error, len(s.callers))
	var wg sync.WaitGroup
	// Once one has answered, a silent one is not worth a long wait.
	grace := time.AfterFunc(identityLimit, cancel)
	defer grace.Stop()
	hurry := sync.OnceFunc(func() { grace.Reset(shortOutage) })
	for i, c := range s.callers {
		wg.Go(func() {
			ids[i], errs[i] = c.firstIdentity(asking)
			if errs[i] == nil {
				hurry()
			}
		})
	}
	wg.Wait()
	if err := ctx.Err(); err != nil {
		return Identity{}, err
	}
	return s.agree(ids, errs)
}

// firstIdentity tries a few times, so that one lost request does not fail a first
// start, and a wrong address still shows within a second.
func (c *caller[B]) firstIdentity(ctx context.Context) (Identity, error) {
	const retries = 3
	for failures := 0; ; failures++ {
		id, err := timed(ctx, c.name, getIdentity, c.timeout, nil, c.node.Identity)
		if err != nil && ctx.Err() != nil {
			return id, fmt.Errorf("%w in time", errTimeout)
		}
		if err == nil || faultOf(err) == fatal || failures == retries || !sleep(ctx, max(backoff(failures), retryAfter(err))) {
			return id, err
		}
	}
}

// agree returns the identity that all endpoints that answered share.
func (s *pollSource[B]) agree(ids []Identity, errs []error) (id Identity, _ error) {
	var from string
	for i, c := range s.callers {
		switch {
		case errs[i] != nil:
		case from == "":
			id, from = ids[i], c.name
		default:
			if err := id.Check(ids[i]); err != nil {
				return Identity{}, Fatal(fmt.Errorf("%s serves another chain than %s: %w; remove one of them", c.name, from, err))
			}
			id.Genesis = cmp.Or(id.Genesis, ids[i].Genesis)
		}
	}
	if from == "" {
		return Identity{}, s.unanswered(errs)
	}
	return id, nil
}

// unanswered is fatal only if each endpoint's error is: a key that one refuses
// must not stop a follower whose other node is merely down.
func (s *pollSource[B]) unanswered(errs []error) error {
	causes, hopeless := make([]string, len(errs)), true
	for i, err := range errs {
		causes[i], hopeless = fmt.Sprintf("%s: %v", s.callers[i].name, err), hopeless && wraps[*FatalError](err)
	}
	err := errors.New("no node says which chain it serves, so check the address and that it runs: " + strings.Join(causes, "; "))
	if hopeless {
		return Fatal(err)
	}
	return err
}

func (s *pollSource[B]) Stream(ctx context.Context, req Request, emit func(...Event[B]) error) (err error) {
	if err := cmp.Or(s.check(), req.check()); err != nil {
		return err
	}
	if req.Chain == (Identity{}) {
		if req.Chain, err = s.Identity(ctx); err != nil {
			return err
		}
	}
	return newStream(s.newPoller(0, req), req.Report).run(ctx, emit)
}
