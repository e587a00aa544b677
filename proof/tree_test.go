package proof

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/gen"
)

// A tree is the branches that grow from the origin, and what the model says of them.
type tree struct {
	Branches      []branch
	WellFormed    bool // for the window of the trace
	CanonicalPath []point
}

type branch struct {
	block
	Children []branch
}

func blockTrees(branches []branch) (trees []gen.BlockTree[[]op]) {
	for _, b := range branches {
		trees = append(trees, gen.BlockTree[[]op]{Block: b.chainBlock(), Children: blockTrees(b.Children)})
	}
	return trees
}

// The theorem about trees is about package gen only if both mean the same by their words.
func TestGenWalksTreesAsTheModelDoes(t *testing.T) {
	verdicts := map[bool]bool{}
	for _, trace := range readTraces(t) {
		if trace.Tree == nil {
			continue
		}
		tree := gen.Tree(blockTrees(trace.Tree.Branches)...)
		var walk []chain.Event[[]op]
		for _, s := range trace.Steps {
			walk = append(walk, s.Call.chainEvents()...)
		}
		var path []point
		for _, b := range tree.CanonicalPath() {
			path = append(path, point(b.Point()))
		}
		assert.Equal(t, walk, tree.DFS(), trace.Name)
		assert.Equal(t, trace.Tree.CanonicalPath, path, trace.Name)
		assert.Equal(t, trace.Tree.WellFormed, tree.WellFormed(trace.Steps[0].Call.Window), trace.Name)
		verdicts[trace.Tree.WellFormed] = true
	}
	assert.Len(t, verdicts, 2, "the traces need a tree that is well formed, and one that is not")
}
