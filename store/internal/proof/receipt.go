package proof

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"

	"github.com/chainfollow/chainfollow/store/internal/files"
)

// A receipt is the file that holds the newest commit's mark:
//
//	mark, padded with zeros | CRC-32 of that (4)
//
// It is overwritten after each commit, so it is never ahead of the database. It is
// not synced, which would double the cost of a commit, so after a power loss it
// may be behind. Its fixed size fits one sector, and needs no room on a full disk.
type receipt struct {
	file *os.File
	// mapped is the file as memory, if the system allows. Even one more system call
	// shows in the time of a small commit.
	mapped []byte
}

const (
	paddedMark  = countsSize + maxLabel
	receiptSize = paddedMark + 4
)

// readReceipt reports false for a file that is missing or damaged.
func readReceipt(dir string) (mark, bool, error) {
	b, err := os.ReadFile(filepath.Join(dir, files.Receipt))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return mark{}, false, err
	}
	if len(b) < receiptSize || binary.BigEndian.Uint32(b[paddedMark:]) != crc32.ChecksumIEEE(b[:paddedMark]) {
		return mark{}, false, nil
	}
	m, ok := decodeMark(b[:countsSize+len(bytes.TrimRight(b[countsSize:paddedMark], "\x00"))])
	return m, ok, nil
}

// checkReceipt compares the receipt with a database that is whole up to found.
func checkReceipt(log *slog.Logger, dir string, found mark) error {
	reached, ok, err := readReceipt(dir)
	switch {
	case err != nil:
		return err
	case !ok && found.commits() > 0:
		log.Warn("the database is whole, but may have lost its newest commits: "+files.Receipt+" is missing or damaged", "db", dir, "now", found.String())
		return nil
	case found.commits() >= reached.commits():
		return nil
	case found.commits() == 0:
		return files.Damaged(fmt.Errorf("it had reached %q, and none of its commits is left", reached))
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	// An engine always keeps a log. Whatever removed them all may have done more.
	if !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return filepath.Ext(e.Name()) == ".log" }) {
		return files.Damaged(fmt.Errorf("its *.log files are gone, and with them the commits after %q up to %q", found, reached))
	}
	log.Warn("the database has lost its newest commits to a damaged file, and opens at an earlier one that is whole",
		"db", dir, "was", reached.String(), "now", found.String())
	return nil
}

// keepReceipt opens the receipt for writing, and sets it to m.
func keepReceipt(dir string, m mark) (*receipt, error) {
	path := filepath.Join(dir, files.Receipt)
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	r := &receipt{file: file}
	before, err := file.Stat()
	if err == nil {
		err = r.write(m)
	}
	if err == nil && before.Size() < int64(receiptSize) {
		err = files.Sync(path, dir) // or a power loss could look like damage
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	r.mapped = mapFile(file, receiptSize)
	return r, nil
}

func (r *receipt) write(m mark) error {
	if r == nil {
		return nil
	}
	b := m.appendTo(make([]byte, 0, receiptSize))[:paddedMark]
	b = binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
	if r.mapped != nil && copied(r.mapped, b) {
		return nil
	}
	_, err := r.file.WriteAt(b, 0)
	return err
}

// copied reports false where copy would crash: if the mapped file has been
// emptied, or its disk fails.
func copied(mapped, b []byte) (ok bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { ok = recover() == nil }()
	copy(mapped, b)
	return true
}

func (r *receipt) close() error {
	if r == nil {
		return nil
	}
	return errors.Join(unmap(r.mapped), r.file.Close())
}
