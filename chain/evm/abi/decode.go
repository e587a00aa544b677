package abi

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/big"
	"math/bits"
	"reflect"
	"unsafe"

	"github.com/chainfollow/chainfollow/internal/integer"
)

// A misfit says which value does not fit its type. Other contracts' logs may
// cause millions, so its text is made only when asked for.
type misfit struct {
	plan    *plan
	problem string
}

func (m *misfit) Error() string {
	return fmt.Sprintf("the %v %s %s", m.plan.typ, m.plan.name, m.problem)
}

func (p *plan) outOfRange() error { return &misfit{p, "is out of range"} }
func (p *plan) cutShort() error   { return &misfit{p, "does not fit in the data"} }

// A decoder reads one log, call or result.
type decoder struct {
	// budget is the bytes of data that no array, string or bytes has claimed yet.
	// Offsets may point to the same place, so without it a short input could
	// decode to a huge value.
	budget int
}

// fields decodes the members of a tuple into the struct at the address.
func (d *decoder) fields(plans []plan, data []byte, at unsafe.Pointer) error {
	position := 0
	for i := range plans {
		p := &plans[i]
		if err := d.member(p, data, position, unsafe.Add(at, p.offset)); err != nil {
			return err
		}
		position += p.head
	}
	return nil
}

// elements decodes the n members of an array.
func (d *decoder) elements(elem *plan, n int, data []byte, at unsafe.Pointer) error {
	for i := range n {
		if err := d.member(elem, data, i*elem.head, unsafe.Add(at, uintptr(i)*elem.goSize)); err != nil {
			return err
		}
	}
	return nil
}

// member decodes the value whose head is at a position in data, which starts
// with the tuple or array that it is a member of.
func (d *decoder) member(p *plan, data []byte, position int, at unsafe.Pointer) error {
	if len(data)-position < p.head {
		return p.cutShort()
	}
	if p.dynamic {
		var ok bool
		if position, ok = count(data[position:], len(data)); !ok {
			return p.cutShort()
		}
	}
	data = data[position:]
	switch p.form {
	case tuple:
		return d.fields(p.fields, data, at)
	case array:
		return d.elements(p.elem, p.typ.Size, data, at)
	case slice:
		return d.slice(p, data, at)
	case text, byteSlice:
		return d.bytes(p, data, at)
	default:
		return p.decodeWord((*word)(data), at)
	}
}

// count reads the length or offset that data starts with, if it is at most limit.
func count(data []byte, limit int) (int, bool) {
	if len(data) < wordSize || !isZero(data[:wordSize-8]) {
		return 0, false
	}
	n := binary.BigEndian.Uint64(data[wordSize-8:])
	return int(n), n <= uint64(limit)
}

// claim reads a length, and takes that many items of a size out of the budget.
func (d *decoder) claim(data []byte, size int) (n int, ok bool) {
	n, ok = count(data, min(d.budget, max(len(data)-wordSize, 0))/size)
	d.budget -= n * size
	return n, ok
}

// bytes ignores the padding, which old compilers left out or left dirty.
func (d *decoder) bytes(p *plan, data []byte, at unsafe.Pointer) error {
	n, ok := d.claim(data, 1)
	if !ok {
		return p.cutShort()
	}
	if content := data[wordSize:][:n]; p.form == text {
		*(*string)(at) = string(content)
	} else {
		*(*[]byte)(at) = bytes.Clone(content)
	}
	return nil
}

// A sliceHeader is how a slice of any type lies in memory.
type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

func (d *decoder) slice(p *plan, data []byte, at unsafe.Pointer) error {
	n, ok := d.claim(data, p.elem.minSize)
	if !ok {
		return p.cutShort()
	}
	elements := reflect.MakeSlice(p.goType, n, n).UnsafePointer()
	*(*sliceHeader)(at) = sliceHeader{elements, n, n}
	return d.elements(p.elem, n, data[wordSize:], elements)
}

func (p *plan) decodeWord(w *word, at unsafe.Pointer) error {
	if !p.inRange(w) {
		return p.outOfRange()
	}
	switch p.form {
	case smallInteger, boolean:
		integer.Store(at, p.goSize, binary.BigEndian.Uint64(w[wordSize-8:]))
	case bigInteger:
		*(**big.Int)(at) = newBig(w, p.isNegative(w))
	case address:
		*(*[addressSize]byte)(at) = [addressSize]byte(w[wordSize-addressSize:])
	case fixedBytes:
		copy(unsafe.Slice((*byte)(at), p.typ.Size), w[:])
	case fixedBytesSlice:
		*(*[]byte)(at) = bytes.Clone(w[:p.typ.Size])
	case fixedBytesText:
		*(*string)(at) = string(bytes.TrimRight(w[:], "\x00"))
	}
	return nil
}

// newBig makes the number and its digits in one allocation.
func newBig(w *word, negative bool) *big.Int {
	n := new(struct {
		big.Int
		digits [8 * wordSize / bits.UintSize]big.Word
	})
	n.SetBits(n.digits[:0])
	if !negative {
		return n.SetBytes(w[:])
	}
	magnitude := *w
	negate(&magnitude)
	return n.Neg(n.SetBytes(magnitude[:]))
}
