//go:build rocksdb && cgo

package rocksdb_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/rocksdb"
)

func TestABulkSyncsRunsAreMergedOnceTheyAreNeeded(t *testing.T) {
	small := []store.Write{{Key: []byte{1}, Value: []byte{}}}
	for name, need := range map[string]func(store.Writer) error{
		"by a read": func(w store.Writer) error {
			_, err := w.Get(store.State, []byte{1})
			require.NoError(t, err)
			return w.Commit(store.Batch{store.State: small})
		},
		"by a delete":   func(w store.Writer) error { return w.Commit(store.Batch{store.State: {{Key: []byte{1}}}}) },
		"near the head": func(w store.Writer) error { return w.Commit(store.Batch{store.State: small, store.Inverse: small}) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			s, err := rocksdb.Open(dir)
			require.NoError(t, err)
			defer s.Close()
			w, err := s.Writer(t.Context())
			require.NoError(t, err)
			files := func() int {
				names, _ := filepath.Glob(filepath.Join(dir, "*.sst"))
				return len(names)
			}
			var bulk []store.Write
			for key := range byte(100) {
				bulk = append(bulk, store.Write{Key: []byte{key + 1}, Value: make([]byte, 50_000)})
			}
			for range 40 {
				require.NoError(t, w.Commit(store.Batch{store.State: bulk}))
			}
			require.Equal(t, 80, files())

			require.NoError(t, need(w))
			require.Eventually(t, func() bool { return files() < 24 }, time.Minute, 10*time.Millisecond)
		})
	}
}
