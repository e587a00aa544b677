package state

import "math/bits"

// A filter is a Bloom filter of hashes. All the bits of one hash are in one word, so
// that a look-up costs one access to memory. Nothing is in an empty filter.
type filter struct {
	words []uint64
	added int
}

// place returns a hash's word, and its four bits there.
func (f *filter) place(hash uint64) (word *uint64, mask uint64) {
	i, _ := bits.Mul64(hash, uint64(len(f.words)))
	return &f.words[i], 1<<(hash&63) | 1<<(hash>>6&63) | 1<<(hash>>12&63) | 1<<(hash>>18&63)
}

func (f *filter) add(hash uint64) {
	if word, mask := f.place(hash); *word&mask != mask {
		*word |= mask
		f.added++
	}
}

func (f *filter) mayHave(hash uint64) bool {
	if f.added == 0 {
		return false
	}
	word, mask := f.place(hash)
	return *word&mask == mask
}

// crowded reports whether the filter says "maybe" too often to be worth its memory,
// which is for about half of all hashes.
func (f *filter) crowded() bool { return f.added > 24*len(f.words) }
