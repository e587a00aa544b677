package evm_test

import (
	"context"
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/erc20"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/e2e/internal/gethnode"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/internal/project/testsize"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
	"github.com/chainfollow/chainfollow/store/pebble"
)

const window = 12

// tokens are all contracts but the last, whose logs the filter must keep out.
var tokens = []evm.Address{gethnode.Contract(0), gethnode.Contract(1), gethnode.Contract(2)}

func TestBalancesSurviveReorgs(t *testing.T) {
	for seed := range testsize.Pick[uint64](1, 10) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := newRig(t, seed)
			for range 6 {
				for _, when := range []func(shape){r.duringBulkSync, r.atTheTip, r.whileStopped} {
					for _, i := range r.random.Perm(3) {
						when(shape(i))
						r.requireCanonical()
					}
				}
			}
			t.Logf("%d reorgs, of which %d took back blocks that had been followed", r.reorgs, r.rollbacks.Load())
			assert.GreaterOrEqual(t, r.reorgs, 54)
			assert.GreaterOrEqual(t, r.rollbacks.Load(), int64(36))

			// A window longer than the chain fetches each block by hash.
			for _, window := range []int{window, 100_000} {
				fresh := memory.New()
				options := follower.Options{Window: window, Until: chain.UntilHead()}
				require.NoError(t, follower.Follow(t.Context(), fresh, erc20.New(), r.source(), options))
				assert.Equal(t, digest(t, fresh), digest(t, r.db))
			}
		})
	}
}

func digest(t *testing.T, db store.Store) string {
	digest, at, err := follower.Digest(t.Context(), db)
	require.NoError(t, err)
	return fmt.Sprint(digest, " at ", at)
}

// A shape is the length of a new branch against that of the one it replaces.
type shape int

const (
	longer shape = iota
	equal
	shorter
)

// A rig is a node, and a follower of it that can be stopped and started.
type rig struct {
	*testing.T
	random *rand.Rand
	node   *gethnode.Node
	dir    string

	db     store.Store
	cancel context.CancelFunc
	done   chan struct{}

	reorgs    int
	rollbacks atomic.Int64
}

func newRig(t *testing.T, seed uint64) *rig {
	r := &rig{T: t, random: rand.New(rand.NewPCG(seed, 0)), node: startNode(t), dir: t.TempDir()}
	r.start(erc20.New())
	t.Cleanup(r.stop)
	return r
}

func (r *rig) source() chain.Source[evm.Block] {
	return newSource(r.T, r.node, evm.Config{Filter: erc20.Filter(tokens...), Poll: chain.PollOptions{Interval: 50 * time.Millisecond}})
}

func (r *rig) start(b backend.Backend[evm.Block]) {
	db, err := pebble.Open(r.dir)
	require.NoError(r, err)
	ctx, cancel := context.WithCancel(r.Context())
	src, done := r.source(), make(chan struct{})
	r.db, r.cancel, r.done = db, cancel, done
	go func() {
		defer close(done)
		assert.ErrorIs(r, follower.Follow(ctx, db, b, src, follower.Options{Window: window, OnCommit: func(c follower.Commit) {
			if c.RolledBack > 0 {
				r.rollbacks.Add(1)
			}
		}}), context.Canceled)
	}()
}

func (r *rig) stop() {
	r.cancel()
	<-r.done
	assert.NoError(r, r.db.Close())
}

// catchUp waits until the follower's tip is the node's.
func (r *rig) catchUp() {
	number, hash := r.node.Head()
	require.EventuallyWithT(r, func(t *assert.CollectT) {
		status, err := follower.Inspect(r.db)
		require.NoError(t, err)
		select {
		case <-r.done: // it has reported why
		default:
			require.Equal(t, chain.Point{Slot: number, Hash: chain.Hash(hash[:])}, status.Tip)
		}
	}, patience, 2*time.Millisecond)
	require.False(r, r.Failed())
}

// fillWindow makes sure that the follower can take back a whole window.
func (r *rig) fillWindow() {
	require.NoError(r, r.node.Grow(r.blocks(window)...))
	r.catchUp()
}

func (r *rig) atTheTip(s shape) {
	r.fillWindow()
	_, orphan := r.node.Head()
	if r.reorg(s) <= window && r.random.IntN(2) == 0 {
		r.requireCanonical()
		require.NoError(r, r.node.Choose(orphan))
		r.reorgs++
	}
}

func (r *rig) whileStopped(s shape) {
	r.fillWindow()
	r.stop()
	r.reorg(s)
	if s == longer && r.random.IntN(2) == 0 {
		require.NoError(r, r.node.Grow(r.blocks(100)...))
	}
	r.start(erc20.New())
}

// duringBulkSync forks the chain while the follower is restoring a block.
func (r *rig) duringBulkSync(s shape) {
	r.stop()
	head, _ := r.node.Head()
	require.NoError(r, r.node.Grow(r.blocks(130)...))
	b := &interrupted{Backend: erc20.New(), from: head + 1 + r.random.Uint64N(80), paused: make(chan struct{}), resume: make(chan struct{})}
	r.start(b)
	defer close(b.resume)
	select {
	case <-b.paused:
		r.reorg(s)
	case <-time.After(patience):
		r.Fatal("no block was restored")
	}
}

// An interrupted backend pauses once, at the first restored block from a slot on.
type interrupted struct {
	backend.Backend[evm.Block]
	from           uint64
	paused, resume chan struct{}
	over           bool
}

func (b *interrupted) Restore(tx *backend.Tx, block chain.Block[evm.Block]) error {
	if block.Slot >= b.from && !b.over {
		b.over = true
		close(b.paused)
		<-b.resume
	}
	return b.Apply(tx, block)
}

// reorg replaces up to a window of blocks, and returns how many took their place.
func (r *rig) reorg(s shape) (length int) {
	depth := 1 + r.random.IntN(window)
	switch s {
	case longer:
		length = depth + 1 + r.random.IntN(5)
	case equal:
		length = depth
	case shorter:
		depth = max(depth, 2)
		length = 1 + r.random.IntN(depth-1)
	}
	require.NoError(r, r.node.Reorg(uint64(depth), r.blocks(length)...))
	r.reorgs++
	return length
}

// blocks returns n blocks, of which about half are empty.
func (r *rig) blocks(n int) [][]gethnode.Tx {
	blocks := make([][]gethnode.Tx, n)
	for i := range blocks {
		for range r.random.IntN(2) * (1 + r.random.IntN(2)) {
			tx := gethnode.Emit(gethnode.Contract(r.random.IntN(gethnode.Contracts)), r.log(), r.log(), r.log())
			tx.Revert = r.random.IntN(10) == 0
			blocks[i] = append(blocks[i], tx)
		}
	}
	return blocks
}

func (r *rig) log() gethnode.Log {
	holder := func() evm.Address { return evm.Address{19: byte(r.random.IntN(12))} }
	log := gethnode.Transfer(holder(), holder(), big.NewInt(r.random.Int64N(4)))
	switch r.random.IntN(12) {
	case 0:
		log.Data = slices.Repeat([]byte{0xff}, 32)
	case 1: // ERC-721
		log.Topics, log.Data = append(log.Topics, evm.Word{31: 1}), nil
	case 2:
		log.Data = slices.Repeat([]byte{1}, r.random.IntN(65))
	case 3:
		log.Topics = log.Topics[:r.random.IntN(3)]
	case 4:
		log.Topics[r.random.IntN(3)][0] ^= 1
	}
	return log
}

// oracle adds up the transfers in the node's own database.
func (r *rig) oracle() (balances map[erc20.Account]string, transfers int) {
	topic := crypto.Keccak256Hash([]byte("Transfer(address,address,uint256)"))
	sums := map[erc20.Account]*big.Int{}
	add := func(token common.Address, holder common.Hash, amount *big.Int) {
		account := erc20.Account{Token: evm.Address(token), Holder: evm.Address(holder[12:])}
		if sums[account] == nil {
			sums[account] = new(big.Int)
		}
		sums[account].Add(sums[account], amount)
	}
	head, _ := r.node.Head()
	for number := range head + 1 {
		_, receipts := r.node.Block(number)
		for _, receipt := range receipts {
			for _, l := range receipt.Logs {
				if slices.Contains(tokens, evm.Address(l.Address)) && len(l.Topics) == 3 && l.Topics[0] == topic && len(l.Data) == 32 &&
					l.Topics[1].Big().BitLen() <= 160 && l.Topics[2].Big().BitLen() <= 160 {
					amount := new(big.Int).SetBytes(l.Data)
					add(l.Address, l.Topics[2], amount)
					add(l.Address, l.Topics[1], amount.Neg(amount))
					transfers++
				}
			}
		}
	}
	balances = map[erc20.Account]string{}
	for account, sum := range sums {
		if sum.Sign() != 0 {
			balances[account] = sum.String()
		}
	}
	return balances, transfers
}

func (r *rig) requireCanonical() {
	r.catchUp()
	reader, err := follower.NewReader(r.db, erc20.New())
	require.NoError(r, err)
	balances, transfers := map[erc20.Account]string{}, 0
	require.NoError(r, reader.View(func(v *backend.View) error {
		for account, amount := range erc20.Balances.Scan(v).All() {
			balances[account] = amount.String()
		}
		for range erc20.Transfers.Scan(v).All() {
			transfers++
		}
		return nil
	}))
	wantBalances, wantTransfers := r.oracle()
	require.NotEmpty(r, wantBalances)
	require.Equal(r, wantBalances, balances, "after %d reorgs", r.reorgs)
	require.Equal(r, wantTransfers, transfers, "after %d reorgs", r.reorgs)
}
