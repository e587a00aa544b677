package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/sim/chaos/internal/probe"
)

// A LiveConfig says what [Live] watches. Only Endpoints is required.
type LiveConfig struct {
	// Endpoints are the URLs of followers' HTTP APIs and of CometBFT nodes, in any
	// mix. Their credentials, paths and queries reach no log or error.
	Endpoints []string
	// Steps is how often they are asked, at least twice. Zero is 60. Half of the
	// run must be longer than the time between two blocks.
	Steps int
	// Interval is the pause between two steps. Zero is a second.
	Interval time.Duration
	// Reachable is how many must answer in every step. Zero is more than two thirds.
	Reachable int
	// Log, if set, gets a line for each step.
	Log io.Writer
}

// Live checks that enough endpoints answer, that none falls back, and that no two
// differ at one height. In the second half of the run each must advance, and reach
// the highest block of the first half. A check that fails is a [*CheckError]. On a
// chain without instant finality, so is an ordinary fork.
//
// It sends nothing that changes anything. It returns a summary.
func Live(ctx context.Context, c LiveConfig) (string, error) {
	l, err := newLive(c)
	if err != nil {
		return "", err
	}
	for l.step = 1; ; l.step++ {
		if err := l.takeStep(ctx); err != nil {
			return "", cmp.Or(ctx.Err(), err)
		}
		if l.step == l.Steps {
			return l.conclude()
		}
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case <-time.After(l.Interval):
		}
	}
}

type live struct {
	LiveConfig
	peers []*peer
	step  int
	// target is the highest slot of the first half.
	target uint64
}

type peer struct {
	*probe.Endpoint
	name string
	err  error       // of this step
	tip  chain.Point // the newest that it has told
	// seen and moved are the last steps in which it answered, and told of a new tip.
	seen, moved int
	compared    bool
}

func newLive(c LiveConfig) (*live, error) {
	n := len(c.Endpoints)
	c.Steps, c.Interval, c.Reachable = cmp.Or(c.Steps, 60), cmp.Or(c.Interval, time.Second), cmp.Or(c.Reachable, 2*n/3+1)
	c.Log = cmp.Or(c.Log, io.Discard)
	switch {
	case n < 1 || n > MaxNodes:
		return nil, fmt.Errorf("name from 1 to %d endpoints to watch", MaxNodes)
	case c.Steps < 2 || c.Steps > MaxSteps:
		return nil, fmt.Errorf("a live run has from 2 to %d steps, not %d", MaxSteps, c.Steps)
	case c.Reachable < 1 || c.Reachable > n:
		return nil, fmt.Errorf("from 1 to %d of the endpoints can be reachable, not %d", n, c.Reachable)
	case c.Interval < 0:
		return nil, errors.New("the interval cannot be negative")
	}
	l := &live{LiveConfig: c}
	for i, address := range c.Endpoints {
		e, err := probe.New(address)
		if err != nil {
			return nil, fmt.Errorf("endpoint %d: %w", i+1, err)
		}
		l.peers = append(l.peers, &peer{Endpoint: e, name: fmt.Sprintf("endpoint %d (%s)", i+1, e.Host())})
	}
	return l, nil
}

func (l *live) fail(c Check, findings ...string) error {
	return &CheckError{c, l.step, errors.New(strings.Join(findings, "; "))}
}

func (l *live) takeStep(ctx context.Context) error {
	tips := make([]chain.Point, len(l.peers))
	var asking sync.WaitGroup
	for i, p := range l.peers {
		asking.Go(func() { tips[i], p.err = p.Tip(ctx) })
	}
	asking.Wait()

	var up []*peer
	var down, shown []string
	for i, p := range l.peers {
		switch tip := tips[i]; {
		case p.err != nil:
			down, shown = append(down, fmt.Sprintf("%s: %v", p.name, p.err)), append(shown, "no answer")
			continue
		case tip != p.tip && !p.tip.IsOrigin() && tip.Slot <= p.tip.Slot:
			return l.fail(Fallback, fmt.Sprintf("%s has gone from block %s to %s", p.name, p.tip, tip))
		case tip != p.tip && p.seen > 0:
			p.moved = l.step
		}
		p.tip, p.seen = tips[i], l.step
		up, shown = append(up, p), append(shown, p.tip.String())
		if l.step <= l.Steps/2 {
			l.target = max(l.target, p.tip.Slot)
		}
	}
	fmt.Fprintf(l.Log, "%d: %s\n", l.step, strings.Join(shown, ", "))
	if len(up) < l.Reachable {
		return l.fail(Reach, append([]string{fmt.Sprintf("%d of %d endpoints answer, and %d must", len(up), len(l.peers), l.Reachable)}, down...)...)
	}
	return l.compare(ctx, up)
}

// compare looks for each tip on the chain of the next higher endpoint that still
// has that height. A hash covers all blocks before it, so that compares them all.
func (l *live) compare(ctx context.Context, peers []*peer) error {
	peers = slices.DeleteFunc(peers, func(p *peer) bool { return p.tip.IsOrigin() })
	slices.SortStableFunc(peers, func(a, b *peer) int { return cmp.Compare(a.tip.Slot, b.tip.Slot) })
	for i, low := range peers {
		for _, high := range peers[i+1:] {
			theirs := high.tip
			if theirs.Slot != low.tip.Slot {
				var err error
				if theirs, err = high.At(ctx, low.tip.Slot); err != nil {
					continue
				}
			}
			if theirs != low.tip {
				return l.fail(Agreement, fmt.Sprintf("a fork at height %d: %s has block %s, and %s has %s", low.tip.Slot, low.name, low.tip, high.name, theirs))
			}
			low.compared, high.compared = true, true
			break
		}
	}
	return nil
}

// conclude judges those that answer at the end. How many may be down has been checked.
func (l *live) conclude() (string, error) {
	var stalled, behind, alone []string
	var highest uint64
	up := slices.DeleteFunc(slices.Clone(l.peers), func(p *peer) bool { return p.err != nil })
	for _, p := range up {
		switch highest = max(highest, p.tip.Slot); {
		case p.moved <= l.Steps/2:
			stalled = append(stalled, fmt.Sprintf("%s is stalled at block %s", p.name, p.tip))
		case p.tip.Slot < l.target:
			behind = append(behind, fmt.Sprintf("%s is at block %s, and another was at %d half a run ago", p.name, p.tip, l.target))
		case !p.compared && len(up) > 1:
			alone = append(alone, fmt.Sprintf("%s has had no height in common with another, so it could not be compared", p.name))
		}
	}
	switch {
	case stalled != nil:
		return "", l.fail(Progress, stalled...)
	case behind != nil:
		return "", l.fail(Converged, behind...)
	case alone != nil:
		return "", l.fail(Agreement, alone...)
	}
	return fmt.Sprintf("%d of %d endpoints answer, agree and advance, up to height %d", len(up), len(l.peers), highest), nil
}
