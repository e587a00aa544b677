package state

import (
	"bytes"
	"errors"
	"maps"
	"runtime"

	"github.com/chainfollow/chainfollow/store"
)

// A Rehearsal runs blocks for nothing, to learn which rows they will read. Their writes
// go to a scratch buffer. Where a row is not in memory, the rehearsal notes its key and
// guesses its value, so that the block can go on to its next read.
//
// A guess must not outlive the rehearsal. So the first reads from each place in the
// backend's code get true values, and their block runs twice, which is called its audit.
// A backend that remembers what it has read does less the second time, and is found out
// before it is given a guess there. The first block to write each table is audited too.
type Rehearsal struct {
	buffer  *Buffer
	session *Session
	sites   map[site]*habit
	written [maxTables + 1]bool // by table, in an audited block

	scratch      *Buffer
	missing      [][]byte // the keys whose values were guessed
	missingBytes int      // about what those rows will take
	audits       bool     // the newest block is to be audited, or has been
	failed       error    // the store's
}

// A site is a place in the backend's code that reads a table. It is the innermost calls
// on the stack: four of ours, and then the backend's.
type site struct {
	table uint16
	calls [7]uintptr
}

// A habit is what the audited reads from a site have found.
type habit struct {
	reads int
	// guess is nil if none found a row. Otherwise it is the value that sorts highest,
	// which is the likeliest to pass a check such as that for a sufficient balance.
	guess []byte
}

const (
	auditedReads = 8 // from each site, before the first guess
	// maxRehearsedOps ends a block that a guess has sent round in circles.
	maxRehearsedOps = 1 << 20
)

var (
	// ErrRemembers means that a block did not do the same work both times.
	ErrRemembers = errors.New("the backend keeps something in memory")
	// ErrUnrepeatable means that a block wrote other rows the second time.
	ErrUnrepeatable = errors.New("the backend wrote other rows when it was run again on the same block and tables")

	errRehearsing = errors.New("the block is only being rehearsed, to learn which rows it reads")
)

// NewRehearsal returns a rehearsal of blocks that are to be applied to b. It gives their
// rows to s, a session that is for nothing else.
func NewRehearsal(b *Buffer, s *Session) *Rehearsal {
	s.rehearsing = true
	return &Rehearsal{buffer: b, session: s, sites: map[site]*habit{}}
}

// Forget drops the guesses, so that each site and table is audited again.
func (r *Rehearsal) Forget() {
	clear(r.sites)
	clear(r.written[:])
}

// Begin starts from the buffer's present state.
func (r *Rehearsal) Begin() {
	if r.scratch == nil {
		r.scratch = NewBuffer(guesser{r}, 0, false)
		r.scratch.retired = nil
	}
	r.scratch.empty()
	r.missing, r.missingBytes, r.audits, r.failed = r.missing[:0], 0, false, nil
}

// Block rehearses the next block, which apply applies through the session. It reports
// whether another may follow: not after an audit. Its errors are the two above: the
// block's own mean nothing, since a guess may have caused them.
func (r *Rehearsal) Block(apply func() error) (more bool, err error) {
	defer r.scratch.Keep()
	before := r.scratch.Mark()
	ops, ok := r.run(apply)
	for _, row := range r.scratch.dirty[before.dirty:] {
		if table := tableOf(r.scratch.key(row)); !r.written[table] {
			r.written[table], r.audits = true, true
		}
	}
	if r.audits {
		return false, r.audit(apply, before, ops, ok)
	}
	return r.failed == nil && ops < maxRehearsedOps && r.scratch.Size()+r.missingBytes < r.buffer.budget/16, nil
}

// run returns how many table operations the block made, and whether it succeeded.
func (r *Rehearsal) run(apply func() error) (ops int, ok bool) {
	s := r.session
	start := s.ops
	s.Begin(r.scratch)
	defer s.End()
	s.lastOp = start + maxRehearsedOps
	ok = apply() == nil
	return s.ops - start, ok
}

// audit runs a block again, and compares that with the first time.
func (r *Rehearsal) audit(apply func() error, before Mark, ops int, ok bool) error {
	first := r.changes(before)
	r.scratch.Revert(before)
	opsAgain, okAgain := r.run(apply)
	same := maps.Equal(first, r.changes(before))
	// A scan may find a row that was guessed to be absent, or not, depending on which came first.
	ambiguous := (!same || ops != opsAgain) && len(r.missing) > 0 && r.scratch.order != nil
	switch {
	case r.failed != nil || ambiguous:
		r.Forget()
	case !same && ok && okAgain:
		return ErrUnrepeatable
	case !same || ops != opsAgain:
		return ErrRemembers
	}
	return nil
}

type change struct {
	value string
	live  bool
}

func (r *Rehearsal) changes(since Mark) map[string]change {
	all := map[string]change{}
	_ = r.scratch.Changes(since, func(key, _, after []byte) { // an error is in r.failed
		all[string(key)] = change{string(after), after != nil}
	})
	return all
}

// End reads the rows that were guessed into the buffer, in one call to the store. It
// returns their number, and whether the last block was audited. If the store fails, the
// block that needs a row will meet that error itself.
func (r *Rehearsal) End() (rows int, audited bool) {
	if r.failed == nil {
		_, _ = r.buffer.GetMany(r.missing)
	}
	return len(r.missing), r.audits
}

// A guesser is the store of the scratch buffer, which asks it once for each row.
type guesser struct{ *Rehearsal }

func (g guesser) Get(_ store.Column, key []byte) ([]byte, error) {
	if value, ok := g.buffer.known(key); ok {
		return value, nil
	}
	at := site{table: tableOf(key)}
	runtime.Callers(2, at.calls[:])
	h := g.sites[at]
	if h == nil {
		h = new(habit)
		g.sites[at] = h
	}
	if h.reads >= auditedReads && !g.audits {
		g.missing = append(g.missing, key)
		g.missingBytes += len(key) + len(h.guess) + writeOverhead
		return h.guess, nil
	}
	value, err := g.buffer.Get(key)
	if value != nil && bytes.Compare(value, h.guess) >= 0 {
		h.guess = bytes.Clone(value)
	}
	h.reads++
	g.audits = true
	return value, g.note(err)
}

// GetMany and Scan make no guesses. The first is in bulk already.
func (g guesser) GetMany(_ store.Column, keys [][]byte) ([][]byte, error) {
	values, err := g.buffer.GetMany(keys)
	return values, g.note(err)
}

func (g guesser) Scan(_ store.Column, r store.Range, yield func(key, value []byte) bool) error {
	return g.note(g.buffer.Scan(r, yield))
}

func (g guesser) note(err error) error {
	if err != nil {
		g.failed = err
	}
	return err
}
