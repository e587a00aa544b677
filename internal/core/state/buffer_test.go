package state_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/internal/core/state"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
)

type rows = map[string][]byte

// A machine keeps a buffer beside a map that it must equal.
type machine struct {
	writer store.Writer
	buffer *state.Buffer
	model  rows
	marks  []marked
	flying []store.Write // taken, and not landed yet
}

type marked struct {
	mark  state.Mark
	model rows
}

func drawKey(t *rapid.T) []byte {
	table := state.Prefix(rapid.IntRange(0, 1).Draw(t, "table"))
	return append(table, drawSuffix(t)...)
}

func drawSuffix(t *rapid.T) []byte {
	return rapid.SliceOfN(rapid.SampledFrom([]byte{0, 1, 0xff}), 0, 2).Draw(t, "suffix")
}

func (m *machine) write(t *rapid.T) {
	m.set(drawKey(t), rapid.SampledFrom([][]byte{nil, nil, {}, {1}, {2, 3}, bytes.Repeat([]byte{4}, 300), bytes.Repeat([]byte{5}, 400), bytes.Repeat([]byte{6}, 700)}).Draw(t, "value"))
}

// writeRun makes or deletes enough rows in a row for a wide gap.
func (m *machine) writeRun(t *rapid.T) {
	prefix := append(state.Prefix(0), rapid.ByteRange(0, 1).Draw(t, "prefix"))
	value := rapid.SampledFrom([][]byte{nil, {7}}).Draw(t, "value")
	for i := range byte(40) {
		m.set(append(prefix[:len(prefix):len(prefix)], i), value)
	}
}

func (m *machine) set(key, value []byte) {
	m.buffer.Set(m.buffer.Row(key), value)
	if m.model[string(key)] = value; value == nil {
		delete(m.model, string(key))
	}
}

func (m *machine) get(t *rapid.T) {
	key := drawKey(t)
	value, err := m.buffer.Get(key)
	require.NoError(t, err)
	require.Equal(t, m.model[string(key)], value)
}

func (m *machine) getMany(t *rapid.T) {
	keys := rapid.SliceOfN(rapid.Custom(drawKey), 0, 4).Draw(t, "keys")
	values, err := m.buffer.GetMany(keys)
	require.NoError(t, err)
	for i, key := range keys {
		require.Equal(t, m.model[string(key)], values[i])
	}
}

// miss reads enough absent rows for the buffer to ask for a table's last key.
func (m *machine) miss(t *rapid.T) {
	prefix := append(drawKey(t), 7, 7, 7)
	for i := range byte(70) {
		value, err := m.buffer.Get(append(prefix, i))
		require.NoError(t, err)
		require.Nil(t, value)
	}
}

func (m *machine) next(r store.Range) []byte {
	keys := slices.Sorted(maps.Keys(m.model))
	if r.Reverse {
		slices.Reverse(keys)
	}
	for _, key := range keys {
		if r.Contains([]byte(key)) {
			return []byte(key)
		}
	}
	return nil
}

func (m *machine) scan(t *rapid.T) {
	table := state.Prefix(rapid.IntRange(0, 1).Draw(t, "table"))
	r := store.Prefix(table)
	if rapid.Bool().Draw(t, "bounded") {
		r = store.Range{Start: slices.Concat(table, drawSuffix(t)), End: slices.Concat(table, drawSuffix(t))}
	}
	r.Reverse = rapid.Bool().Draw(t, "reverse")
	rest, stopped := r, false
	require.NoError(t, m.buffer.Scan(r, func(key, value []byte) bool {
		require.Equal(t, m.next(rest), key)
		require.Equal(t, string(m.model[string(key)]), string(value))
		rest = rest.After(key)
		switch rapid.IntRange(0, 9).Draw(t, "during") {
		case 0:
			m.write(t)
		case 1:
			m.land(t)
		case 2:
			stopped = true
		}
		return !stopped
	}))
	require.True(t, stopped || m.next(rest) == nil, "the scan missed %x", m.next(rest))
}

func (m *machine) mark(*rapid.T) {
	m.marks = append(m.marks, marked{m.buffer.Mark(), maps.Clone(m.model)})
}

func (m *machine) revert(t *rapid.T) {
	if len(m.marks) == 0 {
		t.Skip()
	}
	i := rapid.IntRange(0, len(m.marks)-1).Draw(t, "mark")
	m.buffer.Revert(m.marks[i].mark)
	m.model, m.marks = m.marks[i].model, m.marks[:i]
}

func (m *machine) changes(t *rapid.T) {
	if len(m.marks) == 0 {
		t.Skip()
	}
	since := rapid.SampledFrom(m.marks).Draw(t, "mark")
	replayed := maps.Clone(since.model)
	require.NoError(t, m.buffer.Changes(since.mark, func(key, before, after []byte) {
		require.Equal(t, replayed[string(key)], before)
		require.NotEqual(t, before, after)
		if replayed[string(key)] = after; after == nil {
			delete(replayed, string(key))
		}
	}))
	require.Equal(t, m.model, replayed)
}

func (m *machine) land(t *rapid.T) {
	require.NoError(t, m.writer.Commit(store.Batch{store.State: m.flying}))
	m.flying = nil
}

func (m *machine) take(t *rapid.T) {
	m.land(t)
	m.flying, m.marks = state.Sorted(m.buffer.Take()), nil
}

func (m *machine) commit(t *rapid.T) {
	m.take(t)
	m.land(t)
	stored := rows{}
	require.NoError(t, m.writer.Scan(store.State, store.Range{}, func(key, value []byte) bool {
		stored[string(key)] = append([]byte{}, value...)
		return true
	}))
	require.Equal(t, m.model, stored)
}

func newWriter(t require.TestingT) store.Writer {
	w, err := memory.New().Writer(context.Background())
	require.NoError(t, err)
	return w
}

func TestBufferEqualsAMap(t *testing.T) {
	for range 5 {
		rapid.Check(t, func(t *rapid.T) {
			budget := rapid.SampledFrom([]int{1, 2000, 6000, 1 << 20}).Draw(t, "budget")
			m := &machine{writer: newWriter(t), model: rows{}}
			m.buffer = state.NewBuffer(m.writer, budget, true)
			t.Repeat(map[string]func(*rapid.T){
				"write": m.write, "writes": func(t *rapid.T) { m.write(t); m.write(t); m.write(t) },
				"writeRun": m.writeRun, "get": m.get, "miss": m.miss, "getMany": m.getMany, "scan": m.scan, "scans": func(t *rapid.T) { m.scan(t); m.scan(t) },
				"mark": m.mark, "revert": m.revert, "changes": m.changes,
				"take": m.take, "commit": m.commit,
				"reopen": func(t *rapid.T) {
					m.commit(t)
					m.buffer = state.NewBuffer(m.writer, budget, false)
				},
			})
			m.commit(t)
		})
	}
}

func TestSortedIsInKeyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Keys are zeros but for a few bytes, so they share long prefixes.
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		keys, odd := map[string]bool{}, rapid.IntRange(0, 3).Draw(t, "odd bytes")
		for range rapid.IntRange(0, 2000).Draw(t, "keys") {
			key := make([]byte, 1+random.IntN(80))
			for range odd {
				key[random.IntN(len(key))] = byte(random.IntN(256))
			}
			keys[string(key)] = true
		}
		var writes []store.Write
		for k := range keys {
			writes = append(writes, store.Write{Key: []byte(k), Value: []byte(k)})
		}
		got := state.Sorted(writes)
		slices.SortFunc(writes, func(a, b store.Write) int { return bytes.Compare(a.Key, b.Key) })
		require.Equal(t, append([]store.Write{}, writes...), got)
	})
}

func numbered(n int) []byte { return binary.BigEndian.AppendUint32(state.Prefix(0), uint32(n)) }

func TestARowMadeAndDeletedBetweenCommitsIsNeverWritten(t *testing.T) {
	b := state.NewBuffer(newWriter(t), 1<<20, true)
	b.Set(b.Row(numbered(1)), []byte("a"))
	b.Set(b.Row(numbered(1)), nil)
	require.Empty(t, b.Take())
}

// churn makes 100 new rows for each of 200 commits, and deletes all but one in kept again.
func churn(t *testing.T, b *state.Buffer, w store.Writer, kept int) (written int) {
	for n := range 20_000 {
		b.Set(b.Row(numbered(n)), make([]byte, 50))
		if n%kept != 0 {
			b.Set(b.Row(numbered(n)), nil)
		}
		if n%100 == 99 {
			writes := state.Sorted(b.Take())
			require.NoError(t, w.Commit(store.Batch{store.State: writes}))
			written += len(writes)
		}
	}
	return written
}

func TestNewKeysAreKnownToBeNewAfterTheStateHasOutgrownMemory(t *testing.T) {
	w := newWriter(t)
	counted := &counting{Reader: w}
	b := state.NewBuffer(counted, 1<<19, true)
	require.InDelta(t, 10_000, churn(t, b, w, 2), 100, "hardly any deletes of rows that the store never had")
	for n := range 20_000 {
		value, err := b.Get(numbered(n))
		require.NoError(t, err)
		require.Equal(t, n%2 == 0, value != nil)
	}
	require.Greater(t, counted.rows, 5000, "most rows have left memory")
	require.Less(t, counted.rows, 10_100, "the 10,000 absent ones need no read")
}

func TestKeysThatComeLastNeedNoReadInAStoreThatHadRows(t *testing.T) {
	w := newWriter(t)
	require.NoError(t, w.Commit(store.Batch{store.State: {{Key: numbered(100), Value: []byte{}}}}))
	counted := &counting{Reader: w}
	b := state.NewBuffer(counted, 1<<14, false)
	has := func(n int) bool {
		value, err := b.Get(numbered(n))
		require.NoError(t, err)
		return value != nil
	}
	for n := range 5000 {
		require.Equal(t, n == 100, has(n))
		b.Set(b.Row(numbered(n)), []byte{})
		if b.Full(0) {
			require.NoError(t, w.Commit(store.Batch{store.State: state.Sorted(b.Take())}))
		}
	}
	require.Less(t, counted.rows, 110)
	for n := range 5100 {
		require.Equal(t, n < 5000, has(n))
	}
}

func TestDeletedRowsDoNotCrowdOutLiveOnes(t *testing.T) {
	w := newWriter(t)
	counted := &counting{Reader: w}
	b := state.NewBuffer(counted, 1<<20, true)
	churn(t, b, w, 10)
	for n := 0; n < 20_000; n += 10 {
		value, err := b.Get(numbered(n))
		require.NoError(t, err)
		require.NotNil(t, value)
	}
	require.Zero(t, counted.rows)
}

func TestADeletedRowDoesNotComeBackFromThePreviousGeneration(t *testing.T) {
	w, old := newWriter(t), numbered(1_000_000)
	b := state.NewBuffer(w, 1<<20, true)
	b.Set(b.Row(old), make([]byte, 1<<19)) // which fills a generation
	require.NoError(t, w.Commit(store.Batch{store.State: b.Take()}))
	b.Set(b.Row(old), nil)
	churn(t, b, w, 1000) // so that deleted rows are dropped
	value, err := b.Get(old)
	require.NoError(t, err)
	require.Nil(t, value)
}

// counting counts the rows that are asked for, or that scans pass over.
type counting struct {
	store.Reader
	rows int
}

func (c *counting) Get(column store.Column, key []byte) ([]byte, error) {
	c.rows++
	return c.Reader.Get(column, key)
}

func (c *counting) Scan(column store.Column, r store.Range, yield func(key, value []byte) bool) error {
	return c.Reader.Scan(column, r, func(key, value []byte) bool {
		c.rows++
		return yield(key, value)
	})
}

func TestDrainingAQueueIsLinear(t *testing.T) {
	const n = 2000
	for c := range 4 {
		reverse, stuck := c%2 == 1, c/2 // rows at the front that are never taken
		w := newWriter(t)
		var batch store.Batch
		for i := range n {
			batch[store.State] = append(batch[store.State], store.Write{Key: numbered(i), Value: []byte{1}})
		}
		require.NoError(t, w.Commit(batch))
		counted := &counting{Reader: w}
		b, table := state.NewBuffer(counted, 1<<20, false), store.Prefix(state.Prefix(0))
		table.Reverse = reverse
		for range n - stuck {
			passed := 0
			require.NoError(t, b.Scan(table, func(key, _ []byte) bool {
				if passed++; passed <= stuck {
					return true
				}
				b.Set(b.Row(key), nil)
				return false
			}))
		}
		require.Len(t, b.Take(), n-stuck)
		require.LessOrEqual(t, counted.rows, 3*n)
	}
}

func TestABlockThatKeepsGrowingOneValueHoldsFewVersions(t *testing.T) {
	b, value := state.NewBuffer(newWriter(t), 1<<20, true), []byte{}
	b.Mark()
	for range 1000 {
		value = append(value, make([]byte, 100)...)
		b.Set(b.Row(numbered(1)), value)
	}
	require.Less(t, b.Size(), 4*len(value))
}
