package rollback

import (
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/core/wire"
	"github.com/chainfollow/chainfollow/store"
)

// A Log is the writer's picture of the column: the entries that it will hold
// after the next commit. An entry that is pruned before then is never written.
type Log struct {
	trail  chain.Trail
	first  uint64        // the number of the oldest entry
	staged []stagedEntry // the newest entries, which are in no batch yet
	bytes  int           // of staged
	burst  Burst         // the entries that were pruned while they were staged
	stored Span          // after the last batch
}

type stagedEntry struct {
	Entry
	parent chain.Point
	ops    []byte
}

// size returns about how many bytes the entry takes in a batch.
func (e *stagedEntry) size() int { return len(e.ops) + 256 }

// Load reads the points of a span, and fails if one of them is damaged.
func Load(from store.Reader, s Span) (*Log, error) {
	points, err := s.Points(from)
	return &Log{trail: chain.NewTrail(points), first: s.First, stored: s}, err
}

// Span returns the bounds of the log, for the cursor.
func (l *Log) Span() Span {
	return Span{Base: l.trail.Oldest(), Tip: l.Tip(), First: l.first, Count: uint64(l.trail.Depth())}
}

// Tip returns the newest point.
func (l *Log) Tip() chain.Point { return l.trail.Tip() }

// Points returns the points that a rollback can reach, the tip first.
func (l *Log) Points() []chain.Point { return l.trail.Points() }

// Depth returns how many entries a rollback to p takes back.
func (l *Log) Depth(p chain.Point) (int, error) {
	if depth, ok := l.trail.Find(p); ok {
		return depth, nil
	}
	if p.IsOrigin() || p.Slot < l.trail.Oldest().Slot {
		return 0, l.Span().TooDeep()
	}
	return 0, l.Span().NotHeld()
}

// Push adds the entry of a followed block, whose changes r has recorded.
func (l *Log) Push(p chain.Point, meta map[string]string, r *Recorder) {
	number := l.first + uint64(l.trail.Depth())
	e := stagedEntry{
		Entry{Point: p, Meta: meta, number: number, sum: r.sum}, l.Tip(),
		wire.Seal(append(make([]byte, 0, len(r.ops)+8), r.ops...), number),
	}
	l.trail.Push(p)
	l.staged = append(l.staged, e)
	l.bytes += e.size()
}

// Pop removes the newest n entries. None may be staged.
func (l *Log) Pop(n int) { l.trail.Pop(n) }

// Prune drops all but the newest keep entries, and reports whether there were more.
func (l *Log) Prune(keep int) bool {
	drop := max(0, l.trail.Depth()-keep)
	l.trail.Prune(keep)
	l.first += uint64(drop)
	for len(l.staged) > keep {
		l.bytes -= l.staged[0].size()
		l.burst.add(&l.staged[0])
		l.staged[0], l.staged = stagedEntry{}, l.staged[1:]
	}
	return drop > 0
}

// Skip moves the tip on to a restored block, from which there is no way back.
func (l *Log) Skip(p chain.Point) {
	l.first += uint64(l.trail.Depth())
	l.trail, l.staged, l.bytes, l.burst = chain.NewTrail([]chain.Point{p}), nil, 0, nil
}

// Staged returns about how many bytes the next batch holds.
func (l *Log) Staged() int { return l.bytes }

// Take returns the writes, in key order, that make the column equal to the log.
// Between two calls the log may have been popped or pushed, but not both.
// Burst is nil unless entries were pruned before they could be written.
func (l *Log) Take() (writes []store.Write, burst Burst) {
	was, now := l.stored, l.Span()
	for _, row := range [...]byte{opsRow, pointRow} {
		for n := was.First; n < min(was.end(), now.First); n++ { // pruned
			writes = append(writes, store.Write{Key: rowKey(row, n)})
		}
		for _, e := range l.staged {
			value := e.ops
			if row == pointRow {
				value = e.encode()
			}
			writes = append(writes, store.Write{Key: rowKey(row, e.number), Value: value})
		}
		for n := now.end(); n < was.end(); n++ { // popped
			writes = append(writes, store.Write{Key: rowKey(row, n)})
		}
	}
	if l.burst != nil {
		for i := range l.staged {
			l.burst.add(&l.staged[i])
		}
	}
	if len(l.burst) <= maxBurst {
		burst = l.burst
	}
	*l = Log{trail: l.trail, first: l.first, stored: now}
	return writes, burst
}
