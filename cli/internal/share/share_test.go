package share_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/cli/internal/share"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func serve(t *testing.T) (served store.Store, w store.Writer, client store.Store) {
	dir := t.TempDir()
	_, err := share.Open(dir)
	require.ErrorIs(t, err, share.ErrNobody)
	served, err = share.Serve(dir, memory.New())
	require.NoError(t, err)
	t.Cleanup(func() { served.Close() })
	w, err = served.Writer(t.Context())
	require.NoError(t, err)
	client, err = share.Open(dir)
	require.NoError(t, err)
	return served, w, client
}

func TestClientReadsWhatTheStoreHolds(t *testing.T) {
	_, w, client := serve(t)
	var batch store.Batch
	for i := range 200 {
		// Values are empty, small, and larger than a page.
		batch[i%2] = append(batch[i%2], store.Write{Key: []byte{byte(i)}, Value: bytes.Repeat([]byte{byte(i)}, []int{0, 100, 5000}[i%3])})
	}
	require.NoError(t, w.Commit(batch))
	remote, err := client.Snapshot()
	require.NoError(t, err)
	defer remote.Close()

	key := rapid.OneOf(rapid.Just([]byte(nil)), rapid.SliceOfN(rapid.Byte(), 0, 2))
	rapid.Check(t, func(t *rapid.T) {
		column := store.Column(rapid.IntRange(0, 1).Draw(t, "column"))
		keys := store.Range{Start: key.Draw(t, "start"), End: key.Draw(t, "end"), Reverse: rapid.Bool().Draw(t, "reverse")}
		limit := rapid.IntRange(1, 120).Draw(t, "limit")
		wanted := rapid.SliceOf(rapid.SliceOfN(rapid.Byte(), 1, 1)).Draw(t, "keys")
		read := func(from store.Reader) (got [][]byte) {
			require.NoError(t, from.Scan(column, keys, func(key, value []byte) bool {
				again, err := from.Get(column, key)
				require.NoError(t, err)
				got = append(got, slices.Concat(key, value, again))
				return len(got) < limit
			}))
			values, err := from.GetMany(column, wanted)
			require.NoError(t, err)
			return append(got, values...)
		}
		require.Equal(t, read(w), read(remote))
	})
}

func TestSnapshotHoldsStillAndEndsWithItsServer(t *testing.T) {
	served, w, client := serve(t)
	key := []byte("key")
	require.NoError(t, w.Commit(store.Batch{{{Key: key, Value: []byte("old")}}}))
	snapshot, err := client.Snapshot()
	require.NoError(t, err)
	defer snapshot.Close()
	require.NoError(t, w.Commit(store.Batch{{{Key: key, Value: []byte("new")}}}))
	value, err := snapshot.Get(store.State, key)
	require.NoError(t, err)
	assert.Equal(t, "old", string(value))
	_, err = snapshot.Get(store.Columns, key)
	assert.ErrorContains(t, err, "no column")
	_, err = client.Writer(t.Context())
	assert.ErrorIs(t, err, store.ErrReadOnly)

	require.NoError(t, served.Close())
	assert.ErrorIs(t, snapshot.Scan(store.State, store.Range{}, func(_, _ []byte) bool { return true }), store.ErrUnavailable)
	_, err = client.Snapshot()
	assert.ErrorIs(t, err, store.ErrUnavailable)
}

type damaged struct {
	store.Store
	store.Reader
}

func (d damaged) Snapshot() (store.Snapshot, error) { return d, nil }
func (damaged) Close() error                        { return nil }

func (damaged) GetMany(store.Column, [][]byte) ([][]byte, error) {
	return nil, fmt.Errorf("%w (a checksum)", store.ErrDamaged)
}

func TestDamageReachesTheClientAsDamage(t *testing.T) {
	dir := t.TempDir()
	served, err := share.Serve(dir, damaged{Store: memory.New()})
	require.NoError(t, err)
	defer served.Close()
	client, err := share.Open(dir)
	require.NoError(t, err)
	snapshot, err := client.Snapshot()
	require.NoError(t, err)
	defer snapshot.Close()
	_, err = snapshot.Get(store.State, []byte("key"))
	assert.ErrorIs(t, err, store.ErrDamaged)
	assert.ErrorContains(t, err, "a checksum")
}

func TestCloseLeavesTheSocketOfAFolderThatTookItsPlace(t *testing.T) {
	dir := t.TempDir()
	first, err := share.Serve(dir, memory.New())
	require.NoError(t, err)
	require.NoError(t, errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)))
	second, err := share.Serve(dir, memory.New())
	require.NoError(t, err)
	defer second.Close()
	require.NoError(t, first.Close())
	_, err = share.Open(dir)
	assert.NoError(t, err)
}
