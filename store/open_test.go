package store_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/chainfollow/chainfollow/store"
	"github.com/chainfollow/chainfollow/store/memory"
)

type named struct {
	store.Store
	name string
}

func (n named) Engine() string { return n.name }

// folderEngine keeps a file of its name in the folder.
func folderEngine(name string) store.Engine {
	return store.Engine{Name: name, Open: func(_ context.Context, dir string, mode store.Mode) (store.Store, error) {
		file := filepath.Join(dir, name)
		if mode == store.Create {
			return named{memory.New(), name}, os.WriteFile(file, nil, 0o600)
		}
		if _, err := os.Stat(file); err != nil {
			return nil, store.ErrNotExist
		}
		return named{memory.New(), name}, nil
	}}
}

var (
	red, blue  = folderEngine("red"), folderEngine("blue")
	missingRed = store.Engine{Name: "red", Missing: "paint it"}
)

func engineOf(t *testing.T, location string, mode store.Mode, engines ...store.Engine) string {
	t.Helper()
	s, err := store.Open(t.Context(), location, mode, engines...)
	require.NoError(t, err)
	require.NoError(t, s.Close())
	return s.Engine()
}

func refusal(t *testing.T, location string, mode store.Mode, engines ...store.Engine) error {
	t.Helper()
	_, err := store.Open(t.Context(), location, mode, engines...)
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "\n")
	return err
}

func TestFolderRemembersItsEngine(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "db")
	assert.Equal(t, "red", engineOf(t, dir, store.Create, memory.Engine(), red, blue))
	assert.Equal(t, "red", engineOf(t, dir, store.Create, blue, red))
	assert.ErrorContains(t, refusal(t, dir, store.Create, missingRed, blue), "the red engine is not built in: paint it")
	assert.ErrorContains(t, refusal(t, dir, store.Read, blue), `[blue] opens a "red" database`)

	require.NoError(t, os.WriteFile(filepath.Join(dir, "chainfollow.engine"), []byte("red\r\n"), 0o600))
	require.NoError(t, os.Remove(filepath.Join(dir, "chainfollow.lock")))
	assert.Equal(t, "red", engineOf(t, dir, store.Read, blue, red))
}

func TestNewFolderPassesOverAMissingEngine(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "db")
	assert.ErrorContains(t, refusal(t, dir, store.Create, missingRed), "paint it")
	assert.ErrorIs(t, refusal(t, dir, store.Read, red), store.ErrNotExist)
	assert.ErrorIs(t, refusal(t, dir, store.ReadWrite, red), store.ErrNotExist)
	assert.NoDirExists(t, dir)
	assert.Equal(t, "blue", engineOf(t, dir, store.Create, missingRed, blue))
}

func TestForeignFolderIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "thesis.tex")
	require.NoError(t, os.Mkdir(filepath.Join(dir, "lost+found"), 0o700))
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	for _, mode := range []store.Mode{store.Read, store.ReadWrite, store.Create} {
		assert.ErrorContains(t, refusal(t, dir, mode, red), `holds "thesis.tex"`)
		assert.ErrorContains(t, refusal(t, file, mode, red), "not a directory")
		assert.ErrorContains(t, refusal(t, "~/data", mode, red), "expanded")
		for _, schemeless := range []string{"me:SECRET@127.0.0.1:5432/name", "me:SEC/RET@host", "host:5432/SECRET"} {
			err := refusal(t, schemeless, mode, red)
			assert.ErrorContains(t, err, "start it with postgres://")
			assert.NotContains(t, err.Error(), "SEC")
		}
	}
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, entries, 2)

	require.NoError(t, os.Remove(file))
	assert.Equal(t, "red", engineOf(t, dir, store.Create, red))
}

func TestInterruptedCreationIsTakenUpAgain(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "chainfollow.engine.new"), []byte("r"), 0o600)) // torn
	dying := store.Engine{Name: "red", Open: func(context.Context, string, store.Mode) (store.Store, error) {
		return nil, errors.Join(os.WriteFile(filepath.Join(dir, "half"), nil, 0o600), errors.New("power cut"))
	}}
	assert.ErrorContains(t, refusal(t, dir, store.Create, dying), "power cut")
	assert.ErrorIs(t, refusal(t, dir, store.Read, red), store.ErrNotExist)
	assert.Equal(t, "red", engineOf(t, dir, store.Create, blue, red))
}

func TestDatabaseThatLostFilesIsNotReplaced(t *testing.T) {
	dir := t.TempDir()
	engineOf(t, dir, store.Create, red)
	require.NoError(t, os.Rename(filepath.Join(dir, "red"), filepath.Join(dir, "table")))
	assert.ErrorContains(t, refusal(t, dir, store.Create, red), "lost some of its files")
	assert.NoFileExists(t, filepath.Join(dir, "red"))
}

func TestReadersAndWriterExcludeEachOther(t *testing.T) {
	dir, alias := t.TempDir(), filepath.Join(t.TempDir(), "alias")
	require.NoError(t, os.Symlink(dir, alias))
	writer, err := store.Open(t.Context(), dir, store.Create, red)
	require.NoError(t, err)
	assert.ErrorIs(t, refusal(t, alias, store.Read, red), store.ErrLocked)
	assert.ErrorIs(t, refusal(t, alias, store.Create, red), store.ErrLocked)
	require.NoError(t, writer.Close())

	reader, err := store.Open(t.Context(), dir, store.Read, red)
	require.NoError(t, err)
	assert.ErrorIs(t, refusal(t, alias, store.ReadWrite, red), store.ErrLocked)
	require.NoError(t, reader.Close())
	engineOf(t, alias, store.ReadWrite, red)
}

func TestLocationsThatAreNotFolders(t *testing.T) {
	t.Chdir(t.TempDir())
	assert.Equal(t, "memory", engineOf(t, "MEMORY://a", store.Create, red, memory.Engine()))
	for location, want := range map[string]string{
		"":                          "name a folder",
		"mysql://u:secret@host/db":  "opens mysql URLs",
		"postgres:/u:secret@host":   "opens postgres URLs",
		"host=here password=secret": "as a URL",
	} {
		err := refusal(t, location, store.Create, red)
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "secret")
	}
	entries, err := os.ReadDir(".")
	require.NoError(t, err)
	assert.Empty(t, entries)
}

func TestRedact(t *testing.T) {
	for location, want := range map[string]string{
		"data/db@2":                                   "data/db@2",
		"postgres://u:secret@h:5432/db":               "postgres://h:5432/db",
		"postgres://h/db?password=secret&schema=main": "postgres://h/db?schema=main",
		"postgres://u:se/c@ret@h/db":                  "postgres://h/db",
		"postgres://u:sec?ret@h/db":                   "postgres://...",
		"postgres://h/db?password=sec@ret":            "postgres://...",
		"user=u password=secret":                      "...",
	} {
		assert.Equal(t, want, store.Redact(location))
	}
}
