package storetest

import (
	"bytes"
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/internal/project/testsize"
	"github.com/chainfollow/chainfollow/store"
)

func emptyValues(t *testing.T, p place) {
	s, w := p.write(t)
	require.NoError(t, w.Commit(store.Batch{}))
	require.NoError(t, w.Commit(set("empty", "")))
	for _, r := range []store.Reader{w, snapshot(t, s)} {
		assert.Equal(t, []byte{}, get(t, r, "empty"))
		assert.Nil(t, get(t, r, "absent"))
		values, err := r.GetMany(store.State, [][]byte{[]byte("absent"), []byte("empty"), nil, []byte("empty")})
		require.NoError(t, err)
		assert.Equal(t, [][]byte{nil, {}, nil, {}}, values)
		values, err = r.GetMany(store.State, nil)
		require.NoError(t, err)
		assert.Empty(t, values)
		sameRows(t, set("empty", "")[store.State], rows(t, r, store.State, store.Range{}))
	}
}

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // never fails
	return b
}

func limits(t *testing.T, p place) {
	_, w := p.write(t)
	longest := []store.Write{
		{Key: noise(store.MaxKey), Value: []byte("incompressible")},
		{Key: bytes.Repeat([]byte{0xff}, store.MaxKey), Value: []byte("highest")},
	}
	require.NoError(t, w.Commit(store.Batch{longest, longest}))

	a, b := []byte("a"), []byte("b")
	for name, writes := range map[string][]store.Write{
		"empty key":   {{Key: []byte{}, Value: a}},
		"long key":    {{Key: make([]byte, store.MaxKey+1), Value: a}},
		"large value": {{Key: a, Value: make([]byte, store.MaxValue+1)}},
		"falling":     {{Key: b, Value: a}, {Key: a, Value: a}},
		"repeated":    {{Key: a, Value: a}, {Key: a}},
	} {
		require.Error(t, w.Commit(store.Batch{store.State: {{Key: a, Value: a}}, store.Inverse: writes}), name)
	}
	for c := range store.Columns {
		sameRows(t, longest, rows(t, w, c, store.Range{}))
	}
	assert.Nil(t, get(t, w, ""))
	assert.Nil(t, get(t, w, string(noise(4*store.MaxKey))))

	_, err := w.Get(store.Columns, a)
	assert.Error(t, err)
	_, err = w.GetMany(store.Columns, [][]byte{a})
	assert.Error(t, err)
	assert.Error(t, w.Scan(store.Columns, store.Range{}, func(_, _ []byte) bool { return true }))
	assert.Error(t, w.Clear(t.Context(), store.Columns, store.Range{}))

	require.NoError(t, w.Clear(t.Context(), store.State, store.Range{}), "a refusal must not harm the writer")
	assert.Empty(t, rows(t, w, store.State, store.Range{}))
}

func aliasing(t *testing.T, p place) {
	_, w := p.write(t)
	batch := store.Batch{store.State: numbered(20, 8, 1)}
	require.NoError(t, w.Commit(batch))
	sameRows(t, numbered(20, 8, 1), batch[store.State])
	for _, write := range batch[store.State] {
		clear(write.Key)
		clear(write.Value)
	}

	clear(get(t, w, string(number(3))))
	values, err := w.GetMany(store.State, [][]byte{number(4), number(4), number(5)})
	require.NoError(t, err)
	clear(values[0][:cap(values[0])])
	assert.Equal(t, [][]byte{bytes.Repeat([]byte{4 ^ 1}, 8), bytes.Repeat([]byte{5 ^ 1}, 8)}, values[1:])
	sameRows(t, numbered(20, 8, 1), rows(t, w, store.State, store.Range{}))
}

// bulk commits batches that are large enough for an engine's bulk path.
func bulk(t *testing.T, p place) {
	const n, size = 12_000, 400
	s, w := p.write(t)
	require.NoError(t, w.Commit(store.Batch{store.State: numbered(10, 1, 0)}))
	before := snapshot(t, s)

	first := numbered(n, size, 1)
	require.NoError(t, w.Commit(store.Batch{store.State: first}))
	between := snapshot(t, s)

	second := numbered(n, size, 2)
	second[0].Value, second[1].Value, second[n-1].Value = nil, []byte{}, nil
	require.NoError(t, w.Commit(store.Batch{store.State: second}))
	sameRows(t, second[1:n-1], rows(t, w, store.State, store.Range{}))

	third := numbered(n, size, 3)
	third[n-1].Value = nil
	require.NoError(t, w.Commit(store.Batch{store.State: third, store.Inverse: first[:100]}))
	third[5].Value = []byte("a small commit over a large one")
	require.NoError(t, w.Commit(store.Batch{store.State: third[5:6]}))

	sameRows(t, numbered(10, 1, 0), rows(t, before, store.State, store.Range{}))
	backwards := rows(t, between, store.State, store.Range{Reverse: true})
	slices.Reverse(backwards)
	sameRows(t, first, backwards)

	require.NoError(t, s.Close())
	reopened := snapshot(t, p.open(t, store.Read))
	sameRows(t, third[:n-1], rows(t, reopened, store.State, store.Range{}))
	sameRows(t, first[:100], rows(t, reopened, store.Inverse, store.Range{}))
	keys := make([][]byte, n)
	for i := range keys {
		keys[i] = number(n - 1 - i)
	}
	values, err := reopened.GetMany(store.State, keys)
	require.NoError(t, err)
	for i, value := range values {
		require.Equal(t, third[n-1-i].Value, value)
	}
}

func largeValues(t *testing.T, p place) {
	_, w := p.write(t)
	var writes []store.Write
	for i, size := range []int{255, 256, 257, 1, 200 << 10, 1, testsize.Pick(5<<20, store.MaxValue), 1} {
		writes = append(writes, store.Write{Key: number(i), Value: noise(size)})
	}
	require.NoError(t, w.Commit(store.Batch{store.State: writes}))
	sameRows(t, writes, rows(t, w, store.State, store.Range{}))
	for _, write := range writes {
		sameRows(t, []store.Write{write}, []store.Write{{Key: write.Key, Value: get(t, w, string(write.Key))}})
	}
}

func clearing(t *testing.T, p place) {
	const n = 25_000
	s, w := p.write(t)
	all := numbered(n, 4, 0)
	require.NoError(t, w.Commit(store.Batch{all, all[:200]}))
	before := snapshot(t, s)

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, w.Clear(cancelled, store.State, store.Range{}), context.Canceled)
	require.NoError(t, w.Clear(t.Context(), store.State, store.Range{Start: number(9), End: number(2)}))
	require.NoError(t, w.Clear(t.Context(), store.State, store.Range{Start: number(100), End: number(n - 1), Reverse: true}))
	sameRows(t, all, rows(t, before, store.State, store.Range{}))

	require.NoError(t, s.Close())
	_, w = p.write(t)
	sameRows(t, slices.Concat(all[:100], all[n-1:]), rows(t, w, store.State, store.Range{}))
	sameRows(t, all[:200], rows(t, w, store.Inverse, store.Range{}))
}
