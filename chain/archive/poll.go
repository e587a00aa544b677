package archive

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/chainfollow/chainfollow/chain"
)

// A Node is one that can confirm hashes. Its runs must each be of one branch.
type Node[B any] interface {
	chain.Node[B]
	chain.HeaderNode
}

// A Format says how bodies are kept.
type Format[B any] struct {
	// Name says what the bodies hold. Only segments with the same are read, so it must
	// change with the codec, and with any filter or setting that shapes a body.
	Name  string
	Codec Codec[B]
}

// Poll is [chain.Poll] with an archive, which may be nil.
func Poll[B any](a *Archive, format Format[B], opts chain.PollOptions, nodes ...Node[B]) chain.Source[B] {
	polled := make([]chain.Node[B], len(nodes))
	for i, node := range nodes {
		polled[i] = node
		if a != nil {
			polled[i] = &archivedNode[B]{Node: node, archive: a, format: format, number: i + 1}
		}
	}
	return Attach(a, chain.Poll(opts, polled...))
}

type archivedNode[B any] struct {
	Node[B]
	archive *Archive
	format  Format[B]
	number  int
}

// Unwrap is for [chain.NodeOf].
func (n *archivedNode[B]) Unwrap() any { return n.Node }

func (n *archivedNode[B]) String() string {
	if named, ok := n.Node.(fmt.Stringer); ok {
		return named.String()
	}
	return fmt.Sprint("node ", n.number)
}

func (n *archivedNode[B]) Subscribe(ctx context.Context, wake func()) error {
	if subscriber, ok := n.Node.(chain.Subscriber); ok {
		return subscriber.Subscribe(ctx, wake)
	}
	return chain.Fatal(errors.ErrUnsupported)
}

func (n *archivedNode[B]) Identity(ctx context.Context) (chain.Identity, error) {
	n.archive.Doubt(ctx, n)
	return n.Node.Identity(ctx)
}

// Status lets the poller ask for blocks that the node has pruned. The node refuses those
// that the archive lacks.
func (n *archivedNode[B]) Status(ctx context.Context) (chain.Status, error) {
	status, err := n.Node.Status(ctx)
	s := n.archive.session(ctx)
	if err != nil || s == nil || status.Earliest <= status.First {
		return status, err
	}
	lowest, ok := s.lowest()
	if !ok || lowest.from >= status.Earliest {
		return status, nil
	}
	status.Earliest = lowest.from
	// A pruned node may not know that the chain begins so late.
	if lowest.from > max(status.First, s.start.Load()) && lowest.parent == hashKey("") {
		end, err := s.proofFor(n).confirmedEnd(ctx, lowest)
		if err != nil {
			return status, err
		}
		if end > lowest.from {
			s.start.Store(lowest.from)
		}
	}
	status.First = max(status.First, s.start.Load())
	return status, nil
}

func (s *shelf) findLowest() (first segment, ok bool) {
	folder, least := recentFolder, ^uint64(0)
	entries, _ := os.ReadDir(s.root) // a folder that cannot be read holds nothing
	for _, entry := range entries {
		if slot, err := strconv.ParseUint(entry.Name(), 10, 64); err == nil && slot < least {
			folder, least = entry.Name(), slot
		}
	}
	for _, folder := range []string{folder, recentFolder} {
		s.inFolder(folder, func(all *[]segment) {
			for _, seg := range *all {
				if !ok || seg.from < first.from {
					first, ok = seg, true
				}
			}
		})
	}
	return first, ok
}

func (n *archivedNode[B]) Fetch(ctx context.Context, span chain.Span) (chain.Run[B], error) {
	return Fetch(ctx, n.archive, n, span, wholeBlocks[B]{n.Node, n.format.Name}, n.format.Codec)
}

// wholeBlocks is the query of a source that a segment answers wholly or not at all.
type wholeBlocks[B any] struct {
	Node[B]
	name string
}

func (q wholeBlocks[B]) Contents(uint64) []byte        { return []byte(q.name) }
func (q wholeBlocks[B]) Overlaps(contents []byte) bool { return string(contents) == q.name }
func (wholeBlocks[B]) Merge(bodies []B) B              { return bodies[0] }
func (wholeBlocks[B]) IsBlank(*B) bool                 { return false }

func (wholeBlocks[B]) Without(contents [][]byte, _ uint64) (Query[B], []bool) {
	return nil, make([]bool, len(contents)) // any one will do
}

func (q wholeBlocks[B]) FetchBlank(ctx context.Context, slots []uint64) (all chain.Run[B], _ error) {
	for len(slots) > 0 {
		n := 1
		for n < len(slots) && slots[n] == slots[0]+uint64(n) {
			n++
		}
		run, err := q.Fetch(ctx, chain.Span{From: slots[0], To: slots[n-1], Deep: true, MaxBytes: pieceBytes})
		if err != nil {
			return all, err
		}
		for _, b := range run.Blocks {
			run.Through = max(run.Through, b.Slot)
		}
		if run.Through < slots[0] {
			return all, chain.ErrNotReady
		}
		all.Blocks, all.Bytes = append(all.Blocks, run.Blocks...), all.Bytes+run.Bytes
		done, _ := slices.BinarySearch(slots, run.Through+1)
		slots = slots[done:]
	}
	return all, nil
}
