package contract

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/store"
)

// Source returns the source that fetches what the handlers need. Only cfg.RPC is required,
// and its Filter and Selections must be empty. It starts at the first block of the earliest
// contract, or at cfg.Start if that is later.
func (x *Backend) Source(cfg evm.Config) (chain.Source[Block], error) {
	switch {
	case len(cfg.Filter.Addresses)+len(cfg.Filter.Topics)+len(cfg.Selections) > 0:
		return nil, errors.New("an indexer's filter follows from its handlers: leave Filter and Selections empty")
	case len(x.handlers) == 0:
		return nil, fmt.Errorf("the indexer %s has no handlers", x.schema.Name)
	}
	s := &source{Backend: x, selection: map[uint32]int{}}
	cfg.Selections = s.selections()
	first := uint64(math.MaxUint64)
	for _, h := range x.handlers {
		first = min(first, h.contract.from)
		cfg.LogTransactions = cfg.LogTransactions || h.sender
		cfg.Transactions = cfg.Transactions || h.sender && !h.ofLogs()
		s.prefetches = s.prefetches || h.requests != nil
	}
	cfg.Start, cfg.Traces = max(cfg.Start, first), cfg.Traces || len(x.ofTraces) > 0
	var err error
	if s.blocks, err = evm.New(cfg); err != nil {
		return nil, err
	}
	return s, nil
}

type source struct {
	*Backend
	blocks chain.Source[evm.Block]
	// selection has the index in the source of each group that has handlers for logs.
	selection  map[uint32]int
	prefetches bool
}

// selections fills s.selection. The result is not nil even if no log is wanted.
func (s *source) selections() []evm.Selection {
	selections := []evm.Selection{}
	for group, c := range s.contracts {
		var topics []evm.Word
		var anonymous bool
		for _, h := range s.handlers {
			if h.contract == c && h.ofLogs() {
				topics, anonymous = append(topics, h.hash), anonymous || h.signature.Anonymous
			}
		}
		if len(topics) == 0 {
			continue
		}
		selection := evm.Selection{Filter: evm.Filter{Addresses: c.addresses}, From: c.from}
		if !anonymous {
			selection.Topics = [][]evm.Word{topics}
		}
		if c.parent != nil {
			selection.Factory = &evm.Factory{Parent: s.selection[s.group[c.parent]], Topics: c.announcement.topics(), Child: c.childOrNone}
		}
		s.selection[uint32(group)], selections = len(selections), append(selections, selection)
	}
	return selections
}

// childOrNone leaves a panic to Apply, which meets it again, and reports it as a backend's.
func (c *Contract) childOrNone(log *evm.Log) (evm.Address, bool) {
	defer func() { _ = recover() }()
	return c.child(log)
}

func (s *source) Stream(ctx context.Context, req chain.Request, emit func(...chain.Event[Block]) error) error {
	req.Chain.Filter = strings.TrimSuffix(req.Chain.Filter, s.terms()) // which the nodes know nothing of
	known := sourceChildren{new(evm.Children), s.selection}
	trail := chain.NewTrail(req.Points)
	committed, unguided := backend.CommittedIn(ctx), false
	switch {
	case !s.hasChildren || trail.Tip().IsOrigin():
	case committed == nil: // which is fine for a caller that only looks at the points
		unguided = true
	default:
		if err := known.load(ctx, committed, trail.Tip()); err != nil {
			return err
		}
	}
	return chain.Map(s.blocks, func(ctx context.Context, b chain.Block[evm.Block]) (Block, error) {
		body := Block{Block: b.Body, node: &node{at: b.Point(), ask: chain.Later(ctx)}, unguided: unguided}
		if s.prefetches {
			s.prefetch(ctx, b.Point(), &body, known)
		}
		return body, nil
	}).Stream(evm.WithChildren(ctx, known.Children), req, emit)
}

// prefetch ignores a failure: [Read] asks again for what the handlers turn out to need.
func (s *source) prefetch(ctx context.Context, at chain.Point, body *Block, known childFinder) {
	var requests []evm.Request
	asked := map[callKey]bool{}
	ahead := *body
	ahead.node = nil
	_ = s.newApplication(at, &ahead, known).each(func(o occurrence, handlers []*handler) error {
		for _, h := range handlers {
			if h.requests == nil {
				continue
			}
			for _, r := range h.requests(o) {
				if !asked[keyOf(r)] {
					asked[keyOf(r)], requests = true, append(requests, r)
				}
			}
		}
		return nil
	})
	if requests = slices.DeleteFunc(requests, func(r evm.Request) bool { return r.Input == nil }); len(requests) > 0 {
		_ = body.node.fetch(ctx, requests)
	}
}

// sourceChildren are those whose logs a stream fetches.
type sourceChildren struct {
	*evm.Children
	selection map[uint32]int
}

func (s sourceChildren) has(c child) bool {
	i, fetched := s.selection[c.Group]
	return fetched && s.Has(i, c.Address)
}

// load reads the table once the tip has been committed, which it has unless a source around
// this one has opened it anew.
func (s sourceChildren) load(ctx context.Context, committed backend.Committed, tip chain.Point) error {
	for loaded := false; ; {
		err := committed(func(v *backend.View) error {
			if loaded = v.Point() == tip; !loaded {
				return nil
			}
			for c := range children.Scan(v).All() {
				if i, fetched := s.selection[c.Group]; fetched {
					s.Add(i, c.Address)
				}
			}
			return nil
		})
		switch {
		case err == nil && loaded:
			return nil
		case err != nil && !errors.Is(err, store.ErrUnavailable): // the follower deals with an outage
			return fmt.Errorf("read the factories' children: %w", err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
}
