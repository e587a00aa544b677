package steps

import (
	"fmt"
	"unsafe"

	"github.com/zeebo/xxh3"
)

// maxKept is how much memory the states that a run has seen may take. Beyond that
// the oldest are replaced by their digests.
const maxKept = 32 << 20

// keptStates lists the nodes that hold a state, the oldest first.
type keptStates[B any] struct {
	nodes []*node[B]
	bytes int
}

// add always leaves n its state, however large. A node that loses its own counts
// as not seen, but for its digest.
func (k *keptStates[B]) add(n *node[B]) {
	k.nodes, k.bytes = append(k.nodes, n), k.bytes+n.state.size()
	for k.bytes > maxKept && len(k.nodes) > 1 {
		oldest := k.nodes[0]
		k.nodes, k.bytes = k.nodes[1:], k.bytes-oldest.state.size()
		oldest.seen, oldest.state, oldest.digest = false, nil, new(oldest.state.Digest())
	}
}

func (s State) size() (bytes int) {
	for _, row := range s {
		bytes += int(unsafe.Sizeof(row)) + len(row.Key) + len(row.Value)
	}
	return bytes
}

// Digest returns a hash of the rows, which is the same in every process.
func (s State) Digest() (sum uint64) {
	for _, row := range s {
		sum = xxh3.HashStringSeed(row.Value, xxh3.HashStringSeed(row.Key, xxh3.HashStringSeed(row.Table.Name(), sum)))
	}
	return sum
}

// changedSince is the failure of a state that differs from the one first seen at n.
func (n *node[B]) changedSince(rows Differences) error {
	return &Failure{
		Kind: Diverged, Rows: rows,
		What: fmt.Sprintf("the state at %s is not what it was %s", Name(n.block.Point()), after(n.step)),
	}
}
