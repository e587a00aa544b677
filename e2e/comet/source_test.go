package comet

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	abci "github.com/cometbft/cometbft/abci/types"
	"github.com/cometbft/cometbft/config"
	"github.com/cometbft/cometbft/rpc/client/http"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/chain/cometbft"
	"github.com/chainfollow/chainfollow/e2e/internal/cometnode"
)

const patience = 2 * time.Minute

func startNode(t *testing.T, opts cometnode.Options) *cometnode.Node {
	t.Helper()
	node, err := cometnode.Start(opts)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, node.Close()) })
	return node
}

// mine adds blocks of fewer than maxTxs transactions, some of them empty.
func mine(t *testing.T, node *cometnode.Node, seed uint64, blocks, maxTxs int) {
	t.Helper()
	r := rand.New(rand.NewPCG(seed, 0))
	for range blocks {
		require.NoError(t, node.Mine(cometnode.Transfers(r, r.IntN(maxTxs))...))
	}
}

func withApp(change func(*cometnode.App)) cometnode.Options {
	return cometnode.Options{App: func(home string) abci.Application {
		app := cometnode.NewApp(home)
		change(app)
		return app
	}}
}

func newSource(t *testing.T, node *cometnode.Node, cfg cometbft.Config) chain.Source[cometbft.Block] {
	t.Helper()
	cfg.RPC.URLs = []string{node.URL}
	source, err := cometbft.New(cfg)
	require.NoError(t, err)
	return source
}

// stream follows a source from the origin, and hands each event to emit.
func stream[B any](ctx context.Context, source chain.Source[B], until chain.Until, emit func(chain.Event[B])) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	id, err := source.Identity(ctx)
	if err != nil {
		return err
	}
	req := chain.Request{Chain: id, Points: []chain.Point{{}}, Window: 10, Until: until}
	return source.Stream(ctx, req, func(events ...chain.Event[B]) error {
		for _, event := range events {
			emit(event)
		}
		return nil
	})
}

func upToHead[B any](t *testing.T, source chain.Source[B]) (events []chain.Event[B], err error) {
	err = stream(t.Context(), source, chain.UntilHead(), func(e chain.Event[B]) { events = append(events, e) })
	return events, err
}

func TestBlocksAreWhatTheStockClientSees(t *testing.T) {
	node := startNode(t, cometnode.Options{InitialHeight: 5_000})
	mine(t, node, 1, 40, 6)
	source := newSource(t, node, cometbft.Config{})
	id, err := source.Identity(t.Context())
	require.NoError(t, err)
	assert.Equal(t, chain.Identity{Kind: "cometbft", ID: cometnode.ChainID, Genesis: chain.Hash(node.Hash(5_000))}, id)

	events, err := upToHead(t, source)
	require.NoError(t, err)
	require.Len(t, events, 40)
	stock, err := http.New(node.URL, "/websocket")
	require.NoError(t, err)
	for i, event := range events {
		height := int64(5_000 + i)
		block, err := stock.Block(t.Context(), &height)
		require.NoError(t, err)
		results, err := stock.BlockResults(t.Context(), &height)
		require.NoError(t, err)

		assert.Equal(t, chain.Point{Slot: uint64(height), Hash: chain.Hash(block.BlockID.Hash)}, event.Point())
		assert.Equal(t, block.Block.Header, event.Body.Header.Comet())
		require.Len(t, event.Body.Events, 1)
		assert.Equal(t, results.FinalizeBlockEvents[0], event.Body.Events[0].ABCI())
		require.Len(t, event.Body.Txs, len(block.Block.Txs))
		for j, tx := range event.Body.TxResults() {
			assert.Equal(t, &abci.TxResult{Height: height, Index: uint32(j), Tx: block.Block.Txs[j], Result: *results.TxsResults[j]}, tx)
		}
	}
}

// With polling all but off, only the websocket can announce blocks. A slow
// application makes the node serve each before its results and its state.
func TestNewBlocksAreAnnouncedAndQueried(t *testing.T) {
	node := startNode(t, withApp(func(app *cometnode.App) { app.Delay = 20 * time.Millisecond }))
	type hashes struct{ before, after chain.Hash }
	query := func(ctx context.Context, b chain.Block[cometbft.Block]) (hashes, error) {
		after, err := cometbft.Query(ctx, b.Point(), "/hash", nil)
		return hashes{b.Body.Header.AppHash, chain.Hash(after)}, err
	}
	const blocks = 10
	var feeds [2]chan hashes
	for i, interval := range []time.Duration{time.Hour, time.Millisecond} {
		source := chain.Map(newSource(t, node, cometbft.Config{Poll: chain.PollOptions{Interval: interval}}), query)
		feeds[i] = make(chan hashes, blocks)
		go func() {
			defer close(feeds[i])
			assert.NoError(t, stream(t.Context(), source, chain.UntilSlot(blocks), func(e chain.Event[hashes]) { feeds[i] <- e.Body }))
		}()
	}
	var previous hashes
	for seed := range uint64(blocks) {
		mine(t, node, seed, 1, 5)
		announced, polled := <-feeds[0], <-feeds[1]
		require.NotEmpty(t, announced.after)
		require.Equal(t, announced, polled)
		require.Equal(t, previous.after, announced.before)
		previous = announced
	}
	for _, feed := range feeds {
		_, more := <-feed
		assert.False(t, more)
	}
}

func TestPrunedNodeNeedsAStartBlock(t *testing.T) {
	node := startNode(t, withApp(func(app *cometnode.App) { app.Retain = 10 }))
	mine(t, node, 1, 30, 3)
	_, err := upToHead(t, newSource(t, node, cometbft.Config{}))
	var pruned *chain.PrunedError
	require.ErrorAs(t, err, &pruned)
	assert.Equal(t, chain.PrunedError{Slot: 1, Lowest: 21}, *pruned)

	events, err := upToHead(t, newSource(t, node, cometbft.Config{Start: 21}))
	require.NoError(t, err)
	assert.Len(t, events, 10)
}

func TestNodeThatDiscardsResultsStopsTheStream(t *testing.T) {
	node := startNode(t, cometnode.Options{Configure: func(cfg *config.Config) { cfg.Storage.DiscardABCIResponses = true }})
	mine(t, node, 1, 3, 3)
	events, err := upToHead(t, newSource(t, node, cometbft.Config{}))
	require.ErrorContains(t, err, "discard_abci_responses = false")
	assert.Empty(t, events)
}
