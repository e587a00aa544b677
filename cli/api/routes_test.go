package api_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math/big"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/backend/cometindex"
	"github.com/chainfollow/chainfollow/backend/erc20"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/chain/evm"
	"github.com/chainfollow/chainfollow/cli/api"
	"github.com/chainfollow/chainfollow/cli/api/cometapi"
	"github.com/chainfollow/chainfollow/cli/api/erc20api"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store/memory"
)

// serveBlocks returns a function that pages through a route, a row at a time, and
// lists one field of each row, or the code of the refusal.
func serveBlocks[B any](t *testing.T, b backend.Backend[B], routes []api.Route, bodies ...B) func(target, field string) []any {
	db := memory.New()
	t.Cleanup(func() { db.Close() })
	runner, err := follower.Open(t.Context(), db, b, follower.Config{})
	require.NoError(t, err)
	for i, body := range bodies {
		block := chain.Block[B]{Slot: uint64(i + 1), Hash: chain.Hash(fmt.Sprint(i)), Body: body}
		require.NoError(t, runner.Apply(chain.Forward(block, runner.Tip().Hash, 0)))
	}
	handler, err := api.New(db, b, api.Config{Routes: routes})
	require.NoError(t, err)
	return func(target, field string) (values []any) {
		for next := ""; ; {
			reply := httptest.NewRecorder()
			handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, target+"&limit=1&page="+next, nil))
			var page struct {
				Rows  []map[string]any
				Next  string
				Error struct{ Code string }
			}
			require.NoError(t, json.Unmarshal(reply.Body.Bytes(), &page))
			if reply.Code != http.StatusOK {
				return []any{page.Error.Code}
			}
			for _, row := range page.Rows {
				values = append(values, row[field])
			}
			if next = page.Next; next == "" {
				return values
			}
		}
	}
}

func TestTransactionsByHashAndByEvent(t *testing.T) {
	tx := func(text string) cometbft.Tx {
		hash := sha256.Sum256([]byte(text))
		event := cometbft.Event{Type: "pay", Attributes: []cometbft.Attribute{{Key: "to", Value: text[:1]}}}
		return cometbft.Tx{Hash: chain.Hash(hash[:]), Bytes: []byte(text), Result: cometbft.Result{Events: []cometbft.Event{event}}}
	}
	list := serveBlocks(t, cometindex.New(), cometapi.Routes(),
		cometbft.Block{Txs: []cometbft.Tx{tx("a1"), tx("b1"), tx("a2")}}, cometbft.Block{Txs: []cometbft.Tx{tx("a1")}})

	byHash := "/txs/" + tx("a1").Hash.String()
	assert.Equal(t, []any{1.0, 2.0}, list(byHash+"?", "height"))
	assert.Equal(t, []any{2.0, 1.0}, list(byHash+"?reverse=true", "height"))
	assert.Equal(t, []any{1.0}, list(byHash+"?confirmations=1", "height"))
	assert.Empty(t, list("/txs/"+tx("c").Hash.String()+"?", "height"))
	assert.Equal(t, []any{"6131", "6132", "6131"}, list("/txs?type=pay&key=to&value=a", "tx"))
	assert.Equal(t, []any{"bad_request"}, list("/txs/abcd?", ""))
	assert.Equal(t, []any{"bad_request"}, list("/txs?type=pay&key=to", ""))
}

func TestBalancesAndTransfersByHolder(t *testing.T) {
	holder := evm.Address{0xaa}
	mint := func(token byte, bits uint) evm.Block {
		return evm.Block{Logs: []evm.Log{{
			Address: evm.Address{token}, Data: new(big.Int).Lsh(big.NewInt(1), bits).FillBytes(make([]byte, 32)),
			Topics: []evm.Word{evm.Topic("Transfer(address,address,uint256)"), {}, holder.Word()},
		}}}
	}
	list := serveBlocks(t, erc20.New(), erc20api.Routes(), mint(2, 64), mint(1, 0), mint(1, 1))

	of := "/holders/" + holder.String()
	assert.Equal(t, []any{"3", "18446744073709551616"}, list(of+"/balances?", "amount"))
	assert.Equal(t, []any{"1", "18446744073709551616"}, list(of+"/balances?at=2", "amount"))
	assert.Equal(t, []any{3.0, 2.0, 1.0}, list(of+"/transfers?reverse=true", "block"))
	assert.Equal(t, []any{"bad_request"}, list("/holders/0x12/balances?", ""))
}
