package archive

import (
	"encoding/binary"
)

// A Codec names the fields of a value to a [Coder], which either writes or reads them.
// So one function serves both ways. It must change nothing while the Coder is writing.
type Codec[T any] func(*Coder, *T)

// A Coder writes values as bytes, or reads them back.
type Coder struct {
	data    []byte
	reading bool
	failed  bool // there was too little to read
}

// Append appends the bytes of v to data.
func (codec Codec[T]) Append(data []byte, v *T) []byte {
	c := Coder{data: data}
	codec(&c, v)
	return c.data
}

// Decode returns the value of data, and false if data is no such value.
func (codec Codec[T]) Decode(data []byte) (v T, ok bool) {
	c := Coder{data: data, reading: true}
	codec(&c, &v)
	return v, !c.failed && len(c.data) == 0
}

// Reading reports whether the Coder sets the values that it is given.
func (c *Coder) Reading() bool { return c.reading }

// take returns the next n bytes, or none if there are fewer.
func (c *Coder) take(n uint64) (taken []byte) {
	if n > uint64(len(c.data)) {
		c.data, c.failed = nil, true
		return nil
	}
	taken, c.data = c.data[:n:n], c.data[n:]
	return taken
}

// Int codes an integer. Small ones that are not negative take the least room.
func Int[N ~int | ~int64 | ~uint32 | ~uint64](c *Coder, n *N) {
	if !c.reading {
		c.data = binary.AppendUvarint(c.data, uint64(*n))
		return
	}
	value, size := binary.Uvarint(c.data)
	*n, c.data, c.failed = N(value), c.data[max(size, 0):], c.failed || size <= 0
}

// Flag codes b if the Coder is writing. Either way it returns what was written.
func (c *Coder) Flag(b bool) bool {
	var n uint64
	if b {
		n = 1
	}
	Int(c, &n)
	return n == 1
}

// Bool codes a boolean.
func Bool(c *Coder, b *bool) {
	if written := c.Flag(*b); c.reading {
		*b = written
	}
}

// Fixed codes bytes whose number is known, such as an array's.
func (c *Coder) Fixed(b []byte) {
	if c.reading {
		copy(b, c.take(uint64(len(b))))
	} else {
		c.data = append(c.data, b...)
	}
}

// String codes a string, which need not be UTF-8.
func String[S ~string](c *Coder, s *S) {
	n := uint64(len(*s))
	Int(c, &n)
	if c.reading {
		*s = S(c.take(n))
	} else {
		c.data = append(c.data, *s...)
	}
}

// Resize codes the length of a slice and whether it is nil, and leaves its elements to
// the caller. Each of those must take at least a byte.
func Resize[S ~[]T, T any](c *Coder, s *S) {
	var n uint64 // the length plus one, or 0 for nil
	if *s != nil {
		n = uint64(len(*s)) + 1
	}
	Int(c, &n)
	switch {
	case !c.reading || n == 0:
	case n-1 > uint64(len(c.data)):
		c.failed = true
	default:
		*s = make(S, n-1)
	}
}

// Bytes codes a slice of bytes.
func Bytes[S ~[]byte](c *Coder, b *S) {
	Resize(c, b)
	c.Fixed(*b)
}

// Slice codes a slice.
func Slice[S ~[]T, T any](c *Coder, s *S, each Codec[T]) {
	Resize(c, s)
	for i := range *s {
		each(c, &(*s)[i])
	}
}

// Pointer codes a pointer that may be nil.
func Pointer[T any](c *Coder, p **T, value Codec[T]) {
	if !c.Flag(*p != nil) {
		return
	}
	if c.reading {
		*p = new(T)
	}
	value(c, *p)
}

// shared is [Bytes] without a copy: what it reads is part of the Coder's data.
func (c *Coder) shared(b *[]byte) {
	n := uint64(len(*b))
	Int(c, &n)
	if c.reading {
		*b = c.take(n)
	} else {
		c.data = append(c.data, *b...)
	}
}
