package laws

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/gen"
	"github.com/chainfollow/chainfollow/internal/harness/casefile"
	"github.com/chainfollow/chainfollow/internal/harness/steps"
)

func TestOnlyBranchesThatWereLeftMoveToTheRight(t *testing.T) {
	lost := gen.Node(2, 0, gen.Node(3, 0))
	var all []steps.Step[int]
	for _, e := range gen.Tree(gen.Node(1, 1, lost, gen.Node(2, 1, gen.Node(3, 0), gen.Node(3, 1, gen.Node(4, 1))))).DFS() {
		all = append(all, stepOf(e))
	}
	require.Equal(t, `origin
└─ 1  1
   ├─ 2  0
   │  3  0
   2  1
   ├─ 3  0
   3  1
   4  1`, regexp.MustCompile(`·\w+`).ReplaceAllString(drawTree(all, casefile.Bodies[int]{}), ""))
}
