package abi

import (
	"encoding/binary"
	"iter"
	"math/big"
	"unsafe"

	"github.com/chainfollow/chainfollow/internal/integer"
)

// members yields the plan and the address of each member of a tuple or an array.
type members = iter.Seq2[*plan, unsafe.Pointer]

func fieldsAt(plans []plan, at unsafe.Pointer) members {
	return func(yield func(*plan, unsafe.Pointer) bool) {
		for i := range plans {
			if !yield(&plans[i], unsafe.Add(at, plans[i].offset)) {
				return
			}
		}
	}
}

func (p *plan) membersAt(at unsafe.Pointer) members {
	if p.form == tuple {
		return fieldsAt(p.fields, at)
	}
	n := p.typ.Size
	if p.form == slice {
		n, at = (*sliceHeader)(at).len, (*sliceHeader)(at).data
	}
	return func(yield func(*plan, unsafe.Pointer) bool) {
		for i := range uintptr(n) {
			if !yield(p.elem, unsafe.Add(at, i*p.elem.goSize)) {
				return
			}
		}
	}
}

// appendMembers appends the heads of all members, and then the encodings of the
// dynamic ones, whose heads are the offsets of those.
func appendMembers(dst []byte, all members) (_ []byte, err error) {
	start := len(dst)
	for p, at := range all {
		if p.dynamic {
			dst = append(dst, zeros[:]...)
		} else if dst, err = p.append(dst, at); err != nil {
			return nil, err
		}
	}
	headEnd := start
	for p, at := range all {
		headEnd += p.head
		if !p.dynamic {
			continue
		}
		binary.BigEndian.PutUint64(dst[headEnd-8:], uint64(len(dst)-start))
		if dst, err = p.append(dst, at); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

// append encodes the value at the address.
func (p *plan) append(dst []byte, at unsafe.Pointer) ([]byte, error) {
	switch p.form {
	case tuple, array:
		return appendMembers(dst, p.membersAt(at))
	case slice:
		return appendMembers(appendCount(dst, (*sliceHeader)(at).len), p.membersAt(at))
	case text, byteSlice:
		content := p.bytesAt(at)
		return appendPadded(appendCount(dst, len(content)), content), nil
	default:
		w, err := p.encodeWord(at)
		return append(dst, w[:]...), err
	}
}

// appendInPlace appends what is hashed for an indexed argument: all of its
// values, each padded to whole words, with no lengths or offsets.
func (p *plan) appendInPlace(dst []byte, at unsafe.Pointer) (_ []byte, err error) {
	switch p.form {
	case tuple, array, slice:
		for member, at := range p.membersAt(at) {
			if dst, err = member.appendInPlace(dst, at); err != nil {
				return nil, err
			}
		}
		return dst, nil
	case text, byteSlice:
		return appendPadded(dst, p.bytesAt(at)), nil
	default:
		return p.append(dst, at)
	}
}

func appendCount(dst []byte, n int) []byte {
	return binary.BigEndian.AppendUint64(append(dst, zeros[:wordSize-8]...), uint64(n))
}

func appendPadded(dst, content []byte) []byte {
	return append(append(dst, content...), zeros[:(wordSize-len(content)%wordSize)%wordSize]...)
}

// bytesAt returns the bytes at the address, which must not be changed.
func (p *plan) bytesAt(at unsafe.Pointer) []byte {
	switch p.form {
	case text, fixedBytesText:
		return unsafe.Slice(unsafe.StringData(*(*string)(at)), len(*(*string)(at)))
	case byteSlice, fixedBytesSlice:
		return *(*[]byte)(at)
	default:
		return unsafe.Slice((*byte)(at), p.goSize)
	}
}

func (p *plan) encodeWord(at unsafe.Pointer) (w word, err error) {
	var negative bool
	switch p.form {
	case smallInteger, boolean:
		n := integer.Load(at, p.goSize)
		if isSigned(p.goType) {
			spare := 64 - 8*p.goSize
			n = uint64(int64(n<<spare) >> spare)
			negative = int64(n) < 0
		}
		if negative {
			w = ones
		}
		binary.BigEndian.PutUint64(w[wordSize-8:], n)
	case bigInteger:
		n := *(**big.Int)(at)
		if n == nil {
			return w, nil
		}
		if n.BitLen() > 8*wordSize {
			return w, p.outOfRange()
		}
		n.FillBytes(w[:])
		negative = n.Sign() < 0
		if negative {
			negate(&w)
		}
	case address:
		copy(w[wordSize-addressSize:], p.bytesAt(at))
	default:
		content := p.bytesAt(at)
		if len(content) > p.typ.Size {
			return w, &misfit{p, "is too long"}
		}
		copy(w[:], content)
	}
	if negative != p.isNegative(&w) || !p.inRange(&w) {
		return w, p.outOfRange()
	}
	return w, nil
}
