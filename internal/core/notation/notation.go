// Package notation lets a backend say how scenario files write its bodies, with no need
// for it to import a YAML library.
package notation

// A Backend has a form of its own for bodies. Read decodes the file's into a pointer, and
// WriteBody returns a value to encode, both by the rules for plain bodies.
type Backend[B any] interface {
	ReadBody(slot uint64, read func(into any) error) (B, error)
	WriteBody(slot uint64, body B) any
}

// A Late is a part of such a form whose type depends on the rest.
type Late struct {
	// Read is set by decoding, unless the part is absent.
	Read func(into any) error
	// Value is what encoding writes.
	Value any
}
