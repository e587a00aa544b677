package poll

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// headerBytes is what a block weighs beside its body.
const headerBytes = 128

var errHeadChanged = errors.New("its head changed while it was being read")

// A queue divides the slots that are still to be delivered into spans, in order.
// The last span reaches to the end of the stream, and is split as needed.
type queue[P any] struct {
	spans []span[P]
	// held is the weight of the runs that are ready, being applied, or reserved
	// by fetches under way. Applying is the part that Take has handed out.
	held, applying int
	// The latest run covered runSlots, and its mean block weighed blockBytes.
	runSlots   uint64
	blockBytes int
	// gap is how many slots the chain has skipped up to the tip, at least.
	gap uint64
	// emptyStart is the longest span that has come back empty at the origin.
	emptyStart uint64
	// serving is the endpoint of the latest run that was delivered.
	serving *endpoint
	// blanks are the slots after the tip that have been passed as empty.
	blanks []blank
}

// A blank is a stretch of slots that are empty on one endpoint's word.
type blank struct {
	from, to uint64
	server   *endpoint
}

type spanState uint8

const (
	wanted spanState = iota
	flying
	ready
)

type span[P any] struct {
	from, to uint64
	state    spanState
	// rejected is the hash of its first block, if the consumer has refused that.
	rejected string

	call   uint64
	server *endpoint
	head   Header // the server's, when it was asked
	bytes  int

	headers []Header
	bodies  P
}

// rewind forgets all that has been fetched beyond the tip.
func (m *Machine[P]) rewind() {
	for i := range m.spans {
		if m.spans[i].state == ready {
			m.held -= m.spans[i].bytes
		}
	}
	clear(m.spans)
	m.spans, m.blanks = m.spans[:0], nil
	all := span[P]{from: m.after(m.trail.Tip()), to: math.MaxUint64 - 1}
	if m.cfg.UntilSlot != nil {
		all.to = min(all.to, *m.cfg.UntilSlot)
	}
	if all.from <= all.to {
		m.spans = append(m.spans, all)
	}
}

// next returns the lowest slot that is still to be delivered.
func (m *Machine[P]) next() uint64 { return max(m.spans[0].from, m.after(m.trail.Tip())) }

// requested returns the slot from which nothing has been asked for.
func (m *Machine[P]) requested() uint64 {
	if n := len(m.spans); n > 0 && m.spans[n-1].state == wanted {
		return m.spans[n-1].from
	}
	return math.MaxUint64
}

// runBytes is the weight to aim at in one run. Half of the budget is under way,
// and half waits for the follower.
func (m *Machine[P]) runBytes() int { return max(1, m.cfg.Budget/(2*m.cfg.Workers)) }

func (m *Machine[P]) schedule(leader *endpoint) {
	for i := range m.ends {
		if e := &m.ends[i]; e.head == leader.head {
			e.vouched = e.end()
		}
	}
	reserve := max(m.runBytes(), m.blockBytes)
	for i := 0; i < len(m.spans) && i < 8*m.cfg.Workers; i++ {
		s := &m.spans[i]
		if s.state != wanted || s.rejected != "" && i > 0 {
			continue
		}
		e, end := m.server(s.from, leader)
		if e == nil || e.busy >= e.limit {
			continue
		}
		// The next run is always let through, or later ones could starve it.
		if (i > 0 || m.applying > 0) && !m.makeRoom(i, reserve) {
			return
		}
		m.request(i, e, end, reserve)
	}
}

// makeRoom reports whether the budget has room to fetch from span i. If that
// will take many runs, it gives up later ones, which would hold the budget all
// the while and leave room for one fetch at a time.
func (m *Machine[P]) makeRoom(i, bytes int) bool {
	if long := (m.spans[i].to-m.spans[i].from)/uint64(m.cfg.Workers) > 2*m.runSlots; long {
		for j := len(m.spans) - 1; j > i && m.held+bytes > m.cfg.Budget; j-- {
			if s := &m.spans[j]; s.state == ready {
				m.held -= s.bytes
				*s = span[P]{from: s.from, to: s.to}
			}
		}
	}
	return m.held+bytes <= m.cfg.Budget
}

// align moves the start of the queue to where the leader's chain needs it.
func (m *Machine[P]) align(leader *endpoint) {
	if len(m.spans) == 0 {
		return
	}
	first, from := m.after(m.trail.Tip()), m.spans[0].from
	// Either the chain begins later than was known, or its head is in a slot that
	// was empty when it was fetched.
	if from < first || first < leader.end() && leader.end() <= from {
		m.rewind()
	}
}

// server returns the endpoint to ask for slot, and the slot below which it may
// be asked. One that is behind may be on a stale branch, so it serves only what
// it is known to share with the leader, or what the leader has pruned.
func (m *Machine[P]) server(slot uint64, leader *endpoint) (best *endpoint, bestEnd uint64) {
	for i := range m.ends {
		e := &m.ends[i]
		end := min(e.end(), max(e.vouched, m.floor(leader)))
		if !e.up || slot < m.floor(e) || slot >= end {
			continue
		}
		if m.now >= e.shunnedUntil {
			return e, end
		}
		if best == nil {
			best, bestEnd = e, end
		}
	}
	return best, bestEnd
}

// request asks e for a beginning of span i that lies below end.
func (m *Machine[P]) request(i int, e *endpoint, end uint64, reserve int) {
	c := Call{Kind: Fetch, From: m.spans[i].from, To: min(m.spans[i].to, end-1), MaxBytes: reserve}
	c.Identify = m.trail.Tip().isOrigin() // no parent ties the first block to this chain
	if window := uint64(m.cfg.Window); e.head.Height >= window {
		// Slots only ever gain on heights, so a block's height is at most its
		// slot less the gap at the tip.
		if deepest := e.head.Height - window + m.gap; c.From <= deepest {
			c.To, c.Deep, c.Sparse = min(c.To, deepest), true, m.cfg.Sparse
		}
	}
	c.To = c.From + min(c.To-c.From, m.length(e, c)-1)
	m.split(i, c.To+1)
	s := &m.spans[i]
	s.state, s.server, s.head, s.call = flying, e, e.head, m.ask(e, c)
	e.busy++
	m.held += reserve
}

// split ends span i before slot, and puts a wanted span with the rest after it.
func (m *Machine[P]) split(i int, slot uint64) {
	if s := &m.spans[i]; s.from < slot && slot <= s.to {
		rest := span[P]{from: slot, to: s.to}
		s.to = slot - 1
		m.spans = slices.Insert(m.spans, i+1, rest)
	}
}

func (m *Machine[P]) answerFetch(e *endpoint, c Call, r *Reply[P]) {
	e.busy--
	m.held -= c.MaxBytes
	i := slices.IndexFunc(m.spans, func(s span[P]) bool { return s.call == c.id })
	if i < 0 {
		if r.Fault == Failed || r.Fault == Throttled {
			m.fail(e, c, r.Fault, r.Err, r.After)
		}
		return
	}
	s := &m.spans[i]
	s.state = wanted
	if r.Fault == Throttled && len(r.Headers) > 0 {
		m.fail(e, c, r.Fault, r.Err, r.After)
		r.Fault = None
	}
	if r.Fault == None {
		r.Fault, r.Err = checkRun(c, r, s.head)
	}
	switch width := c.To - c.From + 1; {
	case r.Fault == None:
		m.keep(i, c, r)
	case r.Fault == Pruned:
		m.refuse(e, c.From, r.Earliest, r.Err)
	case r.Fault == Rejected:
		m.reject(i, r)
	case r.Fault == TooLarge && width > 1:
		e.sizer(c).refuse(width, 0)
	case r.Fault == TooLarge:
		m.fail(e, c, Fatal, fmt.Errorf("block %d: %w", c.From, r.Err), 0)
	default:
		if r.Fault == Failed || r.Fault == Throttled {
			e.sizer(c).shrink(width / 2)
		}
		m.fail(e, c, r.Fault, r.Err, r.After)
	}
}

// checkRun returns what is wrong with a run, and fills in its Through.
func checkRun[P any](c Call, r *Reply[P], head Header) (Fault, error) {
	var last Header
	for i, h := range r.Headers {
		switch {
		case h.Hash == "":
			return Failed, fmt.Errorf("block %d has no hash", h.Slot)
		case h.Slot < c.From || h.Slot > c.To || i > 0 && h.Slot <= last.Slot:
			return Failed, fmt.Errorf("asked for blocks %d to %d, it answered with block %d out of place", c.From, c.To, h.Slot)
		case i > 0 && h.Parent != last.Hash && (!c.Sparse || h.Slot == last.Slot+1):
			return NotReady, errUnlinked
		}
		last = h
	}
	r.Through = min(max(r.Through, last.Slot), c.To)
	switch {
	case r.Through < c.From:
		return NotReady, fmt.Errorf("it has no block %d", c.From)
	case r.Through == head.Slot && last.Point != head.Point:
		return NotReady, errHeadChanged
	}
	return None, nil
}

func (m *Machine[P]) keep(i int, c Call, r *Reply[P]) {
	m.split(i, r.Through+1)
	if r.Through < c.To {
		m.split(i+1, r.Header.Slot) // or a sparse stream would creep up to that block
	}
	s := &m.spans[i]
	s.state, s.headers, s.bodies = ready, r.Headers, r.Bodies
	s.bytes = max(0, r.Bytes) + headerBytes*len(r.Headers)
	m.held += s.bytes
	m.runSlots = s.to - s.from + 1
	if len(r.Headers) > 0 {
		m.blockBytes = s.bytes / len(r.Headers)
	}
	s.server.limit = min(s.server.limit+1, m.cfg.Workers)
	s.server.sizer(c).adapt(c, r.Through, float64(s.bytes)/float64(m.runBytes()), m.now-c.at)
}

// reject believes a refusal only when it is repeated on the next block to
// deliver. Fetching that again shows that it had not merely been orphaned.
func (m *Machine[P]) reject(i int, r *Reply[P]) {
	switch s := &m.spans[i]; {
	case i > 0 || s.rejected != r.Header.Hash:
		s.rejected = r.Header.Hash
	case m.links(r.Header):
		m.stop(r.Err)
	default:
		m.suspect(s.server)
	}
}
