package state

import (
	"bytes"
	"math/bits"
	"slices"
	"unsafe"
)

// A generation is a hash table of rows that only grows between batches. It holds no pointer per
// row, so the garbage collector does not walk it. The journal and a commit in flight
// point into its bytes without a copy, so it never overwrites bytes that they may need.
type generation struct {
	slots   []uint64 // a key's hash in the high half, its Row plus one in the low
	entries []entry
	chunks  [][]byte
	spare   [][]byte // chunks of the largest size, to use again
	filling int      // the chunk that takes small strings
	bytes   int
	stale   int                                 // about how many of those are values that were replaced
	marked  struct{ chunks, filling, fill int } // how far the chunks were filled at the latest mark
}

type entry struct {
	key span
	cell
}

// A cell is what is known of one key.
type cell struct {
	value span
	flags flags
}

type flags uint8

const (
	known    flags = 1 << iota // live and value are valid; if not, ask the store
	live                       // the key has a value
	dirty                      // written since the last batch was taken
	unstored                   // absent from the store once taken batches have landed
	roomy                      // the value has room up to the next power of two
	visited                    // a mark that lasts for one walk of the journal
)

func (c cell) is(f flags) bool { return c.flags&f != 0 }

// A span locates bytes in a generation's chunks.
type span struct{ chunk, start, size uint32 }

const (
	minChunk  = 512
	maxChunk  = 1 << 20
	entrySize = int(unsafe.Sizeof(entry{}))
)

func newGeneration() *generation {
	return &generation{slots: make([]uint64, 16), chunks: [][]byte{make([]byte, 0, minChunk)}}
}

// newTable returns n zeros for random access.
func newTable[T any](n int) []T {
	table := make([]T, n)
	preferHugePages(table)
	return table
}

// empty drops all rows, and keeps their memory for new ones. Nothing may point into it.
func (g *generation) empty() {
	clear(g.slots)
	g.entries, g.spare = g.entries[:0], nil
	for _, chunk := range g.chunks {
		if cap(chunk) == maxChunk {
			g.spare = append(g.spare, chunk[:0])
		}
	}
	g.dropChunks()
}

func (g *generation) dropChunks() {
	g.chunks, g.filling, g.bytes, g.stale = [][]byte{make([]byte, 0, minChunk)}, 0, 0, 0
	g.mark()
}

func (g *generation) size() int {
	return g.bytes + 8*len(g.slots) + len(g.entries)*entrySize
}

func (g *generation) at(s span) []byte {
	end := s.start + s.size
	return g.chunks[s.chunk][s.start:end:end]
}

// valueOf returns nil for a cell that has no value.
func (g *generation) valueOf(c cell) []byte {
	if !c.is(live) {
		return nil
	}
	return g.at(c.value)
}

// cellOf returns a known cell that holds a copy of value, or none if it is nil.
func (g *generation) cellOf(value []byte) cell {
	if value == nil {
		return cell{flags: known}
	}
	return cell{g.keep(value), known | live}
}

func (g *generation) mark() {
	g.marked.chunks, g.marked.filling, g.marked.fill = len(g.chunks), g.filling, len(g.chunks[g.filling])
}

// rewrite is cellOf for a row that has the cell old. It overwrites a long value in
// place if that was written since the latest mark. Otherwise a block that keeps adding
// to one long value would hold every version of it.
func (g *generation) rewrite(old cell, value []byte) cell {
	const long = 256
	s, m := old.value, g.marked
	sinceMark := int(s.chunk) >= m.chunks || int(s.chunk) == m.filling && int(s.start) >= m.fill
	if len(value) < long || !old.is(dirty) || !old.is(live) || !sinceMark {
		return g.cellOf(value)
	}
	if !old.is(roomy) || len(value) > room(int(s.size)) {
		s = g.reserve(room(len(value)))
	}
	s.size = uint32(len(value))
	copy(g.at(s), value)
	return cell{s, known | live | roomy}
}

func room(size int) int { return 1 << bits.Len(uint(size-1)) }

func (g *generation) keep(b []byte) span {
	s := g.reserve(len(b))
	copy(g.at(s), b)
	return s
}

func (g *generation) reserve(size int) span {
	g.bytes += size
	n := g.filling
	if chunk := g.chunks[n]; size > cap(chunk)-len(chunk) {
		n = len(g.chunks)
		switch last := len(g.spare) - 1; {
		case size > maxChunk/16: // a chunk of its own, so that none is left half empty
			g.chunks, g.spare = append(g.chunks, make([]byte, 0, size)), nil
		case last >= 0:
			g.chunks, g.filling = append(g.chunks, g.spare[last]), n
			g.spare = slices.Delete(g.spare, last, last+1)
		default:
			g.chunks, g.filling = append(g.chunks, make([]byte, 0, max(size, min(2*cap(chunk), maxChunk)))), n
		}
	}
	start := len(g.chunks[n])
	g.chunks[n] = g.chunks[n][:start+size]
	return span{uint32(n), uint32(start), uint32(size)}
}

// waste returns about how many bytes compact would free, if it kept no absent row.
func (g *generation) waste() int {
	waste := g.stale
	for i := range g.entries {
		if e := &g.entries[i]; !e.is(live) {
			waste += int(e.key.size) + entrySize
		}
	}
	return waste
}

// compact lets go of replaced values, and of the rows that keep refuses. It gives the
// others new places, and leaves their old bytes as they are. No journal may be open.
func (g *generation) compact(hash func(key []byte) uint32, keep func(*entry) bool) {
	old := *g
	clear(g.slots)
	g.entries = g.entries[:0]
	g.dropChunks()
	hashes := make([]uint32, 0, len(old.entries))
	for _, e := range old.entries {
		if keep(&e) {
			e.key, e.value = g.keep(old.at(e.key)), g.keep(old.valueOf(e.cell))
			e.flags &^= roomy
			g.entries, hashes = append(g.entries, e), append(hashes, hash(g.at(e.key)))
		}
	}
	for row, h := range hashes { // in a loop of its own, the cache misses overlap
		g.place(uint64(h)<<32 | uint64(row+1))
	}
	g.mark()
}

// known returns the entry of key if the generation, which may be nil, knows its value.
func (g *generation) known(hash uint32, key []byte) *entry {
	if g == nil {
		return nil
	}
	if row, ok := g.find(hash, key); ok && g.entries[row].is(known) {
		return &g.entries[row]
	}
	return nil
}

// peek is known for the value alone.
func (g *generation) peek(hash uint32, key []byte) (value []byte, ok bool) {
	if e := g.known(hash, key); e != nil {
		return g.valueOf(e.cell), true
	}
	return nil, false
}

func (g *generation) find(hash uint32, key []byte) (Row, bool) {
	mask := uint32(len(g.slots) - 1)
	for i := hash & mask; g.slots[i] != 0; i = (i + 1) & mask {
		slot := g.slots[i]
		if row := Row(slot) - 1; uint32(slot>>32) == hash && bytes.Equal(g.at(g.entries[row].key), key) {
			return row, true
		}
	}
	return 0, false
}

// add makes an entry for a key that has none.
func (g *generation) add(hash uint32, key []byte) Row {
	if len(g.entries) >= len(g.slots)/8*5 {
		old := g.slots
		g.slots = newTable[uint64](2 * len(old))
		for _, slot := range old {
			if slot != 0 {
				g.place(slot)
			}
		}
		g.entries = append(newTable[entry](len(g.slots) / 8 * 5)[:0], g.entries...)
	}
	g.entries = append(g.entries, entry{key: g.keep(key)})
	g.place(uint64(hash)<<32 | uint64(len(g.entries)))
	return Row(len(g.entries) - 1)
}

func (g *generation) place(slot uint64) {
	mask := uint32(len(g.slots) - 1)
	i := uint32(slot>>32) & mask
	for g.slots[i] != 0 {
		i = (i + 1) & mask
	}
	g.slots[i] = slot
}
