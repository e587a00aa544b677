package backend_test

import (
	"errors"
	"math/big"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
)

type script = func(*backend.Tx)

// A db runs each script as a block.
type db struct{ *follower.Runner[script] }

func open(t *testing.T, tables ...backend.AnyTable) db { return openOn(t, memory.New(), tables...) }

func openOn(t *testing.T, s store.Store, tables ...backend.AnyTable) db {
	b := backend.New(backend.Schema{Name: "test", Tables: tables}, func(tx *backend.Tx, b chain.Block[script]) error {
		b.Body(tx)
		return nil
	})
	r, err := follower.Open(t.Context(), s, b, follower.Config{})
	require.NoError(t, err)
	return db{r}
}

func (d db) run(s script) error {
	return d.Apply(chain.Forward(chain.Block[script]{Slot: d.Tip().Slot + 1, Hash: "h", Body: s}, d.Tip().Hash, 0))
}

// both reads inside the block that wrote, and from a view after it.
func (d db) both(t *testing.T, write script, read func(backend.Reader)) {
	require.NoError(t, d.run(func(tx *backend.Tx) {
		write(tx)
		read(tx)
	}))
	require.NoError(t, d.View(func(v *backend.View) error {
		read(v)
		return nil
	}))
}

func keysOf[K, V any](s backend.Scan[K, V]) (keys []K) {
	for k := range s.All() {
		keys = append(keys, k)
	}
	return keys
}

var blobs = backend.NewTable("blobs", backend.String, backend.Bytes)

func TestAbsentDiffersFromEmpty(t *testing.T) {
	open(t, blobs).both(t, func(tx *backend.Tx) {
		blobs.Put(tx, "", nil)
		blobs.Put(tx, "gone", []byte("x"))
		blobs.Delete(tx, "gone")
	}, func(r backend.Reader) {
		values, ok := blobs.GetMany(r, []string{"gone", strings.Repeat("long", 1000), "", "never"})
		require.Equal(t, []bool{false, false, true, false}, ok)
		require.Equal(t, [][]byte{nil, nil, {}, nil}, values)
		require.True(t, blobs.Has(r, ""))
		require.False(t, blobs.Has(r, "gone"))
	})
}

func TestBytesAreNeverAliased(t *testing.T) {
	same := backend.NewTable("same", backend.Bytes, backend.NewCodec("same",
		func(_, v []byte) ([]byte, error) { return v, nil }, func(b []byte) ([]byte, error) { return b, nil }))
	long := []byte(strings.Repeat("v", 100))
	open(t, blobs, same).both(t, func(tx *backend.Tx) {
		key, value := []byte("k"), []byte("value")
		blobs.Put(tx, "k", value)
		same.Put(tx, key, value)
		clear(key)
		clear(value)
		same.Put(tx, []byte("long"), long)
		same.Put(tx, []byte("nil"), nil)
		blobs.Put(tx, "other", []byte("other"))
	}, func(r backend.Reader) {
		for range 2 {
			a, _ := blobs.Get(r, "k")
			k, b, _ := same.Scan(r).First()
			require.Equal(t, []string{"value", "k", "value"}, []string{string(a), string(k), string(b)})
			clear(a)
			clear(k)
			clear(b)
		}
		require.True(t, same.Has(r, []byte("nil")))
	})
	require.Equal(t, strings.Repeat("v", 100), string(long))
}

func TestScans(t *testing.T) {
	type pair struct {
		Owner string
		N     int
	}
	pairs := backend.NewTable("pairs", backend.Ordered[pair](), backend.Empty)
	open(t, blobs, pairs).both(t, func(tx *backend.Tx) {
		for _, k := range []string{"b", "ab", "a", "", "a\xff", "c"} {
			blobs.Put(tx, k, nil)
		}
		for _, k := range []pair{{"ab", 1}, {"a", 2}, {"a", -1}, {"", 0}} {
			pairs.Put(tx, k, struct{}{})
		}
	}, func(r backend.Reader) {
		all := blobs.Scan(r)
		require.Equal(t, []string{"", "a", "ab", "a\xff", "b", "c"}, keysOf(all))
		require.Equal(t, []string{"a\xff", "ab", "a"}, keysOf(all.Prefix("a").Reverse()))
		require.Equal(t, []string{"a", "ab", "a\xff"}, keysOf(all.From("a").Before("b")))
		require.Equal(t, []string{"b", "a\xff", "ab"}, keysOf(all.Reverse().After("a").Through("b")))
		require.Empty(t, keysOf(all.Before("")))
		require.Empty(t, keysOf(all.From("c").Before("a")))
		require.Equal(t, []pair{{"a", -1}, {"a", 2}}, keysOf(pairs.Scan(r).Under(pair{Owner: "a"}, 1)))
		require.Equal(t, []pair{{"a", 2}}, keysOf(pairs.Scan(r).Under(pair{"a", 2}, 2)))
		_, _, ok := all.After("c").First()
		require.False(t, ok)
		var raw []string
		for k := range blobs.RawRows(r, store.Prefix([]byte("a"))) {
			raw = append(raw, string(k))
		}
		require.Equal(t, []string{"a", "ab", "a\xff"}, raw)
		require.Equal(t, []byte{}, blobs.Raw(r, []byte("c")))
	})
}

func TestUpdateMayUseTheTransaction(t *testing.T) {
	sums := backend.NewTable("sums", backend.String, backend.BigInt)
	open(t, sums).both(t, func(tx *backend.Tx) {
		sums.Update(tx, "outer", func(n *big.Int) *big.Int {
			for i := range 100 {
				sums.Update(tx, strings.Repeat("i", i), func(m *big.Int) *big.Int { return m.SetInt64(1) })
			}
			return n.Add(n, big.NewInt(7))
		})
	}, func(r backend.Reader) {
		n, _ := sums.Get(r, "outer")
		require.Equal(t, int64(7), n.Int64())
		require.Len(t, keysOf(sums.Scan(r)), 101)
	})
}

func TestAnIgnoredErrorFailsTheBlock(t *testing.T) {
	errCodec := errors.New("no good")
	picky := backend.NewTable("picky", backend.String, backend.NewCodec("picky",
		func(dst []byte, ok bool) ([]byte, error) {
			if !ok {
				return nil, errCodec
			}
			return dst, nil
		}, func([]byte) (bool, error) { return false, errCodec }))
	numbers := backend.NewTable("numbers", backend.Int64, backend.Empty)
	d := open(t, blobs, picky, numbers)
	longest := strings.Repeat("k", backend.MaxKey)
	require.NoError(t, d.run(func(tx *backend.Tx) {
		picky.Put(tx, "a", true)
		blobs.Put(tx, longest, nil)
		blobs.Delete(tx, longest+"k")
	}))
	for want, fail := range map[string]script{
		"table picky: encode a value: no good":     func(tx *backend.Tx) { picky.Put(tx, "b", false) },
		"table picky: decode a value: no good":     func(tx *backend.Tx) { picky.Get(tx, "a") },
		"Prefix needs keys that end in a string":   func(tx *backend.Tx) { numbers.Scan(tx).Prefix(1).First() },
		"decode the value of key 61":               func(tx *backend.Tx) { picky.Scan(tx).First() },
		"1025 bytes is longer than the limit":      func(tx *backend.Tx) { blobs.Put(tx, longest+"k", nil) },
		`"stray" is not in the backend's Schema`:   func(tx *backend.Tx) { backend.NewTable("stray", backend.String, backend.Bytes).Put(tx, "", nil) },
		`"blobs" has other codecs than the one in`: func(tx *backend.Tx) { backend.NewTable("blobs", backend.String, backend.Bool).Scan(tx).First() },
	} {
		require.ErrorContains(t, d.run(func(tx *backend.Tx) {
			blobs.Put(tx, "before", nil)
			fail(tx)
			require.ErrorContains(t, tx.Err(), want)
			require.False(t, blobs.Has(tx, "before"))
		}), want)
	}
	require.ErrorIs(t, d.View(func(v *backend.View) error {
		require.Equal(t, []string{longest}, keysOf(blobs.Scan(v)))
		picky.Get(v, "a")
		return nil
	}), errCodec)
}

func TestATransactionEndsWithItsBlock(t *testing.T) {
	var kept *backend.Tx
	require.NoError(t, open(t, blobs).run(func(tx *backend.Tx) { kept = tx }))
	require.Panics(t, func() { blobs.Put(kept, "late", nil) })
}
