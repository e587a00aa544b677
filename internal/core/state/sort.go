package state

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/chainfollow/chainfollow/store"
)

// Sorted returns writes, whose keys differ, in key order. It is a radix sort of
// eight bytes of each key at a time, in a compact array: comparing whole keys
// would miss the cache twice for each comparison.
func Sorted(writes []store.Write) []store.Write {
	ranks := make([]rank, 2*len(writes))
	ranks, spare := ranks[:len(writes)], ranks[len(writes):]
	for i := range ranks {
		ranks[i].index = i
	}
	sorter{writes, 0}.sort(ranks, spare)
	sorted := make([]store.Write, len(writes))
	for i, r := range ranks {
		sorted[i] = writes[r.index]
	}
	return sorted
}

// A rank is eight bytes of a write's key, padded with zeros.
type rank struct {
	word  uint64
	index int
}

// A sorter sorts keys that are equal up to offset, when padded with zeros.
type sorter struct {
	writes []store.Write
	offset int
}

// fewRanks are sorted faster by comparison than by counting.
const fewRanks = 32

func (s sorter) sort(ranks, spare []rank) {
	ended := true
	for i := range ranks {
		var word [8]byte
		if key := s.writes[ranks[i].index].Key; len(key) > s.offset {
			copy(word[:], key[s.offset:])
			ended = false
		}
		ranks[i].word = binary.BigEndian.Uint64(word[:])
	}
	if ended { // the keys differ only in length
		slices.SortFunc(ranks, s.compare)
		return
	}
	s.distribute(ranks, spare)
}

func (s sorter) compare(a, b rank) int {
	switch {
	case a.word < b.word:
		return -1
	case a.word > b.word:
		return 1
	}
	return bytes.Compare(s.writes[a.index].Key, s.writes[b.index].Key)
}

// distribute sorts by the highest eight bits in which the words differ, and then
// each run that shares those.
func (s sorter) distribute(ranks, spare []rank) {
	var differ uint64
	for _, r := range ranks {
		differ |= r.word ^ ranks[0].word
	}
	if differ == 0 {
		sorter{s.writes, s.offset + 8}.sort(ranks, spare)
		return
	}
	if len(ranks) <= fewRanks {
		slices.SortFunc(ranks, s.compare)
		return
	}
	shift := max(bits.Len64(differ)-8, 0)
	var next [257]int
	for _, r := range ranks {
		next[int(byte(r.word>>shift))+1]++
	}
	for digit := range 256 {
		next[digit+1] += next[digit]
	}
	for _, r := range ranks {
		digit := byte(r.word >> shift)
		spare[next[digit]] = r
		next[digit]++
	}
	copy(ranks, spare)
	start := 0
	for _, end := range next[:256] {
		if end-start > 1 {
			s.distribute(ranks[start:end], spare)
		}
		start = end
	}
}
