//go:build rocksdb && cgo

package rocksdb

import (
	"fmt"
	"os"
	"regexp"

	"golang.org/x/sys/unix"
)

// RocksDB makes and removes files by their paths: in the background at any time,
// and in Close, which writes a new manifest if its own has gone. That would ruin a
// database that has been put in its folder's place. So where the system allows, it
// gets a path that leads through an open descriptor, and always to the same folder.

// pin returns that descriptor and path, or else nil and dir.
func pin(dir string) (*os.File, string) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, dir
	}
	path := fmt.Sprint("/proc/self/fd/", folder.Fd())
	if _, err := os.Stat(path + "/."); err != nil {
		folder.Close()
		return nil, dir
	}
	return folder, path
}

var pinnedPath = regexp.MustCompile(`/proc/self/fd/\d+`)

// unpinned puts the folder's own path in a message.
func unpinned(message string) string {
	return pinnedPath.ReplaceAllStringFunc(message, func(path string) string {
		if dir, err := os.Readlink(path); err == nil {
			return dir
		}
		return path
	})
}

// cutOff makes a pinned path lead nowhere, and reports whether it could.
func cutOff(folder *os.File) bool {
	if folder == nil {
		return false
	}
	null, err := os.Open(os.DevNull)
	if err != nil {
		return false
	}
	defer null.Close()
	return unix.Dup2(int(null.Fd()), int(folder.Fd())) == nil
}
