package devnet

import (
	"maps"
	"slices"
	"testing"

	dbm "github.com/cometbft/cometbft-db"
	cmtstate "github.com/cometbft/cometbft/proto/tendermint/state"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func scan(t require.TestingT, open func(start, end []byte) (dbm.Iterator, error), start, end []byte) (rows []string) {
	it, err := open(start, end)
	require.NoError(t, err)
	defer it.Close()
	for ; it.Valid(); it.Next() {
		rows = append(rows, string(it.Key())+"="+string(it.Value()))
	}
	return rows
}

func TestMemDBAgreesWithCometBFTsAndCanGoBack(t *testing.T) {
	key := rapid.SliceOfN(rapid.ByteRange('a', 'c'), 1, 2)
	bound := rapid.OneOf(rapid.Just[[]byte](nil), key)
	rapid.Check(t, func(t *rapid.T) {
		db, model := newMemDB(true), dbm.NewMemDB()
		history := map[int64][]string{}
		for height := range int64(rapid.IntRange(1, 8).Draw(t, "blocks")) {
			db.begin(height)
			batches := []dbm.Batch{db.NewBatch(), model.NewBatch()}
			for _, k := range rapid.SliceOfN(key, 0, 5).Draw(t, "keys") {
				size := rapid.IntRange(-1, 2).Draw(t, "size")
				for _, batch := range batches {
					if size < 0 {
						require.NoError(t, batch.Delete(k))
					} else {
						require.NoError(t, batch.Set(k, []byte{byte(height), 1}[:size]))
					}
				}
			}
			for _, batch := range batches {
				require.NoError(t, batch.Write())
			}
			start, end := bound.Draw(t, "start"), bound.Draw(t, "end")
			require.Equal(t, scan(t, model.Iterator, start, end), scan(t, db.Iterator, start, end))
			require.Equal(t, scan(t, model.ReverseIterator, start, end), scan(t, db.ReverseIterator, start, end))
			history[height] = scan(t, model.Iterator, nil, nil)
		}
		for _, height := range slices.Sorted(maps.Keys(history)) {
			require.Equal(t, history[height], scan(t, db.at(height).Iterator, nil, nil))
			db.forget(height+1, false)
		}
	})
}

// Otherwise loading a set, which each block does several times, takes time in
// proportion to the height.
func TestEachHeightStoresItsValidatorSet(t *testing.T) {
	d, err := Start(t.Context(), Config{})
	require.NoError(t, err)
	defer d.Close()
	require.NoError(t, d.Advance(t.Context(), 9))

	stored, err := d.node.Load().home.states.Get([]byte("validatorsKey:10"))
	require.NoError(t, err)
	var info cmtstate.ValidatorsInfo
	require.NoError(t, info.Unmarshal(stored))
	require.Len(t, info.GetValidatorSet().GetValidators(), defaultValidators)
}
