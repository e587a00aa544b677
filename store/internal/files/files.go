// Package files has what both package store and its engines know about a folder.
package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
)

// Receipt is the name of the file that remembers the newest commit.
const Receipt = "chainfollow.commit"

// ErrDamaged is exported by package store.
var ErrDamaged = errors.New("the database is damaged")

// Damaged returns an ErrDamaged of one line that names its cause and the way out.
func Damaged(cause error) error {
	line, _, _ := strings.Cut(cause.Error(), "\n")
	return fmt.Errorf("%w (%s): restore a backup, or empty it with reset --yes and sync again", ErrDamaged, line)
}

// InPlace fails unless path, which is dir or a file in it, still leads to the file
// that info describes. That file must be open, or another could take its number.
func InPlace(dir, path string, info fs.FileInfo) error {
	now, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || err == nil && !os.SameFile(now, info) {
		return fmt.Errorf("the database's folder %q was removed, moved or replaced while in use: check what is there now, then start again", dir)
	}
	return err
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
