package archive

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"
	"github.com/zeebo/xxh3"
)

// A file is a checksum of its name and of the rest, and then its data, compressed. It
// appears by a rename and never changes. It is not synced, as the checksum shows what a
// power loss has cut.
const (
	checksumSize     = 8
	unfinishedPrefix = "unfinished-"
)

// The options are valid, so neither of these fails.
func newEncoder() *zstd.Encoder {
	e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
		zstd.WithWindowSize(pieceBytes), zstd.WithEncoderConcurrency(4))
	return e
}

func newDecoder() *zstd.Decoder {
	d, _ := zstd.NewReader(nil)
	return d
}

var (
	errDamaged = errors.New("the file is damaged")
	errNoRoom  = errors.New("the disk is nearly full, and what is left is kept for databases")
)

func checksum(path string, data []byte) uint64 {
	return xxh3.HashSeed(data, xxh3.HashString(filepath.Base(path)))
}

func (a *Archive) writeFile(path string, data []byte) error {
	if err := a.makeRoomFor(path); err != nil {
		return err
	}
	file := a.encoder().EncodeAll(data, make([]byte, checksumSize, checksumSize+len(data)))
	binary.BigEndian.PutUint64(file, checksum(path, file[checksumSize:]))
	unfinished := filepath.Join(a.dir, unfinishedPrefix+rand.Text())
	err := os.WriteFile(unfinished, file, 0o644)
	if err == nil {
		err = os.Rename(unfinished, path)
	}
	if err != nil {
		_ = os.Remove(unfinished)
	}
	return err
}

// makeRoomFor makes the folders of a new file, unless the disk is nearly full.
func (a *Archive) makeRoomFor(path string) error {
	if err := os.Mkdir(a.dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if nearlyFull(a.dir) {
		return errNoRoom
	}
	return os.MkdirAll(filepath.Dir(path), 0o755)
}

// readFile removes a file that is damaged.
func (a *Archive) readFile(path string) ([]byte, error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if len(file) < checksumSize || binary.BigEndian.Uint64(file) != checksum(path, file[checksumSize:]) {
		a.discard(path)
		return nil, errDamaged
	}
	return a.decoder().DecodeAll(file[checksumSize:], nil)
}

func (a *Archive) discard(path string) {
	a.logger().Warn("a file of the archive is damaged, and its part is fetched again", "file", path)
	_ = os.Remove(path) // if it stays, it is found damaged again
}
