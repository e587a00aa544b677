package state

import (
	"bytes"
	"slices"
)

// A step is one write, and what it displaced.
type step struct {
	row Row
	was cell
}

// A Mark is a moment in a buffer's journal. It lasts until [Buffer.Keep].
type Mark struct{ steps, dirty, pending int }

// Mark returns the present moment.
func (b *Buffer) Mark() Mark {
	b.active.mark()
	return Mark{len(b.journal), len(b.dirty), b.pending}
}

// Keep ends the journal: the writes so far can no longer be reverted.
func (b *Buffer) Keep() { b.journal = b.journal[:0] }

// Revert takes back the writes since m.
func (b *Buffer) Revert(m Mark) {
	for _, s := range slices.Backward(b.journal[m.steps:]) {
		b.active.entries[s.row].cell = s.was
		if b.order != nil {
			if s.was.is(known) {
				b.order.note(b.key(s.row), s.was.is(live))
			} else {
				b.order.forget(b.key(s.row))
			}
		}
	}
	b.journal, b.dirty, b.pending = b.journal[:m.steps], b.dirty[:m.dirty], m.pending
}

// Changes calls yield once for each key whose value is not what it was at m. A
// nil value is an absent one. Yield must not use the buffer.
func (b *Buffer) Changes(m Mark, yield func(key, before, after []byte)) error {
	if err := b.learnDisplaced(b.journal[m.steps:]); err != nil {
		return err
	}
	b.net(m, yield)
	return nil
}

// net is Changes with no read: it takes a row that was written unread to have been absent.
func (b *Buffer) net(m Mark, yield func(key, before, after []byte)) {
	g, steps := b.active, b.journal[m.steps:]
	for _, s := range steps {
		e := &g.entries[s.row]
		if e.is(visited) {
			continue
		}
		e.flags |= visited
		before, after := g.valueOf(s.was), g.valueOf(e.cell)
		if s.was.is(live) != e.is(live) || !bytes.Equal(before, after) {
			yield(g.at(e.key), before, after)
		}
	}
	for _, s := range steps {
		g.entries[s.row].flags &^= visited
	}
}

// learnDisplaced reads, in one call to the store, the old values of the rows that were
// written without being read.
func (b *Buffer) learnDisplaced(steps []step) error {
	var unread []*step
	var rows []Row
	for i := range steps {
		if s := &steps[i]; !s.was.is(known) {
			unread, rows = append(unread, s), append(rows, s.row)
		}
	}
	return b.fetch(rows, func(i int, c cell) {
		unread[i].was = c
		b.active.entries[rows[i]].flags |= c.flags & unstored
	})
}
