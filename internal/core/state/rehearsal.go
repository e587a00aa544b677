package state

import (
	"errors"
	"hash/maphash"
	"slices"
)

// A Rehearsal runs blocks and throws their writes away, to learn which rows they will
// read. Where a row is not in memory, it notes the key and guesses the value, so that the
// block can go on to its next read.
//
// That is harmless only if the backend remembers nothing of it, as one without an Init
// must not. To catch those that do, each block runs twice, and the runs are compared.
type Rehearsal struct {
	guesser
	session *Session
	scratch *Buffer // takes the writes, and reads from the guesser
	// unordered says that guesses make the backend's writes depend on the order of a map.
	unordered bool
}

const (
	// maxRehearsedOps ends a block that a guess has sent round in circles.
	maxRehearsedOps = 1 << 20
	// steadyRuns is how many runs must agree, to show that the order of a map is not why
	// the first one differs.
	steadyRuns = 100
)

var (
	// ErrRemembers means that the backend has remembered rows, but only true ones. It must
	// not be rehearsed again.
	ErrRemembers = errors.New("the backend remembers rows")
	// ErrUnrepeatable means that the backend may now have something untrue in its memory.
	ErrUnrepeatable = errors.New("the backend did something else when it was run again on the same block and tables")

	errVaries     = errors.New("the block's writes differ from run to run")
	errRehearsing = errors.New("the block is only being rehearsed, to learn which rows it reads")
)

// NewRehearsal returns a rehearsal of blocks that are to be applied to b. It gives their
// rows to s, a session that is for nothing else.
func NewRehearsal(b *Buffer, s *Session) *Rehearsal {
	r := &Rehearsal{guesser: guesser{buffer: b, sites: map[site]*finds{}}, session: s}
	r.scratch = NewBuffer(&r.guesser, 0, false)
	r.scratch.retired = nil
	s.tableOps = make([]int, len(s.layout.tables)+1)
	return r
}

// Begin starts from the buffer's present state.
func (r *Rehearsal) Begin() {
	r.scratch.empty()
	r.missing, r.missingBytes, r.learning, r.failed = r.missing[:0], 0, false, nil
	r.found, r.lastGuess = nil, nil
}

// Block rehearses the next block, which apply applies through the session. It returns
// the block's table operations, and whether another may follow. Its errors are the two
// above: the block's own mean nothing, since a guess may have caused them.
func (r *Rehearsal) Block(apply func() error) (ops int, more bool, err error) {
	defer r.scratch.Keep()
	before := r.scratch.Mark()
	run := func() outcome {
		r.scratch.Revert(before)
		return r.run(apply, before)
	}
	// The calls share a line of code, which is part of a site if the backend's stack is shallow.
	var runs [2]outcome
	for i := range runs {
		runs[i] = run()
	}
	r.learn(runs[1].ok, func(key []byte) bool { return r.scratch.active.entries[r.scratch.Row(key)].is(dirty) })
	if !runs[0].equal(runs[1]) {
		err = r.explain(runs[0], runs[1], run)
	}
	if errors.Is(err, errVaries) {
		err = r.tryTrueRows(apply)
	}
	if r.failed != nil {
		return runs[0].ops, false, nil
	}
	hasRoom := r.scratch.Size()+r.missingBytes < r.buffer.budget/16
	return runs[0].ops, hasRoom && !r.learning && runs[0].ops < maxRehearsedOps, err
}

// An outcome is what one run of a block did.
type outcome struct {
	ok       bool
	ops      int
	tableOps []int
	writes   uint64 // a checksum of its net changes
}

func (o outcome) equal(p outcome) bool {
	return o.ok == p.ok && o.writes == p.writes && slices.Equal(o.tableOps, p.tableOps)
}

func (o outcome) conflicts(p outcome) bool { return o.ok && p.ok && o.writes != p.writes }

func (r *Rehearsal) run(apply func() error, before Mark) (o outcome) {
	s := r.session
	s.ops = 0
	clear(s.tableOps)
	s.Begin(r.scratch)
	defer s.End()
	o.ok = apply() == nil
	o.ops, o.tableOps = s.ops, slices.Clone(s.tableOps)
	r.scratch.net(before, func(key, _, after []byte) {
		o.writes += (r.scratch.hash(key) | 1) * (maphash.Bytes(r.scratch.seed, after) + uint64(len(after)))
	})
	return o
}

// explain finds out why a block's first two runs differ. It returns nil if that is only
// because the backend does the same work in another order each time.
func (r *Rehearsal) explain(first, second outcome, run func() outcome) error {
	for range steadyRuns {
		switch next := run(); {
		case next.conflicts(second) && !r.unordered:
			return errVaries
		case !next.equal(second) || r.failed != nil:
			return nil
		}
	}
	if first.ok != second.ok || first.writes != second.writes {
		return ErrUnrepeatable
	}
	// The backend has remembered rows of the tables that it now uses less.
	remembered := func(key []byte) bool { return first.tableOps[tableOf(key)] != second.tableOps[tableOf(key)] }
	written := func(row Row) bool { return remembered(r.scratch.key(row)) }
	if slices.ContainsFunc(r.missing, remembered) || slices.ContainsFunc(r.scratch.dirty, written) {
		return ErrUnrepeatable
	}
	return ErrRemembers
}

// tryTrueRows tells a counter or a clock from a backend whose writes vary only because
// guesses collide, as true rows would not. It ends the rehearsal.
func (r *Rehearsal) tryTrueRows(apply func() error) error {
	r.End()
	r.Begin()
	r.learning, r.unordered = true, true
	before := r.scratch.Mark()
	first := r.run(apply, before)
	r.scratch.Revert(before)
	second := r.run(apply, before)
	if first.conflicts(second) {
		return ErrUnrepeatable
	}
	return nil
}

// End reads the rows that were guessed into the buffer, in one call to the store. It
// returns their number, and whether the rehearsal ended early to learn what to guess.
// If the store fails, the block that needs a row will meet that error itself.
func (r *Rehearsal) End() (rows int, learning bool) {
	if r.failed == nil {
		_, _ = r.buffer.GetMany(r.missing)
	}
	return len(r.missing), r.learning
}
