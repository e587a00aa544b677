package comet

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/e2e/internal/cometnode"
	"github.com/chainfollow/chainfollow/e2e/internal/program"
)

// awaitHead waits until a running follower has committed the node's newest block.
func awaitHead(t *testing.T, db database, follower *process, node *cometnode.Node) {
	t.Helper()
	head := chain.Point{Slot: node.Height(), Hash: chain.Hash(node.Hash(node.Height()))}
	for deadline := time.After(patience); ; {
		select {
		case <-follower.exited:
			t.Fatal("the follower ended:", follower.err)
		case <-deadline:
			t.Fatal("the follower did not reach", head)
		case <-time.After(100 * time.Millisecond):
		}
		if status, err := db.status(t); err == nil && status.Tip == head {
			return
		}
	}
}

func snapshot(t *testing.T, node *cometnode.Node) cometnode.Snapshot {
	t.Helper()
	s, err := node.Snapshot()
	require.NoError(t, err)
	return s
}

func testForks(t *testing.T, chainfollow program.Program) {
	onEachEngine(t, func(t *testing.T, engine string) {
		const window = 20
		node := startNode(t, cometnode.Options{})
		fresh := func() string { return newDatabase(t, chainfollow, engine, window).sync(t, node.URL) }
		db := newDatabase(t, chainfollow, engine, window)

		mine(t, node, 1, 30, 10)
		tooDeep := snapshot(t, node)
		mine(t, node, 2, 30, 10)
		common := snapshot(t, node)
		mine(t, node, 3, 8, 10)
		follower := db.follow(t, node.URL)
		awaitHead(t, db, follower, node)

		t.Log("while the follower runs, to a longer, an equal and a shorter branch")
		for i, length := range []int{12, 12, 5} {
			orphaned := db.digest(t)
			require.NoError(t, node.Restore(common))
			mine(t, node, uint64(10+i), length, 10)
			awaitHead(t, db, follower, node)
			digest := db.digest(t)
			require.Equal(t, fresh(), digest)
			require.NotEqual(t, orphaned, digest)
		}
		follower.stop(t)
		assert.Equal(t, 3, strings.Count(follower.stderr.String(), "rolled back"), follower.stderr.String())

		t.Log("while it is stopped, to a branch that runs on past the window")
		require.NoError(t, node.Restore(common))
		mine(t, node, 20, 3*window, 10)
		digest := db.sync(t, node.URL)
		require.Equal(t, fresh(), digest)

		t.Log("deeper than the window")
		require.NoError(t, node.Restore(tooDeep))
		mine(t, node, 30, 100, 3)
		_, err := db.follow(t, node.URL, "--until", "head").output()
		require.ErrorContains(t, err, "--resync")
		require.Equal(t, digest, db.digest(t))
		_, err = db.follow(t, node.URL, "--until", "head", "--resync").output()
		require.NoError(t, err)
		require.Equal(t, fresh(), db.digest(t))
	})
}
