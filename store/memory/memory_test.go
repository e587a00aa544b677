package memory_test

import (
	"crypto/rand"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
	"github.com/chainfollow/chainfollow/store/storetest"
)

func location(testing.TB) string { return "memory://" + rand.Text() }

func TestContract(t *testing.T) { storetest.Run(t, memory.Engine(), location) }

func BenchmarkEngine(b *testing.B) { storetest.Benchmark(b, memory.Engine(), location) }

func BenchmarkShortLife(b *testing.B) {
	batch := store.Batch{store.State: {{Key: []byte("key"), Value: []byte("value")}}}
	for b.Loop() {
		s := memory.New()
		w, err := s.Writer(b.Context())
		require.NoError(b, err)
		require.NoError(b, w.Commit(batch))
		_, err = s.Snapshot()
		require.NoError(b, err)
		require.NoError(b, s.Close())
	}
}
