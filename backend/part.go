package backend

import (
	"bytes"
	"encoding"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/big"
	"reflect"
	"strconv"
	"strings"
	"unsafe"

	"github.com/chainfollow/chainfollow/internal/integer"
)

// A part is one field of an ordered key. Their bytes follow each other:
//
//	unsigned, bool  big-endian, in the type's width; int and uint take 8 bytes
//	signed          the same, with the sign bit flipped
//	byte array      as it is
//	string, bytes   as they are if last; else each 00 as 00 ff, then 00 01
//	big integer     80+n for a magnitude of n < 127 bytes, or ff and n in 4 bytes;
//	                then the magnitude; and all of that inverted if negative
type part struct {
	name   string // in Go, which the database records
	label  string // in JSON
	typ    reflect.Type
	kind   partKind
	offset uintptr
	size   int // in memory
	width  int // of an integer, encoded
	last   bool
}

type partKind uint8

const (
	unsignedPart partKind = iota
	signedPart
	boolPart
	arrayPart
	stringPart
	bytesPart
	bigPart
)

func partOf(t reflect.Type) (p part, ok bool) {
	p = part{typ: t, size: int(t.Size()), width: int(t.Size())}
	switch k := t.Kind(); {
	case k >= reflect.Int && k <= reflect.Int64:
		p.kind = signedPart
	case k >= reflect.Uint && k <= reflect.Uint64:
		p.kind = unsignedPart
	case k == reflect.Bool:
		p.kind = boolPart
	case k == reflect.String:
		p.kind = stringPart
	case k == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		p.kind = bytesPart
	case k == reflect.Array && t.Elem().Kind() == reflect.Uint8:
		p.kind = arrayPart
	case t == reflect.TypeFor[*big.Int]():
		p.kind = bigPart
	default:
		return p, false
	}
	if k := t.Kind(); k == reflect.Int || k == reflect.Uint {
		p.width = 8
	}
	return p, true
}

func (p *part) format() string {
	switch p.kind {
	case unsignedPart:
		return fmt.Sprintf("uint%d", 8*p.width)
	case signedPart:
		return fmt.Sprintf("int%d", 8*p.width)
	case arrayPart:
		return fmt.Sprintf("bytes%d", p.size)
	case bytesPart:
		return "bytes"
	case bigPart:
		return "bigint"
	default:
		return p.typ.Kind().String()
	}
}

// append encodes the field at the address.
func (p *part) append(dst []byte, at unsafe.Pointer) []byte {
	switch p.kind {
	case arrayPart:
		return append(dst, unsafe.Slice((*byte)(at), p.size)...)
	case stringPart:
		return appendText(dst, *(*string)(at), p.last)
	case bytesPart:
		return appendText(dst, *(*[]byte)(at), p.last)
	case bigPart:
		return appendBig(dst, *(**big.Int)(at))
	}
	n := integer.Load(at, uintptr(p.size))
	if p.kind == signedPart {
		spare := 64 - 8*p.size
		n = uint64(int64(n<<spare)>>spare) ^ 1<<(8*p.width-1)
	}
	return binary.BigEndian.AppendUint64(dst, n<<(64-8*p.width))[:len(dst)+p.width]
}

// decode sets the field at the address from the start of b, and returns the rest.
func (p *part) decode(b []byte, at unsafe.Pointer) (rest []byte, ok bool) {
	var text []byte
	switch p.kind {
	case stringPart:
		text, rest, ok = cutText(b, p.last)
		*(*string)(at) = string(text)
		return rest, ok
	case bytesPart:
		text, rest, ok = cutText(b, p.last)
		*(*[]byte)(at) = append([]byte{}, text...)
		return rest, ok
	case bigPart:
		*(**big.Int)(at), rest, ok = cutBig(b)
		return rest, ok
	}
	if len(b) < p.width {
		return nil, false
	}
	if p.kind == arrayPart {
		return b[copy(unsafe.Slice((*byte)(at), p.size), b):], true
	}
	var n uint64
	for _, digit := range b[:p.width] {
		n = n<<8 | uint64(digit)
	}
	if p.kind == signedPart {
		n ^= 1 << (8*p.width - 1)
	}
	if p.kind == boolPart && n > 1 {
		return nil, false
	}
	integer.Store(at, uintptr(p.size), n)
	return b[p.width:], true
}

// textEnd follows a string or bytes that is not a key's last field.
const textEnd = "\x00\x01"

func appendText[T string | []byte](dst []byte, text T, last bool) []byte {
	if last {
		return append(dst, text...)
	}
	for i := range len(text) {
		if dst = append(dst, text[i]); text[i] == 0 {
			dst = append(dst, 0xff)
		}
	}
	return append(dst, textEnd...)
}

func cutText(b []byte, last bool) (text, rest []byte, ok bool) {
	if last {
		return b, nil, true
	}
	text, rest, ok = bytes.Cut(b, []byte(textEnd))
	if zeros := bytes.Count(text, []byte{0}); zeros > 0 {
		ok = ok && zeros == bytes.Count(text, []byte{0, 0xff})
		text = bytes.ReplaceAll(text, []byte{0, 0xff}, []byte{0})
	}
	return text, rest, ok
}

const (
	bigZero = 0x80
	bigLong = 0xff
)

func appendBig(dst []byte, n *big.Int) []byte {
	if n == nil {
		return append(dst, bigZero)
	}
	start, size := len(dst), (n.BitLen()+7)/8
	if size < bigLong-bigZero {
		dst = append(dst, byte(bigZero+size))
	} else {
		dst = binary.BigEndian.AppendUint32(append(dst, bigLong), uint32(size))
	}
	dst = append(dst, make([]byte, size)...)
	n.FillBytes(dst[len(dst)-size:])
	if n.Sign() < 0 {
		invert(dst[start:])
	}
	return dst
}

func cutBig(b []byte) (n *big.Int, rest []byte, ok bool) {
	if len(b) == 0 {
		return nil, nil, false
	}
	plain, negative := b, b[0] < bigZero
	if negative {
		plain = bytes.Clone(b)
		invert(plain)
	}
	start, size := 1, int(plain[0]-bigZero)
	if plain[0] == bigLong && len(plain) >= 5 {
		start, size = 5, int(binary.BigEndian.Uint32(plain[1:]))
	}
	// Only one spelling of each number is valid, or two keys would be the same.
	shortest := (size >= bigLong-bigZero) == (start == 5)
	if size < 0 || size > len(plain)-start || !shortest || size == 0 && negative || size > 0 && plain[start] == 0 {
		return nil, nil, false
	}
	if n = new(big.Int).SetBytes(plain[start : start+size]); negative {
		n.Neg(n)
	}
	return n, b[start+size:], true
}

func invert(b []byte) {
	for i := range b {
		b[i] = ^b[i]
	}
}

// parse sets the field from text as [JSON] writes it.
func (p *part) parse(text string, field reflect.Value) error {
	if own, ok := reflect.TypeAssert[encoding.TextUnmarshaler](field.Addr()); ok {
		return own.UnmarshalText([]byte(text))
	}
	switch p.kind {
	case stringPart:
		field.SetString(text)
		return nil
	case boolPart:
		b, err := strconv.ParseBool(text)
		field.SetBool(b)
		return err
	case signedPart:
		n, err := strconv.ParseInt(text, 10, 8*p.size)
		field.SetInt(n)
		return err
	case unsignedPart:
		n, err := strconv.ParseUint(text, 10, 8*p.size)
		field.SetUint(n)
		return err
	case bigPart:
		if len(text) > 3*MaxKey { // more digits than a key can hold, and slow to parse
			return strconv.ErrRange
		}
		n, ok := parseBig(text)
		if !ok {
			return strconv.ErrSyntax
		}
		field.Set(reflect.ValueOf(n))
		return nil
	}
	raw, err := hex.DecodeString(strings.TrimPrefix(strings.ToLower(text), "0x"))
	if p.kind == bytesPart {
		field.SetBytes(raw)
	} else if copy(field.Bytes(), raw); len(raw) != p.size {
		return strconv.ErrRange
	}
	return err
}

// parseBig reads decimal, or hexadecimal after "0x". Leading zeros do not mean octal.
func parseBig(text string) (*big.Int, bool) {
	base := 10
	if strings.HasPrefix(strings.ToLower(strings.TrimLeft(text, "+-")), "0x") {
		base = 0 // which reads the prefix
	}
	return new(big.Int).SetString(text, base)
}
