package storetest

import (
	"context"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/internal/project/testsize"
	"github.com/chainfollow/chainfollow/store"
)

// Few and short keys of the lowest and highest bytes, so that they collide, are
// prefixes of each other and lie at the edges of their column.
var (
	anyByte   = rapid.SampledFrom([]byte{0, 1, 0xff})
	anyKey    = rapid.SliceOfN(anyByte, 1, 3)
	anyColumn = rapid.SampledFrom([]store.Column{store.State, store.Inverse})
	anyBound  = rapid.OneOf(rapid.Just[[]byte](nil), anyKey, anyKey, rapid.Just([]byte{}))
	anyValue  = rapid.OneOf(rapid.Map(rapid.StringN(0, 3, -1), func(s string) []byte { return []byte(s) }), rapid.Just[[]byte](nil))
	anyRange  = rapid.Custom(func(t *rapid.T) store.Range {
		return store.Range{Start: anyBound.Draw(t, "start"), End: anyBound.Draw(t, "end"), Reverse: rapid.Bool().Draw(t, "reverse")}
	})
)

// A model is what the columns should hold.
type model [store.Columns]map[string][]byte

func (m model) rows(c store.Column, r store.Range) (all []store.Write) {
	for _, key := range slices.Sorted(maps.Keys(m[c])) {
		if key >= string(r.Start) && (r.End == nil || key < string(r.End)) {
			all = append(all, store.Write{Key: []byte(key), Value: m[c][key]})
		}
	}
	if r.Reverse {
		slices.Reverse(all)
	}
	return all
}

// A subject is a reader with its model.
type subject struct {
	store.Reader
	model
}

type machine struct {
	place
	outer     *testing.T
	store     store.Store
	writer    store.Writer
	model     model
	snapshots []subject
}

// followsModel keeps one database for all cases, as making one is slow.
func followsModel(t *testing.T, p place) {
	m := &machine{place: p, outer: t}
	m.store, m.writer = p.write(t)
	rapid.Check(t, func(t *rapid.T) {
		m.reset(t)
		t.Repeat(map[string]func(*rapid.T){
			"commit": m.commit, "commit again": m.commit, "snapshot": m.snapshot, "release": m.release,
			"get": m.get, "scan": m.scan, "scan again": m.scan, "disturb": m.disturb,
		})
		for _, s := range m.subjects() {
			for c := range store.Columns {
				sameRows(t, s.rows(c, store.Range{}), rows(t, s, c, store.Range{}))
			}
		}
	})
}

func (m *machine) reset(t *rapid.T) {
	for len(m.snapshots) > 0 {
		m.release(t)
	}
	var deletions store.Batch
	for c := range store.Columns {
		m.model[c] = map[string][]byte{}
		for _, row := range rows(t, m.writer, c, store.Range{}) {
			deletions[c] = append(deletions[c], store.Write{Key: row.Key})
		}
	}
	require.NoError(t, m.writer.Commit(deletions))
}

func (m *machine) subjects() []subject { return append([]subject{{m.writer, m.model}}, m.snapshots...) }

func (m *machine) anySubject(t *rapid.T) subject {
	return m.subjects()[rapid.IntRange(0, len(m.snapshots)).Draw(t, "reader")]
}

func (m *machine) commit(t *rapid.T) {
	var batch store.Batch
	for c := range store.Columns {
		keys := rapid.SliceOfNDistinct(anyKey, 0, 8, func(k []byte) string { return string(k) }).Draw(t, "keys")
		slices.SortFunc(keys, slices.Compare)
		for _, key := range keys {
			batch[c] = append(batch[c], store.Write{Key: key, Value: anyValue.Draw(t, "value")})
		}
	}
	require.NoError(t, m.writer.Commit(batch))
	for c, writes := range batch {
		for _, w := range writes {
			if m.model[c][string(w.Key)] = w.Value; w.Value == nil {
				delete(m.model[c], string(w.Key))
			}
		}
	}
}

func (m *machine) snapshot(t *rapid.T) {
	if len(m.snapshots) == 3 {
		m.release(t)
	}
	frozen := model{maps.Clone(m.model[store.State]), maps.Clone(m.model[store.Inverse])}
	m.snapshots = append(m.snapshots, subject{snapshot(t, m.store), frozen})
}

func (m *machine) release(t *rapid.T) {
	if len(m.snapshots) == 0 {
		t.Skip()
	}
	require.NoError(t, m.snapshots[0].Reader.(store.Snapshot).Close())
	m.snapshots = m.snapshots[1:]
}

func (m *machine) get(t *rapid.T) {
	s, c, keys := m.anySubject(t), anyColumn.Draw(t, "column"), rapid.SliceOfN(anyKey, 1, 5).Draw(t, "keys")
	values, err := s.GetMany(c, keys)
	require.NoError(t, err)
	require.Len(t, values, len(keys))
	for i, key := range keys {
		value, err := s.Get(c, key)
		require.NoError(t, err)
		require.Equal(t, s.model[c][string(key)], value)
		require.Equal(t, s.model[c][string(key)], values[i])
	}
}

func (m *machine) scan(t *rapid.T) {
	s, c, r := m.anySubject(t), anyColumn.Draw(t, "column"), anyRange.Draw(t, "range")
	want := s.rows(c, r)
	sameRows(t, want, rows(t, s, c, r))
	limit, seen := rapid.IntRange(1, 4).Draw(t, "limit"), 0
	require.NoError(t, s.Scan(c, r, func(_, _ []byte) bool { seen++; return seen < limit }))
	require.Equal(t, min(limit, len(want)), seen)
}

// disturb does one of the slow things, some of the time.
func (m *machine) disturb(t *rapid.T) {
	var err error
	switch rapid.IntRange(0, testsize.Pick(30, 4)).Draw(t, "disturbance") {
	case 4:
		require.NoError(t, m.store.Close())
		m.store, m.writer = m.write(m.outer)
		m.snapshots = nil
	case 3:
		m.writer, err = m.store.Writer(context.Background())
	case 2:
		c, r := anyColumn.Draw(t, "column"), anyRange.Draw(t, "range")
		err = m.writer.Clear(context.Background(), c, r)
		for _, row := range m.model.rows(c, r) {
			delete(m.model[c], string(row.Key))
		}
	}
	require.NoError(t, err)
}
