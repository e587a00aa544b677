// Package wire reads and writes the fields of stored records.
//
//	number  an unsigned varint
//	word    8 bytes, big-endian
//	bytes   a number, then that many bytes
//	point   the slot as a number, then the hash as bytes
//	seal    a word: XXH3 of all that comes before it, with a seed
package wire

import (
	"encoding/binary"
	"errors"

	"github.com/zeebo/xxh3"

	"github.com/chainfollow/chainfollow/chain"
)

// ErrDamaged says that a record is not as it was written.
var ErrDamaged = errors.New("the record is damaged")

const wordSize = 8

// AppendBytes appends a bytes field.
func AppendBytes[T ~string | ~[]byte](dst []byte, b T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

// AppendPoint appends a point field.
func AppendPoint(dst []byte, p chain.Point) []byte {
	return AppendBytes(binary.AppendUvarint(dst, p.Slot), p.Hash)
}

// Seal ends a record. The seed ties it to the place where it is stored.
func Seal(record []byte, seed uint64) []byte {
	return binary.BigEndian.AppendUint64(record, xxh3.HashSeed(record, seed))
}

// A Reader takes fields off a record. After an error they are all zero.
type Reader struct {
	rest    []byte
	damaged bool
}

// Read returns a reader of fields that have no seal.
func Read(fields []byte) Reader { return Reader{rest: fields} }

// Unseal returns a reader of the fields that were given to [Seal].
func Unseal(record []byte, seed uint64) Reader {
	end := len(record) - wordSize
	if end < 0 || binary.BigEndian.Uint64(record[end:]) != xxh3.HashSeed(record[:end], seed) {
		return Reader{damaged: true}
	}
	return Read(record[:end])
}

// Take returns the next n bytes, which are part of the record.
func (r *Reader) Take(n uint64) []byte {
	if n > uint64(len(r.rest)) {
		*r = Reader{damaged: true}
		return nil
	}
	taken := r.rest[:n:n]
	r.rest = r.rest[n:]
	return taken
}

// Number reads a number field.
func (r *Reader) Number() uint64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 {
		*r = Reader{damaged: true}
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// Word reads a word field.
func (r *Reader) Word() uint64 {
	if word := r.Take(wordSize); word != nil {
		return binary.BigEndian.Uint64(word)
	}
	return 0
}

// Bytes reads a bytes field.
func (r *Reader) Bytes() []byte { return r.Take(r.Number()) }

// Point reads a point field.
func (r *Reader) Point() chain.Point {
	return chain.Point{Slot: r.Number(), Hash: chain.Hash(r.Bytes())}
}

// More reports whether any field is left.
func (r *Reader) More() bool { return len(r.rest) > 0 }

// End returns [ErrDamaged] unless the record held just the fields that were read.
func (r *Reader) End() error {
	if r.damaged || r.More() {
		return ErrDamaged
	}
	return nil
}
