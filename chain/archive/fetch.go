package archive

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/chainfollow/chainfollow/chain"
)

// A Query is what a source wants to know of each block, and how to ask one node for it.
// Only a source whose answers can be put together from parts needs to write one: see [Poll].
type Query[B any] interface {
	// Fetch asks the node. Its run must be of one branch, a sparse one too, and must have
	// passed every check that the source has.
	Fetch(context.Context, chain.Span) (chain.Run[B], error)
	// Contents describes what Fetch returns for a span that ends at the given slot. It
	// must change whenever the [Codec] does, and must hold no credentials. If it is nil,
	// the answers are not kept, and need not have been checked.
	Contents(through uint64) []byte
	// Overlaps reports whether a segment with those contents may be of use.
	Overlaps(contents []byte) bool
	// Without returns what is left to ask about blocks up to a slot, given segments with
	// those contents, and which of them it counts on. Rest is nil if nothing is left.
	Without(contents [][]byte, through uint64) (rest Query[B], used []bool)
	// Merge makes one block's body of the bodies that several answers have for it, and
	// drops what the query does not ask for.
	Merge(bodies []B) B
	// IsBlank reports whether a sparse run may leave out the block.
	IsBlank(*B) bool
	// FetchBlank asks the node for blocks that are known to be blank. It leaves out only
	// slots that have no block.
	FetchBlank(ctx context.Context, slots []uint64) (chain.Run[B], error)
}

const (
	// inMemory is roughly how many times larger a decoded body is.
	inMemory = 4
	// blanksAtOnce is the most slots of a sparse segment that are filled in at a time.
	blanksAtOnce = 256
)

// Fetch is a [chain.Node]'s Fetch. It reads what the archive has of a deep span, asks the
// node for the rest, and keeps the answers. The context must be that of a stream from
// [Attach], and the node comparable.
func Fetch[B any](ctx context.Context, a *Archive, node chain.HeaderNode, span chain.Span, q Query[B], codec Codec[B]) (chain.Run[B], error) {
	s := a.session(ctx)
	if s == nil {
		return q.Fetch(ctx, span)
	}
	f := &fetch[B]{session: s, proof: s.proofFor(node), query: q, codec: codec}
	if !span.Deep {
		return f.ask(ctx, q, span)
	}
	run, err := f.all(ctx, span)
	if errors.Is(err, errNoEdge) {
		return f.ask(ctx, q, span)
	}
	if err == nil && f.fromArchive && f.fromNode {
		err = f.proof.recheck(ctx)
	}
	return run, err
}

type fetch[B any] struct {
	*session
	proof *proof
	query Query[B]
	codec Codec[B]
	// These say where its blocks have come from.
	fromArchive, fromNode bool
}

func (f *fetch[B]) ask(ctx context.Context, q Query[B], span chain.Span) (chain.Run[B], error) {
	f.fromNode = true
	run, err := q.Fetch(ctx, span)
	if err == nil {
		f.keep(q, span, run.Blocks)
	}
	if n := len(run.Blocks); n > 0 {
		run.Through = max(run.Through, run.Blocks[n-1].Slot)
	}
	run.Through = min(run.Through, span.To)
	return run, err
}

// keep drops blocks that the poller is about to refuse.
func (f *fetch[B]) keep(q Query[B], span chain.Span, blocks []chain.Fetched[B]) {
	if len(blocks) == 0 || !inOrder(span, blocks) || blocks[len(blocks)-1].Slot-span.From >= folderSlots {
		return
	}
	contents := q.Contents(span.To)
	if contents == nil {
		return
	}
	p := &piece{from: span.From, recent: !span.Deep, body: body{contents: contents, records: make([]record, len(blocks))}}
	var data []byte
	for i := range blocks {
		b := &blocks[i]
		data = f.codec.Append(data[:0], &b.Body)
		p.records[i] = record{b.Header, slices.Clone(data)}
		p.bytes += len(data) + len(b.Hash) + len(b.Parent) + 16
	}
	p.dense = !span.Sparse || uint64(len(blocks)) == p.last().Slot-span.From+1
	f.writer.keep(p)
}

func inOrder[B any](span chain.Span, blocks []chain.Fetched[B]) bool {
	for i := range blocks {
		h := &blocks[i].Header
		if h.Hash == "" || h.Slot < span.From || h.Slot > span.To {
			return false
		}
		if i == 0 {
			continue
		}
		before := &blocks[i-1].Header
		if h.Slot <= before.Slot || h.Parent != before.Hash && (!span.Sparse || h.Slot == before.Slot+1) {
			return false
		}
	}
	return true
}

// all goes through the span in steps, within each of which the same segments apply.
func (f *fetch[B]) all(ctx context.Context, span chain.Span) (run chain.Run[B], _ error) {
	for rest := span; ; rest.From = run.Through + 1 {
		step, whole, err := f.step(ctx, rest)
		if err != nil && rest.From == span.From {
			return step, err
		}
		if err != nil || step.Through < rest.From {
			break
		}
		run = chain.Run[B]{Blocks: append(run.Blocks, step.Blocks...), Through: step.Through, Bytes: run.Bytes + step.Bytes}
		if !whole || run.Through == span.To || span.MaxBytes > 0 && run.Bytes >= span.MaxBytes {
			break
		}
	}
	if !span.Sparse || !f.fromArchive {
		return run, nil
	}
	return f.withEdges(ctx, span.From, run)
}

// step returns a beginning of span. Whole is false if the node gave less than it was asked for.
func (f *fetch[B]) step(ctx context.Context, span chain.Span) (run chain.Run[B], whole bool, _ error) {
	plan, err := f.plan(ctx, span)
	if err != nil {
		return run, false, err
	}
	if len(plan.segments) == 0 {
		run, err = f.ask(ctx, f.query, plan.span)
		return run, run.Through == plan.span.To, err
	}
	span = plan.span
	var parts []chain.Fetched[B]
	if plan.rest != nil {
		missing := span
		missing.Sparse = span.Sparse || plan.dense
		if run, err = f.ask(ctx, plan.rest, missing); err != nil || run.Through < span.From {
			return run, false, err
		}
		parts, span.To = run.Blocks, run.Through
	}
	for _, seg := range plan.segments {
		blocks, bytes, ok := f.decode(seg, span)
		if !ok {
			return f.step(ctx, span) // without that segment
		}
		parts, run.Bytes = append(parts, blocks...), run.Bytes+bytes
	}
	f.fromArchive, run.Through = true, span.To
	if run.Blocks, err = f.merge(parts); err != nil {
		return run, false, err
	}
	if !span.Sparse && !plan.dense && plan.rest == nil {
		err = f.fillIn(ctx, span, &run)
	}
	return run, span.To == plan.span.To, err
}

// A plan says how to get a beginning of a span: from these segments, and by asking for the rest.
type plan[B any] struct {
	span     chain.Span
	segments []segment
	dense    bool // one of the segments is
	rest     Query[B]
}

func (f *fetch[B]) plan(ctx context.Context, span chain.Span) (p plan[B], _ error) {
	var (
		here     []segment
		contents [][]byte
		ahead    []segment
	)
	all := f.within(span.From, span.To)
	slices.SortFunc(all, func(a, b segment) int { return cmp.Or(denseFirst(a, b), cmp.Compare(b.to, a.to)) })
	for _, seg := range all {
		if seg.from > span.From {
			ahead = append(ahead, seg)
			continue
		}
		held, ok := f.useful(seg)
		if !ok {
			continue
		}
		end, err := f.proof.confirmedEnd(ctx, seg)
		if err != nil {
			return p, err
		}
		if end > span.From {
			here, contents, span.To = append(here, seg), append(contents, held), min(span.To, end-1)
		} else if slot, dead := f.proof.deadFrom(seg); dead && slot <= span.To { // so it is below the window
			f.writer.cut(seg, slot)
		}
	}
	p.rest = f.query
	if len(here) > 0 {
		var used []bool
		p.rest, used = f.query.Without(contents, span.To)
		// The first is dense if any is, and then has the blank blocks.
		used[0] = used[0] || !span.Sparse && here[0].dense || p.rest == nil && !slices.Contains(used, true)
		for i, seg := range here {
			if used[i] {
				p.segments, p.dense = append(p.segments, seg), p.dense || seg.dense
			}
		}
	}
	lacksBlanks := p.rest == nil && !span.Sparse && !p.dense
	if lacksBlanks {
		span.To = min(span.To, span.From+blanksAtOnce-1)
		ahead = slices.DeleteFunc(ahead, func(seg segment) bool { return !seg.dense })
	}
	if p.rest != nil || lacksBlanks { // the node is asked only up to the next segment that may help
		slices.SortFunc(ahead, func(a, b segment) int { return cmp.Compare(a.from, b.from) })
		if i := slices.IndexFunc(ahead, func(seg segment) bool { _, ok := f.useful(seg); return ok }); i >= 0 {
			span.To = min(span.To, ahead[i].from-1)
		}
	}
	p.span = span
	return p, nil
}

func denseFirst(a, b segment) int {
	switch {
	case a.dense == b.dense:
		return 0
	case a.dense:
		return -1
	}
	return 1
}

func (f *fetch[B]) useful(seg segment) (contents []byte, ok bool) {
	contents, ok = f.contentsOf(seg)
	return contents, ok && f.query.Overlaps(contents)
}

// decode returns false if the segment is of no use, and then it is not offered again.
func (f *fetch[B]) decode(seg segment, span chain.Span) (blocks []chain.Fetched[B], bytes int, ok bool) {
	b, ok := f.read(seg)
	records := b.between(span.From, span.To)
	blocks = make([]chain.Fetched[B], len(records))
	for i := 0; ok && i < len(records); i++ {
		blocks[i].Header = records[i].Header
		blocks[i].Body, ok = f.codec.Decode(records[i].data)
		bytes += inMemory * len(records[i].data)
	}
	if !ok {
		f.proof.reject(seg)
	}
	return blocks, bytes, ok
}

func bySlot[B any](a, b chain.Fetched[B]) int { return cmp.Compare(a.Slot, b.Slot) }

// merge makes one block of all the parts that have its slot.
func (f *fetch[B]) merge(parts []chain.Fetched[B]) ([]chain.Fetched[B], error) {
	if !slices.IsSortedFunc(parts, bySlot) {
		slices.SortStableFunc(parts, bySlot)
	}
	var bodies []B
	blocks := parts[:0]
	for len(parts) > 0 {
		header := parts[0].Header
		for bodies = bodies[:0]; len(parts) > 0 && parts[0].Slot == header.Slot; parts = parts[1:] {
			if parts[0].Hash != header.Hash {
				f.proof.broken.Store(true)
				return nil, errForked
			}
			bodies = append(bodies, parts[0].Body)
		}
		blocks = append(blocks, chain.Fetched[B]{Header: header, Body: f.query.Merge(bodies)})
	}
	return blocks, nil
}

// fillIn makes a dense run of a sparse one, and keeps that.
func (f *fetch[B]) fillIn(ctx context.Context, span chain.Span, run *chain.Run[B]) error {
	var slots []uint64
	for slot, have := span.From, run.Blocks; slot <= span.To; slot++ {
		if len(have) > 0 && have[0].Slot == slot {
			have = have[1:]
		} else {
			slots = append(slots, slot)
		}
	}
	if len(slots) == 0 {
		return nil
	}
	if err := f.addBlanks(ctx, run, slots); err != nil {
		return err
	}
	if err := f.proof.recheck(ctx); err != nil {
		return err
	}
	f.keep(f.query, span, run.Blocks)
	return nil
}

func (f *fetch[B]) addBlanks(ctx context.Context, run *chain.Run[B], slots []uint64) error {
	f.fromNode = true
	blanks, err := f.query.FetchBlank(ctx, slots)
	run.Blocks, run.Bytes = append(run.Blocks, blanks.Blocks...), run.Bytes+blanks.Bytes
	slices.SortFunc(run.Blocks, bySlot)
	return err
}

var errNoEdge = errors.New("the first or last slot has no block")

// withEdges gives a sparse run its first and last blocks, and no other blank ones.
func (f *fetch[B]) withEdges(ctx context.Context, from uint64, run chain.Run[B]) (chain.Run[B], error) {
	run.Blocks = slices.DeleteFunc(run.Blocks, func(b chain.Fetched[B]) bool {
		return b.Slot != from && b.Slot != run.Through && f.query.IsBlank(&b.Body)
	})
	missing := func() []uint64 {
		return slices.DeleteFunc(slices.Compact([]uint64{from, run.Through}), func(slot uint64) bool {
			n := len(run.Blocks)
			return n > 0 && (run.Blocks[0].Slot == slot || run.Blocks[n-1].Slot == slot)
		})
	}
	if slots := missing(); len(slots) > 0 {
		if err := f.addBlanks(ctx, &run, slots); err != nil {
			return run, err
		}
	}
	if len(missing()) > 0 {
		return run, errNoEdge
	}
	return run, nil
}
