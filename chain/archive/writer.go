package archive

import (
	"os"
	"slices"
	"sync"
	"time"
)

const (
	// A piece is closed at this size. One in the window grows slowly and is saved many
	// times, so it stays smaller.
	pieceBytes       = 1 << 20
	recentPieceBytes = 1 << 18
	maxPieces        = 32
	// saveEvery bounds what a kill loses.
	saveEvery = 5 * time.Second
)

// A writer joins runs, which arrive in any order, into segments of a useful size.
type writer struct {
	*shelf
	window uint64

	mu   sync.Mutex
	open []*piece // the one that has grown last comes last
	// settledEnd is the slot below which all blocks are known to be below the window.
	settledEnd uint64
}

// A piece is a segment that may still grow.
type piece struct {
	body
	from          uint64
	dense, recent bool
	bytes         int
	// saved are the files that it replaces, and upToDate says that it is the only one.
	saved    []segment
	upToDate bool
}

func (p *piece) last() *record { return &p.records[len(p.records)-1] }

func (p *piece) full() bool { return p.bytes >= pieceBytes || p.recent && p.bytes >= recentPieceBytes }

func (p *piece) like(other *piece) bool {
	return p.recent == other.recent && slices.Equal(p.contents, other.contents)
}

// join appends next to p if its first block is the child of p's last.
func (p *piece) join(next *piece) bool {
	if next.records[0].Parent != p.last().Hash || next.from <= p.last().Slot || !p.like(next) || next.last().Slot-p.from >= folderSlots {
		return false
	}
	p.records, p.saved = append(p.records, next.records...), append(p.saved, next.saved...)
	p.dense, p.bytes, p.upToDate = p.dense && next.dense, p.bytes+next.bytes, false
	return true
}

// start saves the open pieces now and then, and a last time in the function that it returns.
func (w *writer) start() (stop func()) {
	var wg sync.WaitGroup
	stopped := make(chan struct{})
	wg.Go(func() {
		ticker := time.NewTicker(saveEvery)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				w.saveAll()
			case <-stopped:
				return
			}
		}
	})
	return func() {
		close(stopped)
		wg.Wait()
		w.saveAll()
	}
}

func (w *writer) keep(p *piece) {
	if closed := w.place(p); closed != nil {
		w.save(closed)
	}
}

// place joins p to its open neighbours, and returns the piece, if any, that this closes.
func (w *writer) place(p *piece) (closed *piece) {
	w.mu.Lock()
	defer w.mu.Unlock()
	end := p.last().Slot + 1
	if p.recent {
		w.cutOrphans(p)
		end -= min(end, w.window)
	}
	w.settledEnd = max(w.settledEnd, end)
	w.open = slices.DeleteFunc(w.open, func(other *piece) bool {
		if other.join(p) {
			p = other
			return true
		}
		return p.join(other)
	})
	if p.full() {
		return p
	}
	w.open = append(w.open, p)
	if len(w.open) > maxPieces {
		closed, w.open = w.open[0], slices.Clone(w.open[1:])
	}
	return closed
}

// cutOrphans ends each open piece of the window before the slots that p has fetched anew.
func (w *writer) cutOrphans(p *piece) {
	w.open = slices.DeleteFunc(w.open, func(old *piece) bool {
		if !old.like(p) || old.last().Slot < p.from || old.from > p.last().Slot {
			return false
		}
		old.records, old.upToDate = slices.DeleteFunc(old.records, func(r record) bool { return r.Slot >= p.from }), false
		if len(old.records) == 0 {
			p.saved = append(p.saved, old.saved...)
		}
		return len(old.records) == 0
	})
}

func (w *writer) saveAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range w.open {
		w.save(p)
	}
	var settled []segment
	w.inFolder(recentFolder, func(all *[]segment) {
		settled = slices.DeleteFunc(slices.Clone(*all), func(seg segment) bool { return seg.to >= w.settledEnd })
	})
	for _, seg := range settled {
		moved := seg
		moved.recent = false
		// Another process may have moved it. If none has, it is used where it is.
		if w.makeRoomFor(w.path(moved)) == nil && os.Rename(w.path(seg), w.path(moved)) == nil {
			w.add(moved)
			w.drop(seg)
		}
	}
}

func (w *writer) save(p *piece) {
	if p.upToDate {
		return
	}
	seg := segment{
		from: p.from, to: p.last().Slot, parent: hashKey(p.records[0].Parent), last: hashKey(p.last().Hash),
		contents: keyOf(p.contents), dense: p.dense, recent: p.recent,
	}
	if err := w.writeFile(w.path(seg), bodyCodec.Append(make([]byte, 0, p.bytes+len(p.contents)), &p.body)); err != nil {
		w.warnUnless(err)
		return
	}
	w.add(seg)
	for _, old := range p.saved {
		if old != seg {
			w.remove(old)
		}
	}
	p.saved, p.upToDate = []segment{seg}, true
}

func (w *writer) remove(seg segment) {
	w.drop(seg)
	_ = os.Remove(w.path(seg)) // one that stays only takes room
}

// cut removes the blocks of a segment from a slot on.
func (w *writer) cut(seg segment, slot uint64) {
	var kept body
	if seg.from < slot {
		b, ok := w.read(seg)
		if !ok {
			return
		}
		kept = body{b.contents, b.between(seg.from, slot-1)}
	}
	if len(kept.records) == 0 {
		w.remove(seg)
		return
	}
	w.save(&piece{body: kept, from: seg.from, dense: seg.dense, recent: seg.recent, saved: []segment{seg}})
}
