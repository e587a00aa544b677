package backend

import (
	"errors"
	"fmt"
	"slices"

	"github.com/chainfollow/chainfollow/store"
)

// Bounds narrow an [Order], each as the method of [Scan] with the same name does. A bound
// is the text of a key's fields, as [AnyTable.ParseKey] takes it, or empty for none. One
// that has only the first fields stands for all keys that start with those.
type Bounds struct{ Prefix, From, After, Before, Through []string }

// A span is the encoded keys that a bound names. Its End is nil if none is higher.
type span store.Range

func (s span) andAbove() store.Range { return store.Range{Start: s.Start} }
func (s span) andBelow() store.Range { return store.Range{End: s.End} }
func (s span) below() store.Range    { return store.Range{End: s.Start} }

func (s span) above() store.Range {
	if s.End == nil {
		return store.Range{End: []byte{}}
	}
	return store.Range{Start: s.End}
}

func (c *KeyCodec[T]) equal(v *T) span { return c.under(v, len(c.parts)) }

// under returns the keys whose first n fields equal those of v.
func (c *KeyCodec[T]) under(v *T, n int) span {
	n = max(0, min(n, len(c.parts)))
	start := c.appendParts([]byte{}, v, n)
	if n > 0 && c.parts[n-1].last { // nothing follows it, and nothing marks its end
		return span{Start: start, End: append(slices.Clip(start), 0)}
	}
	return span{Start: start, End: store.Prefix(start).End}
}

// prefixed is under, except that a key's final string or bytes only has to start
// with that of v.
func (c *KeyCodec[T]) prefixed(v *T, n int) store.Range {
	start := c.appendParts([]byte{}, v, n)
	if n == len(c.parts) && c.endsInText() && !c.parts[n-1].last {
		start = start[:len(start)-len(textEnd)]
	}
	return store.Prefix(start)
}

func (c *KeyCodec[T]) endsInText() bool {
	n := len(c.parts)
	return n > 0 && (c.parts[n-1].kind == stringPart || c.parts[n-1].kind == bytesPart)
}

func (c *KeyCodec[T]) checkPrefix() error {
	if c.endsInText() {
		return nil
	}
	return errors.New("a scan by Prefix needs keys that end in a string or bytes: use Under, or From and Before")
}

// within returns the keys within the bounds. Its errors name the keys' owner.
func (c *KeyCodec[T]) within(b Bounds, owner string) (keys store.Range, _ error) {
	for _, bound := range []struct {
		name   string
		fields []string
		side   func(span) store.Range
	}{
		{"prefix", b.Prefix, nil},
		{"from", b.From, span.andAbove},
		{"after", b.After, span.above},
		{"before", b.Before, span.below},
		{"through", b.Through, span.andBelow},
	} {
		if len(bound.fields) == 0 {
			continue
		}
		v, err := c.parse(bound.fields)
		switch {
		case err != nil:
			return keys, fmt.Errorf("%s: %s: %w", bound.name, owner, err)
		case bound.side == nil:
			keys = keys.Intersect(c.prefixed(v, len(bound.fields)))
		default:
			keys = keys.Intersect(bound.side(c.under(v, len(bound.fields))))
		}
	}
	return keys, nil
}
