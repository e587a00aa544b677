package casefile

import (
	"reflect"

	"go.yaml.in/yaml/v3"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/internal/core/notation"
)

// Bodies reads and writes the bodies of one backend. The zero value takes them as plain values.
type Bodies[B any] struct{ own notation.Backend[B] }

// BodiesOf uses the notation of b, or of the first of its parts that has one.
func BodiesOf[B any](b backend.Backend[B]) Bodies[B] {
	for _, part := range backend.Parts(b) {
		if own, ok := part.(notation.Backend[B]); ok {
			return Bodies[B]{own}
		}
	}
	return Bodies[B]{}
}

// Decode reads the body of the block at a slot.
func (f Bodies[B]) Decode(slot uint64, n *yaml.Node) (B, error) {
	if f.own == nil {
		return Decode[B](n)
	}
	body, err := f.own.ReadBody(slot, readerOf(n))
	return body, at(n, err)
}

func readerOf(n *yaml.Node) func(into any) error {
	return func(into any) error { return decode(n, reflect.ValueOf(into).Elem()) }
}

func (f Bodies[B]) encode(b chain.Block[B]) (*yaml.Node, error) {
	if f.own == nil {
		return Encode(b.Body)
	}
	return encode(reflect.ValueOf(f.own.WriteBody(b.Slot, b.Body)), 0)
}

// Line returns a block's body as a file has it, or as Go prints it if no file can.
func (f Bodies[B]) Line(b chain.Block[B]) string {
	if n, err := f.encode(b); err == nil {
		return Flow(n)
	}
	return Line(b.Body)
}
