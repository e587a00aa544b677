package storetest

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/store"
)

// Benchmark times an engine's calls on rows of 32 + 64 random bytes. Its
// arguments are those of [Run].
func Benchmark(b *testing.B, engine store.Engine, location func(testing.TB) string) {
	const size = 100_000
	random := rand.NewChaCha8([32]byte{})
	fresh := func(n int) []store.Write {
		data := make([]byte, n*96)
		_, _ = random.Read(data) // never fails
		writes := make([]store.Write, 0, n)
		for row := range slices.Chunk(data, 96) {
			writes = append(writes, store.Write{Key: row[:32], Value: row[32:]})
		}
		slices.SortFunc(writes, func(a, b store.Write) int { return bytes.Compare(a.Key, b.Key) })
		return writes
	}
	commit := func(state, inverse int) func(*testing.B) {
		return func(b *testing.B) {
			_, w := place{engine, location(b)}.write(b)
			for b.Loop() {
				b.StopTimer()
				batch := store.Batch{fresh(state), fresh(inverse)}
				b.StartTimer()
				require.NoError(b, w.Commit(batch))
			}
		}
	}
	b.Run("Commit/5", commit(4, 1))
	b.Run("Commit/400", commit(400, 1))
	b.Run("Commit/100000", commit(size, 0))
	b.Run("Commit/100000+Inverse", commit(size, 1))

	_, w := place{engine, location(b)}.write(b)
	present, absent := fresh(size), fresh(size)
	for _, writes := range [][]store.Write{present, fresh(size), fresh(size)} {
		require.NoError(b, w.Commit(store.Batch{store.State: writes}))
	}
	read := func(name string, from []store.Write, keys int, do func(keys [][]byte) error) {
		b.Run(name, func(b *testing.B) {
			some := make([][]byte, keys)
			for b.Loop() {
				for i := range some {
					some[i] = from[random.Uint64()%size].Key
				}
				if err := do(some); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	one := func(keys [][]byte) error { _, err := w.Get(store.State, keys[0]); return err }
	many := func(keys [][]byte) error { _, err := w.GetMany(store.State, keys); return err }
	scan := func(rows int) func([][]byte) error {
		return func(keys [][]byte) error {
			left := rows
			return w.Scan(store.State, store.Range{Start: keys[0]}, func(_, _ []byte) bool { left--; return left > 0 })
		}
	}
	read("Get/hit", present, 1, one)
	read("Get/miss", absent, 1, one)
	read("GetMany/100", present, 100, many)
	read("Scan/1", present, 1, scan(1))
	read("Scan/1000", present, 1, scan(1000))

	b.Run("Create", func(b *testing.B) {
		for b.Loop() {
			s, _ := place{engine, location(b)}.write(b)
			require.NoError(b, s.Close())
		}
	})
}
