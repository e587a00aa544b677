package evm

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/archive"
)

// Spans are fetched side by side, before the follower has seen the children that earlier
// ones announce. Three steps make sure that no log of a child is missed:
//
//  1. A fetch first scouts its span for announcements, and waits until that has been done
//     for all earlier spans. This only saves the other two steps their work, so it is
//     one request for logs, whose answer is not checked.
//  2. If the blocks that it then fetches announce a child that it did not ask about, it
//     fetches them again.
//  3. Blocks are delivered in order, each stamped with the children that were asked about.
//     If that lacks one that an earlier block has announced, as it can after a reorg, all
//     that was fetched ahead is dropped.

// A stamped block has the logs of the first so many known children. It announces none
// beyond the first needed.
type stamped struct {
	Block
	known, needed int
}

// A factorySource is a source that has a [Selection] of children.
type factorySource struct{ chain.Source[stamped] }

func pollWithChildren(opts chain.PollOptions, nodes []chain.Node[Block]) chain.Source[Block] {
	wrapped := make([]chain.Node[stamped], len(nodes))
	for i, n := range nodes {
		wrapped[i] = factoryNode{n.(*node)}
	}
	return factorySource{chain.Poll(opts, wrapped...)}
}

// A family is what the fetches of one stream share. It travels in their context.
type family struct {
	*Children
	scouts *scouts
}

type familyKey struct{}

var errMissedChild = errors.New("a block was fetched before a child was known")

func (s factorySource) Stream(ctx context.Context, req chain.Request, emit func(...chain.Event[Block]) error) error {
	trail := chain.NewTrail(req.Points)
	children, given := ctx.Value(childrenKey{}).(*Children)
	if !given && !trail.Tip().IsOrigin() {
		return errors.New("the source does not know the children that its factories have announced so far: see evm.WithChildren")
	}
	children = cmp.Or(children, new(Children))
	for {
		needed := 0
		f := &family{children, newScouts(trail.Tip())}
		err := s.Source.Stream(context.WithValue(ctx, familyKey{}, f), req, func(events ...chain.Event[stamped]) error {
			var missed error
			whole := make([]chain.Event[Block], 0, len(events))
			for _, e := range events {
				if !e.IsRollBack && e.Body.known < needed {
					missed = errMissedChild
					break
				}
				needed = max(needed, e.Body.needed)
				chain.Track(&trail, e, req.Window)
				whole = append(whole, chain.Event[Block]{
					Block:      chain.Block[Block]{Slot: e.Slot, Hash: e.Hash, Body: e.Body.Block},
					IsRollBack: e.IsRollBack, Parent: e.Parent, Ahead: e.Ahead, FinalBelow: e.FinalBelow,
				})
			}
			if len(whole) == 0 {
				return missed
			}
			return cmp.Or(emit(whole...), missed)
		})
		if !errors.Is(err, errMissedChild) {
			return err
		}
		req.Points = trail.Points()
	}
}

type factoryNode struct{ *node }

// Fetch implements [chain.Node].
func (n factoryNode) Fetch(ctx context.Context, span chain.Span) (chain.Run[stamped], error) {
	f := ctx.Value(familyKey{}).(*family)
	err := f.scouts.cover(ctx, span, max(n.cfg.Start, n.first.Load()), func(part chain.Span) (uint64, error) {
		run, err := n.fetchStamped(ctx, f.Children, part, true)
		if _, pruned := errors.AsType[*chain.PrunedError](err); pruned && part.From < span.From {
			err = fmt.Errorf("%w: %s", chain.ErrNotReady, err.Error()) // it is for another endpoint, and says nothing of span
		}
		return run.Through, err
	})
	if err != nil {
		return chain.Run[stamped]{}, err
	}
	run, err := n.fetchStamped(ctx, f.Children, span, false)
	if err == nil {
		f.scouts.pass(span.From, run.Through)
	}
	return run, err
}

// fetchStamped fetches the span until it has asked about every child that it announces.
// A scout fetches only announcements, so it asks only about children that are factories.
func (n factoryNode) fetchStamped(ctx context.Context, c *Children, span chain.Span, scout bool) (chain.Run[stamped], error) {
	query := func(parts wanted) (q archive.Query[Block], children int) {
		if scout {
			parts = n.announcements(parts)
			return glance{&blockQuery{n.node, parts, extras{}}}, parts.children()
		}
		return &blockQuery{n.node, parts, n.cfg.extras()}, parts.children()
	}
	for {
		parts, known := c.fill(n.fixed)
		q, asked := query(parts)
		run, err := archive.Fetch(ctx, n.archive, n.node, span, q, codeBlock)
		if err != nil {
			return chain.Run[stamped]{}, err
		}
		out := chain.Run[stamped]{Blocks: make([]chain.Fetched[stamped], len(run.Blocks)), Through: run.Through, Bytes: run.Bytes}
		announcements, needed := n.announcements(parts), 0
		for i, b := range run.Blocks {
			body := stamped{b.Body, known, n.adopt(c, announcements, &b.Body)}
			out.Blocks[i], needed = chain.Fetched[stamped]{Header: b.Header, Body: body}, max(needed, body.needed)
		}
		now, _ := c.fill(n.fixed)
		if _, children := query(now); needed <= known || children == asked {
			return out, nil
		}
		span.To = run.Through
	}
}

// announcements returns a part for each selection of children: the logs that announce them.
func (n factoryNode) announcements(all wanted) (parts wanted) {
	for _, s := range n.cfg.Selections {
		if s.ofChildren() {
			parts = append(parts, all[s.Factory.Parent].narrowedTo(s.Factory.Topics))
		}
	}
	return parts
}

// adopt adds the children that b announces, and returns how many must be known to include them.
func (n factoryNode) adopt(c *Children, announcements wanted, b *Block) (needed int) {
	for selection, s := range n.cfg.Selections {
		if !s.ofChildren() {
			continue
		}
		p := &announcements[0]
		announcements = announcements[1:]
		for i := range b.Logs {
			if b.Number < p.from || !p.matches(&b.Logs[i]) {
				continue
			}
			if address, ok := s.Factory.Child(&b.Logs[i]); ok {
				needed = max(needed, c.add(child{selection, address}, b.Number))
			}
		}
	}
	return needed
}
