// Package evm_test follows a real geth node.
package evm_test

import (
	"context"
	"math/big"
	"slices"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/core/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/e2e/internal/gethnode"
)

const patience = 2 * time.Minute

func startNode(t *testing.T, contracts ...evm.Address) *gethnode.Node {
	node, err := gethnode.Start(contracts...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, node.Close()) })
	return node
}

func newSource(t *testing.T, node *gethnode.Node, cfg evm.Config) chain.Source[evm.Block] {
	cfg.RPC.URLs = []string{node.URL()}
	src, err := evm.New(cfg)
	require.NoError(t, err)
	return src
}

// bodies returns what src delivers of a chain that does not fork.
func bodies[B any](t *testing.T, src chain.Source[B], window int) (all []B) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	id, err := src.Identity(ctx)
	require.NoError(t, err)
	req := chain.Request{Chain: id, Points: []chain.Point{{}}, Window: window, Until: chain.UntilHead()}
	require.NoError(t, src.Stream(ctx, req, func(events ...chain.Event[B]) error {
		for _, e := range events {
			require.False(t, e.IsRollBack)
			all = append(all, e.Body)
		}
		return nil
	}))
	return all
}

func convertLog(l *types.Log) evm.Log {
	log := evm.Log{Address: evm.Address(l.Address), Topics: []evm.Word{}, TxHash: evm.Hash(l.TxHash), TxIndex: uint64(l.TxIndex), Index: uint64(l.Index)}
	for _, topic := range l.Topics {
		log.Topics = append(log.Topics, evm.Word(topic))
	}
	log.Data = append(log.Data, l.Data...)
	return log
}

func TestBlocksMatchTheNodesDatabase(t *testing.T) {
	node := startNode(t)
	a, b := gethnode.Contract(0), gethnode.Contract(1)
	one, two := evm.Word{31: 1}, evm.Word{31: 2}
	logs := []gethnode.Log{{}, {Topics: []evm.Word{one}, Data: []byte{1}}, {Topics: []evm.Word{one, two}}, {Topics: []evm.Word{two, two, one, one}}}
	for range 10 {
		require.NoError(t, node.Grow(nil, []gethnode.Tx{
			gethnode.Emit(a, logs...), {To: &a, Revert: true}, {Value: 7}, gethnode.Emit(b, logs...),
		}))
	}

	for _, window := range []int{1, 1000} {
		filter := evm.Filter{Addresses: []evm.Address{b}, Topics: [][]evm.Word{nil, {two}, nil}}
		blocks := bodies(t, newSource(t, node, evm.Config{Filter: filter, Start: 1, Receipts: true}), window)
		require.Len(t, blocks, 20)
		for i, got := range blocks {
			block, receipts := node.Block(uint64(i + 1))
			assert.Equal(t, evm.Header{
				Number: block.NumberU64(), Hash: evm.Hash(block.Hash()), Parent: evm.Hash(block.ParentHash()), Time: block.Time(),
				Miner: evm.Address(block.Coinbase()), GasUsed: block.GasUsed(), GasLimit: block.GasLimit(), BaseFee: block.BaseFee(),
			}, got.Header)
			require.Len(t, got.Transactions, len(receipts))
			for j, tx := range block.Transactions() {
				assertTransaction(t, tx, receipts[j], got.Transactions[j])
			}
			if len(receipts) == 0 {
				assert.Empty(t, got.Logs)
				continue
			}
			assert.True(t, got.Transactions[1].Receipt.Failed)
			assert.Equal(t, []evm.Log{convertLog(receipts[3].Logs[2]), convertLog(receipts[3].Logs[3])}, got.Logs)
		}
	}
}

func assertTransaction(t *testing.T, tx *types.Transaction, receipt *types.Receipt, got evm.Transaction) {
	want := evm.Receipt{Failed: receipt.Status == types.ReceiptStatusFailed, GasUsed: receipt.GasUsed, GasPrice: receipt.EffectiveGasPrice}
	if tx.To() == nil {
		want.Contract = (*evm.Address)(&receipt.ContractAddress)
	}
	for _, log := range receipt.Logs {
		want.Logs = append(want.Logs, convertLog(log))
	}
	assert.Equal(t, &want, got.Receipt)
	assert.Equal(t,
		[]any{evm.Hash(tx.Hash()), uint64(receipt.TransactionIndex), uint64(tx.Type()), gethnode.Sender, (*evm.Address)(tx.To()), tx.Gas()},
		[]any{got.Hash, got.Index, got.Type, got.From, got.To, got.Gas})
	assert.Equal(t,
		[]any{tx.Nonce(), tx.Value().String(), want.GasPrice.String(), string(tx.Data())},
		[]any{got.Nonce.Uint64(), got.Value.String(), got.GasPrice.String(), string(got.Input)})
}

// failingPrecompiles refuse an empty input, each in words of its own. Anybody can make a
// pool that names one as its token.
var failingPrecompiles = []evm.Address{{19: 0x09}, {19: 0x0a}}

func TestCallReadsTheStateOfEachBlock(t *testing.T) {
	node, contract := startNode(t), gethnode.Contract(0)
	for range 30 {
		require.NoError(t, node.Grow([]gethnode.Tx{gethnode.Emit(contract, gethnode.Log{})}))
	}
	// The contract counts its transactions, and reverts with an input of one byte.
	counts := bodies(t, chain.Map(newSource(t, node, evm.Config{}), func(ctx context.Context, b chain.Block[evm.Block]) (*big.Int, error) {
		reverted, err := evm.Call(ctx, b.Point(), contract, evm.Data{7})
		if err != nil {
			return nil, err
		}
		assert.Equal(t, evm.Result{Data: evm.Data{7}, Reverted: true}, reverted)
		for _, address := range failingPrecompiles {
			result, err := evm.Call(ctx, b.Point(), address, nil)
			assert.True(t, result.Reverted, err)
		}
		result, err := evm.Call(ctx, b.Point(), contract, nil)
		count, _ := result.Word(0)
		return count.Big(), err
	}), 4)
	require.Len(t, counts, 31)
	for number, count := range counts {
		assert.EqualValues(t, number, count.Int64())
	}
}

// With an hour between polls, only the websocket can announce these blocks.
func TestTheWebsocketAnnouncesBlocks(t *testing.T) {
	node := startNode(t)
	src := newSource(t, node, evm.Config{Poll: chain.PollOptions{Interval: time.Hour}})
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	id, err := src.Identity(ctx)
	require.NoError(t, err)

	const blocks = 50
	var (
		chosen time.Time
		delays []time.Duration
	)
	req := chain.Request{Chain: id, Points: []chain.Point{{}}, Window: 1000, Until: chain.UntilSlot(blocks)}
	require.NoError(t, src.Stream(ctx, req, func(events ...chain.Event[evm.Block]) error {
		if events[0].Slot > 0 {
			delays = append(delays, time.Since(chosen))
			require.Len(t, events[0].Body.Logs, 1)
		}
		next, err := node.Branch(0, []gethnode.Tx{gethnode.Emit(gethnode.Contract(0), gethnode.Log{})})
		require.NoError(t, err)
		chosen = time.Now()
		return node.Choose(next)
	}))
	require.Len(t, delays, blocks)
	slices.Sort(delays)
	t.Logf("from a new block to its event: median %s, worst %s", delays[blocks/2], delays[blocks-1])
}
