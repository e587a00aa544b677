package rollback

import (
	"cmp"
	"slices"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/core/wire"
	"github.com/chainfollow/chainfollow/store"
)

// A Log is the writer's picture of the column: the entries that it will hold
// after the next commit. One that is pruned before then is never written.
type Log struct {
	base    chain.Point
	first   uint64
	entries []Entry
	staged  [][]byte // the ops of the newest entries, which are in no batch yet
	bytes   int      // of staged
	stored  Span     // after the last batch
}

// entryOverhead is about what an entry takes in a batch beyond its ops.
const entryOverhead = 256

// Load reads the entries of a span. The next batch prunes all but the newest keep.
func Load(from store.Reader, s Span, keep int) (*Log, error) {
	l := &Log{base: s.Base, stored: s}
	err := s.Walk(from, func(e Entry) bool {
		l.entries = append(l.entries, e)
		return true
	})
	if err != nil {
		return nil, err
	}
	slices.Reverse(l.entries)
	l.first = s.end() - uint64(len(l.entries))
	l.Prune(keep)
	return l, nil
}

// Span returns the bounds of the log, for the cursor.
func (l *Log) Span() Span {
	return Span{Base: l.base, Tip: l.Tip(), First: l.first, Count: uint64(len(l.entries))}
}

// Tip returns the newest point.
func (l *Log) Tip() chain.Point {
	if len(l.entries) == 0 {
		return l.base
	}
	return l.entries[len(l.entries)-1].Point
}

// Below returns the entry n blocks below the tip.
func (l *Log) Below(n int) Entry { return l.entries[len(l.entries)-1-n] }

// Points returns those that a rollback can reach, the tip first.
func (l *Log) Points() []chain.Point {
	points := make([]chain.Point, 0, len(l.entries)+1)
	for _, e := range slices.Backward(l.entries) {
		points = append(points, e.Point)
	}
	return append(points, l.base)
}

// Depth returns how many entries a rollback to p takes back.
func (l *Log) Depth(p chain.Point) (int, error) {
	if p == l.base {
		return len(l.entries), nil
	}
	if !l.base.IsOrigin() && (p.IsOrigin() || p.Slot < l.base.Slot) {
		return 0, l.Span().TooDeep()
	}
	i, ok := slices.BinarySearchFunc(l.entries, p.Slot, func(e Entry, slot uint64) int { return cmp.Compare(e.Point.Slot, slot) })
	if !ok || l.entries[i].Point != p {
		return 0, l.Span().NotHeld()
	}
	return len(l.entries) - 1 - i, nil
}

// Push adds the entry of a followed block, whose changes r has recorded.
func (l *Log) Push(p chain.Point, meta map[string]string, r *Recorder) {
	number := l.first + uint64(len(l.entries))
	l.entries = append(l.entries, Entry{Point: p, Meta: meta, number: number, sum: r.sum})
	ops := wire.Seal(append(make([]byte, 0, len(r.ops)+8), r.ops...), number)
	l.staged = append(l.staged, ops)
	l.bytes += len(ops) + entryOverhead
}

// Pop removes the newest n entries. None may be staged.
func (l *Log) Pop(n int) { l.entries = l.entries[:len(l.entries)-n] }

// Prune drops all but the newest keep entries, and reports whether it had to.
func (l *Log) Prune(keep int) bool {
	drop := len(l.entries) - keep
	if drop <= 0 {
		return false
	}
	l.base, l.first = l.entries[drop-1].Point, l.first+uint64(drop)
	clear(l.entries[:drop])
	l.entries = l.entries[drop:]
	for len(l.staged) > keep {
		l.bytes -= len(l.staged[0]) + entryOverhead
		l.staged[0], l.staged = nil, l.staged[1:]
	}
	return true
}

// Skip moves the tip on to a restored block, from which there is no way back.
func (l *Log) Skip(p chain.Point) {
	l.Prune(0)
	l.base = p
}

// Staged returns about how many bytes the next batch holds.
func (l *Log) Staged() int { return l.bytes }

// Take returns the writes, in key order, that make the column equal to the log.
// Between two calls the log may have been popped or pushed, but not both.
func (l *Log) Take() []store.Write {
	was, now := l.stored, l.Span()
	var writes []store.Write
	for _, row := range [...]byte{opsRow, pointRow} {
		for n := was.First; n < min(was.end(), now.First); n++ {
			writes = append(writes, store.Write{Key: rowKey(row, n)})
		}
		for i, e := range l.entries[len(l.entries)-len(l.staged):] {
			value := l.staged[i]
			if row == pointRow {
				value = e.encode()
			}
			writes = append(writes, store.Write{Key: rowKey(row, e.number), Value: value})
		}
		for n := now.end(); n < was.end(); n++ {
			writes = append(writes, store.Write{Key: rowKey(row, n)})
		}
	}
	l.stored, l.staged, l.bytes = now, nil, 0
	return writes
}
