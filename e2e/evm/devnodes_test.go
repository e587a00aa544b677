package evm_test

import (
	"context"
	"math/big"
	"slices"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/program"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/erc20"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/e2e/internal/devnode"
	"github.com/chainfollow/chainfollow/e2e/internal/gethnode"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
)

var devNodes = map[string]func(*testing.T) *devnode.Node{
	"anvil":   func(t *testing.T) *devnode.Node { return devnode.Anvil(t) },
	"hardhat": devnode.Hardhat,
}

func devSource(t *testing.T, cfg evm.Config, nodes ...*devnode.Node) chain.Source[evm.Block] {
	for _, node := range nodes {
		cfg.RPC.URLs = append(cfg.RPC.URLs, node.URL)
	}
	cfg.Poll.Interval = 50 * time.Millisecond
	src, err := evm.New(cfg)
	require.NoError(t, err)
	return src
}

// A ledger makes transfers on a node, and knows which of them should stand.
type ledger struct {
	*testing.T
	node    *devnode.Node
	token   evm.Address
	db      store.Store
	amounts []int64
	last    int64
}

func (l *ledger) nextTransfer() evm.Data {
	l.last++
	l.amounts = append(l.amounts, l.last)
	return gethnode.Emit(l.token, gethnode.Transfer(evm.Address{1}, evm.Address{2}, big.NewInt(l.last))).Input()
}

func (l *ledger) transfer(times int) {
	for range times {
		l.node.Send(l.token, l.nextTransfer())
	}
}

func (l *ledger) forget(transfers int) { l.amounts = l.amounts[:len(l.amounts)-transfers] }

func (l *ledger) requireFollowed() {
	l.Helper()
	head := l.node.Head()
	require.EventuallyWithT(l, func(t *assert.CollectT) {
		status, err := follower.Inspect(l.db)
		require.NoError(t, err)
		require.Equal(t, head, status.Tip)
	}, patience, 5*time.Millisecond)
	reader, err := follower.NewReader(l.db, erc20.New())
	require.NoError(l, err)
	var amounts []int64
	require.NoError(l, reader.View(func(v *backend.View) error {
		for _, transfer := range erc20.Transfers.Scan(v).All() {
			amounts = append(amounts, transfer.Amount.Int64())
		}
		return nil
	}))
	require.Equal(l, l.amounts, amounts)
}

func TestFollowsDevelopmentNodesThroughTheirRollbacks(t *testing.T) {
	for name, start := range devNodes {
		t.Run(name, func(t *testing.T) {
			node := start(t)
			l := &ledger{T: t, node: node, token: node.Deploy(gethnode.CreationCode()), db: memory.New()}
			for range 6 {
				l.transfer(2)
				for range 40 {
					node.Call(nil, "evm_mine")
				}
			}
			ctx, cancel := context.WithCancel(t.Context())
			src, done := devSource(t, evm.Config{Filter: erc20.Filter(l.token)}, node), make(chan error)
			go func() { done <- follower.Follow(ctx, l.db, erc20.New(), src, follower.Options{Window: window}) }()
			defer func() { cancel(); assert.ErrorIs(t, <-done, context.Canceled) }()
			l.requireFollowed()

			for _, replacements := range []int{5, 3, 1} {
				var snapshot string
				node.Call(&snapshot, "evm_snapshot")
				l.transfer(3)
				l.requireFollowed()
				node.Call(nil, "evm_revert", snapshot)
				l.forget(3)
				l.transfer(replacements)
				l.requireFollowed()
			}
			if name != "anvil" {
				return
			}
			l.transfer(4)
			l.requireFollowed()
			node.Call(nil, "anvil_rollback", 3)
			l.forget(3)
			l.transfer(2)
			l.requireFollowed()

			l.forget(2)
			node.Call(nil, "anvil_reorg", 2, [][]any{{devnode.Tx(&l.token, l.nextTransfer()), 1}})
			l.requireFollowed()
		})
	}
}

func TestReadsReceiptsAndCallsOfDevelopmentNodes(t *testing.T) {
	for name, start := range devNodes {
		t.Run(name, func(t *testing.T) {
			node := start(t)
			halting := slices.Clone(failingPrecompiles)
			for _, code := range []*program.Program{
				program.New().Op(vm.INVALID), program.New().Op(vm.ADD), program.New().Jump(1),
				program.New().Op(vm.JUMPDEST).Push(1 << 30).Op(vm.MLOAD), // more memory than any gas pays for
			} {
				halting = append(halting, node.Deploy(program.New().ReturnViaCodeCopy(code.Bytes()).Bytes()))
			}
			contract := node.Deploy(gethnode.CreationCode())
			start := node.Head().Slot + 1
			for range 3 {
				node.Send(contract, gethnode.Emit(contract, gethnode.Log{}).Input())
			}

			src := devSource(t, evm.Config{Start: start, Receipts: true}, node)
			counts := bodies(t, chain.Map(src, func(ctx context.Context, b chain.Block[evm.Block]) (int64, error) {
				assert.Len(t, b.Body.Logs, 1)
				assert.Equal(t, b.Body.Logs, b.Body.Transactions[0].Receipt.Logs)
				for _, address := range halting {
					result, err := evm.Call(ctx, b.Point(), address, nil)
					assert.True(t, result.Reverted, err)
				}
				result, err := evm.Call(ctx, b.Point(), contract, evm.Data{7})
				assert.Equal(t, evm.Result{Data: evm.Data{7}, Reverted: true}, result, err)
				result, err = evm.Call(ctx, b.Point(), contract, nil)
				count, _ := result.Word(0)
				return count.Big().Int64(), err
			}), 1)
			assert.Equal(t, []int64{1, 2, 3}, counts)
		})
	}
}

func TestACallAtAStateThatAnvilHasPrunedSaysSo(t *testing.T) {
	node := devnode.Anvil(t, "--prune-history")
	contract := node.Deploy(gethnode.CreationCode())
	node.Call(nil, "anvil_mine", 5)
	src := chain.Map(devSource(t, evm.Config{Start: 1}, node), func(ctx context.Context, b chain.Block[evm.Block]) (evm.Result, error) {
		return evm.Call(ctx, b.Point(), contract, nil)
	})
	req := chain.Request{Points: []chain.Point{{}}, Window: 1, Until: chain.UntilHead()}
	var pruned *chain.PrunedError
	require.ErrorAs(t, src.Stream(t.Context(), req, func(...chain.Event[evm.Result]) error { return nil }), &pruned)
}

func TestTheUnlinkedBlocksOfHardhatMineAreNamed(t *testing.T) {
	node := devnode.Hardhat(t)
	node.Call(nil, "hardhat_mine", "0x20")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var cause error
	req := chain.Request{Points: []chain.Point{{}}, Window: 100, Report: func(h chain.Health) {
		if cause == nil && h.Err != nil {
			cause = h.Err
			cancel()
		}
	}}
	_ = devSource(t, evm.Config{}, node).Stream(ctx, req, func(...chain.Event[evm.Block]) error { return nil })
	assert.ErrorContains(t, cause, "has a parent hash of zero")
}
