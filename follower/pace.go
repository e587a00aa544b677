package follower

import "github.com/chainfollow/chainfollow/store"

// A pace decides how often to rehearse each run of blocks. One pass finds the rows whose
// keys are in the blocks, a second those whose keys are in the first rows, and so on.
// It changes only how rows are read, and never a result.
type pace struct {
	passes int

	// now is a clock in nanoseconds, which the driver lends. Without one, the costs
	// keep their first estimates.
	now func() int64
	// readCost is the time of reading one row by itself, and opCost that of rehearsing
	// for each table operation that the backend makes.
	readCost, opCost int64

	reads    int   // of single rows, since the last pass or decision
	readTime int64 // of all calls for rows, ever
	ops      int   // the count of the real blocks' table operations, at the last decision
	// beforeTrial is the reads for each operation before the newest pass was added, or
	// zero if that pass has been judged.
	beforeTrial float64
	// After a pass that was of no use, rest decisions go by without a new one. That
	// lasts longer each time.
	rest, lastRest int
	stride         int  // for how many blocks at most the last decision was made
	atypical       bool // those blocks say nothing of whether a pass pays
}

const (
	maxPasses   = 4
	maxRest     = 64  // decisions
	maxStride   = 256 // blocks
	trialStride = 8   // the blocks by which a new pass is judged

	// In nanoseconds: a read from a local disk, and a backend that does little else.
	firstReadCost = 25_000
	firstOpCost   = 200
)

// pays reports whether rehearsing ops operations is worth it, to read so many rows in
// bulk. That is taken to save half their time.
func (p *pace) pays(reads, ops int) bool {
	return reads >= 2 && int64(reads)*p.readCost/2 >= int64(ops)*p.opCost
}

// decide looks at the blocks since the last call, and reports whether it has added a pass.
// A pass that leaves nearly as many single reads as before is taken away again.
func (p *pace) decide(totalOps int) (added bool) {
	reads, ops := p.reads, max(totalOps-p.ops, 1)
	p.reads, p.ops = 0, totalOps
	if p.atypical {
		p.atypical = false
		return false
	}
	share := float64(reads) / float64(ops)
	if p.beforeTrial > 0 && share <= p.beforeTrial*7/8 {
		p.beforeTrial, p.lastRest = 0, 0
	}
	switch {
	case p.beforeTrial > 0:
		p.giveUp(p.passes - 1)
	case p.rest > 0:
		p.rest--
	case p.passes < maxPasses && p.pays(reads, ops):
		p.passes, p.beforeTrial, p.stride = p.passes+1, share, trialStride/2
		return true
	case p.passes == 0 && reads > 0:
		// Only a pass measures its cost, so one slow pass must not rule out all others.
		p.opCost -= p.opCost / 128
	}
	return false
}

// workTime is a clock that stands still during reads.
func (p *pace) workTime() int64 { return p.clock() - p.readTime }

// timePass learns what a pass has cost, given the workTime at its start.
func (p *pace) timePass(started int64, ops int) {
	p.opCost = blend(p.opCost, (p.workTime()-started)/int64(max(ops, 1)), 4)
}

// endPass makes a pass that has found too few rows the first that is left out.
func (p *pace) endPass(pass, rows, ops int) {
	p.reads = 0
	if !p.pays(rows, ops) {
		p.giveUp(pass)
	}
}

// disregard keeps the next decision from judging by these blocks.
func (p *pace) disregard() { p.atypical, p.stride = true, p.stride/2 }

// giveUp goes back to fewer passes.
func (p *pace) giveUp(passes int) {
	if p.beforeTrial > 0 {
		p.lastRest = min(2*p.lastRest+1, maxRest)
		p.beforeTrial, p.rest = 0, p.lastRest
	}
	p.passes = passes
}

// nextStride returns how many blocks may go by before the next decision. It starts at
// one, since all rows are on disk when a database has just been opened.
func (p *pace) nextStride() int {
	p.stride = min(max(2*p.stride, 1), maxStride)
	return p.stride
}

func (p *pace) clock() int64 {
	if p.now == nil {
		return 0
	}
	return p.now()
}

// blend moves an estimate a part of the way to a measure, if there is one.
func blend(estimate, measure, parts int64) int64 {
	if measure <= 0 {
		return estimate
	}
	return estimate + (measure-estimate)/parts
}

// metered is a store whose reads a pace counts and times.
type metered struct {
	store.Reader
	pace *pace
}

func (m metered) Get(c store.Column, key []byte) ([]byte, error) {
	p := m.pace
	start := p.clock()
	value, err := m.Reader.Get(c, key)
	took := p.clock() - start
	p.reads, p.readTime, p.readCost = p.reads+1, p.readTime+took, blend(p.readCost, took, 32)
	return value, err
}

func (m metered) GetMany(c store.Column, keys [][]byte) ([][]byte, error) {
	start := m.pace.clock()
	values, err := m.Reader.GetMany(c, keys)
	m.pace.readTime += m.pace.clock() - start
	return values, err
}
