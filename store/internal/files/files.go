// Package files has what both package store and its engines know about a folder.
package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// The names of files beside the engine's own.
const (
	Lock    = "chainfollow.lock"   // is open and locked while the database is
	Receipt = "chainfollow.commit" // remembers the newest commit
)

// ErrDamaged is exported by package store.
var ErrDamaged = errors.New("the database is damaged")

// Damaged returns an ErrDamaged of one line that names its cause and the way out.
func Damaged(cause error) error {
	line, _, _ := strings.Cut(cause.Error(), "\n")
	return fmt.Errorf("%w (%s): restore a backup, or empty it with reset --yes and sync again", ErrDamaged, line)
}

// Watch returns a function that fails once dir no longer leads to the folder that
// is locked now, or its files have been removed. That costs one stat.
func Watch(dir string) (inPlace func() error, err error) {
	path := filepath.Join(dir, Lock) // as it is open, no new file can pass for it
	locked, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	return func() error {
		now, err := os.Stat(path)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || err == nil && !os.SameFile(now, locked) {
			return fmt.Errorf("the database's folder %q was removed, moved or replaced while in use: check what is there now, then start again", dir)
		}
		return err
	}, nil
}

// Sync returns once the files and folders are on disk.
func Sync(paths ...string) error {
	for _, path := range paths {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		if err := errors.Join(f.Sync(), f.Close()); err != nil {
			return err
		}
	}
	return nil
}
