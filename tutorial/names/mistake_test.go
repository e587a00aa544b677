package names

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/gen"
	"github.com/chainfollow/chainfollow/laws"
)

func TestCached(t *testing.T) { laws.Check(t, laws.ForNew(newCached, actions)) }

func TestCacheWithoutInitIsCaught(t *testing.T) {
	withoutInit := func() backend.Backend[[]Action] { return backend.New(Backend.Schema(), newCached().Apply) }
	tree := gen.Tree(gen.Node(0, []Action{{Name: "sun", By: "alice"}}))
	require.ErrorContains(t, laws.Swap(laws.ForNew(withoutInit, actions), tree), `Likely culprit: hidden state, in backend "names".`)
}
