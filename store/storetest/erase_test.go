package storetest_test

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/store"
)

func requireEmpty(t *testing.T, dir string) {
	t.Helper()
	keys, warnings, err := look(t, dir, store.Create)
	require.NoError(t, err)
	require.Empty(t, keys)
	require.Empty(t, warnings)
}

// filled adds rows and a file of the user's, and returns the engine's name.
func filled(t *testing.T, dir string) string {
	s, w := write(t, dir)
	commitBlocks(t, w, 1, large, small)
	require.ErrorIs(t, store.Erase(t.Context(), dir, engines...), store.ErrLocked)
	require.NoError(t, s.Close())
	require.NoError(t, os.WriteFile(filepath.Join(dir, "notes.log"), nil, 0o600))
	return s.Engine()
}

func TestEraseKeepsTheEngineAndOtherFiles(t *testing.T) {
	eachEngine(t, func(t *testing.T, dir string) {
		engine := filled(t, dir)
		require.NoError(t, store.Erase(t.Context(), dir, engines...))
		requireEmpty(t, dir)
		s, _ := write(t, dir)
		assert.Equal(t, engine, s.Engine())
		assert.FileExists(t, filepath.Join(dir, "notes.log"))
	})
}

func TestEraseRefusesWhatIsNotOurs(t *testing.T) {
	dir := t.TempDir()
	require.ErrorIs(t, store.Erase(t.Context(), dir, engines...), store.ErrNotExist)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "000001.sst"), nil, 0o600))
	require.ErrorContains(t, store.Erase(t.Context(), dir, engines...), "not a chainfollow database")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "chainfollow.engine"), []byte("own\n"), 0o600))
	require.ErrorIs(t, store.Erase(t.Context(), dir, store.Engine{Name: "own"}), errors.ErrUnsupported)
	assert.Len(t, contents(t, dir), 2)
}

func TestEraseThatWasCutShortIsFinished(t *testing.T) {
	eachEngine(t, func(t *testing.T, dir string) {
		filled(t, dir)
		require.NoError(t, os.Rename(filepath.Join(dir, "chainfollow.engine"), filepath.Join(dir, "chainfollow.erasing")))
		for i, name := range slices.Sorted(maps.Keys(contents(t, dir))) {
			if name == "chainfollow.erasing" {
				continue
			}
			cut := crashed(t, dir)
			_, _, err := look(t, cut, store.ReadWrite)
			require.ErrorIs(t, err, store.ErrNotExist)
			if i%2 == 0 {
				require.NoError(t, store.Erase(t.Context(), cut, engines...))
			}
			requireEmpty(t, cut)
			require.NoError(t, os.Remove(filepath.Join(dir, name)))
		}
	})
}

func TestBackupCopiedOverAHalfErasedFolderIsKept(t *testing.T) {
	eachEngine(t, func(t *testing.T, dir string) {
		engine := filled(t, dir)
		require.NoError(t, os.WriteFile(filepath.Join(dir, "chainfollow.erasing"), []byte(engine+"\n"), 0o600))
		keys, _, err := look(t, dir, store.Create)
		require.NoError(t, err)
		assert.Len(t, keys, 3)
	})
}

func TestRemoveAsksFirstAndKeepsOtherFiles(t *testing.T) {
	eachEngine(t, func(t *testing.T, dir string) {
		filled(t, dir)
		before, wanted := contents(t, dir), errors.New("it is wanted")
		require.ErrorIs(t, store.Remove(t.Context(), dir, func(store.Store) error { return wanted }, engines...), wanted)
		require.Equal(t, before, contents(t, dir))

		require.NoError(t, store.Remove(t.Context(), dir, func(store.Store) error { return nil }, engines...))
		assert.Equal(t, []string{"notes.log"}, slices.Collect(maps.Keys(contents(t, dir))))
	})
}
