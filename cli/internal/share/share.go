// Package share lets other processes read a database whose folder one process
// holds, over a Unix socket in that folder which only its owner can reach.
//
// A connection is one snapshot. The server greets, and then answers each request
// with one reply, all in gob.
package share

import (
	"os"
	"path/filepath"

	"github.com/chainfollow/chainfollow/store"
)

// The socket has a folder of its own, whose permissions hold from the start and
// on every system.
const (
	socketDir  = "chainfollow.run"
	socketName = "socket"
)

// protocol is raised whenever a message changes its meaning.
const protocol = 1

type greeting struct {
	Protocol    int
	Engine, Err string
}

// A request asks for the values of Keys if there are any, and otherwise for about
// Bytes of the rows in Range.
type request struct {
	Column store.Column
	Keys   [][]byte
	Range  store.Range
	Bytes  int
}

// In the terms of package wire, a reply's Data has for each key
//
//	0(number), or 1(number) value(bytes)
//
// and for each row key(bytes) value(bytes).
type reply struct {
	Data    []byte
	More    bool // the range has rows after these
	Err     string
	Damaged bool // Err is a [store.ErrDamaged]
}

// maxPath is the longest path of a socket on macOS and the BSDs. Linux takes 107.
const maxPath = 103

// atSocket calls use with a path that leads to the socket and is short enough.
func atSocket[T any](dir string, use func(path string) (T, error)) (none T, err error) {
	target, err := filepath.Abs(filepath.Join(dir, socketDir))
	if err != nil {
		return none, err
	}
	if path := filepath.Join(target, socketName); len(path) <= maxPath {
		return use(path)
	}
	short, err := os.MkdirTemp("/tmp", "chainfollow-") // TMPDIR may be too long itself
	if err != nil {
		return none, err
	}
	defer os.RemoveAll(short)
	link := filepath.Join(short, "link")
	if err := os.Symlink(target, link); err != nil {
		return none, err
	}
	return use(filepath.Join(link, socketName))
}
