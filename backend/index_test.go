package backend_test

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
)

type label struct {
	Rank uint8
	Text string
}

func (l label) compare(o label) int {
	return cmp.Or(cmp.Compare(l.Rank, o.Rank), cmp.Compare(l.Text, o.Text))
}

var (
	labelled = backend.NewTable("labelled", backend.String, backend.Struct[[]label]())
	byLabel  = backend.NewMultiIndex(labelled, "by_label", backend.Ordered[label](), func(_ string, l []label) []label { return l })
)

func collectKeys[K, V any](rows iter.Seq2[K, V]) (keys []K) {
	for k := range rows {
		keys = append(keys, k)
	}
	return keys
}

// The texts are prefixes of each other, and have the bytes that the encoding gives a meaning to.
var (
	awkwardText = rapid.SampledFrom([]string{"", "a", "a\x00", "a\x00\x01", "ab", "\x00", "\xff", "\xff\xff"})
	anyLabel    = rapid.Custom(func(t *rapid.T) label {
		return label{rapid.SampledFrom([]uint8{0, 1, 255}).Draw(t, "rank"), awkwardText.Draw(t, "text")}
	})
)

type labelModel map[string][]label

func (m labelModel) write(t *rapid.T) script {
	key, labels := awkwardText.Draw(t, "key"), rapid.SliceOfN(anyLabel, 0, 4).Draw(t, "labels")
	switch rapid.IntRange(0, 3).Draw(t, "write") {
	case 0:
		delete(m, key)
		return func(tx *backend.Tx) { labelled.Delete(tx, key) }
	case 1:
		m[key] = append(slices.Clone(m[key]), labels...)
		return func(tx *backend.Tx) {
			labelled.Update(tx, key, func(old []label) []label {
				labelled.Put(tx, key, []label{{7, "overwritten"}})
				return append(old, labels...)
			})
		}
	default:
		m[key] = labels
		return func(tx *backend.Tx) { labelled.Put(tx, key, labels) }
	}
}

func (m labelModel) scan(keep func(label) bool) (keys []string) {
	var entries []backend.Pair[label, string]
	for key, labels := range m {
		for _, l := range labels {
			entries = append(entries, backend.Pair[label, string]{Key: l, Value: key})
		}
	}
	slices.SortFunc(entries, func(a, b backend.Pair[label, string]) int {
		return cmp.Or(a.Key.compare(b.Key), cmp.Compare(a.Value, b.Value))
	})
	for _, e := range slices.Compact(entries) {
		if keep(e.Key) {
			keys = append(keys, e.Value)
		}
	}
	return keys
}

func (m labelModel) check(t *rapid.T, r backend.Reader, b label) {
	all, text := byLabel.Scan(r), []string{fmt.Sprint(b.Rank), b.Text}
	for name, c := range map[string]struct {
		scan   backend.IndexScan[label, string, []label]
		bounds backend.Bounds
		keep   func(label) bool
	}{
		"all":     {all, backend.Bounds{}, func(label) bool { return true }},
		"at":      {all.At(b), backend.Bounds{From: text, Through: text}, func(l label) bool { return l == b }},
		"from":    {all.From(b), backend.Bounds{From: text}, func(l label) bool { return l.compare(b) >= 0 }},
		"after":   {all.After(b), backend.Bounds{After: text}, func(l label) bool { return l.compare(b) > 0 }},
		"before":  {all.Before(b), backend.Bounds{Before: text}, func(l label) bool { return l.compare(b) < 0 }},
		"through": {all.Through(b), backend.Bounds{Through: text}, func(l label) bool { return l.compare(b) <= 0 }},
		"under":   {all.Under(b, 1), backend.Bounds{Prefix: text[:1]}, func(l label) bool { return l.Rank == b.Rank }},
		"prefix":  {all.Prefix(b), backend.Bounds{Prefix: text}, func(l label) bool { return l.Rank == b.Rank && strings.HasPrefix(l.Text, b.Text) }},
	} {
		want := m.scan(c.keep)
		require.Equal(t, want, collectKeys(c.scan.All()), name)

		positions, err := byLabel.Range(c.bounds)
		require.NoError(t, err)
		var walked []string
		for row := range byLabel.Rows(r, positions, 0) {
			walked = append(walked, string(row.Key))
		}
		require.Equal(t, want, walked, name)

		require.Equal(t, want, allPages(t, c.scan.Reverse().Page, true), name)
		slices.Reverse(want)
		require.Equal(t, want, allPages(t, c.scan.Page, true), name)
	}
	for key, labels := range all.All() {
		require.True(t, slices.Equal(m[key], labels))
	}
}

func allPages[K, V any](t require.TestingT, page func(backend.Page) ([]backend.Pair[K, V], string, error), reverse bool) (keys []K) {
	for p := (backend.Page{Limit: 3, Reverse: reverse}); ; {
		rows, next, err := page(p)
		require.NoError(t, err)
		require.LessOrEqual(t, len(rows), p.Limit)
		for _, row := range rows {
			keys = append(keys, row.Key)
		}
		if next == "" {
			return keys
		}
		p.After = next
	}
}

func TestAnIndexAgreesWithSortingTheRows(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		d, model, bound := open(t, labelled), labelModel{}, anyLabel.Draw(rt, "bound")
		var past []labelModel
		for range 3 {
			writes := make([]script, rapid.IntRange(0, 6).Draw(rt, "writes"))
			for i := range writes {
				writes[i] = model.write(rt)
			}
			require.NoError(rt, d.run(func(tx *backend.Tx) {
				for _, write := range writes {
					write(tx)
				}
				model.check(rt, tx, bound)
			}))
			past = append(past, maps.Clone(model))
		}
		for i, then := range past {
			require.NoError(rt, d.Reader().ViewAt(follower.AtSlot(uint64(i+1)), func(v *backend.View) error {
				then.check(rt, v, bound)
				return nil
			}))
		}
	})
}

func TestAnIndexGoesByWhatIsStored(t *testing.T) {
	times := backend.NewTable("times", backend.String, backend.Struct[time.Time]())
	byHour := backend.NewIndex(times, "by_hour", backend.Int64, func(_ string, at time.Time) int64 { return int64(at.Hour()) })
	d := open(t, times)
	d.both(t, func(tx *backend.Tx) {
		times.Put(tx, "noon", time.Date(2020, 1, 1, 12, 0, 0, 0, time.FixedZone("east", 3600)))
	}, func(r backend.Reader) {
		assert.Equal(t, []string{"noon"}, collectKeys(byHour.Scan(r).At(11).All()), "a time is read back in UTC")
	})
	d.both(t, func(tx *backend.Tx) { times.Delete(tx, "noon") }, func(r backend.Reader) {
		assert.Empty(t, collectKeys(byHour.Scan(r).All()))
	})
}

func TestALoopOverAnIndexMayChangeRowsInPlace(t *testing.T) {
	sums := backend.NewTable("sums", backend.Uint64, backend.BigInt)
	bySum := backend.NewIndex(sums, "by_sum", backend.BigInt, func(_ uint64, sum *big.Int) *big.Int { return sum })
	open(t, sums).both(t, func(tx *backend.Tx) {
		for n := range uint64(2000) {
			sums.Put(tx, n, new(big.Int).SetUint64(n+1))
		}
		for n := range bySum.Scan(tx).All() {
			sums.Update(tx, n, func(sum *big.Int) *big.Int { return sum.Neg(sum) })
			sums.Delete(tx, n+1)
		}
	}, func(r backend.Reader) {
		keys := collectKeys(bySum.Scan(r).Reverse().All())
		assert.Len(t, keys, 1000)
		assert.Equal(t, keysOf(sums.Scan(r)), keys)
		assert.Equal(t, keys, allPages(t, sums.Scan(r).Page, false))

		positions, err := bySum.Range(backend.Bounds{From: []string{"-0xB"}, Before: []string{"-010"}})
		require.NoError(t, err)
		assert.Len(t, slices.Collect(bySum.Rows(r, positions, 0)), 1, "-11, in hexadecimal, and -10, which is not octal")
	})
}

func TestAnIndexOfATableWithOneRow(t *testing.T) {
	only := backend.NewTable("only", backend.Empty, backend.String)
	byText := backend.NewIndex(only, "by_text", backend.String, func(_ struct{}, text string) string { return text })
	open(t, only).both(t, func(tx *backend.Tx) { only.Put(tx, struct{}{}, "ab") }, func(r backend.Reader) {
		assert.Empty(t, collectKeys(byText.Scan(r).At("a").All()))
		assert.Len(t, collectKeys(byText.Scan(r).At("ab").All()), 1)
		for key, value := range byText.Entries().RawRows(r, store.Range{}) {
			row, err := byText.Entries().Row(key, value)
			require.NoError(t, err)
			assert.JSONEq(t, `{"index":"ab","row":{}}`, string(row.Key))
		}
	})
}

func TestMistakesWithAnIndexFailTheBlock(t *testing.T) {
	texts, suffix := backend.NewTable("texts", backend.String, backend.String), ""
	byText := backend.NewIndex(texts, "by_text", backend.String, func(_, text string) string { return text + suffix })
	d := open(t, texts)

	require.ErrorContains(t, d.run(func(tx *backend.Tx) { texts.Put(tx, "k", strings.Repeat("x", backend.MaxKey)) }),
		"table texts.by_text: a key of 1027 bytes is longer than the limit")
	require.ErrorContains(t, d.run(func(tx *backend.Tx) {
		texts.Put(tx, "k", "v")
		suffix = "!"
		texts.Delete(tx, "k")
		byText.Scan(tx).First()
	}), "which has no row: the index's function must depend on the row alone")
	require.NoError(t, d.View(func(v *backend.View) error {
		_, _, err := byText.Scan(v).Page(backend.Page{After: "made up"})
		assert.ErrorContains(t, err, "cursor")
		return nil
	}))

	backend.NewIndex(texts, "late", backend.String, func(_, text string) string { return text })
	require.ErrorContains(t, d.run(func(tx *backend.Tx) { texts.Put(tx, "k", "v") }), `"texts.late" is not in the backend's Schema`)
}

// A countingStore counts the keys that its snapshots are asked for in bulk.
type countingStore struct {
	store.Store
	keys *int
}

type countingSnapshot struct {
	store.Snapshot
	keys *int
}

func (s countingStore) Snapshot() (store.Snapshot, error) {
	snapshot, err := s.Store.Snapshot()
	return countingSnapshot{snapshot, s.keys}, err
}

func (s countingSnapshot) GetMany(c store.Column, keys [][]byte) ([][]byte, error) {
	*s.keys += len(keys)
	return s.Snapshot.GetMany(c, keys)
}

func TestAPageOfAnIndexReadsOnlyItsOwnRowsAndTheNext(t *testing.T) {
	s := countingStore{memory.New(), new(int)}
	d := openOn(t, s, labelled)
	require.NoError(t, d.run(func(tx *backend.Tx) {
		for i := range 500 {
			labelled.Put(tx, fmt.Sprint(i), []label{{Rank: uint8(i)}})
		}
	}))
	require.NoError(t, d.View(func(v *backend.View) error {
		*s.keys = 0
		rows, next, err := byLabel.Scan(v).Page(backend.Page{Limit: 100})
		assert.Len(t, rows, 100)
		assert.NotEmpty(t, next)
		assert.Equal(t, 101, *s.keys)
		return err
	}))
}
