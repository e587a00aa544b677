package evm_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store/memory"
)

// A database that keeps whole blocks has recorded this shape, so a new field must not change it.
func TestStoredBlocksKeepTheirShapeAndTheirTraces(t *testing.T) {
	const (
		logs    = "Logs []{Address [20]uint8; Topics [][32]uint8; Data []uint8; TxHash [32]uint8; TxIndex uint64; Index uint64}"
		header  = "Header {Number uint64; Hash [32]uint8; Parent [32]uint8; Time uint64; Miner [20]uint8; GasUsed uint64; GasLimit uint64; BaseFee *bigint}"
		receipt = "Receipt *{Failed bool; GasUsed uint64; GasPrice *bigint; Contract *[20]uint8; " + logs + "}"
		txs     = "Transactions []{Hash [32]uint8; Index uint64; Type uint64; From [20]uint8; To *[20]uint8; Nonce *bigint; Value *bigint; " +
			"GasPrice *bigint; Gas uint64; Input []uint8; " + receipt + "}"
	)
	blocks := backend.NewTable("blocks", backend.Uint64, backend.Struct[evm.Block]())
	_, shape := blocks.Codecs()
	assert.Equal(t, "cbor {"+header+"; "+logs+"; "+txs+"}", shape)

	keep := backend.New(backend.Schema{Name: "keep", Tables: backend.Tables(blocks)}, func(tx *backend.Tx, b chain.Block[evm.Block]) error {
		blocks.Put(tx, b.Slot, b.Body)
		return nil
	})
	runner, err := follower.Open(t.Context(), memory.New(), keep, follower.Config{})
	require.NoError(t, err)
	body := evm.Block{Traces: []evm.Trace{{Depth: 2}}}
	require.NoError(t, runner.Apply(chain.Forward(chain.Block[evm.Block]{Slot: 1, Hash: "a", Body: body}, "", 0)))
	require.NoError(t, runner.View(func(v *backend.View) error {
		got, _ := blocks.Get(v, 1)
		assert.Equal(t, body, got)
		return nil
	}))
}
