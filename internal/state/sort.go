package state

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/chainfollow/chainfollow/store"
)

// Sorted returns writes, whose keys differ, in key order. It compares eight
// bytes at a time from a compact array, where a plain sort would miss the cache
// twice for each comparison.
func Sorted(writes []store.Write) []store.Write {
	ranks := make([]rank, len(writes))
	for i := range ranks {
		ranks[i].index = uint32(i)
	}
	sortFrom(0, ranks, writes)
	sorted := make([]store.Write, len(writes))
	for i, r := range ranks {
		sorted[i] = writes[r.index]
	}
	return sorted
}

// A rank is eight bytes of a key, of which size are real and the rest zero.
type rank struct {
	word        uint64
	size, index uint32
}

func (r rank) compare(o rank) int {
	if r.word != o.word {
		return cmp.Compare(r.word, o.word)
	}
	return cmp.Compare(r.size, o.size)
}

// sortFrom sorts keys that are equal up to offset.
func sortFrom(offset int, ranks []rank, writes []store.Write) {
	for i := range ranks {
		var word [8]byte
		size := copy(word[:], writes[ranks[i].index].Key[offset:])
		ranks[i].word, ranks[i].size = binary.BigEndian.Uint64(word[:]), uint32(size)
	}
	slices.SortFunc(ranks, rank.compare)
	for len(ranks) > 0 {
		n := 1
		for n < len(ranks) && ranks[n].compare(ranks[0]) == 0 {
			n++
		}
		if n > 1 && ranks[0].size == 8 {
			sortFrom(offset+8, ranks[:n], writes)
		}
		ranks = ranks[n:]
	}
}
