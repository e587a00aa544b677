package chain

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// headerBytes is what a block weighs beside its body.
const headerBytes = 128

// A queue divides the slots that are still to be delivered into spans, in order. The
// last span reaches to the end of the stream, and is split as needed.
type queue[B any] struct {
	spans []queuedSpan[B]
	// held is how many bytes of the budget are in use: by runs that are under way, have
	// arrived or are being applied. applying is the part that Take has handed out.
	held, applying int
	// The latest run covered runSlots, and its mean block weighed blockBytes.
	runSlots   uint64
	blockBytes int
	// skippedSlots is how many slots the chain has skipped up to the tip, at least.
	skippedSlots uint64
	// emptyStart is the longest span that has come back empty at the origin.
	emptyStart uint64
	// gaps are the slots after the tip that have been passed as empty.
	gaps []stretch
	// followerBusy says that the latest Take has returned events.
	followerBusy bool
	// taken are the spans whose blocks the latest Take has handed out.
	taken []stretch
	// lastServer is the endpoint of the latest run that was delivered.
	lastServer *endpoint
}

// A stretch is some slots in a row, and the endpoint that answered for them.
type stretch struct {
	from, to uint64
	server   *endpoint
}

type spanState uint8

const (
	wanted spanState = iota
	fetching
	arrived
)

type queuedSpan[B any] struct {
	from, to uint64
	state    spanState

	call    uint64
	server  *endpoint
	askedAt time.Duration
	// head and finalBelow are as they were when the server was asked.
	head       Header
	finalBelow uint64

	blocks []Fetched[B]
	bytes  int
}

// dropFetched forgets all that has been fetched or asked for beyond the tip.
func (p *Poller[B]) dropFetched() {
	for i := range p.spans {
		p.held -= p.spans[i].bytes
	}
	clear(p.spans)
	p.spans, p.gaps = p.spans[:0], nil
	all := queuedSpan[B]{from: p.after(p.trail.Tip()), to: math.MaxUint64 - 1}
	if slot, ok := p.req.Until.Slot(); ok {
		all.to = min(all.to, slot)
	}
	if all.from <= all.to {
		p.spans = append(p.spans, all)
	}
}

// dropOutdated starts the queue afresh if it does not fit the leader's chain.
func (p *Poller[B]) dropOutdated(leader *endpoint) {
	if len(p.spans) == 0 {
		return
	}
	first, from := p.after(p.trail.Tip()), p.spans[0].from
	// A node has said that the chain begins later than was thought.
	beginsLater := from < first
	// The head is at a slot that has been passed as empty.
	headInGap := first < leader.end() && leader.end() <= from && leader.end() == p.choice.best.end()
	otherBranch := slices.ContainsFunc(p.spans, func(s queuedSpan[B]) bool { return s.state != wanted && apart(s.server, leader) })
	if beginsLater || headInGap || otherBranch {
		p.dropFetched()
	}
}

// next returns the lowest slot that is still to be delivered.
func (p *Poller[B]) next() uint64 {
	first := p.after(p.trail.Tip())
	if len(p.spans) == 0 {
		return first
	}
	return max(first, p.spans[0].from)
}

// requestedEnd returns the slot from which nothing has been asked for.
func (p *Poller[B]) requestedEnd() uint64 {
	if n := len(p.spans); n > 0 && p.spans[n-1].state == wanted {
		return p.spans[n-1].from
	}
	return math.MaxUint64
}

// runBytes is the weight to aim at in one run. Half of the budget is under way, and
// half waits for the follower.
func (p *Poller[B]) runBytes() int { return max(1, p.opts.Budget/(2*p.opts.Workers)) }

// schedule asks for as many of the wanted spans as the endpoints and the budget allow.
func (p *Poller[B]) schedule() {
	reserve := max(p.runBytes(), p.blockBytes)
	for i := 0; i < len(p.spans) && i < 8*p.opts.Workers; i++ {
		s := &p.spans[i]
		// What a silent endpoint owes is asked of another, and its late answer is dropped.
		owed := s.state == fetching && p.silent(s.server)
		if s.state != wanted && !owed || s.from >= p.confirmedEnd(p.choice.best) {
			continue
		}
		e := p.serverFor(s.from)
		if e == nil || e.fetches >= e.maxFetches || owed && p.silent(e) {
			continue
		}
		// The next run is always let through, or later ones could starve it.
		if (i > 0 || p.applying > 0) && !p.makeRoom(i, reserve) {
			return
		}
		p.request(i, e, reserve)
	}
}

// makeRoom reports whether the budget has room to fetch from span i. If that span will
// take many runs, it gives up later ones that have arrived. They would hold the budget
// all the while, and leave room for only one fetch at a time.
func (p *Poller[B]) makeRoom(i, bytes int) bool {
	takesManyRuns := (p.spans[i].to-p.spans[i].from)/uint64(p.opts.Workers) > 2*p.runSlots
	for j := len(p.spans) - 1; takesManyRuns && j > i && p.held+bytes > p.opts.Budget; j-- {
		if s := &p.spans[j]; s.state == arrived {
			p.held -= s.bytes
			*s = queuedSpan[B]{from: s.from, to: s.to}
		}
	}
	return p.held+bytes <= p.opts.Budget
}

// servesBelow returns the slot below which e may be asked for blocks. An endpoint other
// than the leader serves only what it is known to share with the chosen branch.
func (p *Poller[B]) servesBelow(e *endpoint) uint64 {
	// A leader that has pruned e's head cannot show that e is on a dead branch, but any
	// other endpoint on the chosen branch can.
	for _, other := range p.endpoints {
		if e != p.choice.leader && apart(e, other) && other.end() >= e.end() && p.sharedEnd(other, p.choice.best) > 0 {
			return 0
		}
	}
	return max(p.sharedEnd(e, p.choice.leader), p.sharedEnd(e, p.choice.best))
}

func (p *Poller[B]) canServe(e *endpoint, slot uint64) bool {
	return e.up && !e.deepFork.found && p.floor(e) <= slot && slot < p.servesBelow(e)
}

// serverFor returns the first endpoint that can serve slot, or nil. It prefers those
// that have not failed lately.
func (p *Poller[B]) serverFor(slot uint64) (avoided *endpoint) {
	for _, e := range p.endpoints {
		switch {
		case !p.canServe(e, slot):
		case p.now >= e.avoidUntil && !p.silent(e):
			return e
		case avoided == nil:
			avoided = e
		}
	}
	return avoided
}

// request asks e for a beginning of span i.
func (p *Poller[B]) request(i int, e *endpoint, reserve int) {
	end := min(p.servesBelow(e), p.confirmedEnd(p.choice.best))
	span := Span{From: p.spans[i].from, To: min(p.spans[i].to, end-1), MaxBytes: reserve}
	if window := uint64(p.req.Window); e.head.Height >= window {
		// A block's height is at most its slot, less the slots that were skipped up to
		// the tip. So the whole window follows every block up to this slot.
		lastDeep := e.head.Height - window + p.skippedSlots
		if span.From <= lastDeep {
			span.To, span.Deep, span.Sparse = min(span.To, lastDeep), true, p.req.Sparse
		}
	}
	span.To = span.From + min(span.To-span.From, p.spanLength(e, span)-1)
	p.split(i, span.To+1)
	s := &p.spans[i]
	s.state, s.server, s.head, s.finalBelow = fetching, e, e.head, p.finalBelow()
	s.askedAt = p.now
	// No parent ties the first block to this chain, so the node has to name its chain.
	mayBeFirst := p.trail.Tip().IsOrigin() && len(p.spans[0].blocks) == 0
	s.call = p.ask(e, call{method: getBlocks, purpose: toFetch, span: span, checkChain: mayBeFirst})
	e.fetches++
	p.held += reserve
}

// split ends span i before slot, and puts a wanted span with the rest after it.
func (p *Poller[B]) split(i int, slot uint64) {
	if s := &p.spans[i]; s.from < slot && slot <= s.to {
		rest := queuedSpan[B]{from: slot, to: s.to}
		s.to = slot - 1
		p.spans = slices.Insert(p.spans, i+1, rest)
	}
}

func (p *Poller[B]) receiveBlocks(e *endpoint, a *Answer[B]) {
	e.fetches--
	p.held -= a.span.MaxBytes
	i := slices.IndexFunc(p.spans, func(s queuedSpan[B]) bool { return s.call == a.id })
	if i < 0 { // the span has been dropped meanwhile
		if kind := faultOf(a.err); kind == failed || kind == throttled {
			p.fail(e, a.call, a.err)
		}
		return
	}
	p.spans[i].state = wanted
	err := a.err
	if err == nil {
		a.run.Through, err = checkRun(a.span, a.run, p.spans[i].head)
	}
	switch kind, width := faultOf(err), a.span.To-a.span.From+1; {
	case kind == noFault:
		p.keep(i, a)
	case kind == pruned:
		p.noteRefusal(e, a.span.From, err)
	case kind == tooLarge && width > 1:
		e.sizer(a.span).refused(width, 0)
	case kind == tooLarge:
		p.fail(e, a.call, Fatal(fmt.Errorf("block %d: %w", a.span.From, err)))
	case kind == failed || kind == throttled:
		e.sizer(a.span).shrink(width / 2)
		p.fail(e, a.call, err)
	default:
		p.fail(e, a.call, err)
	}
}

// checkRun returns the last slot that a run covers, or why it is no answer for span
// from a node with that head.
func checkRun[B any](span Span, run Run[B], head Header) (through uint64, err error) {
	var last Header
	for i := range run.Blocks {
		h := run.Blocks[i].Header
		switch {
		case h.Hash == "":
			return 0, fmt.Errorf("block %d has no hash", h.Slot)
		case h.Slot < span.From || h.Slot > span.To || i > 0 && h.Slot <= last.Slot:
			return 0, fmt.Errorf("asked for blocks %d to %d, it answered with block %d out of place", span.From, span.To, h.Slot)
		case i > 0 && h.Parent != last.Hash && (!span.Sparse || h.Slot == last.Slot+1):
			return 0, errUnlinked(h, last.Point())
		}
		last = h
	}
	through = min(max(run.Through, last.Slot), span.To)
	switch {
	case through < span.From:
		return 0, fmt.Errorf("block %d: %w", span.From, ErrNotReady)
	case through == head.Slot && last.Point() != head.Point():
		return 0, fmt.Errorf("%w: its head changed while block %d was being read", ErrNotReady, head.Slot)
	}
	return through, nil
}

func errUnlinked(block Header, before Point) error {
	return fmt.Errorf("%w: block %s names the parent %.12q, and the block before it is %s", ErrNotReady, block.Point(), block.Parent, before)
}

// keep stores the run of span i until it is the next to deliver.
func (p *Poller[B]) keep(i int, a *Answer[B]) {
	p.split(i, a.run.Through+1)
	s := &p.spans[i]
	s.state, s.blocks = arrived, a.run.Blocks
	s.bytes = max(0, a.run.Bytes) + headerBytes*len(s.blocks)
	p.held += s.bytes
	p.runSlots = s.to - s.from + 1
	if len(s.blocks) > 0 {
		p.blockBytes = s.bytes / len(s.blocks)
	}
	s.server.maxFetches = min(s.server.maxFetches+1, p.opts.Workers)
	if s.server.epoch == 0 { // it has never failed
		s.server.maxFetches = p.opts.Workers
	}
	s.server.sizer(a.span).adapt(a.span, a.run.Through, float64(s.bytes)/float64(p.runBytes()), p.now-a.at)
}
