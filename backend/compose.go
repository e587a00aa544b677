package backend

import (
	"fmt"
	"strings"

	"github.com/chainfollow/chainfollow/chain"
)

// Compose runs backends in order in one transaction, so that a later one reads
// what an earlier one wrote for the same block. Each keeps its optional
// interfaces and its own kind of inverse. Opening a database fails if two of
// them name the same table, and a block fails if two set the same metadata.
// Add a method to a part, not to the result.
func Compose[B any](backends ...Backend[B]) Backend[B] {
	var all composite[B]
	for _, b := range backends {
		all = append(all, Parts(b)...)
	}
	return &all
}

// Parts returns the backends that b was composed of, or b alone.
func Parts[B any](b Backend[B]) []Backend[B] {
	if c, ok := b.(*composite[B]); ok {
		return append([]Backend[B](nil), *c...)
	}
	return []Backend[B]{b}
}

type composite[B any] []Backend[B]

func (c *composite[B]) Schema() Schema {
	all := Schema{Sparse: true}
	var names, settings []string
	for _, part := range *c {
		s := part.Schema()
		names = append(names, s.Name)
		settings = append(settings, fmt.Sprintf("%s v%d %q", s.Name, s.Version, s.Settings))
		all.Version += s.Version
		all.Tables = append(all.Tables, s.Tables...)
		all.Sparse = all.Sparse && s.Sparse
	}
	all.Name, all.Settings = strings.Join(names, "+"), strings.Join(settings, ", ")
	return all
}

func (c *composite[B]) Apply(tx *Tx, b chain.Block[B]) error {
	// A follower calls the parts itself. This is for a backend that wraps the result.
	s := tx.session()
	defer func(outer int) { s.Part = outer }(s.Part)
	for i, part := range *c {
		s.Part = -1 - i
		if err := part.Apply(tx, b); err != nil {
			return err
		}
	}
	return nil
}
